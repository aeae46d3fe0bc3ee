"""What is kept of one block at one point, for one signal."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, Axes, FloatArray, IntArray
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.display import plots
from brainlesslab.nodes.base import ACTIVITY


def reading_name(point: str, signal: str) -> str:
    """Such as "at delay_end", or "from thresholds at delay_end"."""
    return f"at {point}" if signal == ACTIVITY else f"from {signal} at {point}"


def _array() -> Any:
    return attrs.field(eq=attrs.cmp_using(eq=np.array_equal), hash=False, repr=False)


@attrs.frozen(kw_only=True)
class Fitted:
    """The decoder, whose scores are (x - centre) / scale @ weights + intercept.

    Of two classes it predicts the first where the score is at least -1e-9. With more, `weights` and
    `intercept` have a column for each, and the highest score wins.
    """

    weights: FloatArray = _array()
    intercept: Any = _array()
    centre: FloatArray = _array()
    scale: FloatArray = _array()
    regularisation: float
    validation_accuracies: FloatArray = _array()  # in the order of `lambdas`
    predictions: Array = _array()  # labels, in the order of `evaluation_trial_ids`


@attrs.frozen(kw_only=True)
class DecoderResult:
    """Accuracies are on the evaluation trials."""

    target_id: str
    task: str
    block_id: int
    point: str
    signal: str = ACTIVITY
    accuracy: float
    balanced_accuracy: float
    native_accuracy: float | None  # the controller's own answer; None for another variable
    constant_accuracy: float  # always answering the fit trials' majority
    ceiling_accuracy: float | None  # an ideal observer of the inputs so far
    corrected_p_value: float | None  # over the block's points, by the maximum statistic
    distinct_patterns: int
    seen_fraction: float  # evaluation trials whose exact features are among the fit trials
    classes: tuple[Any, ...] = attrs.field(repr=False)
    silent_fractions: tuple[float, ...] = attrs.field(repr=False)  # of each class's trials
    saturated_fractions: tuple[float, ...] = attrs.field(repr=False)
    control_policy: bool = attrs.field(repr=False)
    # What findings need. An audit stored in version 1 has none of these.
    native_z: float | None = attrs.field(default=None, repr=False)  # how the answers follow labels
    wider_grid_accuracy: float | None = attrs.field(default=None, repr=False)
    # These concern the target: whether its blocks share a wiring, and what development left in block 0.
    shared_wiring: bool | None = attrs.field(default=None, repr=False, eq=False)
    synapses_kept: float | None = attrs.field(default=None, repr=False, eq=False)
    feature_ids: Sequence[Hashable] = attrs.field(repr=False)
    fit_trial_ids: IntArray = _array()
    validation_trial_ids: IntArray = _array()
    evaluation_trial_ids: IntArray = _array()
    permutation_correct: Array = _array()  # counts, which take a quarter of the room of accuracies
    null_correct: Array = _array()
    fitted: Fitted = attrs.field(repr=False)

    @property
    def permutation_accuracies(self) -> FloatArray:
        """The control: decoders fitted to shuffled labels, against the true evaluation labels."""
        return self.permutation_correct / len(self.evaluation_trial_ids)

    @property
    def permutation_accuracy(self) -> float:
        return (
            float(self.permutation_accuracies.mean()) if len(self.permutation_correct) else math.nan
        )

    @property
    def null_accuracies(self) -> FloatArray:
        """The test: the same decoders, against evaluation labels that were shuffled too."""
        return self.null_correct / len(self.evaluation_trial_ids)

    @property
    def p_value(self) -> float:
        return (
            permutation_p(self.accuracy, self.null_accuracies)
            if len(self.null_correct)
            else math.nan
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """The null's histogram, with the observed accuracy marked."""
        return plots.null_histogram(
            self.null_accuracies,
            self.accuracy,
            f"accuracy {reading_name(self.point, self.signal)}",
            ax,
        )
