"""What is kept of one block at one point, for one signal."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, Axes, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.decoding.validated import audit_score, kind_scored_by
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.display import plots
from brainlesslab.nodes.base import ACTIVITY


def reading_name(point: str, signal: str) -> str:
    """Such as "at delay_end", or "from thresholds at delay_end"."""
    return f"at {point}" if signal == ACTIVITY else f"from {signal} at {point}"


def _array() -> Any:
    return attrs.field(eq=attrs.cmp_using(eq=np.array_equal), hash=False, repr=False)


def _for_classes(name: str) -> Any:
    return property(lambda self: getattr(self, name) if self.metric == "accuracy" else None)


@attrs.frozen(kw_only=True)
class Fitted:
    """The decoder, whose scores are (x - centre) / scale @ weights + intercept.

    Of two classes it predicts the first where the score is at least -1e-9. With more, `weights` and
    `intercept` have a column for each, and the highest score wins. A quantity is its one score,
    and an angle's two scores are its cosine and sine.
    """

    weights: FloatArray = _array()
    intercept: Any = _array()
    centre: FloatArray = _array()
    scale: FloatArray = _array()
    regularisation: float
    validation_accuracies: FloatArray = _array()  # or other scores, in the order of `lambdas`
    predictions: Array = _array()  # labels, in the order of `evaluation_trial_ids`


@attrs.frozen(kw_only=True)
class DecoderResult:
    """Scores are on the evaluation trials. The names that say accuracy are None but for classes."""

    target_id: str
    task: str
    block_id: int
    point: str
    signal: str = ACTIVITY
    metric: str = "accuracy"  # or "r2", or "cosine": the mean cosine of the error
    score: float
    balanced_accuracy: float | None
    native_score: float | None  # the controller's own answer; None for another variable
    chance: float  # always answering the fit trials' commonest class, mean or mean direction
    ceiling: float | None  # an ideal observer of the inputs so far
    corrected_p_value: float | None  # over the block's points, by the maximum statistic
    distinct_patterns: int
    seen_fraction: float  # evaluation trials whose exact features are among the fit trials
    classes: tuple[Any, ...] = attrs.field(repr=False)  # none for a quantity or an angle
    silent_fractions: tuple[float, ...] = attrs.field(repr=False)  # of each class's trials
    saturated_fractions: tuple[float, ...] = attrs.field(repr=False)
    control_policy: bool = attrs.field(repr=False)
    # What findings need. An audit stored in version 1 has none of these.
    native_z: float | None = attrs.field(default=None, repr=False)  # how the answers follow labels
    wider_grid_score: float | None = attrs.field(default=None, repr=False)
    # These concern the target: whether its blocks share a wiring, and what development left in block 0.
    shared_wiring: bool | None = attrs.field(default=None, repr=False, eq=False)
    synapses_kept: float | None = attrs.field(default=None, repr=False, eq=False)
    feature_ids: Sequence[Hashable] = attrs.field(repr=False)
    fit_trial_ids: IntArray = _array()
    validation_trial_ids: IntArray = _array()
    evaluation_trial_ids: IntArray = _array()
    permutation_totals: Array = _array()  # scores times trials: for classes, small whole numbers
    null_totals: Array = _array()
    fitted: Fitted = attrs.field(repr=False)

    accuracy = _for_classes("score")
    native_accuracy = _for_classes("native_score")
    constant_accuracy = _for_classes("chance")
    ceiling_accuracy = _for_classes("ceiling")
    permutation_accuracy = _for_classes("permutation_score")
    permutation_accuracies = _for_classes("permutation_scores")
    null_accuracies = _for_classes("null_scores")

    @property
    def permutation_scores(self) -> FloatArray:
        """The control: decoders fitted to shuffled labels, against the true evaluation labels."""
        return self.permutation_totals / len(self.evaluation_trial_ids)

    @property
    def permutation_score(self) -> float:
        return float(self.permutation_scores.mean()) if len(self.permutation_totals) else math.nan

    @property
    def null_scores(self) -> FloatArray:
        """The test: the same decoders, against evaluation labels that were shuffled too."""
        return self.null_totals / len(self.evaluation_trial_ids)

    @property
    def p_value(self) -> float:
        return permutation_p(self.score, self.null_scores) if len(self.null_totals) else math.nan

    def was_scored_on(self, labels: Array) -> bool:
        """Whether a block's `labels` are those against which the predictions got this score."""
        fit, tested = self.fit_trial_ids, self.evaluation_trial_ids
        predictions = self.fitted.predictions
        if len(labels) <= max(fit.max(), tested.max()):
            return False
        if self.classes:
            return bool(np.mean(predictions == labels[tested]) == self.score)
        coded, answers = (
            coded_labels(each, kind_scored_by(self.metric)) for each in (labels, predictions)
        )
        # A prediction that points nowhere scored 0, but is kept as the angle 0.
        undecided = np.mean(predictions == 0) if self.metric == "cosine" else 0.0
        score = audit_score(coded, fit, tested, answers.coded)
        return bool(abs(score - self.score) <= 1e-6 + undecided)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The null's histogram, with the observed score marked."""
        measure = f"{self.metric} {reading_name(self.point, self.signal)}"
        return plots.null_histogram(self.null_scores, self.score, measure, ax)
