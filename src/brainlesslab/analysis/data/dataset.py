"""Samples by features, with what is known about each row and each column."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.data.columns import (
    finite_array,
    one_each,
    plain_values,
    real_array,
    require_finite,
)
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError, DataError, listed, unknown_name

KINDS = ("classes", "continuous")
EPISODE_RULES = ("stretches", "independent")
MAX_CLASSES = 4096


@attrs.frozen(eq=False, repr=False, init=False, slots=False)
class Dataset(Tabular):
    """A recording to analyse: one row per sample, one column per feature.

    Attributes:
        features: (rows, features), finite. A float64 array is not copied.
        labels: (rows,), or (rows, outputs) when continuous. NaN or "" marks a missing one.
        groups: (rows,) runs, sessions or subjects, which never lie on both sides of a split.
        episodes: (rows,) codes of the rows that share one event, such as the bins of a trial.
            Pass a name per row, "stretches" to make each stretch of one label an episode, or
            "independent" to declare that every row is its own.
        kind: "classes" or "continuous". Needed for whole numbers with more than two values.
        feature_ids: (features,) names; 0, 1, 2... by default.
        coordinates: (features, dimensions)
        adjacency: (features, features), dense or SciPy sparse; or a function that gives it when
            it is first wanted.
        unit_types: (features,), such as "E" and "I".
        variables: other columns by name, each (rows,).
    """

    features: FloatArray
    labels: Array
    groups: Array | None
    episodes: IntArray | None
    kind: str
    feature_ids: Array
    coordinates: FloatArray | None
    _adjacency: Any
    unit_types: Array | None
    variables: Mapping[str, Array]

    def __init__(
        self,
        features: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        episodes: ArrayLike | None = None,
        kind: str | None = None,
        feature_ids: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        adjacency: Any = None,
        unit_types: ArrayLike | None = None,
        variables: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        x = real_array("features", features)
        if x.ndim != 2 or not x.size:
            raise DataError(
                f"features has shape {x.shape}, but must be (rows, features) with at least one of "
                "each. Give one row per sample."
            )
        rows, count = x.shape
        if feature_ids is None:
            feature_ids = getattr(features, "columns", np.arange(count))
        ids = one_each("feature_ids", feature_ids, count, "columns")
        require_finite("features", x, ids)
        y, kind = _labels(labels, rows, kind)
        by = None if groups is None else complete_column("groups", groups, rows)
        self.__attrs_init__(
            features=x,
            labels=y,
            groups=by,
            episodes=None if episodes is None else _episodes(episodes, y, by),
            kind=kind,
            feature_ids=ids,
            coordinates=None if coordinates is None else _coordinates(coordinates, count),
            adjacency=adjacency
            if adjacency is None or callable(adjacency)
            else _adjacency(adjacency, count),
            unit_types=(
                None if unit_types is None else one_each("unit_types", unit_types, count, "columns")
            ),
            variables={
                name: one_each(f"variable {name!r}", values, rows)
                for name, values in (variables or {}).items()
            },
        )

    def __len__(self) -> int:
        return len(self.features)

    @property
    def missing(self) -> BoolArray:
        """(rows,): which rows lack a label."""
        return is_missing(self.labels)

    @cached_property
    def adjacency(self) -> Any:
        if not callable(self._adjacency):
            return self._adjacency
        matrix = self._adjacency()
        return None if matrix is None else _adjacency(matrix, len(self.feature_ids))

    @cached_property
    def classes(self) -> Array:
        """The distinct labels, sorted."""
        return np.unique(self.labels[~self.missing])

    @property
    def feature_note(self) -> str:
        """Which features there are, as a printed result says it."""
        ids = self.feature_ids
        shown = [*ids[:3], "...", ids[-1]] if len(ids) > 6 else ids
        return f"From {len(ids):,} feature{'s' * (len(ids) > 1)}: {listed(shown)}."

    def require_labels(self) -> None:
        """Refuse labels from which nothing can be learnt: missing, all the same or too various."""
        if len(absent := np.flatnonzero(self.missing)):
            raise DataError(
                f"{len(absent):,} of {len(self):,} labels are missing (rows {listed(absent)}, "
                "counting from 0). Fill them in, or drop them: dataset.rows(~dataset.missing)."
            )
        if self.kind == "classes" and len(self.classes) > MAX_CLASSES:
            raise BudgetError(
                f"the labels have {len(self.classes):,} classes, past the limit of {MAX_CLASSES:,}. "
                'Check the label column; if it measures something, pass kind="continuous".'
            )
        if (self.labels == self.labels[0]).all(axis=0).any():
            what = "one class" if self.kind == "classes" else "one value"
            raise DataError(
                f"the labels have only {what}, {self.labels[0].tolist()!r}, but decoding needs at "
                "least two. Check the label column and the rows chosen."
            )

    def variable(self, name: str) -> Array:
        """The column called `name`, or else the only one called that in another letter case."""
        matches = [each for each in self.variables if str(each).casefold() == name.casefold()]
        if name not in self.variables and len(matches) != 1:
            raise DataError(unknown_name("variable", name, self.variables))
        return self.variables[name if name in self.variables else matches[0]]

    def rows(self, index: ArrayLike | slice) -> Dataset:
        """The rows chosen by a mask, positions or a slice."""
        keep = positions("rows", index, len(self))
        return self.replaced(
            features=self.features[keep],
            labels=self.labels[keep],
            groups=None if self.groups is None else self.groups[keep],
            episodes=None if self.episodes is None else self.episodes[keep],
            variables={name: values[keep] for name, values in self.variables.items()},
        )

    def columns(self, index: ArrayLike | slice) -> Dataset:
        """The features chosen by a mask, positions or a slice."""
        keep = positions("columns", index, self.features.shape[1])
        return self.replaced(
            features=self.features.take(keep, axis=1),
            feature_ids=self.feature_ids[keep],
            coordinates=None if self.coordinates is None else self.coordinates[keep],
            adjacency=partial(_among, self._adjacency, keep)
            if callable(self._adjacency)
            else _among(self._adjacency, keep),
            unit_types=None if self.unit_types is None else self.unit_types[keep],
        )

    def replaced(self, **changes: Any) -> Dataset:
        """A copy with other values for some attributes, which are taken as they are, unchecked."""
        changed = object.__new__(Dataset)
        own = {field.alias: getattr(self, field.name) for field in attrs.fields(Dataset)}
        changed.__attrs_init__(**own | changes)
        return changed

    def tables(self) -> list[Table]:
        row = {
            "rows": len(self),
            "features": self.features.shape[1],
            "labels": listed(self.classes) if self.kind == "classes" else "continuous",
            "groups": None if self.groups is None else len(np.unique(self.groups)),
            "episodes": None if self.episodes is None else len(np.unique(self.episodes)),
            "variables": listed(self.variables) or None,
        }
        return [Table.of_rows("dataset", [row], "Dataset")]


def labelled(dataset: Dataset) -> Dataset:
    """`dataset`, if it is a Dataset with labels to learn from."""
    if not isinstance(dataset, Dataset):
        raise checks.refusal("dataset", dataset, "a Dataset: Dataset(features, labels, groups)")
    dataset.require_labels()
    return dataset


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


def is_missing(values: Array) -> BoolArray:
    absent = values == "" if values.dtype.kind == "U" else values != values
    return np.asarray(absent.reshape(len(values), -1).any(axis=1))


def positions(name: str, index: ArrayLike | slice, length: int) -> IntArray:
    """The positions that a mask, a list of positions or a slice chooses; at least one."""
    try:
        chosen = np.arange(length)[index if isinstance(index, slice) else np.asarray(index)]
    except IndexError as error:
        raise DataError(f"{name} must be a mask or positions among {length:,}: {error}.") from None
    if chosen.ndim != 1 or not chosen.size:
        raise DataError(f"{name} chooses nothing, but must be a mask or list that keeps something.")
    return chosen


def complete_column(name: str, values: ArrayLike, rows: int) -> Array:
    column = one_each(name, values, rows)
    if len(absent := np.flatnonzero(is_missing(column))):
        raise DataError(
            f"{name} is missing in rows {listed(absent)} (counting from 0). Fill it in."
        )
    return column


def _labels(labels: ArrayLike, rows: int, kind: str | None) -> tuple[Array, str]:
    y = plain_values("labels", labels)
    several = y.ndim == 2 and len(y) == rows and y.shape[1] > 1
    if not several:
        y = one_each("labels", y, rows)
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise DataError("labels has infinite values. Use NaN for a missing one.")
    if kind is None:
        kind = "continuous" if several else _evident_kind(y)
    if checks.choice("kind", kind, KINDS) == "continuous":
        return real_array("continuous labels", y), kind
    if several:
        raise DataError(f"labels has shape {y.shape}, but classes need one label per row.")
    return y, kind


def _evident_kind(labels: Array) -> str:
    distinct = np.unique(labels[~is_missing(labels)])
    if labels.dtype.kind not in "iuf" or len(distinct) <= 2:
        return "classes"
    if (distinct != distinct.round()).any():
        return "continuous"
    raise DataError(
        f"the labels are whole numbers ({listed(distinct)}), which could name classes or measure "
        'something. Pass kind="classes" or kind="continuous" (--kind on the command line).'
    )


def _episodes(episodes: ArrayLike, labels: Array, groups: Array | None) -> IntArray:
    rows = len(labels)
    group = np.zeros(rows, dtype=int) if groups is None else groups
    if isinstance(episodes, str):
        if checks.choice("episodes", episodes, EPISODE_RULES) == "independent":
            return np.arange(rows)
        order = np.argsort(group, kind="stable")
        changes = np.diff(codes(group, labels)[order], prepend=-1) != 0
        return np.asarray((np.cumsum(changes) - 1)[np.argsort(order)])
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


def _adjacency(adjacency: Any, count: int) -> Any:
    matrix = (
        adjacency.tocsr() if hasattr(adjacency, "tocsr") else real_array("adjacency", adjacency)
    )
    if matrix.shape != (count, count):
        raise DataError(
            f"adjacency has shape {matrix.shape}, but must be {count:,} by {count:,}, a row and a "
            "column for each feature."
        )
    return matrix


def _among(adjacency: Any, keep: IntArray) -> Any:
    matrix = adjacency() if callable(adjacency) else adjacency
    return None if matrix is None else _adjacency(matrix, matrix.shape[0])[keep][:, keep]
