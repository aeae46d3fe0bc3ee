"""The largest eigenvalues of symmetric matrices."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import eigsh

from brainlesslab._core.types import FloatArray

SMALL = 96  # up to this size, finding every eigenvalue is quicker than searching for a few


def leading_eigenpairs(
    matrix: Any, count: int, tolerance: float = 0
) -> tuple[FloatArray, FloatArray]:
    """The `count` largest eigenvalues, descending, and their vectors as columns.

    `matrix` is an array, a sparse array or a linear operator.
    """
    size = matrix.shape[0]
    if size <= max(SMALL, 4 * count):
        dense = matrix if isinstance(matrix, np.ndarray) else matrix @ np.eye(size)
        values, vectors = np.linalg.eigh(dense)
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=tolerance)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def spectral_norm(matrix: Any) -> float:
    """Of a positive semi-definite matrix, to the four digits or more that a penalty's scale needs."""
    return float(leading_eigenpairs(matrix, 1, 1e-4)[0][0])
