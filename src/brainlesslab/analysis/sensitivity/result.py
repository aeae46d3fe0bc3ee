"""The result of every sensitivity: a score for each feature."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array, Axes, DataFrame, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import in_order
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.data.feature_map import feature_columns, plot_map
from brainlesslab.display.table import MOST_LISTED, Table, Tabular
from brainlesslab.errors import DataError, SpecError

Transform = Callable[[FloatArray], ArrayLike]
Sensitivity = Callable[[Dataset], ArrayLike]
ARRAY_ATTRIBUTES = (
    "shape",
    "ndim",
    "size",
    "min",
    "max",
    "mean",
    "sum",
    "argmin",
    "argmax",
    "argsort",
    "tolist",
)


@attrs.frozen(eq=False, repr=False, slots=False)
class SensitivityMap(Tabular, NDArrayOperatorsMixin):
    """A score for each feature. It can be indexed and computed with like its `values`.

    Attributes:
        values: (features,), or (features, outputs) when each class or outcome has its own map.
        outputs: the names of those columns.
        signed: whether a large negative value is as informative as a large positive one.
        prefitted: whether it was read from an estimator fitted elsewhere.
    """

    values: FloatArray
    dataset: Dataset
    measure: str
    signed: bool
    outputs: tuple[str, ...] = ()
    prefitted: bool = False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, SensitivityMap) for each in options.get("out", ())):
            return NotImplemented
        arrays = [each.values if isinstance(each, SensitivityMap) else each for each in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getattr__(self, name: str) -> Any:
        if name not in ARRAY_ATTRIBUTES:
            raise AttributeError(f"a SensitivityMap has no {name!r}. Its array is `.values`.")
        return getattr(self.values, name)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def strength(self) -> FloatArray:
        """(features,), higher meaning more informative: a signed map's L2 norm over its outputs."""
        columns = self.values.reshape(len(self), -1)
        return np.asarray(np.linalg.norm(columns, axis=1) if self.signed else columns.mean(axis=1))

    @property
    def ranking(self) -> IntArray:
        """The features' positions, the strongest first."""
        return np.argsort(-self.strength, kind="stable")

    def transformed(self, transform: Transform | None) -> SensitivityMap:
        if transform is None:
            return self
        if not callable(transform):
            raise checks.refusal("transform", transform, "a function of the map, such as abs")
        name = getattr(transform, "__name__", "")
        measure = f"{name if name.isidentifier() else 'transformed'} {self.measure}"
        return self.with_values(transform(self.values.copy()), "the transform", measure=measure)

    def with_values(self, values: ArrayLike, source: str, **changes: Any) -> SensitivityMap:
        """A copy that holds `values`, which the user's function `source` gave."""
        ordered = in_order(f"the result of {source}", values, self.dataset.feature_names)
        array = np.asarray(ordered, dtype=float)
        if array.ndim not in (1, 2) or len(array) != len(self.dataset.feature_ids):
            raise DataError(
                f"{source} gave shape {array.shape}, but must give one value, or one row, for each "
                f"of {len(self.dataset.feature_ids):,} features."
            )
        if np.isnan(array).any():
            raise DataError(f"{source} gave NaN, which cannot be ranked. Give such features 0.")
        outputs = self.outputs if array.shape == self.shape else ()
        return attrs.evolve(self, values=array, outputs=outputs, **changes)

    def table(self, top: int | None = None) -> Table:
        """Every feature in order, or the `top` strongest."""
        count = len(self)
        rows = np.arange(count) if top is None else self.ranking[: checks.whole("top", top, 1)]
        columns = feature_columns(self.dataset, rows)
        columns["rank"] = np.argsort(self.ranking)[rows] + 1
        if self.values.ndim == 1:
            columns["value"] = self.values[rows]
        else:
            names = self.outputs or range(self.shape[1])
            columns["strength"] = self.strength[rows]
            columns |= {f"for {n}": v for n, v in zip(names, self.values[rows].T, strict=True)}
        notes = [f"The {len(rows)} strongest. {self.dataset.feature_note}"] * (len(rows) < count)
        if self.signed and self.values.ndim == 1 and self.outputs and (self.values < 0).any():
            notes.append(f"A positive value speaks for {self.outputs[0]}.")
        return Table("sensitivity", columns, f"Sensitivity: {self.measure}", notes)

    def tables(self) -> list[Table]:
        return [self.table(MOST_LISTED)]

    def to_frame(self) -> DataFrame:
        """A row for every feature."""
        return self.table().to_frame()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The map by unit or on the coordinates; its strength when there are several outputs."""
        if self.values.ndim == 1:
            return plot_map(self.values, self.dataset, self.measure, ax)
        return plot_map(self.strength, self.dataset, f"strength of {self.measure}", ax)


def map_in_fold(sensitivity: Sensitivity, training: Dataset) -> SensitivityMap:
    """The map of a fold's training rows. A plain array from the user's function counts as signed."""
    if not callable(sensitivity):
        raise checks.refusal("sensitivity", type(sensitivity), "a function, such as anova_f")
    found = sensitivity(training)
    if not isinstance(found, SensitivityMap):
        blank = SensitivityMap(np.zeros(0), training, "sensitivity", signed=True)
        return blank.with_values(found, "the sensitivity")
    if found.prefitted:
        raise SpecError(
            "the sensitivity reads an estimator that is already fitted, and so may have seen the "
            "held-out rows. Give it an unfitted estimator, or refit=True."
        )
    return found
