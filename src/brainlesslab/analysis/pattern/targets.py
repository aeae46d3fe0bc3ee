"""Targets, whitened on the training rows, and the way back from evidence to predictions.

For a centred sample x, the evidence is u = A' inv(Psi) x, and its precision is G = A' inv(Psi) A.
"""

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray


@attrs.frozen(eq=False)
class Targets:
    """The map z = (y - mean) @ whitener, under which the training targets have unit covariance."""

    mean: FloatArray  # (columns,); for one-hot classes, their frequencies
    whitener: FloatArray  # (columns, directions)
    colourer: FloatArray  # (directions, columns), the way back

    @classmethod
    def fit(cls, y: FloatArray, weights: FloatArray) -> "Targets":
        share = weights / weights.sum()
        mean = y[0] + share @ (y - y[0])  # exact for a constant column
        centred = y - mean
        # Scaling changes only the basis of z, and keeps a column in small units above the cut.
        scale = np.sqrt(share @ centred**2)
        scale[scale == 0] = 1
        centred *= np.sqrt(share)[:, None] / scale
        values, axes = np.linalg.eigh(centred.T @ centred)
        kept = values > 1e-8 * values[-1]
        spread, axes = np.sqrt(values[kept]), axes[:, kept]
        return cls(mean, axes / spread / scale[:, None], (axes * spread).T * scale)

    def whiten(self, y: FloatArray) -> FloatArray:
        return (y - self.mean) @ self.whitener

    def probabilities(self, evidence: Array, precision: Array, loadings: Array) -> FloatArray:
        """(rows, classes): the posterior of each class, with the training frequencies as prior."""
        centres = (self.whitener - self.mean @ self.whitener) @ loadings
        offsets = np.log(self.mean) - ((centres @ precision) * centres).sum(axis=1) / 2
        odds = centres @ evidence.T + offsets[:, None]
        odds = np.exp(odds - odds.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0)).T

    def decoded(self, evidence: Array, precision: Array, loadings: Array) -> FloatArray:
        """(rows, columns): the posterior mean of the targets, with z ~ N(0, I) as prior."""
        readout = np.linalg.solve(np.eye(len(precision)) + precision, loadings.T @ self.colourer)
        return np.asarray(self.mean + evidence @ readout)
