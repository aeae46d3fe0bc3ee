"""The one table of metrics, by kind of label. One name is one formula everywhere."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, BoolArray, FloatArray
from brainlesslab.analysis.decoding.labels import Labels, directions, per_class

LEAST_PROBABILITY = 1e-12  # keeps the log loss finite

Sums = Sequence[Any]  # each (..., parts), with a part for each class or output


class Predictions(NamedTuple):
    """Coded as `labels` are: (..., outputs, rows)."""

    labels: Labels
    truth: Array
    answers: Array
    evidence: Any = None  # a score for each class, if there is one
    baseline: Any = None  # the mean of each row's training labels

    def take(self, rows: Array) -> "Predictions":
        columns: Any = (None if x is None else x[..., rows] for x in self[1:])
        return Predictions(self.labels, *columns)


class Metric(NamedTuple):
    """A score from sums that add up over folds, so that no shuffle's predictions need be kept."""

    sums: Callable[[Predictions], Sums]
    formula: Callable[..., Any] = np.divide  # of those sums; it is then averaged over the parts
    chance: Callable[[Predictions], float] = lambda _: 0.0
    needs: str = ""  # of a fold, for a score that ranks or correlates and so is a mean over folds

    def tally(self, predictions: Predictions) -> FloatArray:
        return np.array(np.broadcast_arrays(*self.sums(predictions)), dtype=float)

    def score(self, tally: FloatArray) -> FloatArray:
        """NaN where no part defines it."""
        with np.errstate(divide="ignore", invalid="ignore"):
            defined = np.isfinite(parts := self.formula(*tally))
            return np.asarray(np.where(defined, parts, 0).sum(axis=-1) / defined.sum(axis=-1))

    def of(self, predictions: Predictions) -> FloatArray:
        return self.score(self.tally(predictions))


def _mean_over_folds(ratio: Callable[[Predictions], Sums], needs: str, chance: float) -> Metric:
    """Pooled over folds, such a score would compare different fits, and lie far below chance."""

    def sums(p: Predictions) -> Sums:
        score = Metric(ratio).of(p)[..., None]
        return np.nan_to_num(score), np.isfinite(score)

    return Metric(sums, chance=lambda _: chance, needs=needs)


def surprise(probabilities: FloatArray) -> FloatArray:
    """The log loss of each probability given to a true class."""
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _count(flags: BoolArray) -> Array:
    """Along the rows. Counting bits is several times faster than summing Booleans."""
    return np.asarray(np.bitwise_count(np.packbits(flags, axis=-1)).sum(axis=-1, dtype=np.int64))


def _hits(p: Predictions) -> Sums:
    return _count(p.truth == p.answers), p.truth.shape[-1]


def _hits_by_class(p: Predictions) -> Sums:
    member = p.labels.averageable(p.truth)
    return _count(member & (p.truth == p.answers)), _count(member)


def _class_sizes(p: Predictions) -> Array:
    return np.bincount(p.truth[0])


def _class_counts(p: Predictions) -> Sums:
    return *_hits_by_class(p), _count(p.labels.averageable(p.answers))


def _matthews(hits: Array, true: Array, answered: Array) -> Any:
    def covariance(same: Array, a: Array, b: Array) -> Any:
        return (same * true.sum(axis=-1, keepdims=True) - a * b).sum(axis=-1, keepdims=True)

    # Constant answers have no spread and no covariance, and score 0.
    spreads = covariance(true, true, true) * np.maximum(covariance(answered, answered, answered), 1)
    return covariance(hits, true, answered) / np.sqrt(spreads)


def _relative(evidence: FloatArray) -> FloatArray:
    """Each class's margin over the best other, unless the evidence is a probability, or binary.

    Of ordered classes, a middle one's linear score peaks at an end, even where it always wins.
    """
    if evidence.shape[-2] < 3 or (
        evidence.min(initial=0) >= 0 and np.allclose(evidence.sum(axis=-2), 1, atol=1e-4)
    ):
        return per_class(evidence)
    second, best = np.split(np.sort(evidence, axis=-2)[..., -2:, :], 2, axis=-2)
    return np.asarray(evidence - np.where(evidence == best, second, best))


def _roc_areas(p: Predictions) -> Sums:
    """Mann and Whitney's U, of each class against the rest; of two classes, the second's."""
    from scipy.stats import rankdata

    member = p.labels.averageable(p.truth)
    first = int(member.shape[-2] == 2)
    member, ranks = member[..., first:, :], rankdata(_relative(p.evidence)[..., first:, :], axis=-1)
    own = _count(member)
    return (ranks * member).sum(axis=-1) - own * (own + 1) / 2, own * (member.shape[-1] - own)


