"""The exact null distribution of a difference between two methods' rank sums."""

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import FloatArray, IntArray
from brainlesslab.errors import BudgetError

MAX_METHODS = 200
MAX_RANK_SUM = 200_000  # datasets x (methods - 1)


def rank_sum_p(difference: float, methods: int, datasets: int) -> float:
    """The exact two-sided p of a difference between two methods' rank sums (Eisinga et al., 2017).

    It is for ranks without ties. Their null depends on where the ties are, so `compare_methods`
    works it out from the scores.

    Parameters
    ----------
    difference : int
        Of the two sums, over datasets, of each method's rank within a dataset.
    methods, datasets : int
        How many there are in all.

    Examples
    --------
    >>> round(rank_sum_p(18, methods=4, datasets=15), 4)
    0.0122
    """
    k, n = checks.whole("methods", methods, 2, MAX_METHODS), checks.whole("datasets", datasets, 1)
    _check_size(k, n)
    size = abs(checks.real("difference", difference, -n * (k - 1), n * (k - 1)))
    if abs(size - round(size)) > 1e-6:
        raise checks.refusal(
            "difference",
            difference,
            "a whole number: a difference of rank sums, not mean ranks. With ties, pass the scores "
            "to compare_methods",
        )
    return float(_tail(_summed(_one_dataset(np.arange(k)), n), np.array(round(size))))


def rank_sum_p_values(differences: FloatArray, ranks: FloatArray) -> FloatArray:
    """As `rank_sum_p`, given the ties in these mid-ranks, (datasets, methods)."""
    n, k = ranks.shape
    _check_size(k, n)
    steps = 1 if (ranks % 1 == 0).all() else 2  # to a rank, since mid-ranks can be halves
    patterns, counts = np.unique(np.sort(steps * ranks).astype(int), axis=0, return_counts=True)
    mass = np.ones(1)
    for pattern, count in zip(patterns, counts, strict=True):
        mass = _convolved(mass, _summed(_one_dataset(pattern), count))
    return _tail(mass, np.rint(steps * np.abs(differences)).astype(int))


def _check_size(k: int, n: int) -> None:
    if n * (k - 1) > MAX_RANK_SUM:
        raise BudgetError(
            f"the exact test of {k} methods on {n:,} datasets is past its limit: datasets times "
            f"(methods - 1) must be at most {MAX_RANK_SUM:,}. Average related datasets first."
        )


def _one_dataset(ranks: IntArray) -> FloatArray:
    """The distribution of the difference of two of `ranks`, drawn without replacement.

    Here and below a distribution is symmetric, and its middle entry is the probability of 0.
    """
    differences = (ranks[:, None] - ranks)[~np.eye(len(ranks), dtype=bool)]
    return np.bincount(differences + differences.max()) / len(differences)


def _summed(one: FloatArray, count: int) -> FloatArray:
    """The distribution of a sum of `count` draws from `one`, by repeated squaring."""
    mass = one
    for bit in f"{count:b}"[1:]:
        mass = _convolved(mass, mass)
        mass = _convolved(mass, one) if bit == "1" else mass
    return mass


def _convolved(a: FloatArray, b: FloatArray) -> FloatArray:
    # Direct convolution keeps the far tail accurate, which a Fourier transform would not.
    mass = np.convolve(a, b)
    cut = int(np.argmax(mass > 0))  # the ends underflow
    return mass[cut : len(mass) - cut]


def _tail(mass: FloatArray, sizes: IntArray) -> FloatArray:
    """P(|D| >= size), and never 0."""
    tails = np.append(2 * mass[::-1].cumsum()[len(mass) // 2 :: -1], 0)
    return np.asarray(tails.take(sizes, mode="clip").clip(np.finfo(float).tiny, 1))
