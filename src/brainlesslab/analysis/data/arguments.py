"""Checking the arguments of `Dataset`, and putting them in the order of its features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import KINDS, Array, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import in_order, leading_names, names_of, square_in_order
from brainlesslab.analysis.data.columns import (
    finite_array,
    is_missing,
    one_each,
    plain_values,
    radians,
    real_array,
    without_placeholders,
)
from brainlesslab.errors import DataError, listed

EPISODE_RULES = ("stretches", "independent")
FEW_LEVELS = 36  # of a stimulus, such as directions 10 degrees apart


def codes(*columns: Array) -> IntArray:
    """0, 1, 2... for each distinct combination of the columns' values, in sorted order."""
    combined = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        distinct, code = np.unique(column, axis=0 if column.ndim > 1 else None, return_inverse=True)
        combined = np.unique(combined * len(distinct) + code.ravel(), return_inverse=True)[1]
    return combined


def one_label_each(owners: Array, labels: Array) -> bool:
    """Whether the rows of each owner, a group or an episode, all share a label."""
    return bool(codes(owners, labels).max() == codes(owners).max())


def complete_column(name: str, values: Any, rows: int, names: Any = None) -> Array:
    """A value for every row. A Series is matched to the rows' `names`."""
    column = _column(name, values, rows, names)
    if len(absent := np.flatnonzero(is_missing(column))):
        raise DataError(
            f"{name} is missing in rows {listed(absent)} (counting from 0). Fill it in."
        )
    return column


def _column(name: str, values: Any, rows: int, names: Any) -> Array:
    return without_placeholders(one_each(name, in_order(name, values, names), rows))


def row_parts(
    features: object, rows: int, labels: Any, groups: Any, episodes: Any, variables: Any
) -> dict[str, Any]:
    """What is known of each row, in the order of the features."""
    if variables is not None and not hasattr(variables, "items"):
        raise checks.refusal(
            "variables", variables, "a mapping of names to columns, or a DataFrame"
        )
    others = {} if variables is None else dict(variables.items())
    given = {"features": features, "labels": labels, "groups": groups, "episodes": episodes}
    names = leading_names(given | {f"variable {n!r}": each for n, each in others.items()})
    y = without_placeholders(plain_values("labels", in_order("labels", labels, names)))
    if not (y.ndim == 2 and len(y) == rows and y.shape[1] > 1):
        y = one_each("labels", y, rows)
    by = None if groups is None else _column("groups", groups, rows, names)
    if isinstance(episodes, str):
        episodes = _episodes_by_rule(episodes, y, by)
    return {
        "labels": y,
        "groups": by,
        "episodes": None if episodes is None else _column("episodes", episodes, rows, names),
        "variables": {n: _column(f"variable {n!r}", v, rows, names) for n, v in others.items()},
        "row_names": None if names is None else np.array(names, dtype=object),
    }


def feature_parts(
    features: object, count: int, ids: Any, coordinates: Any, adjacency: Any, unit_types: Any
) -> dict[str, Any]:
    """What is known of each feature, in the order of the columns."""
    names: Any = names_of(features, 1)
    if names is None and ids is not None and names_of(ids) is None:
        names = one_each("feature_ids", ids, count, "columns")
    if names is None:
        given = {"coordinates": coordinates, "adjacency": adjacency, "unit_types": unit_types}
        names = leading_names({"features": None, "feature_ids": ids} | given)
    if ids is None:
        ids = getattr(features, "columns", np.arange(count))
    coordinates = in_order("coordinates", coordinates, names)
    unit_types = in_order("unit_types", unit_types, names)
    adjacency = square_in_order("adjacency", adjacency, names)
    if adjacency is not None and not callable(adjacency):
        adjacency = adjacency_matrix(adjacency, count)
    if unit_types is not None:
        unit_types = one_each("unit_types", unit_types, count, "columns")
    return {
        "feature_ids": one_each(
            "feature_ids", in_order("feature_ids", ids, names), count, "columns"
        ),
        "coordinates": None if coordinates is None else _coordinates(coordinates, count),
        "adjacency": adjacency,
        "unit_types": unit_types,
    }


