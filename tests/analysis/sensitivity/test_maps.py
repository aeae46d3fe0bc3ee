from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif, f_regression
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from brainlesslab import DataError, SpecError
from brainlesslab.analysis import (
    Dataset,
    RidgeDecoder,
    across_splits,
    activation_pattern,
    anova_f,
    linear_weights,
    select_features,
)

ROWS = np.arange(60)


def planted(classes=2, count=5):
    y, rng = ROWS % classes, np.random.default_rng(0)
    x = rng.normal(size=(60, count))
    x[:, 2] -= 2 * y
    return Dataset(x * rng.uniform(0.5, 3, count) + 1, y, ROWS // 20, kind="classes")


@given(st.integers(2, 7), st.sampled_from([(1, 0), (1e-12, 0), (-3, 1e6)]))
def test_anova_matches_scikit_learn_in_any_units(classes, change):
    data = planted(classes)
    moved = Dataset(data.features * change[0] + change[1], data.labels, kind="classes")
    np.testing.assert_allclose(anova_f(moved), f_classif(data.features, data.labels)[0], rtol=1e-6)


def test_anova_is_the_same_across_tiles():
    data = planted(3, 4500)
    np.testing.assert_allclose(anova_f(data), f_classif(data.features, data.labels)[0], atol=1e-10)


def test_f_of_a_continuous_label_is_that_of_a_line():
    x, y = planted().features, np.sin(ROWS)
    np.testing.assert_allclose(anova_f(Dataset(x, y)), f_regression(x, y)[0])


def test_a_constant_feature_scores_zero_and_a_perfect_one_infinity():
    x = np.column_stack([np.full(60, 14.62), ROWS % 3 * 0.1])
    assert anova_f(Dataset(x, ROWS % 3, kind="classes")).values.tolist() == [0, np.inf]


def test_the_largest_haxby_f_values_match_scikit_learn(real_data):
    data = real_data("haxby2001_slice")
    found = anova_f(
        Dataset(data["X"], data["labels"]).rows(np.isin(data["labels"], ["face", "house"]))
    )
    assert found.ranking[:3].tolist() == [137, 155, 138]
    np.testing.assert_allclose(
        found[[137, 155, 138]], [406.791666, 401.517888, 185.736785], atol=1e-6
    )


@pytest.mark.parametrize(("classes", "count"), [(2, 5), (3, 5), (3, 90)])
def test_ridge_weights_and_pattern_match_a_scaled_ridge(classes, count):
    data = planted(classes, count)
    model = make_pipeline(StandardScaler(), RidgeClassifier()).fit(data.features, data.labels)
    weights = np.atleast_2d(model[-1].coef_)
    pattern = np.cov(data.features.T) @ (weights / model[0].scale_).T
    for estimator in (RidgeDecoder(), model, RidgeDecoder().fit(data.features, data.labels)):
        np.testing.assert_allclose(linear_weights(data, estimator), weights.T.squeeze())
        np.testing.assert_allclose(activation_pattern(data, estimator), pattern.squeeze())


@pytest.mark.parametrize("model", [LinearSVC(), SVC(kernel="linear"), LogisticRegression()])
def test_any_linear_classifier_gives_its_signed_coefficients(model):
    data = planted(4)
    found = linear_weights(data, model)
    expected = model.fit(data.features, data.labels).coef_.T
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(found.strength, np.linalg.norm(expected, axis=1), atol=1e-4)
    assert len(found.outputs) == expected.shape[1]


def test_a_linear_gaussian_process_gives_the_weights_of_its_mean():
    x, y = planted().features, np.sin(ROWS)
    kernel = kernels.DotProduct(0, "fixed")
    found = linear_weights(Dataset(x, y), GaussianProcessRegressor(kernel, alpha=2))
    np.testing.assert_allclose(found, np.linalg.solve(x.T @ x + 2 * np.eye(5), x.T @ y))
    # At the mode of the Laplace approximation, the likelihood's gradient equals the weights.
    w = linear_weights(planted(), GaussianProcessClassifier(kernel)).values
    np.testing.assert_allclose(x.T @ (ROWS % 2 - 1 / (1 + np.exp(-x @ w))), w, atol=1e-4)


def test_weights_pass_back_through_components_and_selection():
    data = planted()
    model = make_pipeline(PCA(3), RidgeClassifier()).fit(data.features, data.labels)
    np.testing.assert_allclose(
        linear_weights(data, model), model[1].coef_.ravel() @ model[0].components_
    )
    assert np.flatnonzero(linear_weights(data, select_features(k=1))).tolist() == [2]


@pytest.mark.parametrize(
    "model", [SVC(), DecisionTreeClassifier(), make_pipeline(Normalizer(), RidgeClassifier())]
)
@pytest.mark.parametrize("sensitivity", [linear_weights, activation_pattern])
def test_a_non_linear_estimator_is_refused(sensitivity, model):
    with pytest.raises(SpecError, match="not linear"):
        sensitivity(planted(), model)


def test_a_fitted_estimator_is_read_as_it_is_but_never_inside_a_fold():
    data = planted()
    model = RidgeClassifier().fit(data.features, 1 - data.labels)
    np.testing.assert_allclose(
        linear_weights(data, model), -linear_weights(data, model, refit=True)
    )
    with pytest.raises(SpecError, match="already fitted"):
        across_splits(partial(linear_weights, estimator=model))(data)
    with pytest.raises(DataError, match="fitted to 5 features"):
        linear_weights(data.columns([0, 1]), model)


def test_a_feature_that_only_cancels_noise_has_weight_but_no_pattern():
    signal, noise = np.arange(4000) % 2, np.random.default_rng(0).normal(size=4000)
    data = Dataset(np.column_stack([signal + noise, noise]), signal)
    weights, pattern = linear_weights(data), activation_pattern(data)
    assert -weights[1] > 0.8 * weights[0] > 0
    assert abs(pattern[1]) < 0.05 * pattern[0]


def test_a_transform_is_applied_last_and_checked():
    data = planted()
    assert linear_weights(data)[2] < 0
    np.testing.assert_array_equal(linear_weights(data, transform=abs), abs(linear_weights(data)))
    with pytest.raises(DataError, match="the transform gave shape"):
        anova_f(data, transform=np.sum)


@pytest.mark.parametrize(
    ("options", "combine"),
    [({}, np.mean), ({"combine": np.median}, np.median), ({"combine": lambda m: m.max(0)}, np.max)],
)
def test_across_splits_combines_the_maps_of_the_training_rows(options, combine):
    data = planted()
    parts = [data.rows(data.groups != group) for group in range(3)]
    expected = combine([f_classif(part.features, part.labels)[0] for part in parts], axis=0)
    found = across_splits(anova_f, **options)(data)
    np.testing.assert_allclose(found, expected)
    assert found.dataset is data


def test_the_table_leads_with_the_strongest_and_the_frame_has_every_feature():
    found = linear_weights(planted(count=14))
    assert found.tables()[0].columns["feature"][0] == 2
    assert found.to_frame()["value"].tolist() == found.values.tolist()
    assert found.to_frame()["rank"][2] == 1


def test_a_map_behaves_like_its_array():
    found = anova_f(Dataset([[0, 1], [1, 1.1], [0, 5], [1, 5.1]], list("aabb")))
    assert (found.argmax(), found.ndim, found.max()) == (1, 1, pytest.approx(3200))
    assert pd.Series(found).tolist() == found.values.tolist()
