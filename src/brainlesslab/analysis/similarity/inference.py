"""How far a mean RSA score would move with other subjects, other stimuli, or both."""

import math

import attrs
import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.errors import DataError

# Each population, and what it is called.
POPULATIONS = {"both": "subjects and stimuli", "subjects": "subjects", "stimuli": "stimuli"}
ROUNDING = 1e-12  # of a correlation


@attrs.frozen
class Estimate:
    """A mean score, or a difference of two, with Student's t interval and test."""

    value: float
    standard_error: float
    df: int

    def interval(self, confidence: float, limit: float = 1) -> tuple[float, float]:
        """Within plus or minus `limit`. NaN where there is an effect but no spread to judge it by."""
        from scipy.special import stdtrit

        if self.standard_error < ROUNDING < abs(self.value):
            return math.nan, math.nan
        half = float(stdtrit(self.df, (1 + confidence) / 2)) * self.standard_error
        return max(self.value - half, -limit), min(self.value + half, limit)

    def p_value(self, sides: int) -> float:
        """That the value is above 0 (one side), or differs from it (two)."""
        from scipy.special import stdtr

        effect = abs(self.value) if sides == 2 else self.value
        if self.standard_error < ROUNDING:
            # Few conditions allow few scores, so all can be equal by luck. The sign test remains.
            return sides * 0.5 ** (self.df + 1) if effect > ROUNDING else 1.0
        return sides * float(stdtr(self.df, -effect / self.standard_error))


def estimate(scores: FloatArray, resampled: FloatArray | None, stimuli: int, over: str) -> Estimate:
    """The mean of `scores`, (subjects,), as an estimate for the population `over`.

    `resampled`, (resamples, subjects), holds the same scores with the stimuli drawn anew.
    """
    subjects, mean = len(scores), float(scores.mean())
    if resampled is None:
        return Estimate(mean, math.sqrt(scores.var(ddof=1) / subjects), subjects - 1)
    scored = resampled[~np.isnan(resampled).any(axis=1)]
    if len(scored) < 2:
        raise DataError(
            f"only {len(scored)} of {len(resampled):,} resamples left no RDM constant, which is too "
            "few for an interval. Use more resamples or more stimuli."
        )
    if over == "stimuli":
        variance = scored.mean(axis=1).var(ddof=1) * stimuli / (stimuli - 1)
        return Estimate(mean, math.sqrt(variance), stimuli - 1)
    variance = _two_factor_variance(scores, scored, stimuli)
    return Estimate(mean, math.sqrt(variance), min(subjects, stimuli) - 1)


def _two_factor_variance(scores: FloatArray, resampled: FloatArray, stimuli: int) -> float:
    """The corrected two-factor bootstrap of Schütt et al. (2023).

    Resampling both factors at once counts measurement noise three times, and resampling either
    alone counts it once, so the three variances together tell how much to take off. Subjects need
    no drawing: a mean of n values drawn with replacement has exactly their variance over n.
    """
    subjects = len(scores)
    by_subjects = scores.var() / subjects
    by_stimuli = resampled.mean(axis=1).var(ddof=1)
    by_both = by_stimuli + resampled.var(axis=1).mean() / subjects
    few_subjects, few_stimuli = subjects / (subjects - 1), stimuli / (stimuli - 1)
    alone = few_subjects * by_subjects, few_stimuli * by_stimuli
    noise = few_subjects * few_stimuli * (by_both - by_subjects - by_stimuli)
    # The floor comes last, so that a claim about both factors is never surer than about one.
    return float(max(min(sum(alone) - noise, by_both), *alone))
