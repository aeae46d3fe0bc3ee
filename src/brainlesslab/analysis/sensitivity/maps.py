"""Sensitivities that need one fit or none, and their combination over folds."""

import inspect
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.data.dataset import Dataset, labelled
from brainlesslab.analysis.decoding.decoders import EstimatorDecoder
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.sensitivity.result import (
    Sensitivity,
    SensitivityMap,
    Transform,
    map_in_fold,
)
from brainlesslab.errors import DataError

TILE, TILE_WIDTH = 2**16, 2**11  # values worked on at a time, to stay in the processor's cache


def anova_f(dataset: Dataset, *, transform: Transform | None = None) -> SensitivityMap:
    """Each feature's one-way ANOVA F: its variance between classes over that within them.

    For continuous labels it is the F of a straight-line fit, and for angles that of a fit to their
    cosine and sine. A constant feature scores 0, and one that the label explains entirely scores
    infinity.
    """
    rows = len(labelled(dataset))
    # A feature's explained sum of squares is that of its projections on these unit vectors.
    if dataset.kind == "classes":
        basis = (dataset.classes[:, None] == dataset.labels).astype(float)
        levels = len(basis)
    elif dataset.kind == "circular":
        vectors = coded_labels(dataset.labels, dataset.kind).coded
        _, sizes, axes = np.linalg.svd(vectors - vectors.mean(axis=1)[:, None], full_matrices=False)
        basis = axes[sizes > 1e-8 * sizes[0]]  # two distinct angles span only one
        levels = len(basis) + 1
    else:
        basis, levels = (dataset.labels - dataset.labels.mean(axis=0)).reshape(rows, -1).T, 2
    if rows <= levels:
        raise DataError(f"F needs more than {levels} rows here, but there are {rows}. Add rows.")
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    centred = basis - basis.mean(axis=1, keepdims=True)
    products, squares = _moments(dataset.features, np.vstack([centred, np.ones(rows)]))
    total, explained = squares - products[-1] ** 2 / rows, products[:-1] ** 2
    explained = explained if dataset.kind == "continuous" else explained.sum(axis=0, keepdims=True)
    left = np.where(total - explained > 1e-13 * squares, total - explained, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.where(squares > 0, explained / left, 0).T * (rows - levels) / (levels - 1)
    return SensitivityMap(_squeezed(f), dataset, "ANOVA F", signed=False).transformed(transform)


def linear_weights(
    dataset: Dataset,
    estimator: Any = None,
    *,
    refit: bool = False,
    transform: Transform | None = None,
    seed: int = 0,
) -> SensitivityMap:
    """The signed weights of a linear estimator; by default the tuned decoder's.

    An estimator that is already fitted is read as it is, unless `refit`. Where the estimator
    scales the features, as the default does, the weights are those on the scaled features.
    """
    readout, prefitted = _readout(dataset, estimator, refit, seed)
    weights = _squeezed(readout.weights())
    found = SensitivityMap(weights, dataset, "weight", True, readout.outputs, prefitted)
    return found.transformed(transform)


def activation_pattern(
    dataset: Dataset,
    estimator: Any = None,
    *,
    refit: bool = False,
    transform: Transform | None = None,
    seed: int = 0,
) -> SensitivityMap:
    """Cov(X) w in the features' own units (Haufe et al. 2014), for a linear estimator.

    A weight can be large because its feature cancels noise. The pattern is large only where the
    decoded signal is. It is computed as each feature's covariance with the decoder's score.
    """
    readout, prefitted = _readout(dataset, estimator, refit, seed)
    scores = readout.scores()
    scores = (scores - scores.mean(axis=0)) / (len(dataset) - 1)
    pattern = _squeezed(_moments(dataset.features, scores.T)[0].T)
    found = SensitivityMap(pattern, dataset, "activation pattern", True, readout.outputs, prefitted)
    return found.transformed(transform)


def across_splits(
    sensitivity: Sensitivity,
    cv: Any = None,
    combine: Callable[..., ArrayLike] = np.mean,
    *,
    transform: Transform | None = None,
    seed: int = 0,
) -> Callable[[Dataset], SensitivityMap]:
    """A sensitivity that computes `sensitivity` on each fold's training rows and combines the maps.

    `combine` receives the maps stacked along a first axis, and `axis=0` if it takes an `axis`.
    """
    if not callable(combine):
        raise checks.refusal("combine", combine, "a function, such as np.median")
    try:
        along = {"axis": 0} if "axis" in inspect.signature(combine).parameters else {}
    except ValueError:  # a built-in such as max, which would compare whole maps
        raise checks.refusal("combine", combine, "a function of arrays, such as np.max") from None

    def combined(dataset: Dataset) -> SensitivityMap:
        stack = []
        for train, _ in folds(dataset, cv, seed):
            last = map_in_fold(sensitivity, dataset.rows(train))
            stack.append(last.values)
        values, measure = combine(np.stack(stack), **along), f"{last.measure} across splits"
        found = last.with_values(values, "combine", dataset=dataset, measure=measure)
        return found.transformed(transform)

    return combined


def _readout(dataset: Dataset, estimator: Any, refit: bool, seed: int) -> tuple[Any, bool]:
    """The estimator's `LinearReadout`, and whether it came already fitted."""
    from brainlesslab.analysis.sensitivity.linear import LinearReadout, is_fitted

    prefitted = not checks.flag("refit", refit) and is_fitted(estimator)
    labelled(dataset)
    if not prefitted:
        estimator = EstimatorDecoder.of(dataset, estimator, seed).fit(np.arange(len(dataset)))
    readout = LinearReadout(estimator, dataset.features)
    if dataset.kind == "circular":
        if readout.scores().shape[1] != 2:
            raise DataError(
                "the labels are circular, but the estimator was not fitted to their cosine and "
                "sine. Pass refit=True."
            )
        readout.outputs = ("cosine", "sine")
    return readout, prefitted


def _moments(features: FloatArray, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`basis @ features` and each feature's sum of squares, after taking off the first row.

    That keeps a large offset from swamping the sums, and leaves a constant feature exactly 0.
    """
    rows, count = features.shape
    products, squares = np.zeros((len(basis), count)), np.zeros(count)
    height = TILE // min(count, TILE_WIDTH)
    for left, top in product(range(0, count, TILE_WIDTH), range(0, rows, height)):
        columns, some = slice(left, left + TILE_WIDTH), slice(top, top + height)
        tile = features[some, columns] - features[0, columns]
        products[:, columns] += basis[:, some] @ tile
        squares[columns] += np.einsum("ij,ij->j", tile, tile)
    return products, squares


def _squeezed(values: FloatArray) -> FloatArray:
    return values[:, 0] if values.shape[1] == 1 else values
