"""Intervals and tests over blocks, which are the only independent units.

Student's t alone covers too little when blocks are all or nothing, because a few blocks often show
only the commoner outcome. Each interval can therefore be widened to include Clopper and Pearson's,
which treats a block as one success or failure.
"""

import math

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.analysis.permutation import permutation_p

LEVEL = 0.05
EXACT_BLOCKS = 16  # up to here every pattern of signs is tried
SIGN_FLIPS = 20_000

Interval = tuple[float, float]


def block_interval(
    scores: FloatArray, bounds: Interval, outcomes: Interval | None = None
) -> Interval:
    """The 95% interval for the mean, inside `bounds`; NaN for one block.

    `outcomes`, if given, are the two scores that all-or-nothing blocks take.
    """
    low, high = _student(scores)
    if outcomes and len(scores) > 1:
        nothing, everything = outcomes
        share = (scores.mean() - nothing) / (everything - nothing)
        least, most = np.interp(_clopper_pearson(share, len(scores)), (0, 1), outcomes)
        low, high = min(low, least), max(high, most)
    return _inside(low, high, bounds)


def difference_interval(
    differences: FloatArray, bounds: Interval, jump: float | None = None
) -> Interval:
    """The 95% interval for a mean paired difference.

    `jump`, if given, is what an all-or-nothing block gains or loses. The shares of gains and of losses
    each get a Clopper-Pearson interval, and the two are subtracted. Adding their errors in
    quadrature would cover as little as 85%, because a block that gains cannot also lose.
    """
    low, high = _student(differences)
    if jump and len(differences) > 1:
        gains, losses = (float(np.clip(sign * differences / jump, 0, 1).mean()) for sign in (1, -1))
        (gains_low, gains_high), (losses_low, losses_high) = (
            _clopper_pearson(share, len(differences)) for share in (gains, losses)
        )
        # The widest that it need be is as if every block either gained or lost.
        widest = np.array(_clopper_pearson((1 + gains - losses) / 2, len(differences))) * 2 - 1
        low = min(low, jump * max(gains_low - losses_high, widest[0]))
        high = max(high, jump * min(gains_high - losses_low, widest[1]))
    return _inside(low, high, bounds)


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


def _student(values: FloatArray) -> Interval:
    from scipy.special import stdtrit

    if len(values) < 2:
        return math.nan, math.nan
    half = stdtrit(len(values) - 1, 1 - LEVEL / 2) * values.std(ddof=1) / math.sqrt(len(values))
    return values.mean() - half, values.mean() + half


def _clopper_pearson(share: float, blocks: int) -> Interval:
    from scipy.special import betaincinv

    successes = blocks * min(max(share, 0), 1)
    failures = blocks - successes
    low = betaincinv(successes, failures + 1, LEVEL / 2) if successes > 0 else 0.0
    high = betaincinv(successes + 1, failures, 1 - LEVEL / 2) if failures > 0 else 1.0
    return low, high


def _inside(low: float, high: float, bounds: Interval) -> Interval:
    return float(np.clip(low, *bounds)), float(np.clip(high, *bounds))
