"""A result as one file for other tools, written a block at a time."""

import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from brainlesslab import checks
from brainlesslab._core.files import Output, path_named
from brainlesslab._core.packing import SLAB_VALUES, Packed, as_stored, slabs
from brainlesslab._core.types import Array
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.points import Point
from brainlesslab.protocol.stored import plain
from brainlesslab.recording.csv_export import write_csv
from brainlesslab.recording.record import open_record
from brainlesslab.recording.replay import Replay
from brainlesslab.recording.result import Result
from brainlesslab.recording.selection import Selection, selected
from brainlesslab.simulate.resolve import has_events

SPOOL_BYTES = 2**19  # per array; the rest waits on the disk


def export(
    source: Result | str | PathLike[str],
    path: str | PathLike[str],
    *,
    rows: str | None = None,
    target_id: str | None = None,
    signals: Sequence[str] | None = None,
    points: Sequence[Point] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a result or a record as .npz or .csv. What it did not record is replayed.

    Parameters
    ----------
    source : Result or path
    path : path
    rows : {"events", "trials", "ticks"}, optional
        Signals at points, no signals, or signals at every tick. Unless `rows`, `signals` or `points`
        says otherwise, a .npz holds all that was recorded, and a .csv any events, or else trials.
    target_id : str, optional
        By default every target.
    signals : sequence of str, optional
        Such as "thresholds" and "weights"; by default "activity".
    points : sequence of str or Window, optional
        Of the events; by default all that the task has.
    overwrite : bool

    Returns
    -------
    Path

    Examples
    --------
    >>> export("study", "held.csv", signals=["thresholds"], points=["delay_end"])
    """
    result = source if isinstance(source, Result) else open_record(source)
    output = Output(path_named("path", path), overwrite)
    kind = checks.choice("export format", output.path.suffix.lower(), (".npz", ".csv"))
    targets = result.targets if target_id is None else (result.target(target_id),)
    result.require_complete()
    as_recorded = rows is None and signals is None and points is None
    if as_recorded:
        rows = "events" if has_events(targets, result.recording) else "trials"
    elif rows is None:
        rows = "events" if points is not None or any(t.points for t in targets) else "ticks"
    selections = [selected(result, target, rows, signals, points) for target in targets]
    with output.open() as file:
        if kind == ".csv":
            write_csv(file, selections)
        else:
            _write_npz(file, result, selections, as_recorded)
    return output.path


class _Part(NamedTuple):
    """One block's share of an array."""

    name: str
    values: Array | Packed
    divisor: int | None = None  # its ticks, where it is a sum
    width: int | None = None  # of its last axis in the file, which NaN fills out

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.values.shape[:-1], self.width or self.values.shape[-1])


def _write_npz(
    file: BinaryIO, result: Result, selections: Sequence[Selection], as_recorded: bool
) -> None:
    scratch = str(Path(file.name).parent)
    about = {
        "target_ids": [each.target.id for each in selections],
        "plan": json.dumps(plain(result.plan)),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in about.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, value, allow_pickle=False)
        for index, selection in enumerate(selections):
            with ExitStack() as spools:
                stacks: dict[str, _Stack] = {}
                for replay in selection.replays():
                    for part in _parts(selection, replay, as_recorded):
                        if part.name not in stacks:
                            spool = SpooledTemporaryFile(SPOOL_BYTES, dir=scratch)  # noqa: SIM115
                            stacks[part.name] = _Stack(
                                spools.enter_context(spool), part.shape, part.divisor
                            )
                        stacks[part.name].add(part.values)
                        del part  # before the next is replayed
                for name, stack in stacks.items():
                    with archive.open(f"t{index}_{name}.npy", "w", force_zip64=True) as member:
                        stack.write(member)


def _parts(selection: Selection, replay: Replay, as_recorded: bool) -> Iterator[_Part]:
    block = replay.recorded
    groups = {"": block.columns, "variable_": block.variables, "ceiling_": block.ceilings}
    for prefix, group in (groups | {"trace_": block.traces} if as_recorded else groups).items():
        yield from (_Part(prefix + name, array) for name, array in as_stored(group).items())
    if as_recorded:
        for point, totals in as_stored(block.totals).items():
            yield _Part(f"features_{point}", totals, block.averaged_ticks(point))
    elif selection.rows == "events":
        for at, found in selection.events(replay):
            for signal, means in zip(selection.signals, found, strict=True):
                name = f"features_{at}" if signal == ACTIVITY else f"signal_{signal}_at_{at}"
                yield _Part(name, means.totals, means.ticks, selection.widths[signal])
    elif selection.rows == "ticks":
        block, replayed = selection.ticks(replay)
        for name, trace in as_stored(block.traces).items():
            if name != ACTIVITY or name in selection.signals:
                yield _Part(f"trace_{name}", trace)
        for signal, trace in replayed.items():
            name = f"trace_{signal}" if signal == ACTIVITY else f"signal_{signal}"
            yield _Part(name, trace, None, selection.widths[signal])


class _Stack:
    """One array of every block. A zip file takes its members in turn, so each has to wait."""

    def __init__(self, spool: IO[bytes], shape: tuple[int, ...], divisor: int | None) -> None:
        self.spool, self.shape, self.divisor = spool, shape, divisor
        self.types: list[np.dtype[np.generic]] = []

    def add(self, array: Array | Packed) -> None:
        pieces = slabs(array) if array.shape == self.shape else self._filled_out(array)
        for slab in pieces:  # `writelines` would hold them all before it went to the disk
            self.spool.write(slab.tobytes())
        self.types.append(np.dtype(array.dtype))

    def _filled_out(self, array: Array | Packed) -> Iterator[Array]:
        """A trial at a time, for a block that has fewer weights than another."""
        for trial in np.asarray(array):
            wide = np.full(self.shape[1:], math.nan, trial.dtype)
            wide[..., : trial.shape[-1]] = trial
            yield wide

    def write(self, member: IO[bytes]) -> None:
        dtype = np.dtype(float) if self.divisor else np.result_type(*set(self.types))
        shape = (len(self.types), *self.shape)
        npy.write_array_header_1_0(
            member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        self.spool.seek(0)
        size = int(np.prod(self.shape))
        for own in self.types:
            for left in range(size, 0, -SLAB_VALUES):
                slab = np.frombuffer(self.spool.read(min(left, SLAB_VALUES) * own.itemsize), own)
                slab = slab / self.divisor if self.divisor else slab
                member.write(slab.astype(dtype, copy=False).view(np.uint8).data)
