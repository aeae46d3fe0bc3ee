"""The exact null distribution of a difference between two methods' rank sums."""

from functools import lru_cache

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.errors import BudgetError

MAX_METHODS = 200
MAX_RANK_SUM = 200_000  # datasets x (methods - 1)


def rank_sum_p(difference: float, methods: int, datasets: int) -> float:
    """The exact two-sided p of a difference between two methods' rank sums (Eisinga et al., 2017).

    Ties can make the difference a half-integer, which takes the mean of its neighbours' p.
    """
    k, n = checks.whole("methods", methods, 2, MAX_METHODS), checks.whole("datasets", datasets, 1)
    tails = _rank_sum_tails(k, n)
    halves = 2 * abs(checks.real("difference", difference, -n * (k - 1), n * (k - 1)))
    if abs(halves - round(halves)) > 1e-6:
        raise checks.refusal(
            "difference", difference, "a multiple of 0.5: a difference of rank sums, not mean ranks"
        )
    return float(tails[round(halves) // 2] + tails[(round(halves) + 1) // 2]) / 2


@lru_cache(maxsize=8)
def _rank_sum_tails(k: int, n: int) -> FloatArray:
    """P(|D| >= d) for d from 0 to n (k - 1)."""
    if n * (k - 1) > MAX_RANK_SUM:
        raise BudgetError(
            f"the exact test of {k} methods on {n:,} datasets is past its limit: datasets times "
            f"(methods - 1) must be at most {MAX_RANK_SUM:,}. Average related datasets first."
        )
    steps = np.arange(1 - k, k)
    one = np.where(steps == 0, 0, k - np.abs(steps)) / (k * (k - 1))
    # Direct convolution keeps the far tail accurate, which a Fourier transform would not.
    mass = one
    for bit in f"{n:b}"[1:]:
        mass = np.convolve(mass, mass)
        mass = np.convolve(mass, one) if bit == "1" else mass
        cut = int(np.argmax(mass > 0))  # the ends underflow
        mass = mass[cut : len(mass) - cut]
    tails = np.zeros(n * (k - 1) + 1)
    tails[: len(mass) // 2 + 1] = 2 * mass[::-1].cumsum()[len(mass) // 2 :: -1]
    tails[0] = 1
    return tails.clip(np.finfo(float).tiny, 1)
