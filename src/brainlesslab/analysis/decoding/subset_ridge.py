"""Ridge on many small sets of features at once, from the Gram matrix of their union."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.cross_validation import Decoder, Predicted
from brainlesslab.analysis.decoding.decoders import DatasetDecoder
from brainlesslab.analysis.decoding.estimators import RidgeDecoder, TunedDecoder
from brainlesslab.analysis.decoding.folds import FOLDS, inseparable
from brainlesslab.analysis.decoding.ridge import LEAST_PENALTY, rounding, standardise
from brainlesslab.analysis.decoding.tuning import Tuning

SMALL = 256  # features: a set, or the union of a batch, of this size is always cheap
BATCH_VALUES = 2**20  # in the arrays that a batch stacks


class RidgeSettings(NamedTuple):
    penalty: float | None  # None is the tuned decoder
    standardised: bool  # or only centred


class SubsetRidge(Decoder):
    """A variant for each of `sets`, all of which must be `suitable`."""

    def __init__(
        self, decoder: DatasetDecoder, sets: Sequence[IntArray], settings: RidgeSettings
    ) -> None:
        union = np.unique(np.concatenate(sets))
        self.labels, self._x = decoder.labels, decoder.dataset.features.take(union, axis=1)
        self.size, self._count, self._settings = self._x.size, len(sets), settings
        self._dataset = decoder.dataset
        self._stacks: list[tuple[Array, Array, Array]] = []  # sets of one size are solved together
        sizes = np.array([len(features) for features in sets])
        for size in np.unique(sizes):
            which = np.flatnonzero(sizes == size)
            columns = union.searchsorted([sets[each] for each in which.tolist()])
            self._stacks.append(
                (which, columns, columns[:, :, None] * len(union) + columns[:, None])
            )

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        z, targets = self._x[np.concatenate([train, test])], self.labels.targets(labels[:, train])
        scale = standardise(z, len(train)).scale
        if not self._settings.standardised:
            z *= scale
        fit, held = z[: len(train)], np.ascontiguousarray(z[len(train) :].T)
        gram, scores = fit.T @ fit, np.empty((self._count, len(targets), len(test)))
        if self._settings.penalty is None:
            groups = inseparable(self._dataset, train)
            for which, columns, cells in self._stacks:
                values, axes = np.linalg.eigh(gram.take(cells))
                real = values > rounding(values, len(train))
                axes *= real[:, None]
                tuning = Tuning(self.labels, fit.T[columns].mT @ axes, values * real, groups)
                readout = tuning.readout(labels[None, :, train])
                scores[which] = readout.scores(held[columns].mT @ axes)[:, 0]
            return self.from_scores(scores)
        mean = targets.mean(axis=1, keepdims=True)
        cross = fit.T @ (targets - mean).T
        gram[np.diag_indices_from(gram)] += self._settings.penalty
        for which, columns, cells in self._stacks:
            weights = np.linalg.solve(gram.take(cells), cross[columns])
            scores[which] = weights.mT @ held[columns] + mean
        return self.from_scores(scores)


def ridge_settings(estimator: Any) -> RidgeSettings | None:
    """Those of an estimator that is ridge with nothing set but its penalty."""
    *before, last = [s for _, s in estimator.steps] if type(estimator) is Pipeline else [estimator]
    if not all(_is_plain(step, StandardScaler) for step in before):
        return None
    if type(last) is TunedDecoder:
        return RidgeSettings(None, True)
    if type(last) is RidgeDecoder:
        return RidgeSettings(checks.real("penalty", last.penalty, 0), True)
    if _is_plain(last, linear_model.Ridge) or _is_plain(last, linear_model.RidgeClassifier):
        return RidgeSettings(checks.real("alpha", last.alpha, 0), bool(before))
    return None


def _is_plain(estimator: Any, kind: Any) -> bool:
    """Whether `estimator` is a `kind` with the default settings, apart from one alpha and a seed."""
    return kind is type(estimator) and all(
        np.ndim(value) == 0
        and (name in ("alpha", "random_state") or value == getattr(kind(), name))
        for name, value in estimator.get_params().items()
    )


def suitable(x: FloatArray, sets: Iterable[IntArray], settings: RidgeSettings) -> list[bool]:
    """Whether each set is narrow, with a penalty large enough to outweigh rounding."""
    spread = np.ptp(x, axis=0)
    squares = len(x) * (np.ones_like(spread) if settings.standardised else spread**2 / 4)  # at most
    widest, most = (
        max(SMALL, len(x)),
        (np.inf if settings.penalty is None else settings.penalty) / LEAST_PENALTY,
    )
    return [len(features) <= widest and squares[features].sum() < most for features in sets]


def batches(
    sets: Iterable[IntArray], rows: int, outputs: int, tuned: bool
) -> Iterator[list[IntArray]]:
    """Consecutive sets, as long as their union stays small."""
    batch: list[IntArray] = []
    union: set[int] = set()
    values = 0
    for features in sets:
        members, size = features.tolist(), len(features)
        cost = size * (size + rows // FOLDS) + rows * (outputs + tuned * (size + outputs))
        union.update(members)
        if batch and (len(union) > max(SMALL, 3 * size) or values + cost > BATCH_VALUES):
            yield batch
            batch, union, values = [], set(members), 0
        batch.append(features)
        values += cost
    yield from [batch] if batch else []
