"""One block's recording, as arrays with a row per trial."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.packing import Packed, as_stored, values
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError, unknown_name
from brainlesslab.tasks.probe.task import window


def _read_only(arrays: Mapping[str, Array]) -> dict[str, Array]:
    for array in arrays.values():
        array.flags.writeable = False
    return dict(arrays)


@attrs.frozen(eq=False)
class BlockRecording:
    """What one block left, whether in memory or read from a record.

    Attributes:
    columns: world_seed, wiring_id, native_score and activity; for a probe task also label, tie,
        repeated (an earlier trial had the same response activity), cue_end, response_start
        and response_end
    variables: a probe task's variables, or a closed-loop task's further measures
    ceilings: by point; NaN where unknown
    totals: by point, (trials, count), the activity summed over the point's ticks
    traces: what was kept of every tick, such as "activity", (trials, horizon, count)
    """

    target_id: str
    block_id: int
    columns: dict[str, Array] = attrs.field(converter=_read_only, repr=False)
    variables: dict[str, Array] = attrs.field(converter=_read_only, repr=False)
    ceilings: dict[str, Array] = attrs.field(converter=_read_only, repr=False)
    totals: dict[str, Array] = attrs.field(converter=_read_only, repr=False)
    traces: dict[str, Array] = attrs.field(converter=_read_only, repr=False)

    @property
    def trials(self) -> int:
        return len(self.columns["native_score"])

    @property
    def nbytes(self) -> int:
        groups = self.columns, self.variables, self.ceilings, self.totals, self.traces
        return sum(array.nbytes for group in groups for array in group.values())

    def window(self, point: str) -> tuple[Array, Array]:
        """Each trial's ticks, from and until, that `point` averages."""
        return window(self.columns, point)

    def features(self, point: str) -> "Means":
        ticks = self.averaged_ticks(point)
        return Means(self.totals[point], ticks)

    def feature_reader(self, point: str) -> Callable[[], "Means"]:
        """`features(point)` for later, or for another process. It keeps nothing else of the block."""
        ticks = self.averaged_ticks(point)
        return partial(_means, as_stored(self.totals)[point], ticks)

    def averaged_ticks(self, point: str) -> int:
        if point not in self.totals:
            raise DataError(unknown_name("point", point, self.totals))
        return summed_ticks(*self.window(point))

    def trace(self, name: str, trial: int, start: int, stop: int) -> Array:
        """`traces[name][trial, start:stop]`. A record reads only that much."""
        trace = as_stored(self.traces)[name]
        _, steps, *rest = trace.shape
        first, last = ((trial * steps + min(at, steps)) * math.prod(rest) for at in (start, stop))
        return values(trace, first, last).reshape(-1, *rest)

    def labels(self, label: str | None) -> Array:
        return labels_named(label, self.columns["label"], self.variables)


def summed_ticks(start: Array, stop: Array) -> int:
    """How many ticks a point's totals add up. Where trials differ in that, totals are means, and 1."""
    return 1 if np.ptp(stop - start) else int(stop[0] - start[0])


def labels_named(label: str | None, answers: Array, variables: Mapping[str, Array]) -> Array:
    """The correct answers, or the task variable named `label`."""
    known = {"label": answers, **variables}
    if label is not None and label not in known:
        raise DataError(unknown_name("task variable", label, known))
    return known[label or "label"]


@attrs.frozen(eq=False)
class Means:
    """A (trials, count) matrix of mean activity, widened to float64 only where it is indexed."""

    totals: Array
    ticks: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.totals.shape

    def __getitem__(self, index: Any) -> FloatArray:
        return np.asarray(np.divide(self.totals[index], self.ticks, dtype=float))


def _means(totals: Array | Packed, ticks: int) -> Means:
    return Means(totals.unpacked() if isinstance(totals, Packed) else totals, ticks)
