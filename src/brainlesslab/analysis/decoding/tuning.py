"""The default decoder: ridge that picks its own penalty, read out as a linear discriminant.

The penalty is the one whose held-out squared error is least, leaving one group of training rows out
at a time. No refit is needed for that. If H is the hat matrix and r the residuals, the held-out
errors of group g are (I - H_gg)^-1 r_g.

For classes, ridge's scores span the same space as a discriminant whose covariance is shrunk by the
same penalty (Hastie, Buja and Tibshirani, 1995). That discriminant is read out with equal priors. Its
boundaries lie midway between the classes' held-out scores, because fitted scores flatter a rare class
and would push the boundary into it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import Labels, per_class
from brainlesslab.analysis.decoding.ridge import product

PENALTIES = np.logspace(2.5, -6, 18)  # times the mean eigenvalue; a tie goes to the earlier
MOST_UNITS = 256  # whose every pair is worth tabulating


class Readout(NamedTuple):
    """What tuning chose. Scores are `coefficients @ loadings.T + offset`."""

    penalty: FloatArray  # (..., rounds)
    coefficients: FloatArray  # (..., rounds, outputs, rank)
    offset: FloatArray  # (..., rounds, outputs, 1)
    mixing: (
        FloatArray | None
    )  # (..., rounds, outputs, outputs): from ridge's scores to the classes'

    def mixed(self, ridge_scores: FloatArray) -> FloatArray:
        return ridge_scores if self.mixing is None else self.mixing @ ridge_scores

    def scores(self, loadings: FloatArray) -> FloatArray:
        return np.asarray(_rows_times(self.coefficients, loadings.mT) + self.offset)


class Tuning:
    """Tunes any labelling of one factorisation's fit rows. Leading axes are separate factorisations.

    Parameters
    ----------
    loadings : ndarray, shape (..., rows, rank)
        As `Ridge.fit_loadings`.
    eigenvalues : ndarray, shape (..., rank)
    groups : ndarray, shape (rows,), or None
        The rows that are held out together; by default each row alone.
    """

    def __init__(
        self, labels: Labels, loadings: FloatArray, eigenvalues: FloatArray, groups: Array | None
    ) -> None:
        rows = loadings.shape[-2]
        group = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        size = np.bincount(group)[group]
        # Groups of one size stand side by side, to be solved as one stack.
        self._order = np.lexsort((group, size))
        sizes, starts = np.unique(size[self._order], return_index=True)
        self._stacks = list(zip(map(slice, starts, [*starts[1:], rows]), sizes, strict=True))
        self._lengths = np.linalg.norm(loadings, axis=-2, keepdims=True)
        axes = loadings[..., self._order, :] / np.where(self._lengths > 0, self._lengths, 1)
        self._axes = np.insert(axes, 0, rows**-0.5, axis=-1)  # orthonormal, the intercept's first
        rank = np.count_nonzero(eigenvalues, axis=-1).clip(min=1)
        self._penalties = np.multiply.outer(
            PENALTIES, (eigenvalues.sum(axis=-1) / rank).clip(min=1)
        )
        self._labels, self._eigenvalues = labels, eigenvalues

    def readout(self, coded: Array) -> Readout:
        """For labellings (rounds, outputs, rows)."""
        targets = self._labels.targets(coded.take(self._order, axis=-1))
        mean = targets.mean(axis=-1, keepdims=True)
        centred = targets - mean
        projected = _rows_times(centred[(None,) * (self._axes.ndim - 2)], self._axes)
        tried = (
            (np.vecdot(errors, errors), None if held is None else centred @ held.mT)
            for errors, held in self._held_out(centred, projected)
        )
        return self._best(tried, projected, mean, np.vecdot(centred, centred))

    def settle(self, coded: Array) -> None:
        """From now on, try only the penalty that these labels, (outputs, rows), choose."""
        self._penalties = self.readout(coded[None]).penalty

    def by_unit(self, units: IntArray, rounds: int) -> Callable[[Array], Readout]:
        """`readout` for `rounds` labellings of units, where row i has the label of `units[i]`.

        Errors are quadratic in the targets. With few units, such as the blocks of an fMRI session,
        they are worked out once for each pair of units, and a shuffle then touches no row.
        """
        present, counts = np.unique(units, return_counts=True)
        if len(present) > min(MOST_UNITS, rounds, len(units) // 2):
            return lambda coded: self.readout(coded.take(units, axis=-1))
        member = (present[:, None] == units[self._order]).astype(float)[None]
        member -= member.mean(axis=-1, keepdims=True)
        projected = member @ self._axes
        forms = [
            (errors[0] @ errors[0].T, None if held is None else member[0] @ held[0].T)
            for errors, held in self._held_out(member, projected)
        ]

        def readout(coded: Array) -> Readout:
            targets = self._labels.targets(coded.take(present, axis=-1))
            mean = (targets @ counts / len(units))[..., None]
            centred = targets - mean
            times = partial(product, centred)
            tried = (
                (
                    np.vecdot(times(errors), centred),
                    held if held is None else times(held) @ centred.mT,
                )
                for errors, held in forms
            )
            return self._best(tried, times(projected[0]), mean, centred**2 @ counts)

        return readout

    def _held_out(self, targets: FloatArray, projected: FloatArray) -> Iterator[tuple[Any, Any]]:
        """For each penalty, the held-out errors and, for classes, the scores without intercept."""
        rows = targets.shape[-1]
        beyond_rest = targets.copy()  # each target less the mean of the other groups'
        for part, size in self._stacks:
            by_group = beyond_rest[..., part].reshape(*targets.shape[:-1], -1, size)
            by_group += by_group.sum(axis=-1, keepdims=True) / (rows - size)
        for penalty in self._penalties:
            kept = self._eigenvalues / (self._eigenvalues + penalty[..., None])
            root = np.sqrt(np.insert(kept, 0, 1, axis=-1))[..., None, :]
            half = self._axes * root  # of the hat matrix
            errors = _rows_times(projected * root[..., None, :], half.mT)
            np.subtract(targets, errors, out=errors)
            flat = errors.reshape(*half.shape[:-2], -1, rows)
            for part, size in self._stacks:
                _hold_out(flat[..., part], half[..., part, :], size)
            yield errors, None if self._labels.classes is None else beyond_rest - errors

    def _best(
        self, tried: Iterable[Any], projected: FloatArray, mean: FloatArray, spread: FloatArray
    ) -> Readout:
        """Each output's error counts relative to its `spread`, and so each class about equally."""
        least, chosen, held_out = np.full((), np.inf), np.zeros(()), np.zeros(())
        spread = self._labels.error_scales(spread)
        for penalty, (errors, held) in zip(self._penalties, tried, strict=True):
            error = (errors / np.where(spread > 0, spread, 1)).sum(axis=-1)
            better = error < least * (1 - 1e-9)
            least, chosen = (
                np.where(better, error, least),
                np.where(better, penalty[..., None], chosen),
            )
            if held is not None:
                held_out = np.where(better[..., None, None], held, held_out)
        eigenvalues, projected = self._eigenvalues[..., None, None, :], projected[..., 1:]
        solved = projected / (eigenvalues + chosen[..., None, None])
        coefficients = solved * self._lengths[..., None, :]
        if self._labels.classes is None:
            return Readout(chosen, coefficients, mean, None)
        counts = len(self._order) * (1 + per_class(mean)) / 2
        mixing, offset = _discriminant((solved * eigenvalues) @ projected.mT, held_out, counts)
        return Readout(chosen, mixing @ coefficients, offset, mixing)


