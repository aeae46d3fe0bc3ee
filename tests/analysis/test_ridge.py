import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler

from brainlesslab.analysis.ridge import FixedRidge, Ridge, class_targets, standardise, winners


def problem(rows, count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 7, count)) * rng.uniform(0.1, 10, count) + rng.normal(size=count)
    return x, np.arange(rows), np.arange(rows, rows + 7), rng.normal(size=(rows, 3)) + 5


@pytest.mark.parametrize("shape", [(20, 500), (500, 20), (30, 30), (30, 1)])
@pytest.mark.parametrize("penalty", [1e-4, 1, 100])
def test_both_solvers_match_scikit_learn(shape, penalty):
    x, fit, test, targets = problem(*shape)
    z = StandardScaler().fit(x[fit]).transform(x)
    model = linear_model.Ridge(penalty, solver="svd").fit(z[fit], targets)
    spectral, fixed = Ridge(x, fit, test), FixedRidge(x, fit, test, penalty)
    for scores in (spectral.scores(targets, penalty), fixed.scores(targets), fixed.hat() @ targets):
        np.testing.assert_allclose(scores, model.predict(z[test]), atol=1e-7)
    for weights in (spectral.weights(targets, penalty), fixed.weights(targets)):
        np.testing.assert_allclose(weights, model.coef_.T, atol=1e-7)
    np.testing.assert_allclose(fixed.fitted(targets), model.predict(z[fit]), atol=1e-7)


@pytest.mark.parametrize("shape", [(10, 40), (40, 10)])
def test_no_penalty_gives_the_least_norm_solution_with_duplicate_features(shape):
    x, fit, test, targets = problem(*shape)
    x[:, 1] = x[:, 0]
    z = StandardScaler().fit_transform(x[fit])
    expected = np.linalg.pinv(z, 1e-10) @ (targets - targets.mean(axis=0))
    np.testing.assert_allclose(FixedRidge(x, fit, test, 0).weights(targets), expected, atol=1e-8)


def test_a_constant_column_scales_to_zero():
    x = np.full((7, 1), 14.62)
    centre, scale, varies = standardise(x, 7)
    assert (x == 0).all()
    assert (centre[0], scale[0], varies[0]) == (14.62, 1, False)


@pytest.mark.parametrize("count", [3, 30])
def test_constant_features_predict_the_mean(count):
    x, fit, test, targets = problem(10, count)
    scores = FixedRidge(np.ones_like(x), fit, test, 1).scores(targets)
    np.testing.assert_allclose(scores, np.tile(targets.mean(axis=0), (7, 1)))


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
    targets = class_targets(np.arange(classes), classes)
    assert winners(targets).tolist() == list(range(classes))
    assert not winners(targets * 1e-13).any()
