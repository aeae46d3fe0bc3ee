import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainlesslab.protocol import seeds
from brainlesslab.simulate.noise import normals

SEEDS = seeds.trial_seeds(5, seeds.Stream.NOISE, 0, np.arange(100))


def test_the_generator_gives_splitmix64s_published_outputs():
    first = seeds.children(np.array([1234567], dtype=np.uint64), 3)[0]
    assert first.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_draws_equal_box_muller_with_library_functions():
    bits = seeds.children(SEEDS, 500)
    radius = np.sqrt(-2 * np.log(((bits >> np.uint64(32)) + 0.5) / 2**32))
    angle = 2 * np.pi * bits.astype(np.uint32).view(np.int32) / 2**32
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1).reshape(
        100, 10, 100
    )
    np.testing.assert_allclose(normals(SEEDS, 0, 10, 100), expected, atol=2e-5)


def test_draws_are_standard_normal_and_independent():
    z = normals(SEEDS, 0, 100, 101).astype(float)
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    assert (
        stats.binomtest(int((np.abs(z) > 3.5).sum()), z.size, 2 * stats.norm.sf(3.5)).pvalue > 0.01
    )
    for axis in range(3):
        assert abs((z * np.roll(z, 1, axis)).mean()) < 4 / np.sqrt(z.size)


@given(st.integers(0, 9), st.integers(1, 9), st.integers(1, 7))
def test_a_span_is_a_slice_of_the_whole(first, ticks, units):
    whole = normals(SEEDS[:3], 0, 20, units)
    np.testing.assert_array_equal(
        normals(SEEDS[1:3], first, ticks, units), whole[1:, first : first + ticks]
    )
