from fractions import Fraction
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from brainlesslab.analysis import compare_methods, rank_sum_p
from brainlesslab.errors import BudgetError, DataError, SpecError

SCORES = np.random.default_rng(0).normal([0, 0.2, 0.5, 1], [1, 1, 0.3, 2], size=(15, 4))


def test_rank_sum_p_equals_the_published_table():
    p = [rank_sum_p(d, 4, 15) for d in (0, 5, 11, 18, 23, -29, 34)]
    expected = [1, 0.5280054, 0.13837517, 0.012185167, 0.0010471704, 1.8891675e-05, 1.7817175e-07]
    assert p == pytest.approx(expected, rel=1e-7)


@given(k=st.integers(2, 4), n=st.integers(1, 3), share=st.floats(0, 1))
def test_rank_sum_p_equals_enumeration_and_averages_at_half_integers(k, n, share):
    sums = np.abs(
        [sum(each) for each in product([a - b for a, b in permutations(range(k), 2)], repeat=n)]
    )
    d = round(2 * share * n * (k - 1)) / 2
    expected = (np.mean(sums >= np.floor(d)) + np.mean(sums >= np.ceil(d))) / 2
    assert rank_sum_p(d, k, n) == pytest.approx(expected)


def test_rank_sum_p_is_exact_in_the_far_tail_and_for_many_datasets():
    assert rank_sum_p(300, 4, 100) == pytest.approx(float(2 * Fraction(1, 12) ** 100), 1e-10, 0)
    assert rank_sum_p(200, 2, 5000) == pytest.approx(stats.binomtest(2600, 5000).pvalue)


@pytest.mark.parametrize(
    ("t", "p"), [(0.0037412 / 0.0022605, 0.38185), (0.011816 / 0.012413, 0.77797)]
)
def test_tukey_equals_published_values(t, p):
    scores = SCORES.copy()
    scores[:, 0] = scores[:, 1] + stats.zscore(scores[:, 2], ddof=1) + t / np.sqrt(15)
    assert compare_methods(scores).tukey.to_frame().p_value[0] == pytest.approx(p, abs=1e-5)


def test_friedman_equals_scipy_with_ties():
    tied = SCORES.round()
    result = compare_methods(tied, test="friedman")
    expected = stats.friedmanchisquare(*tied.T)
    assert (result.friedman.statistic, result.friedman.p_value) == pytest.approx(tuple(expected))
    sums = stats.rankdata(tied, axis=1).sum(axis=0)
    pairs = result.rank_sums.to_frame()
    assert pairs.p_value[2] == rank_sum_p(sums[0] - sums[3], 4, 15)
    assert pairs.p_holm.min() == pytest.approx(min(1, 6 * pairs.p_value.min()))


def test_the_anova_equals_that_of_orthonormal_contrasts():
    contrasts = SCORES @ np.linalg.qr(np.c_[np.ones(4), np.eye(4)[:, :3]])[0][:, 1:]
    variances = np.linalg.eigvalsh(np.cov(contrasts.T))
    f = 15 * (contrasts.mean(axis=0) ** 2).sum() / variances.sum()
    epsilon = variances.sum() ** 2 / (3 * (variances**2).sum())
    fit = compare_methods(SCORES).anova
    assert (fit.statistic, fit.epsilon, fit.p_value, fit.p_corrected) == pytest.approx(
        (f, epsilon, stats.f.sf(f, 3, 42), stats.f.sf(f, 3 * epsilon, 42 * epsilon))
    )


def test_two_correlations_give_the_paired_t_test_of_their_fisher_z():
    result = compare_methods(
        pd.DataFrame(np.tanh(SCORES[:, :2]), columns=["a", "b"]), fisher_z=True
    )
    expected = stats.ttest_rel(*SCORES[:, :2].T).pvalue
    [pair] = result.tukey.rows()
    assert (pair["a"], pair["b"]) == ("a", "b")
    assert [pair["p_value"], result.anova.p_corrected] == pytest.approx([expected] * 2)


def test_identical_methods_do_not_differ():
    result = compare_methods(dict.fromkeys("abc", SCORES[:, 0]))
    p = [row["p_value"] for table in result.tables()[1:] for row in table.rows()]
    assert p == pytest.approx([1] * 9)


def test_five_percent_of_equal_methods_differ():
    rng = np.random.default_rng(1)
    tables = rng.normal(size=(1000, 15, 4)) + 5 * rng.normal(size=(1000, 15, 1))
    p = np.array([(r.friedman.p_value, r.anova.p_value) for r in map(compare_methods, tables)])
    assert (p <= 0.05).mean(axis=0) == pytest.approx(0.05, abs=0.02)


def test_the_plot_has_a_line_per_dataset_and_their_mean():
    *datasets, mean = compare_methods(SCORES).plot().lines
    assert np.array_equal([line.get_ydata() for line in datasets], SCORES)
    assert np.array_equal(mean.get_ydata(), SCORES.mean(axis=0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rank_sum_p(0.33, 4, 15), SpecError, "not mean ranks"),
        (lambda: rank_sum_p(46, 4, 15), SpecError, "-45 to 45"),
        (lambda: rank_sum_p(1, 4, 10**9), BudgetError, "limit"),
        (lambda: compare_methods(SCORES[:1]), DataError, "at least 2 of each"),
        (lambda: compare_methods([[1, np.nan], [1, 2]]), DataError, "finite"),
        (lambda: compare_methods(SCORES, ["a", "b"]), SpecError, "4 different names"),
        (lambda: compare_methods(SCORES, fisher_z=True), DataError, "between -1 and 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