def _surprises(p: Predictions) -> Sums:
    given = (p.evidence * p.labels.averageable(p.truth)).sum(axis=-2, keepdims=True)
    return surprise(given).sum(axis=-1), given.shape[-1]


def _squared_errors(p: Predictions) -> Sums:
    return ((p.truth - p.answers) ** 2).sum(axis=-1), p.truth.shape[-1]


def _errors_and_baseline(p: Predictions) -> Sums:
    return _squared_errors(p)[0], _squared_errors(p._replace(answers=p.baseline))[0]


def _errors_and_moments(p: Predictions) -> Sums:
    centred = p.truth - p.labels.coded.mean(axis=-1, keepdims=True)  # so that no digits are lost
    return *_squared_errors(p), centred.sum(axis=-1), (centred**2).sum(axis=-1)


def _pooled_r2(errors: Array, rows: Array, sums: Array, squares: Array) -> Any:
    spread = squares - sums**2 / rows
    return np.where(spread > 1e-12 * squares, 1 - errors / spread, math.nan)


def _covariances(p: Predictions) -> Sums:
    """A constant answer correlates 0. Two rows would always correlate perfectly."""
    a, b = (x - x[..., :1] for x in (p.truth, p.answers))  # so that a constant is exactly 0
    rows = a.shape[-1]
    a, b = (x - x.sum(axis=-1, keepdims=True) / rows for x in (a, b))
    spreads = np.vecdot(a, a) * np.where(b.any(axis=-1), np.vecdot(b, b), 1)
    return np.vecdot(a, b), np.sqrt(spreads) * (rows > 2)


def _cosines(p: Predictions) -> Sums:
    agreement = np.vecdot(p.truth, directions(p.answers)).sum(axis=-1, keepdims=True)
    return agreement, p.truth.shape[-1]


def _cosines_and_resultant(p: Predictions) -> Sums:
    return *_cosines(p), *np.split(p.truth.sum(axis=-1), 2, axis=-1)


def _explained(agreement: Array, rows: Array, cosines: Array, sines: Array) -> Any:
    spread = rows - np.hypot(cosines, sines)
    return np.where(spread > 1e-12 * rows, 1 - (rows - agreement) / spread, math.nan)


def _mean_direction_cosine(p: Predictions) -> float:
    return float(Metric(_cosines).of(p._replace(answers=p.baseline)))


METRICS = {
    "classes": {
        "balanced_accuracy": Metric(
            _hits_by_class, chance=lambda p: 1 / np.count_nonzero(_class_sizes(p))
        ),
        "accuracy": Metric(_hits, chance=lambda p: _class_sizes(p).max() / p.truth.shape[-1]),
        "auc": _mean_over_folds(_roc_areas, "two classes", 0.5),
        "logloss": Metric(_surprises),
        "matthews": Metric(_class_counts, _matthews),
    },
    "continuous": {
        # R squared about the tested rows' own mean, and about the mean of their training rows.
        "pooled_r2": Metric(_errors_and_moments, _pooled_r2),
        "r2": Metric(_errors_and_baseline, lambda errors, baseline: 1 - errors / baseline),
        "r": _mean_over_folds(_covariances, "three rows with labels that vary", 0),
        "mse": Metric(_squared_errors),
        "rmse": Metric(_squared_errors, lambda errors, rows: np.sqrt(errors / rows)),
    },
    "circular": {
        # The mean cosine of the error. Its chance is that of the training rows' mean direction.
        "cosine": Metric(_cosines, chance=_mean_direction_cosine),
        # The share of the tested rows' circular variance that is explained.
        "explained": Metric(_cosines_and_resultant, _explained),
    },
}


LOSSES = ("logloss", "mse", "rmse")  # lower is better, so they are not tested


def main_metric(kind: str, scoring: str | None = None) -> str:
    """The score that is printed first and tested: the user's `scoring`, or else the kind's first."""
    scores = [name for name in METRICS[kind] if name not in LOSSES]
    return scores[0] if scoring is None else checks.choice("scoring", scoring, scores)


def undefined_note(kind: str, name: str, heading: str | None = None) -> str:
    """Why a score is empty."""
    needs = METRICS[kind][name].needs
    why = f"it is a mean over folds, and no fold tests {needs}" if needs else "nothing varies"
    return f"There is no {heading or name}: {why}. Use fewer, larger folds."
