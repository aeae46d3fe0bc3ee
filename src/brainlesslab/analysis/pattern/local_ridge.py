"""Ridge on many small, overlapping sets of features, which share one Gram matrix per fold."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.estimators import RidgeDecoder
from brainlesslab.analysis.pattern.design import Design
from brainlesslab.analysis.pattern.evaluation import per_class
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.ridge import class_targets, standardise, winners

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
        if classes is not None and len(classes) != len(dataset.classes):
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
        return narrow and bool(self.penalty > 1e-11 * self.squares[features].sum())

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
        design = self.design
        for scores in self._scores(sets):
            if design.classes is None:
                yield design.ledger(scores.reshape(design.entries.truth.shape))
            else:
                yield design.ledger(design.classes[winners(scores)], per_class(scores))

    def _scores(self, sets: Sequence[IntArray]) -> FloatArray:
        """(sets, ledger entries, outputs)."""
        design = self.design
        union = np.unique(np.concatenate(sets))
        x, tested = (each.features.take(union, axis=1) for each in (design.dataset, design.tested))
        sizes = np.array([len(features) for features in sets])
        stacks: list[tuple[Array, Array, Array]] = []  # sets of one size are solved in one call
        for size in np.unique(sizes):
            which = np.flatnonzero(sizes == size)
            columns = union.searchsorted([sets[each] for each in which.tolist()])
            stacks.append((which, columns, columns[:, :, None] * len(union) + columns[:, None, :]))

        scores = np.empty((len(sets), len(design.entries.row), self.targets.shape[1]))
        start = 0
        for train, test in design.folds:
            z = np.concatenate([x[train], tested[test]])
            _, scale, _ = standardise(z, len(train))
            if not self.standardised:
                z *= scale
            fit, held = z[: len(train)], np.ascontiguousarray(z[len(train) :].T)
            mean = self.targets[train].mean(axis=0)
            gram, cross = fit.T @ fit, fit.T @ (self.targets[train] - mean)
            gram[np.diag_indices_from(gram)] += self.penalty
            for which, columns, cells in stacks:
                weights = np.linalg.solve(gram.take(cells), cross[columns])
                scores[which, start : start + len(test)] = held[columns].mT @ weights + mean
            start += len(test)
        return scores


def _is_plain(estimator: Any, kind: Any) -> bool:
    """Whether `estimator` is a `kind` with the default settings, apart from one alpha and a seed."""
    return kind is type(estimator) and all(
        np.ndim(value) == 0
        and (name in ("alpha", "random_state") or value == getattr(kind(), name))
        for name, value in estimator.get_params().items()
    )
