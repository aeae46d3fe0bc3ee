import numba
import numpy as np

from brainlesslab._core.portable_maths import cos_degrees, decay, tanh


@numba.njit
def evaluated(x):
    values = np.empty((3, len(x)))
    for n in range(len(x)):
        values[0, n], values[1, n], values[2, n] = tanh(x[n]), decay(abs(x[n])), cos_degrees(x[n])
    return values


def test_the_series_agree_with_the_c_library():
    sizes = np.concatenate([np.geomspace(1e-300, 600, 20_000), np.linspace(0, 180, 50_001)])
    x = np.concatenate([sizes, -sizes])
    tanhs, decays, cosines = evaluated(x)
    np.testing.assert_allclose(tanhs, np.tanh(x), rtol=2e-15, atol=0)
    np.testing.assert_allclose(decays, np.exp(-abs(x)), rtol=2e-15, atol=0)
    angles = abs(x) <= 180
    np.testing.assert_allclose(cosines[angles], np.cos(np.radians(x[angles])), rtol=0, atol=1e-15)


def test_the_series_saturate_and_pass_nan_on():
    tanhs, decays, _ = evaluated(np.array([np.inf, -1e300, np.nan]))
    np.testing.assert_array_equal([tanhs, decays], [[1, -1, np.nan], [0, 0, np.nan]])
