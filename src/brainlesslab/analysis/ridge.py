"""The ridge solver: one factorisation for every penalty and every set of targets.

It minimises |t - Z w - b|^2 + penalty |w|^2 with b unpenalised, where Z is the features centred and
scaled on the fit rows. Only NumPy is imported here, because a first audit should not wait for SciPy.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray, FloatArray, IntArray

ZERO = 1e-9  # a score this close to 0 is 0, so that rounding never decides a prediction
COLUMNS = 256  # features read at a time from wide data


class Features(Protocol):
    """A (rows, features) matrix. Only `features[:, start:stop]` is read, so it need not be whole."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: tuple[slice, slice], /) -> Any: ...


def standardise(x: FloatArray, fit_rows: int) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Standardise `x` in place by its first `fit_rows` rows; return centre, scale and what varies.

    A feature is constant when its fit values are all equal: its centre is that value and its scale
    1. Mapping the others onto 0..1 first keeps the result independent of their units and offsets.
    """
    fit = x[:fit_rows]
    low = fit.min(axis=0)
    spread = fit.max(axis=0) - low
    varies = spread > 0
    spread[~varies] = 1
    x -= low
    x /= spread
    mean = fit.mean(axis=0)
    x -= mean
    deviation = np.where(varies, np.sqrt(np.einsum("ij,ij->j", fit, fit) / fit_rows), 1)
    x /= deviation
    return low + mean * spread, deviation * spread, varies


class Ridge:
    """Ridge regression from the `fit` rows of `features` to its `test` rows.

    The smaller Gram matrix, Z'Z or ZZ', is diagonalised once. After that

        scores = test_loadings @ (fit_loadings.T @ t / (eigenvalues + penalty)) + mean(t)

    Attributes:
        centre, scale: (features,)
        eigenvalues: (rank,), without those that are only rounding error
        fit_loadings: (fit rows, rank)
        test_loadings: (test rows, rank)
    """

    def __init__(self, features: Features, fit: IntArray, test: IntArray) -> None:
        self._features, self._fit = features, fit
        count, n = features.shape[1], len(fit)
        self.centre, self.scale = np.empty(count), np.empty(count)
        self._varies = np.empty(count, dtype=bool)
        rows = np.concatenate([fit, test])
        self._axes: FloatArray | None = None
        if count <= n:
            [(_, z)] = self._standardised(rows, count)
            self.eigenvalues, self._axes = _spectrum(z[:n].T @ z[:n], n)
            self.fit_loadings, self.test_loadings = np.split(z @ self._axes, [n])
        else:
            gram, cross = np.zeros((n, n)), np.zeros((len(test), n))
            for _, z in self._standardised(rows, COLUMNS):
                gram += z[:n] @ z[:n].T
                cross += z[n:] @ z[:n].T
            self.eigenvalues, self.fit_loadings = _spectrum(gram, n)
            self.test_loadings = cross @ self.fit_loadings
        # Exactly centred loadings ignore the targets' mean, which the intercept takes.
        self.fit_loadings -= self.fit_loadings.mean(axis=0)

    def _standardised(self, rows: IntArray, width: int) -> Iterator[tuple[slice, FloatArray]]:
        """Each run of `width` features, standardised and without its constant ones."""
        for start in range(0, len(self.centre), width):
            run = slice(start, start + width)
            z = np.asarray(self._features[:, run])[rows].astype(float, copy=False)
            self.centre[run], self.scale[run], self._varies[run] = standardise(z, len(self._fit))
            yield run, z if self._varies[run].all() else z.compress(self._varies[run], axis=1)

    def coefficients(self, targets: Array, penalty: float) -> FloatArray:
        """(rank, outputs), for `targets` of shape (fit rows, outputs)."""
        return np.asarray(self.fit_loadings.T @ targets / (self.eigenvalues + penalty)[:, None])

    def scores(self, targets: Array, penalty: float) -> FloatArray:
        """(test rows, outputs)."""
        fitted = self.test_loadings @ self.coefficients(targets, penalty)
        return np.asarray(fitted + targets.mean(axis=0))

    def weights(self, targets: Array, penalty: float) -> FloatArray:
        """(features, outputs), on the standardised features. A constant feature weighs 0."""
        coefficients = self.coefficients(targets, penalty)
        weights = np.zeros((len(self.centre), targets.shape[1]))
        if self._axes is not None:
            weights[self._varies] = self._axes @ coefficients
            return weights
        dual = self.fit_loadings @ coefficients
        for run, z in self._standardised(self._fit, COLUMNS):
            weights[run][self._varies[run]] = z.T @ dual
        return weights


def _spectrum(gram: FloatArray, rows: int) -> tuple[FloatArray, FloatArray]:
    values, vectors = np.linalg.eigh(gram)
    dropped = np.count_nonzero(values <= rows * np.finfo(float).eps * values.max(initial=0))
    return values[dropped:], np.ascontiguousarray(vectors[:, dropped:])
