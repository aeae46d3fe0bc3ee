"""Targets, whitened on the training rows, and the way back from evidence to predictions."""

from typing import NamedTuple

import attrs
import numpy as np

from brainlesslab._core.types import FloatArray


class Evidence(NamedTuple):
    """All that centred samples x say about their targets."""

    filtered: FloatArray  # u = A' inv(Psi) x: (rows, rank)
    precision: FloatArray  # G = A' inv(Psi) A: (rank, rank)
    loadings: FloatArray  # C: (directions, rank)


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

    def log_likelihoods(self, evidence: Evidence) -> FloatArray:
        """(classes, rows), up to a constant for each row."""
        filtered, precision, loadings = evidence
        centres = (self.whitener - self.mean @ self.whitener) @ loadings
        offsets = ((centres @ precision) * centres).sum(axis=1) / 2
        return np.asarray(centres @ filtered.T - offsets[:, None])

    def log_odds(self, evidence: Evidence) -> FloatArray:
        """(classes, rows): log posteriors less the likeliest's, with class frequencies as prior."""
        odds = self.log_likelihoods(evidence) + np.log(self.mean)[:, None]
        return np.asarray(odds - odds.max(axis=0))

    def decoded(self, evidence: Evidence) -> FloatArray:
        """(rows, columns): the posterior mean of the targets, with z ~ N(0, I) as prior."""
        filtered, precision, loadings = evidence
        readout = np.linalg.solve(np.eye(len(precision)) + precision, loadings.T @ self.colourer)
        return np.asarray(self.mean + filtered @ readout)


def tempered(log_odds: FloatArray, temperature: float) -> FloatArray:
    """(classes, rows): probabilities, softer for a higher temperature but in the same order."""
    odds = np.exp(log_odds / temperature)
    return np.asarray(odds / odds.sum(axis=0))
