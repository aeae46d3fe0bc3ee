"""The ridge solver: one factorisation for every penalty and every set of targets.

It minimises |t - Z w - b|^2 + penalty |w|^2 with b unpenalised, where Z is the features centred and
scaled on the fit rows. Only NumPy is imported here, because a first audit should not wait for SciPy.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray, FloatArray, IntArray

ZERO = 1e-9  # a score this close to 0 is 0, so that rounding never decides a prediction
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


def standardise(x: FloatArray, fit_rows: int) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Standardise `x` in place by its first `fit_rows` rows; return centre, scale and what varies."""
    scaler = Scaler.fit(x[:fit_rows])
    scaler.apply(x[fit_rows:])
    return scaler.centre, scaler.scale, scaler.varies


class _Standardised:
    """Features that are standardised on the `fit` rows as they are read."""

    def __init__(self, features: Features, fit: IntArray) -> None:
        self._features, self._fit = features, fit
        count = features.shape[1]
        self.centre, self.scale = np.empty(count), np.empty(count)
        self._varies = np.empty(count, dtype=bool)
        self._wide = count > len(fit)

    def _read(self, rows: IntArray, run: slice = slice(None)) -> FloatArray:
        return np.asarray(self._features[rows, run], dtype=float, order="C")

    def _standardised(self, rows: IntArray, width: int) -> Iterator[tuple[slice, FloatArray]]:
        """Each run of `width` features, standardised and without its constant ones."""
        for start in range(0, len(self.centre), width):
            run = slice(start, start + width)
            z = self._read(rows, run)
            self.centre[run], self.scale[run], self._varies[run] = standardise(z, len(self._fit))
            yield run, z if self._varies[run].all() else z.compress(self._varies[run], axis=1)

    def _gram(self, test: IntArray) -> tuple[FloatArray, FloatArray]:
        """Z'Z and Z of the fit then the test rows; when wide, ZZ' and the test rows' Z Z'."""
        rows, n = np.concatenate([self._fit, test]), len(self._fit)
        if not self._wide:
            [(_, z)] = self._standardised(rows, len(self.centre))
            return z[:n].T @ z[:n], z
        gram, cross = np.zeros((n, n)), np.zeros((len(test), n))
        for _, z in self._standardised(rows, COLUMNS):
            gram += z[:n] @ z[:n].T
            cross += z[n:] @ z[:n].T
        return gram, cross

    def _weights(self, solution: FloatArray) -> FloatArray:
        """A weight per feature, from one per varying feature or, when wide, per fit row."""
        weights = np.zeros((len(self.centre), solution.shape[1]))
        if not self._wide:
            weights[self._varies] = solution
            return weights
        for run, z in self._standardised(self._fit, COLUMNS):
            weights[run][self._varies[run]] = z.T @ solution
        return weights


