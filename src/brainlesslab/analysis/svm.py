"""Linear support vector machines, solved by an interior-point method.

These are the problems that scikit-learn's SVR and SVC solve with a linear kernel and their defaults.
Their solver, libsvm, needs ever more steps as the features grow in scale, and on raw units may not
finish at all. Scale is the very thing that a comparison of rescalings varies, and Mehrotra's (1992)
predictor-corrector method takes a few dozen Newton steps at any scale.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from brainlesslab.analysis.arrays import FloatArray, IntArray
from brainlesslab.errors import DataError

EPSILON = 0.1  # regression ignores errors smaller than this; the cost C of larger ones is 1
GAP = 1e-8  # the duality gap at which to stop, as a share of the objective
MOST_STEPS = 200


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


def spanned(x: FloatArray) -> tuple[FloatArray, IntArray]:
    """The rows of `x` in an orthonormal basis of their own span, and the rows that span it.

    The coordinates, (rows, rank), keep every dot product. Those of the spanning rows are lower
    triangular. It is a pivoted Cholesky factorisation of the rows' cosines.
    """
    gram = x @ x.T
    lengths = np.sqrt(gram.diagonal())
    gram /= np.outer(*[np.where(lengths > 0, lengths, 1)] * 2)
    factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True)
    coordinates = np.tril(factor[:, :rank])[np.argsort(pivots)] * lengths[:, None]
    return coordinates, pivots[:rank] - 1


def _decisions(
    train: FloatArray, signs: FloatArray, margins: FloatArray, test: FloatArray
) -> FloatArray:
    centre = train.mean(axis=0)  # the intercept is free, so centring changes only the rounding
    x = train - centre
    if x.shape[1] <= len(x):
        weights = _solve(x, signs, margins)
    else:
        coordinates, basis = spanned(x)
        weights = _solve(coordinates, signs, margins)
        weights = solve_triangular(coordinates[basis].T, weights) @ x[basis]
    # The loss is piecewise linear in the intercept, and its floor can be flat. Take the middle.
    kinks, falling = np.sort(signs * margins - x @ weights, axis=None), np.count_nonzero(signs > 0)
    return np.asarray((test - centre) @ weights + kinks[falling - 1 : falling + 1].mean())


def _solve(x: FloatArray, signs: FloatArray, margins: FloatArray) -> FloatArray:
    """The w that, with some b, minimises |w|^2 / 2 + sum(max(0, margins - signs * (x @ w + b))).

    `signs` and `margins` are (hinges per row, rows). Each hinge has a dual weight between 0 and 1.
    `duals` holds that weight and 1 minus it; `slacks` holds how far the hinge's margin is exceeded
    and how far it is missed. At the optimum their products are 0.
    """
    design = np.column_stack([x, np.ones(len(x))])
    penalised = np.append(np.ones(x.shape[1]), 0)
    theta = np.zeros(design.shape[1])
    duals = np.full((2, *signs.shape), 0.5)
    slacks = np.maximum([-margins, margins], 0) + 1
    infeasible = 1.0  # the share left of the first residuals, which every step shrinks alike
    for _ in range(MOST_STEPS):
        excess = signs * (design @ theta) - margins
        objective = theta[:-1] @ theta[:-1] / 2 + np.maximum(-excess, 0).sum()
        gap = np.vdot(duals, slacks)
        if gap <= GAP * objective + 1e-30 and infeasible <= GAP:
            return theta[:-1]
        imbalance = (signs * duals[0]).sum(axis=0) @ design - penalised * theta
        change, duals_change, slacks_change = _step(
            design, penalised, signs, duals, slacks, excess, imbalance
        )
        length = min(1, 0.99 * _room(duals, duals_change, slacks, slacks_change))
        theta += length * change
        duals += length * duals_change
        slacks += length * slacks_change
        infeasible *= 1 - length
    raise DataError(
        "the support vector machine did not converge. Bring the features to a similar scale, or "
        "pass another estimator."
    )


def _step(
    design: FloatArray,
    penalised: FloatArray,
    signs: FloatArray,
    duals: FloatArray,
    slacks: FloatArray,
    excess: FloatArray,
    imbalance: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Newton's step for the weights, duals and slacks: predicted, and then corrected."""
    ease = 1 / (slacks / duals).sum(axis=0)
    weighted = design * np.sqrt(ease.sum(axis=0))[:, None]
    system = weighted.T @ weighted
    # The last factor keeps it positive definite where rounding swamps the penalty.
    np.fill_diagonal(system, (system.diagonal() + penalised) * (1 + 1e-13))
    factor = np.linalg.cholesky(system).T, False

    def towards(products: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        wanted = products / duals
        pull = ease * (wanted[0] - wanted[1] - excess)
        right = (signs * pull).sum(axis=0) @ design + imbalance
        change = cho_solve(factor, right, check_finite=False)
        shift = pull - ease * signs * (design @ change)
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
