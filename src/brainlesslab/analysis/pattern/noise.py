"""The residual covariance Psi = D + UU', held as its two factors."""

from functools import cached_property

import attrs
import numpy as np
from scipy.sparse.linalg import LinearOperator

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.pattern.spectra import leading_eigenpairs, spectral_norm

NOISE_TYPES = ("diag_lowrank", "diag", "identity")
MAX_NOISE_RANK = 10
SHRINKAGE = 0.1  # of each variance towards the median; also the least share that stays in D


@attrs.frozen(eq=False)
class Noise:
    private: FloatArray  # (features,), the diagonal of D
    shared: FloatArray  # (features, noise rank), U

    @classmethod
    def independent(cls, variances: FloatArray) -> "Noise":
        return cls(variances, np.empty((len(variances), 0)))

    @cached_property
    def correction(self) -> FloatArray:
        """V, such that inv(Psi) = inv(D) - VV' (Woodbury's identity)."""
        scaled = self.shared / self.private[:, None]
        core = np.linalg.cholesky(np.eye(scaled.shape[1]) + self.shared.T @ scaled)
        return np.asarray(scaled @ np.linalg.inv(core).T)

    def solve(self, columns: FloatArray) -> FloatArray:
        """inv(Psi) @ columns."""
        return (columns.T / self.private).T - self.correction @ (self.correction.T @ columns)

    @cached_property
    def curvature(self) -> float:
        """The largest eigenvalue of inv(Psi)."""
        least = float(self.private.min())
        if not self.shared.size:
            return 1 / least
        shape = (len(self.private),) * 2

        def unitless(columns: FloatArray) -> FloatArray:
            return least * self.solve(columns)

        return spectral_norm(LinearOperator(shape, unitless, matmat=unitless, dtype=float)) / least


def estimate_noise(residuals: FloatArray, totals: FloatArray, dof: float, rank: int | str) -> Noise:
    """Psi from `residuals` (rows, features), which are overwritten.

    `totals` is each feature's sum of squares before the fit. `rank` is the number of shared
    components, or "auto" for those above the Marchenko-Pastur edge, which pure noise stays under.
    """
    squares = np.einsum("ij,ij->j", residuals, residuals)
    noisy = squares > 1e-20 * totals  # any less is the rounding error of an exact fit
    typical = np.median(squares[noisy]) if noisy.any() else 1e-8 * np.median(totals)
    variances = ((1 - SHRINKAGE) * squares + SHRINKAGE * typical) / dof
    if rank == 0:
        return Noise.independent(variances)

    residuals /= np.sqrt(variances * dof)
    rows, features = residuals.shape
    gram = residuals @ residuals.T if rows < features else residuals.T @ residuals
    # The excess over 1 is what is shared, and the shift keeps the search off a zero matrix.
    gram[np.diag_indices_from(gram)] -= 1
    excess, axes = leading_eigenpairs(gram, MAX_NOISE_RANK if isinstance(rank, str) else rank)
    edge = (1 + np.sqrt(features / dof)) ** 2 if rank == "auto" else 1
    kept = 1 + excess > edge
    excess, axes = excess[kept], axes[:, kept]
    if rows < features:
        axes = residuals.T @ axes / np.sqrt(1 + excess)
    shared = np.sqrt(variances)[:, None] * axes * np.sqrt(excess)
    return Noise(np.maximum(variances - (shared**2).sum(axis=1), SHRINKAGE * variances), shared)
