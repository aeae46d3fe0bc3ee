"""The ridge solver: one factorisation for every penalty and every set of targets.

It minimises |t - Z w - b|^2 + penalty |w|^2 with b unpenalised, where Z is the features centred and
scaled on the fit rows. Only NumPy is imported here, because a first audit should not wait for SciPy.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray

LEAST_PENALTY = 1e-11  # of the Gram matrix's trace, for the penalty to outweigh rounding
COLUMNS = 256  # features read at a time from wide data
SLAB_VALUES = 2**16  # values read at a time from long data


class Features(Protocol):
    """A (rows, features) matrix. Only `features[rows, start:stop]` is read, so it need not be whole."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: tuple[Any, slice], /) -> Any: ...


class Scaler(NamedTuple):
    """Mapping a feature onto 0..1 first keeps its standard scores independent of unit and offset.

    A feature is constant when its fit values are all equal: its centre is that value and its scale 1.
    """

    low: FloatArray
    spread: FloatArray
    mean: FloatArray
    deviation: FloatArray
    varies: BoolArray

    @classmethod
    def fit(cls, x: FloatArray) -> "Scaler":
        """The scaler of `x`, which is standardised in place."""
        low = x.min(axis=0)
        spread = x.max(axis=0) - low
        varies = spread > 0
        spread[~varies] = 1
        x -= low
        x /= spread
        mean = x.mean(axis=0)
        x -= mean
        deviation = np.where(varies, np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)), 1)
        x /= deviation
        return cls(low, spread, mean, deviation, varies)

    def apply(self, x: FloatArray) -> FloatArray:
        """Standardise `x` in place."""
        x -= self.low
        x /= self.spread
        x -= self.mean
        x /= self.deviation
        return x

    def varying(self, z: FloatArray) -> FloatArray:
        return z if self.varies.all() else z.compress(self.varies, axis=1)

    @property
    def centre(self) -> FloatArray:
        return self.low + self.mean * self.spread

    @property
    def scale(self) -> FloatArray:
        return self.deviation * self.spread


def standardise(x: FloatArray, fit_rows: int) -> Scaler:
    """Standardise `x` in place by its first `fit_rows` rows."""
    scaler = Scaler.fit(x[:fit_rows])
    scaler.apply(x[fit_rows:])
    return scaler


