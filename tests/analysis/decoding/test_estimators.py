import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from brainlesslab.analysis import RidgeDecoder

X = np.random.default_rng(0).normal(3, [1, 5, 0.1], size=(40, 3))


@pytest.mark.parametrize("classes", [2, 4])
def test_it_scores_classes_as_scikit_learn_does(classes):
    y = np.array(list("dcba"))[np.arange(40) % classes]
    ours = RidgeDecoder(3).fit(X, y)
    theirs = make_pipeline(StandardScaler(), RidgeClassifier(3)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_its_coefficients_are_in_the_units_of_the_features():
    y = X[:, :2] ** 2
    ours = RidgeDecoder(kind="continuous").fit(X, y)
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    np.testing.assert_allclose(X @ ours.coef_.T + ours.intercept_, expected)


@pytest.mark.parametrize("kind", ["classes", "continuous"])
def test_it_passes_the_estimator_checks(kind):
    check_estimator(RidgeDecoder(kind=kind), on_skip=None)
