"""Kinds of label: how each is coded, what ridge regresses on, and what its scores stand for.

Coded labels are (..., outputs, rows), so that any number of labellings can be stacked in front.
"""

import math

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.data.columns import radians
from brainlesslab.errors import DataError

SCORING = {"classes": "accuracy", "continuous": "r2", "circular": "cosine"}  # in an audit
MOST_CLASSES = 32  # that numbers are taken for, unless their kind is given
ZERO = 1e-9  # a score this close to 0 is 0, so that rounding never decides a prediction


@attrs.frozen(eq=False)
class Labels:
    """Continuous labels, which are their own code. Other kinds override what differs."""

    kind = "continuous"

    coded: Array
    shape: tuple[int, ...] = ()  # of one label
    classes: Array | None = None

    @property
    def outputs(self) -> int:
        """How many scores ridge gives a row."""
        return len(self.targets(self.coded[:, :1]))

    def targets(self, coded: Array) -> FloatArray:
        return coded

    def answers(self, scores: FloatArray) -> Array:
        """The coded labels that ridge's scores stand for."""
        return scores

    def averageable(self, coded: Array) -> Array:
        """Values whose mean over rows is the prediction that ignores the features."""
        return coded

    def error_scales(self, spreads: FloatArray) -> FloatArray:
        """What tuning measures each output's error against, given their spreads, (..., outputs)."""
        return spreads

    def decoded(self, coded: Array) -> Array:
        """(outputs, rows) in the user's own form."""
        return coded.T.reshape(-1, *self.shape)

    def for_estimator(self, coded: Array) -> Array:
        return self.decoded(coded)

    def from_estimator(self, predicted: Array) -> Array:
        if not np.isfinite(predicted).all():
            raise DataError("the estimator predicted NaN or infinite values. Check its settings.")
        return predicted.reshape(len(predicted), -1).T


@attrs.frozen(eq=False)
class Classes(Labels):
    """Coded 0, 1, 2... in sorted order."""

    kind = "classes"

    classes: Array = attrs.field(kw_only=True)

    def targets(self, coded: Array) -> FloatArray:
        """+1 for a row's class and -1 for the others. Two classes share one output, the second's."""
        own = coded if len(self.classes) == 2 else self.averageable(coded)
        return (own.astype(np.int8) * 2 - 1).astype(float)

    def answers(self, scores: FloatArray) -> Array:
        """A tie goes to the first class."""
        if scores.shape[-2] == 1:
            return (scores > ZERO).view(np.uint8)
        best = scores >= scores.max(axis=-2, keepdims=True) - ZERO
        # The first of the best. `argmax` would copy all to put this axis last, and take twice as long.
        countdown = np.arange(len(self.classes), dtype=self.coded.dtype)[::-1, None]
        return np.asarray(countdown[0] - (best * countdown).max(axis=-2, keepdims=True))

    def averageable(self, coded: Array) -> Array:
        return np.asarray(coded == np.arange(len(self.classes), dtype=coded.dtype)[:, None])

    def decoded(self, coded: Array) -> Array:
        return np.asarray(self.classes[coded[0]])

    def for_estimator(self, coded: Array) -> Array:
        return np.asarray(self._names[coded[0]])

    def from_estimator(self, predicted: Array) -> Array:
        return self._names.searchsorted(predicted.reshape(1, -1)).astype(self.coded.dtype)

    @property
    def _names(self) -> Array:
        """scikit-learn would take a class called 0.5 for a measurement."""
        has_fractions = self.classes.dtype.kind == "f" and (self.classes % 1).any()
        return np.arange(len(self.classes)) if has_fractions else self.classes


@attrs.frozen(eq=False)
class Angles(Labels):
    """Radians, coded as unit vectors: the cosine and the sine."""

    kind = "circular"

    def answers(self, scores: FloatArray) -> Array:
        return directions(scores)

    def error_scales(self, spreads: FloatArray) -> FloatArray:
        """One for both, or the penalty would depend on which direction is called 0."""
        return np.asarray(spreads.sum(axis=-1, keepdims=True))

    def decoded(self, coded: Array) -> Array:
        """From 0 to 2 pi."""
        return np.asarray(np.arctan2(coded[1], coded[0]) % math.tau)

    def for_estimator(self, coded: Array) -> Array:
        return coded.T

    def from_estimator(self, predicted: Array) -> Array:
        return directions(super().from_estimator(predicted))


def directions(vectors: FloatArray) -> FloatArray:
    """(..., 2, rows) at unit length. One that points nowhere stays 0, and so scores 0."""
    lengths = np.hypot(vectors[..., :1, :], vectors[..., 1:, :])
    return np.asarray(vectors / np.where(lengths > ZERO, lengths, np.inf))


def as_angles(y: Array) -> Array:
    """An estimator's circular labels: angles, or the (rows, 2) vectors of `for_estimator`."""
    if y.ndim == 2 and y.shape[1] > 2:
        raise DataError(f"y has shape {y.shape}, but angles need one label per row.")
    return np.arctan2(y[:, 1], y[:, 0]) if y.shape[1:] == (2,) else y.ravel()


def coded_labels(values: Array, kind: str) -> Labels:
    if kind == Classes.kind:
        classes, codes = np.unique(values, return_inverse=True)
        return Classes(codes[None].astype(np.min_scalar_type(len(classes))), classes=classes)
    if kind == Angles.kind:
        radians(values.astype(float))  # refuses degrees
        return Angles(np.array([np.cos(values, dtype=float), np.sin(values, dtype=float)]))
    return Labels(np.array(values.reshape(len(values), -1).T, float, order="C"), values.shape[1:])


def evident_kind(values: Array) -> str:
    """Fractions that seldom recur are a quantity, as are very many values. Others are classes."""
    if values.dtype.kind not in "iuf":
        return Classes.kind
    distinct = len(np.unique(values))
    is_fractional = values.dtype.kind == "f" and bool((values % 1).any())
    is_quantity = distinct > MOST_CLASSES or (is_fractional and distinct > max(2, len(values) / 4))
    return Labels.kind if is_quantity else Classes.kind


def per_class(scores: FloatArray) -> FloatArray:
    """(..., classes, rows), also where two classes share one output."""
    return np.concatenate([-scores, scores], axis=-2) if scores.shape[-2] == 1 else scores
