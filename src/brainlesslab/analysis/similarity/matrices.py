"""The named RDM, and the checks that turn any RDM argument into its upper triangle."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from brainlesslab._core.types import Array, Axes, DataFrame, FloatArray
from brainlesslab.analysis.data.alignment import (
    Names,
    check_distinct,
    default_names,
    frame_layout,
    names_of,
    places,
    shared_order,
    without_defaults,
)
from brainlesslab.analysis.data.columns import finite_array
from brainlesslab.analysis.data.dataset import feature_notes
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError, DataError, listed, unknown_name

MAX_CONDITIONS = 10_000
MOST_NAMED = 30  # conditions named on a figure's axes
MOST_PRINTED = 12  # conditions; a larger RDM prints as a summary
ROUNDING = 1e-5  # of the largest entry: what single precision may leave in a symmetric matrix
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def check_size(conditions: int) -> None:
    if conditions > MAX_CONDITIONS:
        raise BudgetError(
            f"an RDM of {conditions:,} conditions is past the limit of {MAX_CONDITIONS:,}. "
            "Average repeated trials with condition_rdm, or take a subset."
        )


def side(pairs: int) -> int:
    """The number of conditions that make `pairs` pairs, rounded down."""
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def triangle(matrix: Array) -> Array:
    """The entries above the diagonal, row by row."""
    return np.asarray(matrix[~np.tri(len(matrix), dtype=bool)])


def square(pairs: Array) -> Array:
    """The symmetric matrix with `pairs` above a zero diagonal."""
    conditions = side(len(pairs))
    matrix = np.zeros((conditions, conditions), pairs.dtype)
    matrix[~np.tri(conditions, dtype=bool)] = pairs
    return matrix + matrix.T


def condensed(name: str, rdm: ArrayLike) -> FloatArray:
    """The upper triangle of a square or condensed RDM, after checking that it is one."""
    values = finite_array(name, rdm)
    is_square = values.ndim == 2 and values.shape[0] == values.shape[1]
    if not is_square and not (values.ndim == 1 and math.comb(side(len(values)), 2) == len(values)):
        raise DataError(
            f"{name} has shape {values.shape}, but an RDM must be square, or condensed to its "
            "n (n - 1) / 2 pairs. To get an RDM from features, call rdm(features)."
        )
    check_size(len(values) if is_square else side(len(values)))
    if not is_square:
        return values
    if hasattr(rdm, "columns"):
        values = values[frame_layout(name, rdm)[1]]
    pairs = triangle(values)
    tolerance = ROUNDING * np.abs(pairs).max(initial=0)
    if np.abs(pairs - triangle(values.T)).max(initial=0) > tolerance:
        i, j = np.unravel_index(np.abs(values - values.T).argmax(), values.shape)
        raise DataError(
            f"{name} is not symmetric: entry [{i}, {j}] is {values[i, j]:g} but [{j}, {i}] is "
            f"{values[j, i]:g}. Fill in both triangles alike, or average it with its transpose."
        )
    if (off := np.flatnonzero(np.abs(values.diagonal()) > tolerance)).size:
        raise DataError(
            f"{name} has {values[off[0], off[0]]:g} on its diagonal, but a condition's distance "
            "from itself must be 0. If it holds similarities, such as correlations, pass 1 minus it."
        )
    return pairs


@attrs.frozen(eq=False, repr=False, init=False)
class RDM(Tabular):
    """Distances between named conditions. It is an array to NumPy, and other RDMs match it by name.

    Attributes:
        matrix: (conditions, conditions)
        conditions: their names; "0", "1" and so on unless given
        metric: what the entries measure
        variables: each condition's value of every variable that is constant within conditions
        notes: which features the distances came from, where that is known
    """

    matrix: FloatArray
    conditions: Names
    metric: str
    variables: Mapping[str, Array]
    notes: tuple[str, ...]

    def __init__(
        self,
        matrix: ArrayLike,
        conditions: Iterable[object] | None = None,
        metric: str = "",
        variables: Mapping[str, Array] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        full = square(condensed("the RDM", matrix))
        unnamed = default_names(len(full))
        own = condition_names("the RDM", matrix) or unnamed
        names = own if conditions is None else tuple(map(str, conditions))
        if len(names) != len(full):
            raise DataError(f"the RDM has {len(full)} rows, but {len(names)} condition names.")
        check_distinct("the RDM", names)
        if own not in (names, unnamed) and set(own) == set(names):
            full = full[np.ix_(*[places("the RDM", own, "conditions", names)] * 2)]
        self.__attrs_init__(full, names, metric, dict(variables or {}), tuple(notes))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def model(self, variable: str) -> RDM:
        """The RDM of a code for `variable` alone: 1 where two conditions differ in it, else 0."""
        if variable not in self.variables:
            raise DataError(
                f"{unknown_name('variable', variable, self.variables)} A model's variable must "
                "have one value in each condition."
            )
        values = self.variables[variable]
        return RDM(values[:, None] != values, self.conditions, "category", self.variables)

    def tables(self) -> list[Table]:
        count = len(self.conditions)
        title = f"{self._measure.capitalize()} between {count:,} conditions"
        if count > MOST_PRINTED:
            pairs = triangle(self.matrix)
            row = {"smallest": pairs.min(), "median": np.median(pairs), "largest": pairs.max()}
            return [Table.of_rows("rdm", [row], title, self.notes)]
        columns = {str(i): column for i, column in enumerate(self.matrix)}
        labels = {"": range(count), "condition": self.conditions}
        return [Table("rdm", {**labels, **columns}, title, self.notes)]

    def pairs(self) -> Table:
        """Every pair of conditions with its distance, a row each."""
        first, second = np.array(self.conditions, dtype=object)[
            np.array(np.triu_indices(len(self.matrix), 1))
        ]
        return Table("rdm", {"a": first, "b": second, "distance": triangle(self.matrix).tolist()})

    def to_frame(self) -> DataFrame:
        """The whole matrix, with the conditions as its index and columns."""
        import pandas as pd

        return pd.DataFrame(
            self.matrix, pd.Index(self.conditions, name="condition"), self.conditions
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        # The zero diagonal would use up the colour scale.
        shown = np.ma.masked_array(self.matrix, np.eye(len(self.matrix), dtype=bool))
        # The figure grows with its labels, which would otherwise overlap and squeeze the matrix.
        named = self.conditions if len(self.conditions) <= MOST_NAMED else ()
        height = max(4.2, 1 + 0.2 * len(named) + 0.06 * min(max(map(len, named), default=0), 60))
        ax = plots.axes(ax, (1.25 * height, height))
        return plots.heatmap(shown, plots.label(self._measure), names=named, ax=ax)

    @property
    def _measure(self) -> str:
        return f"{self.metric} distance".strip()


def condition_names(name: str, rdm: Any) -> Names | None:
    """The conditions of an RDM or of a DataFrame; None for plain numbers."""
    if isinstance(rdm, RDM):
        return rdm.conditions
    return frame_layout(name, rdm)[0] if hasattr(rdm, "columns") else None


def order_is_unclear(names: Names) -> bool:
    """Whether a matrix without names might list these conditions in another order than theirs.

    Numbered text sorts in two ways: img10 comes before img2, or after it. Numbers sort in one, and
    leave no doubt if they are listed that way.
    """
    values = {name: [each.rpartition("=")[2] for each in name.split(", ")] for name in names}
    numbered = [each for name in names for each in values[name] if re.search(r"\d", each)]
    by_number = sorted(names, key=lambda name: [_numeric_key(each) for each in values[name]])
    if all(map(NUMBER.fullmatch, numbered)):
        return bool(numbered) and list(names) != by_number
    return sorted(names, key=values.__getitem__) != by_number


def _numeric_key(value: str) -> list[Any]:
    """Text and numbers in turn, so that any two keys can be compared."""
    if NUMBER.fullmatch(value):
        return ["", float(value)]
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", value))]


def notes_of(rdms: Mapping[str, ArrayLike]) -> tuple[str, ...]:
    """Which features the RDMs came from, as far as they say."""
    notes = {name: " ".join(rdm.notes) for name, rdm in rdms.items() if isinstance(rdm, RDM)}
    return feature_notes(notes)


def mean_rdm(rdms: Mapping[str, ArrayLike]) -> RDM:
    """The mean of RDMs that are matched by name, under the first one's metric."""
    triangles, names = _matched(rdms)
    first = next(iter(rdms.values()))
    metric = first.metric if isinstance(first, RDM) else ""
    return RDM(triangles.mean(axis=0), names, metric, notes=notes_of(rdms))


