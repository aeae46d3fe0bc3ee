"""Samples by features, with what is known about each row and each column."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import KINDS, Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import positions
from brainlesslab.analysis.data.arguments import (
    adjacency_matrix,
    codes,
    complete_column,
    feature_parts,
    named_episodes,
    of_kind,
    one_label_each,
    row_parts,
)
from brainlesslab.analysis.data.columns import is_missing, real_array, require_finite
from brainlesslab.analysis.data.names import note
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError, DataError, listed, unknown_name

__all__ = [
    "KINDS",
    "MAX_CLASSES",
    "Dataset",
    "codes",
    "complete_column",
    "is_missing",
    "labelled",
    "one_label_each",
    "positions",
]

DROPPABLE = ("rows", "features")
DROP_FIX = 'Fill them in, or drop NaN with drop_missing="rows" or "features" (--drop-missing).'
MAX_CLASSES = 4096


@attrs.frozen(eq=False, repr=False, init=False, slots=False)
class Dataset(Tabular):
    """A recording to analyse: one row per sample, one column per feature.

    pandas objects are matched by index to the rows or columns of a DataFrame of features.
    `drop_missing` leaves out the "rows" that lack a feature, label, group or episode, or the
    "features" that have a NaN, and says how many.

    Attributes:
        features: (rows, features), finite. A float64 array is not copied.
        labels: (rows,), or (rows, outputs) when continuous. NaN, "" or "n/a" is a missing one.
        groups: (rows,) runs, sessions or subjects, which never lie on both sides of a split.
        episodes: (rows,) codes of the rows that share one event, such as the bins of a trial.
            Pass a name per row, "stretches" to make each stretch of one label an episode, or
            "independent" to declare that every row is its own, and that their order means nothing.
        independent: whether that was declared.
        kind: "classes", "continuous" or "circular". Needed for numbers with more than two values,
            if they are whole or a few that repeat, and for angles, which are given in radians and
            kept from 0 to 2 pi.
        feature_ids: (features,) names; 0, 1, 2... by default.
        coordinates: (features, dimensions)
        adjacency: (features, features), dense or SciPy sparse; or a function that gives it when
            it is first wanted.
        unit_types: (features,), such as "E" and "I".
        variables: other columns by name, each (rows,). Pass a mapping or a DataFrame.
        row_names: (rows,) the pandas index that the rows came with, as text; or None.
    """

    features: FloatArray
    labels: Array
    groups: Array | None
    episodes: IntArray | None
    independent: bool
    kind: str
    feature_ids: Array
    coordinates: FloatArray | None
    _adjacency: Any
    unit_types: Array | None
    variables: Mapping[str, Array]
    row_names: Array | None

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
        drop_missing: str | None = None,
    ) -> None:
        x = real_array("features", features)
        if x.ndim != 2 or not x.size:
            raise DataError(
                f"features has shape {x.shape}, but must be (rows, features) with at least one of "
                "each. Give one row per sample."
            )
        parts = row_parts(features, len(x), labels, groups, episodes, variables)
        parts |= feature_parts(
            features, x.shape[1], feature_ids, coordinates, adjacency, unit_types
        )
        independent = isinstance(episodes, str) and episodes == "independent"
        self.__attrs_init__(features=x, kind="", independent=independent, **parts)
        kept = self if drop_missing is None else _without_gaps(self, drop_missing)
        require_finite("features", kept.features, kept.feature_ids, DROP_FIX)
        y, kind = of_kind(kept.labels, kind)
        by = None if groups is None else complete_column("groups", kept.groups, len(y))
        events = kept.episodes
        if events is not None and not isinstance(episodes, str):
            events = named_episodes(events, y, by)
        self.__attrs_init__(**kept.replaced(labels=y, kind=kind, episodes=events)._parts())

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
        return None if matrix is None else adjacency_matrix(matrix, len(self.feature_ids))

    @cached_property
    def classes(self) -> Array:
        """The distinct labels, sorted."""
        return np.unique(self.labels[~self.missing])

    @property
    def feature_names(self) -> Array | None:
        """`feature_ids`, unless they only count the features."""
        ids = self.feature_ids
        return None if np.array_equal(ids, np.arange(len(ids))) else ids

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
                "counting from 0). Fill them in, or drop them: dataset.rows(~dataset.missing), or "
                "--drop-missing rows on the command line."
            )
        if self.kind == "classes" and len(self.classes) > MAX_CLASSES:
            raise BudgetError(
                f"the labels have {len(self.classes):,} classes, past the limit of {MAX_CLASSES:,}. "
                'Check the label column; if it measures something, pass kind="continuous".'
            )
        constant = np.flatnonzero((self.labels == self.labels[0]).all(axis=0))
        if len(constant) and self.labels.ndim > 1:
            raise DataError(
                f"output {constant[0]} of the labels (counting from 0) is "
                f"{self.labels[0, constant[0]]:g} in every row, so it cannot be decoded. Leave "
                "that column out."
            )
        if len(constant):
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
        keep = positions("rows", index, len(self), self.row_names)
        return self.replaced(
            features=self.features[keep],
            labels=self.labels[keep],
            groups=None if self.groups is None else self.groups[keep],
            episodes=None if self.episodes is None else self.episodes[keep],
            variables={name: values[keep] for name, values in self.variables.items()},
            row_names=None if self.row_names is None else self.row_names[keep],
        )

    def columns(self, index: ArrayLike | slice) -> Dataset:
        """The features chosen by a mask, positions or a slice."""
        keep = positions("columns", index, self.features.shape[1], self.feature_names)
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
        if len(changes.get("features", self)) != len(self):
            changes.setdefault("row_names", None)
        changed.__attrs_init__(**self._parts() | changes)
        return changed

    def _parts(self) -> dict[str, Any]:
        return {field.alias: getattr(self, field.name) for field in attrs.fields(Dataset)}

    def tables(self) -> list[Table]:
        row = {
            "rows": len(self),
            "features": self.features.shape[1],
            "labels": listed(self.classes) if self.kind == "classes" else self.kind,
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


def refuse_angles(kind: str | None, analysis: str) -> None:
    if kind == "circular":
        raise DataError(
            f"{analysis} cannot take circular labels. Use cross_decode, or give it the angle's "
            'cosine or sine with kind="continuous".'
        )


def feature_notes(notes: Mapping[str, str]) -> tuple[str, ...]:
    """Each dataset's `feature_note` under its name, or the one note that they all share."""
    if len(set(notes.values())) == 1:
        return tuple(filter(None, set(notes.values())))
    return tuple(f"{name}: {note}" for name, note in notes.items() if note)


