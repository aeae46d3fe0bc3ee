import tracemalloc

import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from scipy.sparse.csgraph import laplacian

from brainlesslab.analysis import PatternModel


class Dense:
    """The objective of a fitted model, written out with every matrix dense."""

    def __init__(self, model, x, y, graph):
        noise = model._problem.noise
        self.x, self.z = x - x.mean(axis=0), model._problem.targets.whiten(np.eye(y.max() + 1)[y])
        np.testing.assert_allclose(self.z.T @ self.z / len(x), np.eye(y.max()), atol=1e-12)
        self.precision = np.linalg.inv(np.diag(noise.private) + noise.shared @ noise.shared.T)
        self.b = self.x.T @ self.z / len(x)
        self.start = np.linalg.eigh(self.b.T @ self.precision @ self.b)[1][:, -model.rank_ :]
        emptying = np.linalg.norm(self.precision @ self.b @ self.start, axis=1).max()
        self.sparse = model.sparse_ * emptying
        edges = laplacian((graph + graph.T).toarray())
        ratio = np.linalg.norm(self.precision, 2) / np.linalg.norm(edges, 2)
        self.smooth = model.signed_smooth_ * ratio * edges

    def value(self, a, c, rounding=0):
        error = self.x - self.z @ c @ a.T
        fit = np.sum(error @ self.precision * error) / (2 * len(error))
        lasso = np.sqrt((a**2).sum(axis=1) + rounding**2).sum()
        return fit + self.sparse * lasso + np.sum(a * (self.smooth @ a)) / 2

    def best_loadings(self, a):
        return linalg.polar(self.b.T @ self.precision @ a)[0]


@pytest.mark.parametrize("noise", ["diag_lowrank", "diag", "identity"])
@pytest.mark.parametrize(("sparse", "smooth"), [(0.3, 0), (0, 4), (0.1, 1), (0.95, 16)])
@pytest.mark.parametrize(("rank", "features"), [(1, 40), (2, 130), (3, 40)])
def test_the_solution_meets_its_optimality_conditions(
    planted, noise, sparse, smooth, rank, features
):
    data = planted(features=features)
    model = PatternModel(rank, 8, sparse, smooth, data.graph, noise, scale=False)
    model.fit(data.x, data.y)
    dense, a, c = Dense(model, data.x, data.y, data.graph), model.patterns_, model.loadings_
    gradient = dense.precision @ (a - dense.b @ c) + dense.smooth @ a
    norms = np.linalg.norm(a, axis=1)
    used = norms > 0
    assert used.sum() == model.n_selected_ > 0
    pushed = -dense.sparse * a[used] / norms[used, None]
    np.testing.assert_allclose(gradient[used], pushed, atol=1e-5)
    assert (np.linalg.norm(gradient[~used], axis=1) <= dense.sparse + 1e-6).all()
    np.testing.assert_allclose(c.T @ c, np.eye(rank), atol=1e-12)
    assert dense.value(a, c) == pytest.approx(dense.value(a, dense.best_loadings(a)), abs=1e-10)
    assert dense.value(a, c) < dense.value(0 * a, c)


@pytest.mark.parametrize("rank", [1, 2])
def test_a_general_optimiser_finds_the_same_solution(planted, rank):
    data = planted(signal=1.5)
    x, graph = data.x[:, [3, 5, 7, 12, 15, 20, 22, 30]], sparse.eye_array(8, k=1)
    model = PatternModel(rank, sparse=0.25, signed_smooth=0.5, graph=graph, scale=False)
    model.fit(x, data.y)
    dense = Dense(model, x, data.y, graph)
    flat = (dense.b @ dense.start).ravel()

    def value(flat, rounding):
        a = flat.reshape(8, rank)
        return dense.value(a, dense.best_loadings(a), rounding)

    for rounding in (1e-2, 1e-4, 1e-6):  # the optimiser needs the lasso's corner rounded off
        flat = optimize.minimize(value, flat, (rounding,), method="BFGS").x
    a = flat.reshape(8, rank)
    ours = dense.value(model.patterns_, model.loadings_)
    assert ours - 1e-10 <= value(flat, 0) < ours + 1e-5
    expected = a @ dense.best_loadings(a).T
    np.testing.assert_allclose(model.patterns_ @ model.loadings_.T, expected, atol=1e-3)


def test_fifty_thousand_features_fit_in_a_few_times_the_data(planted):
    data = planted(50, 50_000, signal=6)
    graph = sparse.kron(sparse.eye_array(1000), sparse.eye_array(50, k=1))
    model = PatternModel(2, sparse=[0.3, 0.5], signed_smooth=1, graph=graph, cv=2)
    PatternModel(1, sparse=0.5).fit(data.x[:, :9], data.y)  # compiling is not the fit's memory
    tracemalloc.start()
    model.fit(data.x, data.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * data.x.nbytes
    assert set(np.flatnonzero(model.patterns_.any(axis=1))) <= set(range(30))
