"""Linear support vector machines, solved by an interior-point method.

These are the problems that scikit-learn's SVR and SVC solve with a linear kernel and their defaults.
Their solver, libsvm, needs ever more steps as the features grow in scale, and on raw units may not
finish at all. Scale is the very thing that a comparison of rescalings varies, and Mehrotra's (1992)
predictor-corrector method takes a few dozen Newton steps at any scale. On raw fMRI values (864 by 530)
it fits in 0.3 s, where LinearSVR and SVR had not converged after 78 s and 214 s.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from brainlesslab._core.types import FloatArray, IntArray
from brainlesslab.errors import DataError

EPSILON = 0.1  # regression ignores errors smaller than this; the cost C of larger ones is 1
GAP = 1e-8  # the duality gap at which to stop, as a share of the objective
MOST_STEPS = 200

Solve = Callable[[FloatArray], FloatArray]


def regress(train: FloatArray, outcome: FloatArray, test: FloatArray) -> FloatArray:
    """Predictions for `test` that minimise |w|^2 / 2 + sum(max(0, |error| - 0.1))."""
    signs = np.outer([1.0, -1.0], np.ones(len(train)))
    return _decisions(train, signs, signs * outcome - EPSILON, test)


def classify(train: FloatArray, classes: IntArray, test: FloatArray) -> IntArray:
    """The class, from 0, that wins most of the contests between two classes; the first if tied."""
    votes = np.zeros((len(test), classes.max() + 1), dtype=int)
    for a, b in combinations(range(votes.shape[1]), 2):
        rows = (classes == a) | (classes == b)
        signs = np.where(classes[rows] == a, 1.0, -1.0)[None]
        for_a = _decisions(train[rows], signs, np.ones_like(signs), test) > 0
        votes[:, a] += for_a
        votes[:, b] += ~for_a
    return np.asarray(votes.argmax(axis=1))


def spanned(gram: FloatArray) -> tuple[FloatArray, IntArray]:
    """Rows with this Gram matrix in an orthonormal basis of their span, and the rows that span it.

    The coordinates, (rows, rank), keep every dot product. Those of the spanning rows are lower
    triangular. It is a pivoted Cholesky factorisation of the rows' cosines.
    """
    lengths = np.sqrt(gram.diagonal())
    cosines = gram / np.outer(*[np.where(lengths > 0, lengths, 1)] * 2)
    factor, pivots, rank, _ = lapack.dpstrf(cosines, lower=True)
    coordinates = np.tril(factor[:, :rank])[np.argsort(pivots)] * lengths[:, None]
    return coordinates, pivots[:rank] - 1


class _ByFeature:
    """A model whose coefficients are a weight per feature, and then the intercept."""

    def __init__(self, x: FloatArray) -> None:
        self.design = np.column_stack([x, np.ones(len(x))])
        self._penalised = np.append(np.ones(x.shape[1]), 0)

    def squared_norm(self, coefficients: FloatArray) -> float:
        return float(coefficients[:-1] @ coefficients[:-1])

    def newton(self, coefficients: FloatArray, ease: FloatArray) -> Solve:
        """The change that makes w = X' beta and sum(beta) = 0, for beta = force - ease * its effect."""
        weighted = self.design * np.sqrt(ease)[:, None]
        solve = _solver(weighted.T @ weighted, self._penalised)
        return lambda force: solve(force @ self.design - self._penalised * coefficients)


class _ByRow:
    """The same model with w = X' gamma, for independent rows: its Newton steps cost a quarter."""

    def __init__(self, gram: FloatArray) -> None:
        # The gammas sum to 0, so adding a constant changes nothing but to undo centring's lost rank.
        self._gram, self._system = gram, gram + gram.trace() / gram.size
        self._diagonal = self._system.diagonal().copy()
        self.design = np.column_stack([gram, np.ones(len(gram))])

    def squared_norm(self, coefficients: FloatArray) -> float:
        return float(coefficients[:-1] @ self._gram @ coefficients[:-1])

    def newton(self, coefficients: FloatArray, ease: FloatArray) -> Solve:
        np.fill_diagonal(self._system, self._diagonal)
        solve = _solver(self._system, 1 / ease)
        per_intercept = solve(np.ones(len(ease)))

        def change(force: FloatArray) -> FloatArray:
            free = solve((force - coefficients[:-1]) / ease)
            intercept = (free.sum() + coefficients[:-1].sum()) / per_intercept.sum()
            return np.append(free - intercept * per_intercept, intercept)

        return change


