"""The cross-validated Mahalanobis distance (Walther et al., 2016, NeuroImage 137).

For conditions a and b and one held-out fold,

    d = (a - b)_rest' inverse(noise covariance of the rest) (a - b)_fold / features

where (a - b)_rest is the mean of the differences within each other fold that holds both conditions,
so that no fold's baseline enters. The distance is the mean over folds.

The held-out fold enters only once, and linearly, so d averages 0 where the conditions do not differ.
A covariance taken from every fold would lose that: it shrinks the very directions in which the
folds disagree, and wide noise comes out as a distance.
"""

import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import Names
from brainlesslab.analysis.decoding.folds import FOLDS
from brainlesslab.errors import DataError

NOISE_MODELS = ("full", "diagonal", "identity")
ROUNDING = 1e-13  # of a feature's largest value: noise this small is none
LEAST_SHRINKAGE = 1e-6  # keeps the covariance invertible


def condition_means(features: Array, codes: IntArray, conditions: int) -> FloatArray:
    """(conditions, features); zeros for a condition with no rows."""
    from scipy.sparse import csr_array

    members = csr_array(
        (np.ones(len(codes)), (codes, np.arange(len(codes)))), (conditions, len(codes))
    )
    return np.asarray(
        members @ features / np.bincount(codes, minlength=conditions).clip(1)[:, None]
    )


def crossnobis(
    features: Array, codes: IntArray, names: Names, groups: Array | None, noise: str
) -> FloatArray:
    """Squared distances per feature, (conditions, conditions). Noise can make one negative."""
    folds = _folds(codes, groups)
    present = np.zeros((folds.max() + 1, len(names)), dtype=bool)
    present[folds, codes] = True
    shared = present.T.astype(float) @ present
    _check_shared(shared, names)
    # Differences ignore each fold's first row, and taking it off leaves constant features exactly 0.
    rows = features[np.unique(folds, return_index=True)[1][folds]].astype(float, copy=False)
    np.subtract(features, rows, out=rows)
    rounding = ROUNDING * np.maximum(features.max(axis=0), -features.min(axis=0))
    # A cell is one condition in one fold.
    cell_fold, cell_condition = np.nonzero(present)
    cell = np.unique(folds * len(names) + codes, return_inverse=True)[1]
    means = condition_means(rows, cell, len(cell_fold))
    total = np.zeros_like(shared)
    for fold, held in enumerate(present):
        tested = np.zeros((len(names), features.shape[1]))
        tested[held] = means[cell_fold == fold]
        if noise != "identity":
            rest = folds != fold
            residuals, freedom = _residuals(rows[rest], codes[rest], folds[rest])
            tested = _whitened(tested, residuals, freedom, rounding, noise)
            del residuals  # as large as the data, and the next fold makes its own
        # With m a cell of a in another fold, this is m . (a - b)_fold wherever that fold has b. The
        # cell of b gives the other half of (a - b)_other . (a - b)_fold, which the transpose adds.
        products = means @ tested.T
        halves = products[np.arange(len(means)), cell_condition][:, None] - products
        halves *= present[cell_fold] & (cell_fold != fold)[:, None]
        summed = np.zeros_like(shared)
        np.add.at(summed, cell_condition, halves)
        total += np.outer(held, held) * (summed + summed.T)
    return np.asarray(total / (shared * (shared - 1)) / features.shape[1])


def _residuals(rows: FloatArray, conditions: IntArray, folds: IntArray) -> tuple[FloatArray, int]:
    """`rows` less their least-squares effects of condition and fold, in place, and the freedom left.

    Fitting the two effects, and not a mean for each cell, leaves noise to measure even where a
    condition comes once in each run.
    """
    from scipy.linalg import orth

    factors = (np.unique(each, return_inverse=True)[1] for each in (conditions, folds))
    fewer, more = sorted(factors, key=np.max)
    indicators = np.eye(fewer.max() + 1)[fewer]
    for values in (rows, indicators):
        values -= condition_means(values, more, more.max() + 1)[more]
    basis = orth(indicators, rcond=1e-9)
    rows -= basis @ (basis.T @ rows)
    return rows, len(rows) - int(more.max() + 1) - basis.shape[1]


def _folds(codes: IntArray, groups: Array | None) -> IntArray:
    """Each row's fold: its group, unless groups hold one condition each and must be pooled."""
    _, first, group = np.unique(
        np.arange(len(codes)) if groups is None else groups, return_index=True, return_inverse=True
    )
    condition = codes[first]
    if (condition[group] != codes).any():
        return group
    count = np.clip(np.bincount(condition).min(), 2, FOLDS)
    fold = np.empty(len(first), dtype=np.int64)
    for code in np.unique(condition):
        members = np.flatnonzero(condition == code)
        fold[members[np.argsort(first[members])]] = np.arange(len(members)) * count // len(members)
    return fold[group]


def _check_shared(shared: FloatArray, names: Names) -> None:
    if (alone := np.flatnonzero(shared.diagonal() < 2)).size:
        raise DataError(
            f"condition {names[alone[0]]!r} has a single trial, episode or group, but crossnobis "
            "needs it in at least 2. Add repetitions, or choose another metric."
        )
    if (apart := np.argwhere(shared < 2)).size:
        a, b = (names[code] for code in apart[0])
        raise DataError(
            f"conditions {a!r} and {b!r} occur together in fewer than 2 groups, so crossnobis "
            "cannot tell their distance from a difference between groups. Use groups that hold both."
        )


def _whitened(
    patterns: FloatArray, residuals: FloatArray, freedom: int, rounding: FloatArray, noise: str
) -> FloatArray:
    """patterns @ inverse(covariance), for the covariance of `residuals`, which it rescales."""
    rows, width = residuals.shape
    squares = np.einsum("ij,ij->j", residuals, residuals)
    noisy = squares > rows * rounding**2
    if not freedom or not noisy.any():
        raise DataError(
            "once a fold is held out, conditions and folds account for every trial, so the noise "
            'cannot be estimated. Add repetitions, or for noiseless data pass noise="identity".'
        )
    # A feature with no noise would weigh infinitely, so it is given the others' mean.
    squares[~noisy] = squares[noisy].mean()
    deviation = np.sqrt(squares / freedom)
    scaled = patterns / deviation
    if noise == "diagonal":
        return np.asarray(scaled / deviation)
    z = np.divide(residuals, np.sqrt(squares), out=residuals)  # z'z is the correlation matrix
    gram = z.T @ z if width <= rows else z @ z.T
    shrinkage = _shrinkage(z, gram, int(noisy.sum()))
    gram *= 1 - shrinkage
    gram[np.diag_indices_from(gram)] += shrinkage
    if width <= rows:
        gram[~noisy, ~noisy] = 1
        return np.asarray(np.linalg.solve(gram, scaled.T).T / deviation)
    # Woodbury's identity, so that nothing is features by features.
    explained = (1 - shrinkage) * np.linalg.solve(gram, z @ scaled.T).T @ z
    return np.asarray((scaled * np.where(noisy, 1, shrinkage) - explained) / shrinkage / deviation)


def _shrinkage(z: FloatArray, gram: FloatArray, width: int) -> float:
    """How far to move the correlations z'z towards none (Ledoit and Wolf, 2004)."""
    size = float(np.vdot(gram, gram))
    error = float((np.einsum("ij,ij->i", z, z) ** 2).sum()) - size / len(z)
    spread = size - width
    return max(error / spread, LEAST_SHRINKAGE) if spread > max(error, 0) else 1.0