def _rows_times(rows: FloatArray, matrix: FloatArray) -> FloatArray:
    """(..., rounds, outputs, a) times (..., a, b), as one product for each leading index."""
    *lead, rounds, outputs, width = rows.shape
    flat = rows.reshape(*lead, rounds * outputs, width) @ matrix
    return flat.reshape(*flat.shape[:-2], rounds, outputs, matrix.shape[-1])


def _hold_out(residuals: FloatArray, half: FloatArray, size: int) -> None:
    """Turn residuals (..., targets, rows) into held-out errors, for groups of `size` rows each."""
    if size == 1:
        residuals /= 1 - np.vecdot(half, half)[..., None, :]
        return
    rank = half.shape[-1]
    half = half.reshape(*half.shape[:-2], -1, size, rank)
    own = residuals.reshape(*residuals.shape[:-1], -1, size).swapaxes(-2, -3)
    if size <= rank:
        own[:] = _solved(np.eye(size) - half @ half.mT, own)
    else:  # Woodbury's identity, so that nothing is rows by rows
        own += _solved(np.eye(rank) - half.mT @ half, own @ half) @ half.mT


def _solved(symmetric: FloatArray, rows: FloatArray) -> FloatArray:
    """`rows` times the inverse, which is itself worth forming only for many rows."""
    if rows.shape[-2] > rows.shape[-1]:
        return np.asarray(rows @ np.linalg.inv(symmetric))
    return np.asarray(np.linalg.solve(symmetric, rows.mT).mT)


def _discriminant(
    fitted: FloatArray, held_out: FloatArray, counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The mixing and offset, from the products of the targets with their fitted and held-out scores.

    With class means M, sizes N and A = (Z'Z + penalty I)^-1, ridge scores a row x as 2 N M A x. Taking
    the means' scatter out of A, by Woodbury's identity, makes that (I - M A M' N)^-1 M A x.
    """
    present = counts > 0.5
    to_means = per_class(np.eye(fitted.shape[-1])) * present / (2 * counts.clip(min=1))
    scatter = to_means @ fitted @ to_means.mT * counts.mT
    mixing = np.linalg.solve(np.eye(counts.shape[-2]) - scatter, to_means)
    own = np.vecdot(to_means @ held_out, mixing)[..., None]  # each class's mean score for itself
    offset = np.where(present, -own / 2, -np.inf)
    if fitted.shape[-1] == 1:
        return np.diff(mixing, axis=-2), np.diff(offset, axis=-2)
    return mixing, offset
