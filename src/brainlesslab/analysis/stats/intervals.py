"""Intervals and tests over blocks, which are the only independent units.

Student's t alone covers too little when blocks are all or nothing, because a few blocks often show
only the commoner outcome. Each interval can therefore be widened to include Clopper and Pearson's,
which treats a block as one success or failure.
"""

import math

import attrs
import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.stats.permutation import permutation_p

LEVEL = 0.05
EXACT_BLOCKS = 16  # up to here every pattern of signs is tried
SIGN_FLIPS = 20_000

Interval = tuple[float, float]


@attrs.frozen(eq=False)
class BlockScores:
    """A score for each block, and what the one interval rule needs to know of the blocks."""

    values: FloatArray
    bounds: Interval = (0.0, 1.0)
    nothing: float | None = None  # what a block that fails scores, if not the lower bound
    repeated: float = 0.0  # share of the trials that are copies of others
    wired: bool = True  # a control policy has no wiring to be lucky in
    single_trials: bool = False  # then a few blocks at a bound are just the tail of a spread

    @property
    def _outcomes(self) -> Interval:
        return self.bounds[0] if self.nothing is None else self.nothing, self.bounds[1]

    @property
    def _all_or_nothing(self) -> bool:
        """Whether blocks may score only one of two values, even if those at hand do not show it."""
        extreme = np.isin(self.values, self.bounds)
        seen = extreme.mean() >= 0.5 if self.single_trials else extreme.any()
        return self.wired and bool(seen or self.repeated > 0.5)

    def interval(self) -> Interval:
        """The 95% interval for the mean; NaN for one block."""
        values, (nothing, everything) = self.values, self._outcomes
        low, high = student_interval(values)
        # Blocks that all score the same would give Student's t no width at all.
        if len(values) > 1 and (self._all_or_nothing or np.ptp(values) == 0):
            share = (values.mean() - nothing) / (everything - nothing)
            least, most = np.interp(_clopper_pearson(share, len(values)), (0, 1), self._outcomes)
            low, high = min(low, least), max(high, most)
        return _inside(low, high, self.bounds)

    def difference_interval(self, other: "BlockScores") -> Interval:
        """The 95% interval for the mean paired difference, this minus `other`.

        For all-or-nothing blocks the shares of gains and of losses each get a Clopper-Pearson
        interval, and the two are subtracted. Adding their errors in quadrature would cover as little
        as 85%, because a block that gains cannot also lose.
        """
        differences, blocks = self.values - other.values, len(self.values)
        low, high = student_interval(differences)
        if blocks > 1 and (
            self._all_or_nothing or other._all_or_nothing or np.ptp(differences) == 0
        ):
            jump = np.ptp(self._outcomes)
            gains, losses = (np.clip(sign * differences / jump, 0, 1).mean() for sign in (1, -1))
            gains_low, gains_high = _clopper_pearson(gains, blocks)
            losses_low, losses_high = _clopper_pearson(losses, blocks)
            # The widest that it need be is as if every block either gained or lost.
            widest = np.array(_clopper_pearson((1 + gains - losses) / 2, blocks)) * 2 - 1
            low = min(low, jump * max(gains_low - losses_high, widest[0]))
            high = max(high, jump * min(gains_high - losses_low, widest[1]))
        return _inside(low, high, (-np.ptp(self.bounds), np.ptp(self.bounds)))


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


def student_interval(values: FloatArray, confidence: float = 1 - LEVEL) -> Interval:
    from scipy.special import stdtrit

    if len(values) < 2:
        return math.nan, math.nan
    half = (
        stdtrit(len(values) - 1, (1 + confidence) / 2) * values.std(ddof=1) / math.sqrt(len(values))
    )
    return float(values.mean() - half), float(values.mean() + half)


def _clopper_pearson(share: float, blocks: int) -> Interval:
    from scipy.special import betaincinv

    successes = blocks * min(max(share, 0), 1)
    failures = blocks - successes
    low = betaincinv(successes, failures + 1, LEVEL / 2) if successes > 0 else 0.0
    high = betaincinv(successes + 1, failures, 1 - LEVEL / 2) if failures > 0 else 1.0
    return low, high


def _inside(low: float, high: float, bounds: Interval) -> Interval:
    return float(np.clip(low, *bounds)), float(np.clip(high, *bounds))
