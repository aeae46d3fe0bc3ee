"""How alike two representations are: correlations between RDMs, and CKA."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.data.alignment import paired
from brainlesslab.analysis.similarity.distances import patterns
from brainlesslab.analysis.similarity.matrices import aligned
from brainlesslab.errors import DataError

# Each method, and what its score is called.
METHODS = {
    "rho_a": "Spearman's rho-a",
    "spearman": "Spearman's rho",
    "pearson": "Pearson's r",
    "kendall_tau_a": "Kendall's tau-a",
}


def rsa(a: ArrayLike, b: ArrayLike, method: str = "spearman") -> float:
    """The correlation between two RDMs, square or condensed, over their pairs of conditions."""
    checks.choice("method", method, METHODS)
    first, second = aligned({"a": a, "b": b})
    return correlation(first, second, method)


def correlations(rows: FloatArray, columns: FloatArray, method: str) -> FloatArray:
    """`rsa` between each of two stacks of checked triangles; 0 where one is constant."""
    if method == "kendall_tau_a":
        from brainlesslab.analysis.similarity.kernels import tau_a

        once, others = np.ones(rows.shape[1], np.int64), [levels(b) for b in columns]
        return np.nan_to_num([[tau_a(a, b, once) for b in others] for a in map(levels, rows)])
    a, b = (np.array([standardised(pairs, method) for pairs in each]) for each in (rows, columns))
    return np.asarray((a @ b.T).clip(-1, 1))


def correlation(a: FloatArray, b: FloatArray, method: str) -> float:
    return float(correlations(a[None], b[None], method)[0, 0])


def levels(values: FloatArray) -> NDArray[np.uint32]:
    """Each value's place among the distinct values, from 0."""
    return np.unique(values, return_inverse=True)[1].astype(np.uint32)


def centred(values: FloatArray, method: str) -> FloatArray:
    """What `method` compares, less its mean: z-scores for Pearson, and otherwise ranks."""
    from scipy.stats import rankdata

    if method == "pearson":
        return standardised(values, method)
    return np.asarray(rankdata(values) - (len(values) + 1) / 2)


def standardised(values: FloatArray, method: str) -> FloatArray:
    """The centred vector whose dot product with another is their correlation.

    Rho-a divides by the length that the ranks would have without ties. That gives the mean of
    Spearman's rho over every way of breaking them, so a model gains nothing by predicting ties.
    """
    deviations = values - values.mean() if method == "pearson" else centred(values, method)
    if method == "rho_a":
        return deviations / math.sqrt((len(values) ** 3 - len(values)) / 12)
    return deviations / (float(np.linalg.norm(deviations)) or 1)


def cka(x: ArrayLike, y: ArrayLike) -> float:
    """Linear centred kernel alignment (Kornblith et al., 2019) of two (stimuli, units) matrices.

    With each unit centred it is |X'Y|^2 / (|X'X| |Y'Y|), in Frobenius norms. That equals
    <XX', YY'> / (|XX'| |YY'|), and whichever form has the smaller matrices is used. The rows of
    two DataFrames are matched by name.
    """
    x, y = paired({"x": x, "y": y})
    a, b = _centred_units("x", x), _centred_units("y", y)
    if len(a) != len(b):
        raise DataError(
            f"x has {len(a)} rows and y has {len(b)}, but CKA needs a row per stimulus in both."
        )
    if a.shape[1] + b.shape[1] <= 2 * len(a):
        cross, own_a, own_b = a.T @ b, a.T @ a, b.T @ b
        shared = np.vdot(cross, cross)
    else:
        own_a, own_b = a @ a.T, b @ b.T
        shared = np.vdot(own_a, own_b)
    return float(np.clip(shared / np.linalg.norm(own_a) / np.linalg.norm(own_b), 0, 1))


def _centred_units(name: str, features: ArrayLike) -> FloatArray:
    x = patterns(name, features)
    shifted: FloatArray = x - x[0]  # a constant unit becomes exactly 0
    if not shifted.any():
        raise DataError(f"{name} is constant over stimuli, so CKA is undefined.")
    shifted -= shifted.mean(axis=0)
    return shifted