class Ridge:
    """Ridge regression from the `fit` rows of `features` to one or more sets of test rows.

    The smaller Gram matrix, Z'Z or ZZ', is diagonalised once. Then, for targets t (..., fit rows),

        scores = (t @ fit_loadings / (eigenvalues + penalty)) @ test_loadings.T + mean(t)

    With `only_penalty` it is solved directly instead, which is several times cheaper.

    Attributes
    ----------
    centre, scale : ndarray, shape (features,)
    eigenvalues : ndarray, shape (rank,)
        Without those that are only rounding error.
    fit_loadings : ndarray, shape (rows, rank)
    test_loadings : list of ndarray
        The same for each test set. `scores` and `hat` concern the first.
    """

    def __init__(
        self, features: Features, fit: IntArray, *tests: IntArray, only_penalty: float = 0.0
    ) -> None:
        self._features, self._fit, self._only_penalty = features, fit, only_penalty
        count = features.shape[1]
        self.centre, self.scale = np.empty((2, count))
        self._varies, self._wide = np.empty(count, dtype=bool), count > len(fit)
        factorise = self._factorise_wide if self._wide else self._factorise_long
        self.fit_loadings, *self.test_loadings = factorise(tests)
        # Exactly centred loadings ignore the targets' mean, which the intercept takes.
        self.fit_loadings -= self.fit_loadings.mean(axis=0)

    def scores(self, targets: Array, penalty: float) -> FloatArray:
        """(..., test rows), for `targets` (..., fit rows)."""
        solution = self._solved(product(targets, self.fit_loadings), penalty)
        scores = product(solution, self.test_loadings[0].T)
        scores += targets.mean(axis=-1, keepdims=True)
        return scores

    def hat(self, penalty: float) -> FloatArray:
        """(fit rows, test rows): the matrix that turns any targets into their scores."""
        return self.fit_loadings @ self._solved(self.test_loadings[0], penalty).T + 1 / len(
            self._fit
        )

    def weights(self, targets: Array, penalty: float) -> FloatArray:
        """(outputs, features), on the standardised features. A constant feature weighs 0."""
        solution = self._solved(targets @ self.fit_loadings, penalty)
        solution = solution if self._axes is None else solution @ self._axes.T
        weights = np.zeros((len(targets), len(self.centre)))
        if self._wide:
            for run, z in self._standardised(self._fit):
                weights[:, run][:, self._varies[run]] = solution @ z
        else:
            weights[:, self._varies] = solution
        return weights

    def _solved(self, right: FloatArray, penalty: float) -> FloatArray:
        if self._axes is not None:
            return np.asarray(right / (self.eigenvalues + penalty))
        columns = right.reshape(-1, right.shape[-1]).T
        return np.asarray(np.linalg.solve(self._penalised, columns).T.reshape(right.shape))

    def _factorise(self, gram: FloatArray) -> None:
        self._axes = None
        if self._only_penalty > LEAST_PENALTY * gram.trace() > 0:
            self._penalised = gram
            gram[np.diag_indices_from(gram)] += self._only_penalty
            return
        values, vectors = np.linalg.eigh(gram)
        first = np.count_nonzero(values <= rounding(values, len(self._fit)))
        self.eigenvalues, self._axes = values[first:], vectors[:, first:]

    def _loadings(self, z: FloatArray) -> FloatArray:
        return z if self._axes is None else z @ self._axes

    def _factorise_wide(self, tests: Sequence[IntArray]) -> list[FloatArray]:
        n, rows = len(self._fit), np.concatenate([self._fit, *tests])
        gram, cross = np.zeros((n, n)), np.zeros((len(rows) - n, n))
        for _, z in self._standardised(rows):
            gram += z[:n] @ z[:n].T
            cross += z[n:] @ z[:n].T
        self._factorise(gram)
        tested = np.split(self._loadings(cross), np.cumsum(list(map(len, tests)))[:-1])
        return [np.eye(n) if self._axes is None else self._axes, *tested]

    def _factorise_long(self, tests: Sequence[IntArray]) -> list[FloatArray]:
        """Loadings take the place of the fit rows, and test rows are read a slab at a time."""
        z = self._read(self._fit)
        scaler = Scaler.fit(z)
        self.centre, self.scale, self._varies = scaler.centre, scaler.scale, scaler.varies
        z = scaler.varying(z)
        self._factorise(z.T @ z)
        rank, step = self._loadings(z[:0]).shape[1], max(COLUMNS, SLAB_VALUES // len(self.centre))
        for start in range(0, len(z), step):
            z[start : start + step, :rank] = self._loadings(z[start : start + step])
        tested = [np.empty((len(rows), rank)) for rows in tests]
        for rows, loadings in zip(tests, tested, strict=True):
            for start in range(0, len(rows), step):
                slab = scaler.apply(self._read(rows[start : start + step]))
                loadings[start : start + step] = self._loadings(scaler.varying(slab))
        return [z[:, :rank], *tested]

    def _read(self, rows: IntArray, run: slice = slice(None)) -> FloatArray:
        return np.asarray(self._features[rows, run], dtype=float, order="C")

    def _standardised(self, rows: IntArray) -> Iterator[tuple[slice, FloatArray]]:
        """Each run of features, standardised and without its constant ones."""
        for start in range(0, len(self.centre), COLUMNS):
            run = slice(start, start + COLUMNS)
            z = self._read(rows, run)
            scaler = standardise(z, len(self._fit))
            self.centre[run], self.scale[run] = scaler.centre, scaler.scale
            self._varies[run] = scaler.varies
            yield run, scaler.varying(z)


def rounding(eigenvalues: FloatArray, rows: int) -> FloatArray:
    """The size below which a Gram matrix's eigenvalues are only rounding error."""
    return np.asarray(
        rows * np.finfo(float).eps * eigenvalues.max(axis=-1, keepdims=True, initial=0)
    )


def product(rows: Array, matrix: Array) -> FloatArray:
    """`rows @ matrix` as one matrix product, however many leading axes `rows` has."""
    flat = rows.reshape(math.prod(rows.shape[:-1]), -1) if rows.size else rows
    return np.asarray((flat @ matrix).reshape(*rows.shape[:-1], matrix.shape[1]))
