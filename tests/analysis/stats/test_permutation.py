import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from brainlesslab.analysis.stats.permutation import holm, permutation_p, shuffles


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30))
def test_a_shuffle_keeps_every_code(values):
    drawn = shuffles(np.random.default_rng(0), np.array(values), 3)
    assert (np.sort(drawn, axis=1) == sorted(values)).all()


def test_every_order_is_equally_likely():
    drawn = shuffles(np.random.default_rng(0), np.arange(4), 12_000)
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 0.01


def test_drawing_in_chunks_gives_the_same_shuffles():
    rng, codes = np.random.default_rng(1), np.arange(9)
    chunks = np.concatenate([shuffles(rng, codes, 2), shuffles(rng, codes, 3)])
    np.testing.assert_array_equal(chunks, shuffles(np.random.default_rng(1), codes, 5))


def test_p_counts_the_observation_and_ties():
    assert permutation_p(1.0, np.zeros(99)) == 0.01
    assert permutation_p(0.1 + 0.2, np.array([0.3, 0.2, 0.4])) == 3 / 4


def test_holm_matches_an_example_worked_by_hand():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])
