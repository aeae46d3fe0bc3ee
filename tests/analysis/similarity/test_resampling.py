from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import squareform

from brainlesslab.analysis import rdm, rsa, rsa_interval, rsa_test
from brainlesslab.analysis.similarity import resampling
from brainlesslab.analysis.similarity.scores import METHODS
from brainlesslab.errors import DataError, SpecError


def related(rng, stimuli, shared=1.0):
    x = rng.normal(size=(stimuli, 8))
    return rdm(x), rdm(shared * x + rng.normal(size=x.shape))


@pytest.mark.parametrize("method", METHODS)
def test_the_null_is_the_scores_of_every_order_of_the_stimuli(method):
    a, b = (each.round(1) for each in related(np.random.default_rng(0), 4))
    exact = np.array([rsa(a, b[np.ix_(o, o)], method) for o in permutations(range(4))])
    result = rsa_test(a, b, 4000, method=method)
    assert set(result.null.round(9)) == set(exact.round(9))
    assert result.to_frame().chance[0] == pytest.approx(exact.mean(), abs=1e-12)
    assert result.p_value == pytest.approx(np.mean(exact >= exact[0] - 1e-9), abs=0.02)


def test_p_counts_the_observed_order_and_is_never_zero():
    a, _ = related(np.random.default_rng(1), 20)
    result = rsa_test(a, a, 99)
    assert result.p_value == 1 / 100
    assert result.plot().lines[0].get_xdata()[0] == pytest.approx(1)


def test_five_percent_of_unrelated_but_clustered_rdms_pass():
    rng = np.random.default_rng(2)

    def clustered():
        return rdm(2 * rng.normal(size=(3, 8))[rng.integers(0, 3, 16)] + rng.normal(size=(16, 8)))

    p = [rsa_test(clustered(), clustered(), 99, seed=i, threads=1).p_value for i in range(1000)]
    assert 0.035 < np.mean(np.array(p) <= 0.05) < 0.065


@pytest.mark.parametrize("method", METHODS)
def test_the_bootstrap_equals_a_loop_that_drops_each_stimulus_s_pairs_with_itself(method):
    a, b = (each.round(1) for each in related(np.random.default_rng(3), 10))
    expected = []
    for draw in np.random.default_rng(5).integers(0, 10, (20, 10)):
        i, j = np.sort(draw)[np.array(np.triu_indices(10, 1))]
        i, j = i[i != j], j[i != j]
        x, y = a[i, j], b[i, j]
        if method == "kendall_tau_a":
            distinct = (i[:, None] != i) | (j[:, None] != j)
            expected.append((np.sign(x[:, None] - x) * np.sign(y[:, None] - y))[distinct].mean())
        elif method == "rho_a":
            untied = stats.rankdata(10 * i + j)  # only copies of one pair are equal
            expected.append(np.cov(stats.rankdata([x, y], axis=1))[0, 1] / untied.var(ddof=1))
        else:
            expected.append(getattr(stats, f"{method}r")(x, y).statistic)
    result = rsa_interval(a, b, 20, method=method, seed=5)
    np.testing.assert_allclose(result.samples, expected)
    assert [result.low, result.high] == pytest.approx(np.percentile(expected, [2.5, 97.5]))


def test_the_bootstrap_is_unbiased_on_unrelated_rdms():
    rng = np.random.default_rng(4)
    results = [rsa_interval(*related(rng, 20, shared=0), 200, seed=i) for i in range(60)]
    # Keeping the pairs of a stimulus with itself would add 0.14 here.
    assert abs(np.mean([r.samples.mean() - r.score for r in results])) < 0.005
    assert np.mean([r.low < 0 < r.high for r in results]) >= 0.95


@pytest.mark.parametrize("method", METHODS)
def test_resamples_that_leave_an_rdm_constant_are_left_out_and_reported(method):
    odd_one_out = squareform([0.7, 0.7, 0.7, 0.7, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
    result = rsa_interval(np.arange(10), odd_one_out, 200, method=method)
    assert 100 < len(result.samples) < 160
    assert f"{200 - len(result.samples)} of them" in repr(result)


def test_threads_and_job_size_change_no_result(monkeypatch):
    a, b = related(np.random.default_rng(6), 11)
    whole = rsa_test(a, b, 100, threads=1).null, rsa_interval(a, b, 100, threads=1).samples
    monkeypatch.setattr(resampling, "PAIRS_PER_JOB", 500)
    assert np.array_equal(whole[0], rsa_test(a, b, 100, threads=2).null)
    assert np.array_equal(whole[1], rsa_interval(a, b, 100, threads=2).samples)


def test_human_it_gives_the_null_and_interval_of_other_software(real_data):
    data = real_data("kriegeskorte92_rdms")
    brain = data["human_it"].astype(float).mean(axis=(0, 1))
    models = dict(zip(data["model_names"], data["models"], strict=True))
    test, interval = rsa_test(brain, models["V1"]), rsa_interval(brain, models["monkeyIT"])
    assert test.p_value == pytest.approx(0.16, abs=0.02)
    assert test.null.std() == pytest.approx(0.040, abs=0.002)
    assert (interval.low, interval.high) == pytest.approx((0.341, 0.533), abs=0.008)


def test_too_few_stimuli_or_rounds_are_refused():
    with pytest.raises(DataError, match="at least 4"):
        rsa_interval([1, 2, 3], [1, 3, 2])
    with pytest.raises(DataError, match="at least 3"):
        rsa_test([1], [2])
    with pytest.raises(SpecError, match="permutations is 0"):
        rsa_test([1, 2, 3], [1, 3, 2], 0)
