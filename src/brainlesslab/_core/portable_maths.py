"""exp, tanh and cos for kernels, good to about 1e-15.

They use only arithmetic, so loops over them are vectorised and every processor gives the same bits.
Neither holds for the C library's versions.
"""

import math

from numpy import float64, int64

from brainlesslab._core.kernels import part

_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the lowest bits
_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.693145751953125  # log 2 in two parts, the first short enough to multiply exactly
_LN2_LOW = 1.4286068203094173e-06


@part
def _pade(x: float) -> tuple[float, float, float]:
    """(scale, even, odd) such that exp x = scale (even + odd) / (even - odd), for |x| < 700."""
    shifted = x * _LOG2_E + _ROUNDER
    doublings = shifted - _ROUNDER
    rest = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    square = rest * rest
    even = ((square + 840) * square + 75600) * square + 665280
    odd = ((42 * square + 10080) * square + 332640) * rest
    return int64((float64(shifted).view(int64) + 1023) << 52).view(float64), even, odd


@part
def decay(x: float) -> float:
    """exp(-x) for x >= 0, and 0 where that is below 1e-260."""
    scale, even, odd = _pade(-600.0 if x > 600 else -x)
    value = scale * ((even + odd) / (even - odd))
    return 0.0 if x > 600 else value


@part
def tanh(x: float) -> float:
    x = 20.0 if x > 20 else x
    x = -20.0 if x < -20 else x
    scale, even, odd = _pade(2 * x)
    above, below = scale * (even + odd), even - odd
    # Near 0 the difference would cancel, but there it is exactly 2 odd.
    return (2 * odd if scale == 1 else above - below) / (above + below)


@part
def cos_degrees(angle: float) -> float:
    """For angles from -180 to 180, as the sine of the complement."""
    x = (90 - abs(angle)) * (math.pi / 180)
    series = 1.0
    for k in range(20, 0, -2):
        series = 1 - series * (x * x * (1 / (k * (k + 1))))
    return min(max(x * series, -1.0), 1.0)
