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
def test_rank_sum_p_equals_enumeration(k, n, share):
    sums = np.abs(
        [sum(each) for each in product([a - b for a, b in permutations(range(k), 2)], repeat=n)]
    )
    d = round(share * n * (k - 1))
    assert rank_sum_p(d, k, n) == pytest.approx(np.mean(sums >= d))


@given(st.lists(st.lists(st.integers(0, 2), min_size=4, max_size=4), min_size=2, max_size=3))
def test_with_ties_the_rank_sum_test_equals_enumeration_of_each_dataset_s_mid_ranks(scores):
    ranks = stats.rankdata(scores, axis=1)
    choices = [[a - b for a, b in permutations(row, 2)] for row in ranks]
    sums = np.abs([sum(each) for each in product(*choices)])
    for row in compare_methods(scores).rank_sums.rows():
        assert row["p_value"] == pytest.approx(np.mean(sums >= abs(row["rank_sum_difference"])))


def test_two_methods_give_the_sign_test_of_the_untied_datasets():
    result = compare_methods({"a": np.ones(30), "b": np.repeat([0, 1, 2], [8, 20, 2])})
    p = [result.rank_sums.rows()[0]["p_value"], result.friedman.p_value]
    assert p == pytest.approx([stats.binomtest(8, 10).pvalue] * 2)


def test_scores_that_differ_by_rounding_are_tied_and_small_real_differences_are_not():
    k = np.arange(100)
    for third in k * 0.01 + 0.1 + 0.2 - 0.3, np.float32(k / 100):
        result = compare_methods({"a": k / 100, "b": 1 - (100 - k) / 100, "c": third})
        assert (result.friedman.p_value, result.anova.p_value) == (1, 1)
    assert (compare_methods(1e-20 * np.array([[1, 1 + 1e-9, 1e15]] * 3)).ranks == [1, 2, 3]).all()


def test_pandas_objects_are_matched_by_name_or_refused():
    frame = pd.DataFrame(SCORES, [f"s{i}" for i in range(15)], list("abcd"))
    columns = {name: frame[name] if name == "a" else frame[name].sort_values() for name in frame}
    rows = [row if name == "s0" else row.sort_values() for name, row in frame.iterrows()]
    for given_as in (columns,), (rows,), (frame[list("dcab")], list("abcd")):
        result = compare_methods(*given_as)
        assert result.methods == tuple("abcd")
        assert np.array_equal(result.scores, SCORES)
    for other, message in (frame.a.rename({"s0": "x"}), "'s0', 'x'"), (SCORES[:, 0], "unknown"):
        with pytest.raises(DataError, match=message):
            compare_methods(columns | {"e": other})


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
    assert pairs.rank_sum_difference[2] == sums[0] - sums[3]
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


def test_five_percent_of_pairs_differ_with_ties_and_of_families_under_tukey():
    rng = np.random.default_rng(2)
    tied = [compare_methods(t).rank_sums for t in rng.binomial(2, 0.85, size=(400, 30, 4))]
    assert 0.03 < np.mean([np.array(t.columns["p_value"]) <= 0.05 for t in tied]) < 0.055
    assert np.mean([min(t.columns["p_holm"]) <= 0.05 for t in tied]) < 0.06
    # Tukey's p is slow, and falls as t rises, so one table shows which t it rejects.
    critical = stats.studentized_range.isf(0.05, 4, 14) / np.sqrt(2)
    pairs = compare_methods(SCORES).tukey.to_frame()
    assert list(pairs.p_value < 0.05) == list(
        abs(pairs.difference) > critical * pairs.standard_error
    )
    a, b = np.triu_indices(4, 1)
    tables = rng.normal(size=(4000, 15, 4))
    t = stats.ttest_rel(tables[..., a], tables[..., b], axis=1).statistic
    assert np.mean(np.abs(t).max(axis=1) > critical) == pytest.approx(0.05, abs=0.015)


def test_the_plot_has_a_line_per_dataset_and_their_mean():
    *datasets, mean = compare_methods(SCORES).plot().lines
    assert np.array_equal([line.get_ydata() for line in datasets], SCORES)
    assert np.array_equal(mean.get_ydata(), SCORES.mean(axis=0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rank_sum_p(0.33, 4, 15), SpecError, "not mean ranks"),
        (lambda: rank_sum_p(2.5, 4, 15), SpecError, "compare_methods"),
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
