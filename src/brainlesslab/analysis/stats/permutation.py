"""Shuffling, p-values from shuffles, and Holm's correction."""

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, FloatArray, IntArray

MAX_PERMUTATIONS = 10_000_000


def shuffles(rng: np.random.Generator, codes: Array, rounds: int) -> IntArray:
    """`rounds` independent shuffles of the non-negative integers `codes`: (rounds, len(codes)).

    Each code rides in the low bits of a random key and the keys are sorted, which is several times
    faster than swapping. Drawing the rounds in chunks gives the same shuffles as drawing them all.
    """
    low_bits = np.uint64(2 ** int(codes.max(initial=0)).bit_length() - 1)
    keys = rng.bit_generator.random_raw((rounds, len(codes)))
    keys &= ~low_bits
    keys |= codes.astype(np.uint64)
    keys.sort(axis=1)
    keys &= low_bits
    return keys.view(np.int64)


def permutation_p(observed: float, null: Array) -> float:
    """Share of the null at least as large as `observed`.

    The observed labelling is one of the possible ones, so it counts on both sides and p is never 0.
    A shuffle that ties with it but for rounding counts as a tie, and so does one with no score.
    """
    beaten = int(np.count_nonzero(null < observed - 1e-12 * abs(observed)))
    return (1 + null.size - beaten) / (1 + null.size)


def holm(p_values: ArrayLike) -> FloatArray:
    """Holm's step-down adjustment, which holds the family-wise error under any dependence."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)