def of_kind(y: Array, kind: str | None) -> tuple[Array, str]:
    several = y.ndim > 1
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise DataError("labels has infinite values. Use NaN for a missing one.")
    if kind is None:
        kind = "continuous" if several else _evident_kind(y)
    if checks.choice("kind", kind, KINDS) != "continuous" and several:
        what = "classes" if kind == "classes" else "angles"
        raise DataError(f"labels has shape {y.shape}, but {what} need one label per row.")
    if kind == "classes":
        return y, kind
    numerals = np.where(y == "", "nan", y) if y.dtype.kind == "U" else y
    values = real_array(f"{kind} labels", numerals)
    return radians(values) if kind == "circular" else values, kind


def _evident_kind(labels: Array) -> str:
    known = labels[~is_missing(labels)]
    distinct = np.unique(known)
    if labels.dtype.kind not in "iuf" or len(distinct) <= 2:
        return "classes"
    whole = (distinct == distinct.round()).all()
    if not whole and len(distinct) > min(FEW_LEVELS, len(known) / 2):
        return "continuous"
    raise DataError(
        f"the labels are {'whole' if whole else 'a few repeated'} numbers ({listed(distinct)}), "
        'which could name classes or measure something. Pass kind="classes" or kind="continuous" '
        '(--kind on the command line), or for angles in radians kind="circular".'
    )


def _episodes_by_rule(rule: str, labels: Array, groups: Array | None) -> IntArray:
    if checks.choice("episodes", rule, EPISODE_RULES) == "independent":
        return np.arange(len(labels))
    group = np.zeros(len(labels), dtype=int) if groups is None else groups
    order = np.argsort(group, kind="stable")
    changes = np.diff(codes(group, labels)[order], prepend=-1) != 0
    return np.asarray((np.cumsum(changes) - 1)[np.argsort(order)])


def named_episodes(episodes: Array, labels: Array, groups: Array | None) -> IntArray:
    rows = len(labels)
    group = np.zeros(rows, dtype=int) if groups is None else groups
    names = complete_column("episodes", episodes, rows)
    within = codes(group, names)
    known = ~is_missing(labels)
    first = np.unique(within, return_index=True)[1][within]
    differs = (labels != labels[first]).reshape(rows, -1).any(axis=1)
    if len(mixed := np.flatnonzero(differs & known & known[first])):
        raise DataError(
            f"episode {names[mixed[0]]} has more than one label, but the rows of an episode must "
            "share theirs. Give each event its own name, or pass these names as groups."
        )
    # Names that recur with other labels plainly restart in each group. Otherwise a name in two
    # groups may be one event, which a split by group would cut in two.
    if within.max() > codes(names).max() and one_label_each(names, labels):
        raise DataError(
            "an episode lies in more than one group, so splitting by group would leak it. If the "
            'names restart in each group, make them distinct, or pass episodes="stretches".'
        )
    return within


def _coordinates(coordinates: ArrayLike, count: int) -> FloatArray:
    array = finite_array("coordinates", coordinates)
    if array.ndim not in (1, 2) or len(array) != count or not array.size:
        raise DataError(
            f"coordinates has shape {array.shape}, but must have a row for each of {count:,} features."
        )
    return array.reshape(count, -1)


def adjacency_matrix(adjacency: Any, count: int) -> Any:
    matrix = (
        adjacency.tocsr() if hasattr(adjacency, "tocsr") else real_array("adjacency", adjacency)
    )
    if matrix.shape != (count, count):
        raise DataError(
            f"adjacency has shape {matrix.shape}, but must be {count:,} by {count:,}, a row and a "
            "column for each feature."
        )
    return matrix
