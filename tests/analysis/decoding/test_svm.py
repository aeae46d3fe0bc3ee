import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import SVC, SVR

from brainlesslab.analysis.decoding import svm


@pytest.mark.parametrize("width", [5, 59, 200])
@pytest.mark.parametrize("scale", [0.001, 1])
@pytest.mark.parametrize("copied", [0, 1])
def test_predictions_equal_libsvm(width, scale, copied):
    rng = np.random.default_rng(0)
    train, test = scale * rng.normal(size=(2, 60, width))
    train[1] = train[copied]
    y = train[:, 0] / scale + rng.normal(size=60)
    classes = y.argsort().argsort() // 20
    exact = {"kernel": "linear", "tol": 1e-9}
    expected = SVR(**exact).fit(train, y).predict(test)
    np.testing.assert_allclose(svm.regress(train, y, test), expected, atol=1e-3)
    expected = SVC(**exact).fit(train, classes).predict(test)
    assert np.array_equal(svm.classify(train, classes, test), expected)


@pytest.mark.parametrize("scale", [1e4, 1e9])
@pytest.mark.parametrize("width", [8, 100])
def test_huge_dependent_features_reach_the_loss_of_the_unpenalised_linear_programme(scale, width):
    rng = np.random.default_rng(1)
    hidden = rng.normal(size=(60, 4))
    x, y = scale * (hidden @ rng.normal(size=(4, width)) + 10), hidden[:, 0] + rng.normal(size=60)
    design = np.c_[hidden, np.ones(60)]
    best = linprog(
        np.r_[np.zeros(5), np.ones(60)],
        np.block([[design, -np.eye(60)], [-design, -np.eye(60)]]),
        np.r_[y + 0.1, 0.1 - y],
        bounds=[(None, None)] * 5 + [(0, None)] * 60,
    )
    loss = np.maximum(np.abs(svm.regress(x, y, x) - y) - 0.1, 0).sum()
    assert loss == pytest.approx(best.fun)


@pytest.mark.parametrize("width", [2, 9])
def test_constant_features_predict_the_median(width):
    x = np.full((5, width), 3.0)
    assert svm.regress(x, np.array([0.0, 1, 2, 3, 40]), x) == pytest.approx(2)
