"""The cross-validated Mahalanobis distance (Walther et al., 2016, NeuroImage 137).

For conditions a and b and one held-out fold,

    d = (a - b)_rest' inverse(noise covariance of the rest) (a - b)_fold / features

and the distance is the mean over folds. The held-out fold enters only once, and linearly, so d
averages 0 where the conditions do not differ. A covariance taken from every fold would lose that:
it shrinks the very directions in which the folds disagree, and wide noise comes out as a distance.
"""

import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.folds import FOLDS
from brainlesslab.analysis.similarity.matrices import Names
from brainlesslab.errors import DataError

NOISE_MODELS = ("full", "diagonal", "identity")
LEAST_SHRINKAGE = 1e-6  # keeps the covariance invertible


def condition_means(features: Array, codes: IntArray, conditions: int) -> FloatArray:
    """(conditions, features); zeros for a condition with no rows."""
    means = np.zeros((conditions, features.shape[1]))
    for code in np.unique(codes):
        means[code] = features[codes == code].mean(axis=0, dtype=float)
    return means


def crossnobis(
    features: Array, codes: IntArray, names: Names, groups: Array | None, noise: str
) -> FloatArray:
    """Squared distances per feature, (conditions, conditions). Noise can make one negative."""
    folds = _folds(codes, groups)
    counts = np.zeros((folds.max() + 1, len(names)), dtype=int)
    np.add.at(counts, (folds, codes), 1)
    usable = (counts > 0) & (counts < counts.sum(axis=0))
    shared = usable.T.astype(float) @ usable
    _check_shared(shared, names)
    total = np.zeros_like(shared)
    for fold, held in enumerate(usable):
        rest = folds != fold
        rows = features[rest].astype(float, copy=False)
        # Distances ignore a common offset, and taking a row off leaves constant features exactly 0.
        origin = rows[0].copy()
        rows -= origin
        fitted = condition_means(rows, codes[rest], len(names))
        tested = condition_means(features[~rest] - origin, codes[~rest], len(names))
        if noise == "identity":
            products = fitted @ tested.T
        else:
            for code, mean in enumerate(fitted):
                rows[codes[rest] == code] -= mean
            freedom = len(rows) - len(np.unique(codes[rest]))
            products = _whitened_products(rows, freedom, fitted, tested, noise)
        own = products.diagonal()
        total += np.outer(held, held) * ((own[:, None] + own) - (products + products.T))
    return np.asarray(total / shared / features.shape[1])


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
    if (alone := np.flatnonzero(shared.diagonal() == 0)).size:
        raise DataError(
            f"condition {names[alone[0]]!r} has a single trial, episode or group, but crossnobis "
            "needs it in at least 2. Add repetitions, or choose another metric."
        )
    if (apart := np.argwhere(shared == 0)).size:
        a, b = (names[code] for code in apart[0])
        raise DataError(
            f"conditions {a!r} and {b!r} never occur in the same group, so crossnobis cannot tell "
            "their distance from a difference between groups. Use groups that hold both."
        )


def _whitened_products(
    residuals: FloatArray, freedom: int, fitted: FloatArray, tested: FloatArray, noise: str
) -> FloatArray:
    """fitted @ inverse(covariance) @ tested.T, for the covariance of `residuals`, which it rescales."""
    rows, width = residuals.shape
    squares = np.einsum("ij,ij->j", residuals, residuals)
    noisy = squares > 1e-24 * rows * np.abs(fitted).max(axis=0) ** 2
    if not noisy.any():
        raise DataError(
            "once a fold is held out, no condition has two trials that differ, so the noise cannot "
            'be estimated. Add repetitions, or for noiseless data pass noise="identity".'
        )
    # A feature with no noise would weigh infinitely, so it is given the others' mean.
    squares[~noisy] = squares[noisy].mean()
    deviation = np.sqrt(squares / freedom)
    fitted, tested = fitted / deviation, tested / deviation
    if noise == "diagonal":
        return np.asarray(fitted @ tested.T)
    z = np.divide(residuals, np.sqrt(squares), out=residuals)  # z'z is the correlation matrix
    gram = z.T @ z if width <= rows else z @ z.T
    shrinkage = _shrinkage(z, gram, int(noisy.sum()))
    gram *= 1 - shrinkage
    gram[np.diag_indices_from(gram)] += shrinkage
    if width <= rows:
        gram[~noisy, ~noisy] = 1
        return np.asarray(fitted @ np.linalg.solve(gram, tested.T))
    # Woodbury's identity, so that nothing is features by features.
    explained = (1 - shrinkage) * (fitted @ z.T) @ np.linalg.solve(gram, z @ tested.T)
    return np.asarray(((fitted * np.where(noisy, 1, shrinkage)) @ tested.T - explained) / shrinkage)


def _shrinkage(z: FloatArray, gram: FloatArray, width: int) -> float:
    """How far to move the correlations z'z towards none (Ledoit and Wolf, 2004)."""
    size = float(np.vdot(gram, gram))
    error = float((np.einsum("ij,ij->i", z, z) ** 2).sum()) - size / len(z)
    spread = size - width
    return max(error / spread, LEAST_SHRINKAGE) if spread > max(error, 0) else 1.0
