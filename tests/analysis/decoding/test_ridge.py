import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.decoding.ridge import Ridge, standardise


def problem(rows, count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 7, count)) * rng.uniform(0.1, 10, count) + rng.normal(size=count)
    return x, np.arange(rows), np.arange(rows, rows + 7), rng.normal(size=(3, rows)) + 5


@pytest.mark.parametrize("shape", [(20, 500), (500, 20), (30, 30), (30, 1)])
@pytest.mark.parametrize("penalty", [1e-4, 1, 100])
def test_both_solvers_match_scikit_learn(shape, penalty):
    x, fit, test, targets = problem(*shape)
    z = StandardScaler().fit(x[fit]).transform(x)
    model = linear_model.Ridge(penalty, solver="svd").fit(z[fit], targets.T)
    for ridge in (Ridge(x, fit, test), Ridge(x, fit, test, only_penalty=penalty)):
        for scores in (ridge.scores(targets, penalty), targets @ ridge.hat(penalty)):
            np.testing.assert_allclose(scores.T, model.predict(z[test]), atol=1e-7)
        np.testing.assert_allclose(ridge.weights(targets, penalty), model.coef_, atol=1e-7)


@pytest.mark.parametrize("shape", [(10, 40), (40, 10)])
def test_no_penalty_gives_the_least_norm_solution_with_duplicate_features(shape):
    x, fit, test, targets = problem(*shape)
    x[:, 1] = x[:, 0]
    z = StandardScaler().fit_transform(x[fit])
    expected = np.linalg.pinv(z, 1e-10) @ (targets.T - targets.mean(axis=1))
    np.testing.assert_allclose(Ridge(x, fit, test).weights(targets, 0), expected.T, atol=1e-8)


def test_a_constant_column_scales_to_zero():
    x = np.full((7, 1), 14.62)
    scaler = standardise(x, 7)
    assert (x == 0).all()
    assert (scaler.centre[0], scaler.scale[0], scaler.varies[0]) == (14.62, 1, False)


@pytest.mark.parametrize("count", [3, 30])
def test_constant_features_predict_the_mean(count):
    x, fit, test, targets = problem(10, count)
    scores = Ridge(np.ones_like(x), fit, test).scores(targets, 1)
    np.testing.assert_allclose(scores.T, np.tile(targets.mean(axis=1), (7, 1)))


@given(st.integers(3, 30), st.integers(1, 40), st.sampled_from([(1e-12, 0), (1, 1e6), (-1e9, 0)]))
def test_scores_ignore_the_units_and_offsets_of_features(rows, count, change):
    x, fit, test, targets = problem(rows, count)
    moved = Ridge(x * change[0] + change[1], fit, test).scores(targets, 1)
    np.testing.assert_allclose(moved, Ridge(x, fit, test).scores(targets, 1), atol=1e-5)


@pytest.mark.parametrize("count", [5, 50])
def test_test_rows_change_neither_scaler_nor_weights(count):
    x, fit, test, targets = problem(20, count)
    before = Ridge(x.copy(), fit, test)
    x[test] *= 100
    after = Ridge(x, fit, test)
    np.testing.assert_array_equal([before.centre, before.scale], [after.centre, after.scale])
    np.testing.assert_allclose(before.weights(targets, 1), after.weights(targets, 1), atol=1e-13)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_class_targets_are_won_by_their_own_class_and_ties_by_the_first(classes):
    labels = coded_labels(np.arange(classes), "classes")
    targets = labels.targets(labels.coded)
    assert labels.answers(targets).tolist() == [list(range(classes))]
    assert not labels.answers(targets * 1e-13).any()