def _solver(matrix: FloatArray, diagonal: FloatArray) -> Solve:
    """Solves with `matrix` plus a diagonal, which it adds in place."""
    # The last factor keeps it positive definite where rounding swamps that diagonal.
    np.fill_diagonal(matrix, (matrix.diagonal() + diagonal) * (1 + 1e-13))
    factor = np.linalg.cholesky(matrix.T).T, False  # unlike SciPy's, it lets other threads run
    return partial(cho_solve, factor, check_finite=False)


def _decisions(
    train: FloatArray, signs: FloatArray, margins: FloatArray, test: FloatArray
) -> FloatArray:
    centre = train.mean(axis=0)  # the intercept is free, so centring changes only the rounding
    x = train - centre
    if x.shape[1] < len(x):
        weights = _minimise(_ByFeature(x), signs, margins)
    elif _independent(gram := x @ x.T):
        weights = _minimise(_ByRow(gram), signs, margins) @ x
    else:
        coordinates, basis = spanned(gram)
        weights = _minimise(_ByFeature(coordinates), signs, margins)
        weights = solve_triangular(coordinates[basis].T, weights) @ x[basis]
    # The loss is piecewise linear in the intercept, and its floor can be flat. Take the middle.
    kinks, falling = np.sort(signs * margins - x @ weights, axis=None), np.count_nonzero(signs > 0)
    return np.asarray((test - centre) @ weights + kinks[falling - 1 : falling + 1].mean())


def _independent(gram: FloatArray) -> bool:
    """Whether centred rows are far from any dependence but the one that centring makes."""
    rank = lapack.dpstrf(gram, tol=1e-6 * gram.max(), lower=True)[2]
    return bool(rank == len(gram) - 1)


def _minimise(model: _ByFeature | _ByRow, signs: FloatArray, margins: FloatArray) -> FloatArray:
    """The coefficients, less b, that minimise |w|^2 / 2 + sum(max(0, margins - signs (X w + b))).

    `signs` and `margins` are (hinges per row, rows). Each hinge has a dual weight between 0 and 1.
    `duals` holds that weight and 1 minus it; `slacks` holds how far the hinge's margin is exceeded
    and how far it is missed. At the optimum their products are 0.
    """
    coefficients = np.zeros(model.design.shape[1])
    duals = np.full((2, *signs.shape), 0.5)
    slacks = np.maximum([-margins, margins], 0) + 1
    infeasible = 1.0  # the share left of the first residuals, which every step shrinks alike
    for _ in range(MOST_STEPS):
        excess = signs * (model.design @ coefficients) - margins
        objective = model.squared_norm(coefficients) / 2 + np.maximum(-excess, 0).sum()
        if np.vdot(duals, slacks) <= GAP * objective + 1e-30 and infeasible <= GAP:
            return coefficients[:-1]
        change, duals_change, slacks_change = _step(
            model, coefficients, signs, duals, slacks, excess
        )
        length = min(1, 0.99 * _room(duals, duals_change, slacks, slacks_change))
        coefficients += length * change
        duals += length * duals_change
        slacks += length * slacks_change
        infeasible *= 1 - length
    raise DataError(
        "the support vector machine did not converge. Bring the features to a similar scale, or "
        "pass another estimator."
    )


def _step(
    model: _ByFeature | _ByRow,
    coefficients: FloatArray,
    signs: FloatArray,
    duals: FloatArray,
    slacks: FloatArray,
    excess: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Newton's step for the coefficients, duals and slacks: predicted, and then corrected."""
    ease = 1 / (slacks / duals).sum(axis=0)
    solve = model.newton(coefficients, ease.sum(axis=0))

    def towards(products: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        wanted = products / duals
        pull = ease * (wanted[0] - wanted[1] - excess)
        change = solve((signs * (duals[0] + pull)).sum(axis=0))
        shift = pull - ease * signs * (model.design @ change)
        duals_change = np.array([shift, -shift])
        return change, duals_change, wanted - slacks * (1 + duals_change / duals)

    _, duals_change, slacks_change = towards(np.zeros_like(duals))
    length = min(1, _room(duals, duals_change, slacks, slacks_change))
    gap = np.vdot(duals, slacks)
    reached = np.vdot(duals + length * duals_change, slacks + length * slacks_change)
    return towards((reached / gap) ** 3 * gap / duals.size - duals_change * slacks_change)


def _room(
    duals: FloatArray, duals_change: FloatArray, slacks: FloatArray, slacks_change: FloatArray
) -> float:
    """The longest step that leaves nothing negative."""
    return 1 / max(
        -float((duals_change / duals).min()), -float((slacks_change / slacks).min()), 1e-9
    )
