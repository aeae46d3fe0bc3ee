"""Recognising a ridge estimator, and batching regions so that they share its work."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import checks
from brainlesslab.analysis.arrays import FloatArray, IntArray
from brainlesslab.analysis.estimators import RidgeDecoder
from brainlesslab.analysis.pattern.design import Design
from brainlesslab.analysis.pattern.evaluation import per_class
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.ridge import LEAST_PENALTY, SubsetRidge, class_targets, winners

SMALL = 256  # features: a set, or the union of a batch, of this size is always cheap
BATCH_VALUES = 2**20  # in the arrays that a batch stacks


@attrs.frozen(eq=False)
class LocalRidge:
    design: Design
    penalty: float
    standardised: bool
    targets: FloatArray  # (rows, outputs)
    squares: FloatArray  # (features,): a bound on the diagonal of any fold's Gram matrix

    @classmethod
    def matching(cls, estimator: Any, design: Design) -> "LocalRidge | None":
        """The equivalent of `estimator`, if that is ridge with nothing set but its penalty."""
        dataset, classes = design.dataset, design.classes
        piped = type(estimator) is Pipeline
        *before, last = [step for _, step in estimator.steps] if piped else [estimator]
        if design.weights is not None or not all(_is_plain(s, StandardScaler) for s in before):
            return None
        if classes is not None and not design.entries.baseline.all():  # a fold lacks a class
            return None
        if type(last) is RidgeDecoder:
            penalty, standardised = checks.real("penalty", last.penalty, 0), True
        elif _is_plain(last, Ridge if classes is None else RidgeClassifier):
            penalty, standardised = checks.real("alpha", last.alpha, 0), bool(before)
        else:
            return None
        if classes is None:
            targets = dataset.labels.reshape(len(dataset), -1)
        else:
            targets = class_targets(np.searchsorted(classes, dataset.labels), len(classes))
        spread = np.ptp(dataset.features, axis=0)
        squares = len(dataset) * (np.ones_like(spread) if standardised else spread**2 / 4)
        return cls(design, penalty, standardised, targets, squares)

    def suits(self, features: IntArray) -> bool:
        """Whether the set is narrow, and the penalty large enough to outweigh rounding."""
        narrow = len(features) <= max(SMALL, len(self.targets))
        return narrow and bool(self.penalty > LEAST_PENALTY * self.squares[features].sum())

    def batches(self, sets: Iterable[IntArray]) -> Iterator[list[IntArray]]:
        """Consecutive sets, as long as their union stays small."""
        entries = len(self.design.entries.row)
        batch: list[IntArray] = []
        union: set[int] = set()
        values = 0
        for features in sets:
            members, size = features.tolist(), len(features)
            cost = (
                size * (size + entries // len(self.design.folds)) + entries * self.targets.shape[1]
            )
            union.update(members)
            if batch and (len(union) > max(SMALL, 3 * size) or values + cost > BATCH_VALUES):
                yield batch
                batch, union, values = [], set(members), 0
            batch.append(features)
            values += cost
        yield batch

    def ledgers(self, sets: Sequence[IntArray]) -> Iterator[Ledger]:
        """The fold ledger of each set in a batch."""
        design, ridge = self.design, SubsetRidge(sets, self.penalty, self.standardised)
        x, tested = (d.features.take(ridge.union, axis=1) for d in (design.dataset, design.tested))
        by_fold = [ridge.scores(x[a], tested[b], self.targets[a]) for a, b in design.folds]
        for scores in np.concatenate(by_fold, axis=1):
            if design.classes is None:
                yield design.ledger(scores.reshape(design.entries.truth.shape))
            else:
                yield design.ledger(design.classes[winners(scores)], per_class(scores))


def _is_plain(estimator: Any, kind: Any) -> bool:
    """Whether `estimator` is a `kind` with the default settings, apart from one alpha and a seed."""
    return kind is type(estimator) and all(
        np.ndim(value) == 0
        and (name in ("alpha", "random_state") or value == getattr(kind(), name))
        for name, value in estimator.get_params().items()
    )
