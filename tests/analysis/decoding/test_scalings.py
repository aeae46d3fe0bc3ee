import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, SVR

from brainlesslab.analysis import Dataset, compare_scalings
from brainlesslab.analysis.decoding.scalings import rescaled
from brainlesslab.errors import DataError, SpecError

GROUPS = np.repeat(np.arange(8), 6)


def study(seed, width):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(48, width))
    y = x[:, :2] @ [1, -1] + 0.3 * rng.normal(size=48)
    return x * rng.uniform(0.5, 2, (48, 1)) + rng.normal(size=(48, 1)), y


def four_ways(x):
    l2 = normalize(x) * np.sqrt((x != 0).sum(axis=1, keepdims=True))
    return x, x - x.mean(axis=1, keepdims=True), l2, stats.zscore(x, axis=1, ddof=1)


@pytest.mark.parametrize(
    ("width", "estimator"), [(6, None), (120, None), (4100, None), (120, Ridge())]
)
def test_results_equal_scikit_learn_after_dropping_missing_outcomes(width, estimator):
    x, y = study(0, width)
    x[::3, 2::2], y[[3, 20]] = 0, np.nan
    result = compare_scalings({"a": Dataset(x, 50 + 10 * y, GROUPS)}, estimator)
    kept = ~np.isnan(y)
    z, model = stats.zscore(y[kept], ddof=1), estimator or SVR(kernel="linear", tol=1e-7)
    for i, scaled in enumerate(four_ways(x[kept])):
        predicted = cross_val_predict(model, scaled, z, groups=GROUPS[kept], cv=GroupKFold(5))
        assert result.mse[0, i] == pytest.approx(np.mean((predicted - z) ** 2), abs=1e-4)
        tests = [test for _, test in GroupKFold(5).split(z, groups=GROUPS[kept])]
        r = np.mean([stats.pearsonr(predicted[test], z[test]).statistic for test in tests])
        assert result.r[0, i] == pytest.approx(r, abs=1e-4)
    assert "missing outcome: 2 samples" in repr(result)
    assert f"From {width:,} features" in repr(result)
    assert len(result.plot().lines) == 2


def test_classes_give_the_error_rate_and_matthews_correlation():
    x, y = study(1, 6)
    labels = np.array(["low", "mid", "high"])[np.digitize(y, [-0.6, 0.6])]
    result = compare_scalings({"a": Dataset(x, labels, GROUPS)}, cv=GroupKFold(4))
    for i, scaled in enumerate(four_ways(x)):
        model = SVC(kernel="linear", tol=1e-7)
        predicted = cross_val_predict(model, scaled, labels, groups=GROUPS, cv=GroupKFold(4))
        assert result.mse[0, i] == pytest.approx(np.mean(predicted != labels), abs=1e-15)
        tests = [test for _, test in GroupKFold(4).split(x, groups=GROUPS)]
        r = np.mean([matthews_corrcoef(labels[test], predicted[test]) for test in tests])
        assert result.r[0, i] == pytest.approx(r)


def test_a_sample_with_no_norm_or_variance_stays_zero():
    x, constant = np.array([[0.0] * 7, [14.62] * 7]), np.full(7, 7**-0.5)
    assert not rescaled(x, "zscored", constant, 7, np.array([0, 7])).any()
    assert not rescaled(x, "l2", constant, 7, np.array([0, 7]))[0].any()
    wide, y = study(2, 100)
    wide[0], wide[1] = 0, 14.62
    datasets = {"a": Dataset(wide, y, GROUPS)}
    expected = compare_scalings(datasets, SVR(kernel="linear", tol=1e-7)).mse
    np.testing.assert_allclose(compare_scalings(datasets).mse, expected, atol=1e-3)


def test_a_gain_on_each_sample_is_found_to_need_rescaling():
    rng, datasets = np.random.default_rng(3), {}
    for name in "abcdef":
        x = rng.normal(size=(48, 8))
        datasets[name] = Dataset(x * np.exp(2 * rng.normal(size=(48, 1))), x[:, 0], GROUPS)
    result = compare_scalings(datasets)
    assert (result.mse[:, 2] < result.mse[:, 0]).all()
    assert result.comparisons["mse"].friedman.p_value < 0.01
    [pair] = [row for row in result.comparisons["r"].tukey.rows() if row["b"] == "l2"][:1]
    assert pair["difference"] == pytest.approx(np.arctanh(result.r).mean(axis=0) @ [1, 0, -1, 0])


def test_perfect_predictions_give_finite_tests():
    dataset = Dataset(np.eye(2)[np.arange(20) % 2], np.arange(20) % 2)
    result = compare_scalings({"a": dataset, "b": dataset})
    assert result.comparisons["r"].anova.p_value == 1
    assert "A perfect r" in repr(result)


def test_bad_input_is_refused_with_its_dataset():
    x, y = study(4, 3)
    for dataset, estimator, message in [
        (Dataset(x, y, np.zeros(48)), None, "'a': there is only one group"),
        (Dataset(x, ["c"] * 48), None, "'a': the labels have only one class"),
        (Dataset(x[:, :1], y), None, "at least 2 features"),
        (Dataset(x, y * np.nan, kind="continuous"), None, "every outcome is missing"),
        (Dataset(x, y > 0), Ridge(), "dataset 'a'.*not a classifier"),
    ]:
        with pytest.raises((DataError, SpecError), match=message):
            compare_scalings({"a": dataset}, estimator)
    with pytest.raises(SpecError, match="dictionary"):
        compare_scalings(Dataset(x, y))


def test_a_list_of_datasets_is_named_by_position():
    rng = np.random.default_rng(0)
    a, b = (Dataset(rng.normal(size=(20, 3)), rng.normal(size=20)) for _ in range(2))
    listed, named = compare_scalings([a, b]), compare_scalings({"0": a, "1": b})
    assert listed.datasets == named.datasets
    assert np.array_equal(listed.mse, named.mse)


def test_r_is_left_empty_where_folds_are_too_small_for_it():
    datasets = [Dataset(*study(seed, 4)).rows(slice(10)) for seed in (0, 1)]
    result = compare_scalings(datasets)
    assert np.isnan(result.r).all()
    assert list(result.comparisons) == ["mse", "seconds"]
    assert "r is left empty" in repr(result)


@pytest.mark.parametrize("classes", [False, True])
def test_a_fold_too_small_for_r_is_left_out_of_its_mean(classes):
    x, y = study(5, 4)
    dataset, rows = Dataset(x, y > 0 if classes else y), np.arange(48)
    large, small = (rows[:30], rows[32:]), (rows[:30], rows[30:32])
    both, alone = (compare_scalings([dataset], cv=cv).r for cv in ([large, small], [large]))
    np.testing.assert_allclose(both, alone, equal_nan=False)
