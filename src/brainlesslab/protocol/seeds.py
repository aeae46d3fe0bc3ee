"""Named random streams, keyed by block and trial and never by target, so that targets are paired.

A trial's draws are SplitMix64 (Steele, Lea and Flood, 2014) at a counter. Any draw can be computed
alone, so none depends on how many trials, ticks or draws there are, or on the order of the work.
"""

from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from brainlesslab._core.types import Array, FloatArray

STEP = np.uint64(0x9E3779B97F4A7C15)


class Stream(IntEnum):
    WIRING = 0
    WORLD = 1
    NOISE = 2
    DEVELOPMENT = 3
    CONTROL = 4
    INTERVENTION = 5
    TRAINING = 6
    DONOR = 7
    PRECEDING = 8
    UNITS = 9


def mix(key: Any) -> Any:
    """SplitMix64's scrambler, which maps 64-bit integers one to one. An array is changed in place."""
    key ^= key >> np.uint64(30)
    key *= np.uint64(0xBF58476D1CE4E5B9)
    key ^= key >> np.uint64(27)
    key *= np.uint64(0x94D049BB133111EB)
    key ^= key >> np.uint64(31)
    return key


def generator(root_seed: int, *key: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(root_seed, spawn_key=key)))


@lru_cache(maxsize=64)
def _origin(root_seed: int, stream: Stream) -> np.uint64:
    return np.uint64(
        np.random.SeedSequence(root_seed, spawn_key=(stream,)).generate_state(1, np.uint64)[0]
    )


def trial_seeds(root_seed: int, stream: Stream, block: int, trials: Array) -> Array:
    """A 64-bit seed per trial. Within a stream, no two trials of any blocks share one."""
    counters = trials.astype(np.uint64) + np.uint64(block << 32)
    return np.asarray(mix(_origin(root_seed, stream) + counters * STEP))


def derived(seeds: Array, stream: Stream, index: Any = 0) -> Array:
    """For each seed, the seed of a related trial, such as its donor."""
    return np.asarray(
        mix(mix(seeds ^ _origin(0, stream)) + np.array(index, np.uint64, ndmin=1) * STEP)
    )


def children(seeds: Array, count: int) -> Array:
    """The first `count` 64-bit draws of each seed: (seeds, count)."""
    return np.asarray(mix(seeds[:, None] + np.arange(1, count + 1, dtype=np.uint64) * STEP))


def uniforms(seeds: Array, draws: int) -> FloatArray:
    """(seeds, draws), uniform on 0 <= u < 1."""
    bits = children(seeds, draws)
    bits >>= np.uint64(11)
    return np.asarray(bits.view(np.int64) * 2.0**-53)