def aligned(rdms: Mapping[str, ArrayLike]) -> FloatArray:
    """The triangles, (RDMs, pairs), of RDMs that can be correlated, their conditions in one order."""
    triangles, _ = _matched(rdms)
    for name, pairs in zip(rdms, triangles, strict=True):
        if len(pairs) < 3:
            raise DataError(f"{name} has {side(len(pairs))} conditions, but RSA needs at least 3.")
        if np.ptp(pairs) == 0:
            raise DataError(
                f"{name} is constant: every pair is at distance {pairs[0]:g}, so it correlates "
                "with nothing. Use an RDM in which some conditions are nearer than others."
            )
    return triangles


def _matched(rdms: Mapping[str, ArrayLike]) -> tuple[FloatArray, Names | None]:
    """The triangles, all in the order of the first RDM that names its conditions, and that order."""
    triangles = {name: condensed(name, rdm) for name, rdm in rdms.items()}
    if len({names_of(rdm) for rdm in rdms.values() if hasattr(rdm, "is_unique")}) > 1:
        raise DataError(
            "condensed RDMs in Series with different indexes cannot be matched. Pass square "
            "DataFrames, or RDM(matrix, conditions)."
        )
    named = without_defaults({name: condition_names(name, rdm) for name, rdm in rdms.items()})
    named |= {name: rdm.conditions for name, rdm in rdms.items() if isinstance(rdm, RDM)}
    order, moves = shared_order(named)
    for name, rows in moves.items():
        triangles[name] = triangle(square(triangles[name])[np.ix_(rows, rows)])
    (first, expected), *others = triangles.items()
    for name, pairs in others:
        if len(pairs) != len(expected):
            raise DataError(
                f"{first} has {side(len(expected))} conditions but {name} has {side(len(pairs))}. "
                "RDMs must cover the same conditions, in the same order unless they are named."
            )
    unnamed = [name for name, names in named.items() if names is None]
    if order and unnamed and order_is_unclear(order):
        raise DataError(
            f"{unnamed[0]} does not name its conditions, and the others' ({listed(order, 4)}) can "
            "be ordered in more than one way, as img10 may come before or after img2. Name them "
            'with RDM(matrix, conditions), or in an .npz file with an array "conditions".'
        )
    return np.array(list(triangles.values())), order
