"""RDMs from patterns of activity."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array, DataFrame, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import Names, default_names, names_of
from brainlesslab.analysis.data.columns import finite_array
from brainlesslab.analysis.data.dataset import Dataset, codes, is_missing, one_label_each
from brainlesslab.analysis.similarity.crossnobis import NOISE_MODELS, condition_means, crossnobis
from brainlesslab.analysis.similarity.matrices import (
    RDM,
    check_size,
    order_is_unclear,
    square,
    triangle,
)
from brainlesslab.errors import DataError, SpecError, listed

METRICS = ("correlation", "euclidean", "cosine", "crossnobis")
NEGLIGIBLE = 1e-13  # a relative difference this small is rounding error


def rdm(
    features: ArrayLike,
    metric: str = "correlation",
    *,
    conditions: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    noise: str = "full",
) -> FloatArray | DataFrame:
    """The square matrix of distances between stimuli, or between conditions.

    Parameters
    ----------
    features : array or DataFrame, shape (rows, features)
    metric : {"correlation", "euclidean", "cosine", "crossnobis"}
    conditions : array or Series, shape (rows,), optional
        Makes the rows repeated trials of these conditions, which come out in sorted order.
        "crossnobis" needs them. A Series is matched with the other pandas objects by its index.
    groups : array or Series, shape (rows,), optional
        The runs, within which "crossnobis" takes its differences.
    noise : {"full", "diagonal", "identity"}
        The noise covariance of "crossnobis".

    Returns
    -------
    ndarray, shape (stimuli, stimuli) or (conditions, conditions)
        A DataFrame instead if the stimuli are the named rows of one, so that they keep their names.

    Examples
    --------
    >>> rdm([[0, 0], [3, 4]], "euclidean").tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    x = patterns("features", features)
    if conditions is not None:
        ids = np.arange(x.shape[1])  # the columns' names play no part, and may have several levels
        dataset = Dataset(features, conditions, groups, kind="classes", feature_ids=ids)
        found = condition_rdm(dataset, metric, noise=noise)
        if order_is_unclear(found.conditions):
            raise DataError(
                f"the conditions sort as text ({listed(found.conditions, 4)}), which a matrix "
                "without names would hide. Call condition_rdm(Dataset(features, conditions, "
                "groups)), which keeps the names."
            )
        return found.matrix
    if checks.choice("metric", metric, METRICS) == "crossnobis" or groups is not None:
        raise SpecError(
            "crossnobis and groups need repeated trials. Pass conditions, with one name per row."
        )
    check_size(len(x))
    stimuli = names_of(features)
    if stimuli is None or stimuli == default_names(len(x)) or len(set(stimuli)) < len(x):
        return _distances(x, metric, None)
    import pandas as pd

    index = pd.DataFrame(features).index
    return pd.DataFrame(_distances(x, metric, stimuli), index, index)


def condition_rdm(
    dataset: Dataset,
    metric: str = "correlation",
    *,
    by: str | Sequence[str] | None = None,
    noise: str = "full",
) -> RDM:
    """The RDM between a dataset's conditions: its labels, or each combination of the variables `by`.

    "crossnobis" holds out one of the dataset's groups at a time, and never splits an episode. The
    other metrics compare the conditions' mean patterns.
    """
    if not isinstance(dataset, Dataset):
        raise checks.refusal("dataset", dataset, "a Dataset; for an array, call rdm")
    checks.choice("metric", metric, METRICS)
    checks.choice("noise model", noise, NOISE_MODELS)
    known = {"label": dataset.labels, **dataset.variables}
    defining = {"label": dataset.labels}
    if by is not None:
        wanted = [by] if isinstance(by, str) else by
        chosen = checks.several(
            "by", wanted, lambda _, name: checks.choice("variable", name, known)
        )
        defining = {name: known[name] for name in chosen}
    condition, first, names = _conditions(defining)
    if metric == "crossnobis":
        groups = dataset.episodes if dataset.groups is None else dataset.groups
        matrix = crossnobis(dataset.features, condition, names, groups, noise)
    else:
        matrix = _distances(condition_means(dataset.features, condition, len(names)), metric, names)
    variables = {
        name: values[first]
        for name, values in known.items()
        if values.ndim == 1 and (values[first][condition] == values).all()
    }
    return RDM(matrix, names, metric, variables, [dataset.feature_note])


def defining_variables(dataset: Dataset) -> list[str]:
    """The dataset's variables, without those that earlier ones determine."""
    kept, condition = [], np.zeros(len(dataset), dtype=np.int64)
    for name, values in dataset.variables.items():
        if not one_label_each(condition, values):
            kept.append(name)
            condition = codes(condition, values)
    return kept


def _conditions(variables: Mapping[str, Array]) -> tuple[IntArray, IntArray, Names]:
    """Each row's condition, and each condition's first row and name."""
    for name, values in variables.items():
        if values.ndim != 1 or is_missing(values).any():
            raise DataError(
                f"{name} must give every row one condition, but has missing values or several "
                "columns. Drop those rows, or define the conditions by another variable."
            )
    condition = codes(*variables.values())
    first = np.unique(condition, return_index=True)[1]
    check_size(len(first))
    spelling = "{name}={value}" if len(variables) > 1 else "{value}"
    names = tuple(
        ", ".join(
            spelling.format(name=name, value=values[row]) for name, values in variables.items()
        )
        for row in first
    )
    if len(names) < 2:
        raise DataError(f"every row is in condition {names[0]!r}, but an RDM needs at least 2.")
    return condition, first, names


def patterns(name: str, features: ArrayLike) -> FloatArray:
    x = finite_array(name, features)
    if x.ndim != 2 or len(x) < 2 or x.size == 0:
        raise DataError(
            f"{name} has shape {x.shape}, but must be (stimuli, features), with at least 2 stimuli."
        )
    return x


def _distances(x: FloatArray, metric: str, names: Names | None) -> FloatArray:
    if metric == "euclidean":
        return np.sqrt(_rounded(_squared_distances(x - x[0])))
    level = x.mean(axis=1) if metric == "correlation" else np.zeros(len(x))
    x = x - level[:, None]
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    if (flat := np.flatnonzero(lengths <= NEGLIGIBLE * np.abs(level) * x.shape[1] ** 0.5)).size:
        which = listed(f"condition {names[i]!r}" if names else f"row {i}" for i in flat)
        fault = "no variance across features" if metric == "correlation" else "only zeros"
        raise DataError(
            f'{metric} distance is undefined for a pattern with {fault}: {which}. Use the "euclidean" '
            "metric, or leave such patterns out."
        )
    x /= lengths[:, None]
    x -= x[0].copy()
    distances = _squared_distances(x) / 2  # between unit vectors, this is 1 - cosine
    distances[distances < NEGLIGIBLE**2] = 0
    return _rounded(distances)


def _squared_distances(x: FloatArray) -> FloatArray:
    """scikit-learn's matrix product cancels for rows that are very near, so SciPy redoes those."""
    from scipy.spatial.distance import pdist
    from sklearn.metrics import euclidean_distances

    squared = square(triangle(euclidean_distances(x, squared=True)))
    near = np.flatnonzero((squared < 1e-6 * np.vecdot(x, x)).sum(axis=1) > 1)
    if len(near):
        squared[np.ix_(near, near)] = square(pdist(x[near], "sqeuclidean"))
    return squared


def _rounded(values: FloatArray) -> FloatArray:
    """`values` to 40 bits (Veltkamp's split), so that rounding error does not rank equal distances."""
    spread = values * (2.0**13 + 1)
    values -= spread
    values += spread
    return values