class Ridge(_Standardised):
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
        super().__init__(features, fit)
        if self._wide:
            gram, cross = self._gram(test)
            self.eigenvalues, self._axes = _spectrum(gram, len(fit))
            self.fit_loadings, self.test_loadings = self._axes, cross @ self._axes
        else:
            scaler = self._factorise_long()
            self.test_loadings = np.empty((len(test), len(self.eigenvalues)))
            step = max(COLUMNS, SLAB_VALUES // len(self.centre))
            for start in range(0, len(test), step):
                z = scaler.varying(scaler.apply(self._read(test[start : start + step])))
                np.matmul(z, self._axes, out=self.test_loadings[start : start + step])
        # Exactly centred loadings ignore the targets' mean, which the intercept takes.
        self.fit_loadings -= self.fit_loadings.mean(axis=0)

    def _factorise_long(self) -> Scaler:
        """The fit rows alone, so that no more than their loadings are held beside the test rows'."""
        z = self._read(self._fit)
        scaler = Scaler.fit(z)
        self.centre, self.scale, self._varies = scaler.centre, scaler.scale, scaler.varies
        z = scaler.varying(z)
        self.eigenvalues, self._axes = _spectrum(z.T @ z, len(z))
        self.fit_loadings = z @ self._axes
        return scaler

    def coefficients(self, targets: Array, penalty: float) -> FloatArray:
        """(rank, outputs), for `targets` of shape (fit rows, outputs)."""
        return np.asarray(self.fit_loadings.T @ targets / (self.eigenvalues + penalty)[:, None])

    def scores(self, targets: Array, penalty: float) -> FloatArray:
        """(test rows, outputs)."""
        fitted = self.test_loadings @ self.coefficients(targets, penalty)
        return np.asarray(fitted + targets.mean(axis=0))

    def weights(self, targets: Array, penalty: float) -> FloatArray:
        """(features, outputs), on the standardised features. A constant feature weighs 0."""
        return self._weights(self._axes @ self.coefficients(targets, penalty))


class FixedRidge(_Standardised):
    """The same regression at one penalty, where a direct solve is several times cheaper."""

    def __init__(self, features: Features, fit: IntArray, test: IntArray, penalty: float) -> None:
        super().__init__(features, fit)
        gram, rest = self._gram(test)
        self._fit_z = None if self._wide else rest[: len(fit)]
        self._test_side = rest if self._wide else rest[len(fit) :]
        self._kernel, self._solve = gram, _solver(gram, penalty, len(fit))

    def _solution(self, targets: Array) -> FloatArray:
        centred = targets - targets.mean(axis=0)
        return self._solve(centred if self._fit_z is None else self._fit_z.T @ centred)

    def scores(self, targets: Array) -> FloatArray:
        """(test rows, outputs), for `targets` of shape (fit rows, outputs)."""
        return np.asarray(self._test_side @ self._solution(targets) + targets.mean(axis=0))

    def weights(self, targets: Array) -> FloatArray:
        """(features, outputs), on the standardised features. A constant feature weighs 0."""
        return self._weights(self._solution(targets))

    def fitted(self, targets: Array) -> FloatArray:
        """(fit rows, outputs): the scores of the fit rows themselves."""
        solution = self._solution(targets)
        fitted = (self._kernel if self._fit_z is None else self._fit_z) @ solution
        return np.asarray(fitted + targets.mean(axis=0))

    def hat(self) -> FloatArray:
        """(test rows, fit rows): the matrix that turns any targets into their scores."""
        hat = self._solve(self._test_side.T).T
        if self._fit_z is not None:
            hat = hat @ self._fit_z.T
        return np.asarray(hat - hat.mean(axis=1, keepdims=True) + 1 / len(self._fit))


class SubsetRidge:
    """The same regression on each of many small sets of features, from their union's Gram matrix.

    The penalty must exceed `LEAST_PENALTY` of each set's trace. Unless `scaled`, the features are
    only centred.
    """

    def __init__(self, sets: Sequence[IntArray], penalty: float, scaled: bool) -> None:
        self.union = np.unique(np.concatenate(sets))
        self._count, self._penalty, self._scaled = len(sets), penalty, scaled
        self._stacks: list[tuple[Array, Array, Array]] = []  # sets of one size are solved together
        sizes = np.array([len(features) for features in sets])
        for size in np.unique(sizes):
            which = np.flatnonzero(sizes == size)
            columns = self.union.searchsorted([sets[each] for each in which.tolist()])
            cells = columns[:, :, None] * len(self.union) + columns[:, None, :]
            self._stacks.append((which, columns, cells))

    def scores(self, fit: FloatArray, test: FloatArray, targets: Array) -> FloatArray:
        """(sets, test rows, outputs), from the fit and the test rows of the features in `union`."""
        z = np.concatenate([fit, test])
        _, scale, _ = standardise(z, len(fit))
        if not self._scaled:
            z *= scale
        fit, held = z[: len(fit)], np.ascontiguousarray(z[len(fit) :].T)
        mean = targets.mean(axis=0)
        gram, cross = fit.T @ fit, fit.T @ (targets - mean)
        gram[np.diag_indices_from(gram)] += self._penalty
        scores = np.empty((self._count, len(test), targets.shape[1]))
        for which, columns, cells in self._stacks:
            weights = np.linalg.solve(gram.take(cells), cross[columns])
            scores[which] = held[columns].mT @ weights + mean
        return scores


def _solver(gram: FloatArray, penalty: float, rows: int) -> Callable[[FloatArray], FloatArray]:
    """Multiplication by the inverse of `gram` + `penalty` I."""
    if penalty <= LEAST_PENALTY * gram.trace() or not gram.size:
        values, vectors = _spectrum(gram, rows)
        return lambda right: vectors @ (vectors.T @ right / (values + penalty)[:, None])
    penalised = gram.copy()
    penalised[np.diag_indices_from(gram)] += penalty
    return lambda right: np.asarray(np.linalg.solve(penalised, right), dtype=float)


def _spectrum(gram: FloatArray, rows: int) -> tuple[FloatArray, FloatArray]:
    values, vectors = np.linalg.eigh(gram)
    dropped = np.count_nonzero(values <= rows * np.finfo(float).eps * values.max(initial=0))
    return values[dropped:], np.ascontiguousarray(vectors[:, dropped:])


def class_targets(label: IntArray, classes: int) -> FloatArray:
    """(..., outputs): +1 for a row's class and -1 for the others. Two classes share one output."""
    outputs = np.arange(classes)[1:] if classes == 2 else np.arange(classes)
    return np.where(label[..., None] == outputs, 1.0, -1.0)


def winners(scores: FloatArray) -> IntArray:
    """The class that (..., outputs) scores choose. A tie goes to the first."""
    if scores.shape[-1] == 1:
        return (scores[..., 0] > ZERO).astype(np.int64)
    return np.asarray((scores >= scores.max(axis=-1, keepdims=True) - ZERO).argmax(axis=-1))