def _without_gaps(dataset: Dataset, what: str) -> Dataset:
    name = checks.choice("drop_missing", what, DROPPABLE)
    if name == "rows":
        columns = (dataset.features, dataset.labels, dataset.groups, dataset.episodes)
        lacking = np.any([is_missing(each) for each in columns if each is not None], axis=0)
    else:
        lacking = is_missing(dataset.features.T)
    if lacking.all():
        raise DataError(f"all {len(lacking):,} {name} have missing values. Fill some in.")
    if lacking.any():
        which = "" if name == "rows" else f": {listed(dataset.feature_ids[lacking])}"
        note(f"Dropped {lacking.sum():,} of {len(lacking):,} {name} for missing values{which}.")
    if name == "features":
        return dataset.columns(~lacking)
    kept = dataset.rows(~lacking)
    y = kept.labels
    # NaN had made floats of whole numbers, and class 1 must not be named 1.0 in this file alone.
    whole = y.dtype.kind == "f" and (y == y.round()).all() and np.abs(y).max() < 2**53
    return kept.replaced(labels=y.astype(np.int64)) if whole else kept


def _among(adjacency: Any, keep: IntArray) -> Any:
    matrix = adjacency() if callable(adjacency) else adjacency
    return None if matrix is None else adjacency_matrix(matrix, matrix.shape[0])[keep][:, keep]
