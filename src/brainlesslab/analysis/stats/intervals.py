"""Intervals and tests over blocks, which are the only independent units.

Student's t alone covers too little, because a few networks often miss the rare one that fails or
excels. Each end of its interval therefore also allows for a fraction of one further, unseen block
at that extreme. With a whole one, and blocks that are all or nothing, this is Clopper and Pearson's
interval. For networks, every step is continuous in the scores.
"""

import math
from bisect import bisect_left
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.errors import DataError

LEVEL = 0.05
EXACT_BLOCKS = 16  # up to here every pattern of signs is tried
SIGN_FLIPS = 20_000

# Fractions of an unseen block, chosen by tests/benchmarks/interval_coverage.py.
UNSEEN_ALWAYS = 0.02
UNSEEN_AT_A_BOUND = 0.1  # where scores pile up, and leave a long thin tail
UNSEEN_SINGLE_TRIALS = 0.2
REPEATED_POWER = 8  # only a network whose trials are nearly all copies is all or nothing
BOUND_POWER = 32  # or one whose single trials score very near the bounds

Interval = tuple[float, float]


@attrs.frozen(eq=False)
class BlockScores:
    """A score for each block, and what the one interval rule needs to know of the blocks."""

    values: FloatArray
    bounds: Interval = (0.0, 1.0)
    nothing: float | None = None  # what a block that fails scores, if not the lower bound
    repeated: float = 0.0  # share of a network's trials that are copies of others
    single_trials: bool = False  # a block is one long trial, or a few
    wired: bool = True  # a control policy has no wiring to be lucky in

    @property
    def _extremes(self) -> Interval:
        return self.bounds[0] if self.nothing is None else self.nothing, self.bounds[1]

    @property
    def _unseen(self) -> float:
        """The fraction of a block to allow for at each extreme."""
        if not self.wired:  # only a task that scores success or failure makes it all or nothing
            at_bounds = np.isin(self.values, self.bounds).mean()
            return max(UNSEEN_ALWAYS, float(at_bounds) * self.single_trials)
        off_centre = np.interp(self.values, self.bounds, (-1, 1))
        unseen = [
            UNSEEN_ALWAYS + UNSEEN_AT_A_BOUND * off_centre.mean() ** 2,
            self.repeated**REPEATED_POWER,
        ]
        if self.single_trials:
            unseen += [UNSEEN_SINGLE_TRIALS, np.mean(off_centre**BOUND_POWER)]
        return float(max(unseen))

    def _reach(self, unseen: float) -> FloatArray:
        """Its extremes, drawn in so that a larger `unseen` block adds the variance of its own."""
        mean, scale = self.values.mean(), math.sqrt(self._unseen / unseen)
        return np.asarray(mean + scale * (np.array(self._extremes) - mean))

    def interval(self) -> Interval:
        """The 95% interval for the mean; NaN for one block."""
        return _widened(self.values, self._extremes, self._unseen, self.bounds)

    def contrast(self, other: "BlockScores") -> dict[str, Any]:
        """The columns of a paired comparison, this minus `other`."""
        differences, (low, high) = self.values - other.values, self.difference_interval(other)
        return {
            "blocks": len(differences),
            "difference": differences.mean(),
            "low": low,
            "high": high,
            "p_value": sign_flip_p(differences),
            "differences": tuple(differences.tolist()),
        }

    def difference_interval(self, other: "BlockScores") -> Interval:
        """The 95% interval for the mean paired difference, this minus `other`."""
        unseen, span = max(self._unseen, other._unseen), self.bounds[1] - self.bounds[0]
        # In the unseen block, one of the two fails where the other excels.
        worst, best = self._reach(unseen) - other._reach(unseen)[::-1]
        return _widened(self.values - other.values, (worst, best), unseen, (-span, span))


def bounds_of(scores: FloatArray, usual: Interval) -> Interval:
    """R squared has no lower bound, so one that passes its `usual` range draws that down with it."""
    return min(usual[0], usual[0] + 3 * (float(scores.min()) - usual[0])), usual[1]


def sign_flip_p(differences: FloatArray) -> float:
    """Two-sided, against the null that each block's difference is as likely to have either sign."""
    blocks, observed = len(differences), abs(differences.sum()) - 1e-12
    if blocks <= EXACT_BLOCKS:
        flips = np.arange(1, 2**blocks)[:, None] >> np.arange(blocks) & 1  # all but the observed
        return permutation_p(observed, np.abs((1 - 2 * flips) @ differences))
    rng, sums = np.random.default_rng(0), np.zeros(SIGN_FLIPS)
    for difference in differences:
        sums += np.where(rng.integers(2, size=SIGN_FLIPS, dtype=bool), difference, -difference)
    return permutation_p(observed, np.abs(sums))


def smallest_sign_flip_p(blocks: int) -> float:
    return 2.0 ** (1 - blocks) if blocks <= EXACT_BLOCKS else 1 / (1 + SIGN_FLIPS)


def blocks_for_power(differences: FloatArray, effect: float, power: float) -> int:
    """The fewest paired blocks whose t test finds `effect`, if they spread as `differences` do."""
    from scipy import stats

    if len(differences) < 2 or not effect:
        raise DataError(
            "a number of blocks needs an effect other than 0, and a pilot of at least 2."
        )
    size = min(effect / (differences.std(ddof=1) or 1e-300), 10)  # beyond that any number will do

    def suffice(blocks: int) -> bool:
        critical = stats.t.isf(LEVEL / 2, blocks - 1)
        found = stats.nct.sf(critical, blocks - 1, size * math.sqrt(blocks))
        return bool(smallest_sign_flip_p(blocks) <= LEVEL and not found < power)

    return bisect_left(range(math.ceil(30 / size**2) + 8), True, 2, key=suffice)


def student_interval(values: FloatArray, confidence: float = 1 - LEVEL) -> Interval:
    from scipy.special import stdtrit

    if len(values) < 2:
        return math.nan, math.nan
    half = (
        stdtrit(len(values) - 1, (1 + confidence) / 2) * values.std(ddof=1) / math.sqrt(len(values))
    )
    return float(values.mean() - half), float(values.mean() + half)


def _widened(values: FloatArray, extremes: Interval, unseen: float, bounds: Interval) -> Interval:
    low, high = student_interval(values)
    if len(values) > 1:
        worst, best = min(extremes[0], values.min()), max(extremes[1], values.max())
        shares = (values - worst) / (best - worst)
        low = min(low, worst + (best - worst) * _lowest_mean(shares, unseen))
        high = max(high, best - (best - worst) * _lowest_mean(1 - shares, unseen))
    return float(np.clip(low, *bounds)), float(np.clip(high, *bounds))


def _lowest_mean(shares: FloatArray, unseen: float) -> float:
    """The lower limit for the mean of values from 0 to 1, joined by `unseen` blocks that score 0.

    It is the 2.5% point of their mean under Dirichlet weights (the Bayesian bootstrap), read from
    the beta distribution with the same mean and variance.
    """
    from scipy.special import betaincinv

    blocks = len(shares) + unseen
    mean = shares.sum() / blocks
    if mean < 1e-12:
        return 0.0
    variance = ((shares**2).sum() / blocks - mean**2) / (blocks + 1)
    count = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * count, (1 - mean) * count, LEVEL / 2))
