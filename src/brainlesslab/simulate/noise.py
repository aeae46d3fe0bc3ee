"""Standard normal draws as a pure function of a trial's seed, the tick and the unit.

Each 64-bit draw becomes two normals by Box and Muller's transform, in float32, which reaches 6.7
standard deviations. The logarithm, sine and cosine are short series and not library calls, so the
loop is vectorised and every platform gives the same bits.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import Array
from brainlesslab.protocol.seeds import STEP, mix

_mix = part(mix)
_ROOT_HALF_BITS = int32(float32(0.5**0.5).view(int32))


def normals(seeds: Array, first_tick: int, ticks: int, units: int) -> Array:
    """(seeds, ticks, units)."""
    draws = np.empty((len(seeds), ticks * units), dtype=float32)
    if units:  # or else Numba need not be loaded
        _fill(seeds, first_tick * units, draws)
    return draws.reshape(len(seeds), ticks, units)


@kernel
def _fill(seeds: Array, first: int, draws: Array) -> None:
    pairs = np.empty(draws.shape[1] + 3, dtype=float32)
    for trial in range(len(seeds)):
        origin = seeds[trial] + uint64(first // 2 + 1) * STEP
        for n in range(len(pairs) // 2):
            pairs[2 * n], pairs[2 * n + 1] = _pair(_mix(origin + uint64(n) * STEP))
        wanted, row = pairs[first % 2 :], draws[trial]
        for n in range(len(row)):
            row[n] = wanted[n]


@part
def _pair(bits: uint64) -> tuple[float32, float32]:
    uniform = (float32(uint32(bits >> uint64(32))) + float32(0.5)) * float32(2.0**-32)
    radius = np.sqrt(float32(-2) * _log(uniform))
    angle = float32(int32(bits)) * float32(np.pi * 2.0**-32)  # within a quarter turn of 0
    square = angle * angle
    sine = cosine = float32(1)
    for k in range(12, 0, -2):
        sine = float32(1) - sine * square * float32(1 / (k * (k + 1)))
        cosine = float32(1) - cosine * square * float32(1 / (k * (k - 1)))
    sine *= angle
    # Doubling the angle covers the whole circle.
    return radius * (cosine * cosine - sine * sine), radius * (float32(2) * sine * cosine)


@part
def _log(x: float32) -> float32:
    """x is m 2^e with m within a factor of sqrt(2) of 1, and log m = 2 artanh((m - 1) / (m + 1))."""
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> 23)
    m = int32(bits - (exponent << 23)).view(float32)
    s = (m - float32(1)) / (m + float32(1))
    series = float32(0)
    for k in range(9, 0, -2):
        series = series * (s * s) + float32(2 / k)
    return float32(float32(exponent) * float32(0.6931471805599453) + s * series)
