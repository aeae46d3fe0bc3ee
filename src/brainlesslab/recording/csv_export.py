"""A result as a CSV table that pandas and R read with no options: a row for each observation.

The cells are spelt here, each distinct value once. `DataFrame.to_csv` takes 35 times as long for spike
counts, which is 24 seconds for the manual's main study.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from brainlesslab._core.packing import as_stored
from brainlesslab._core.types import Array
from brainlesslab.display.table import csv_text
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.points import ticks_of
from brainlesslab.recording.replay import Replay
from brainlesslab.recording.selection import Selection
from brainlesslab.simulate.block_recording import BlockRecording, Means

CELLS_AT_ONCE = 2**16
LOOKUP_VALUES = 2**12
OWN_NAME = re.compile(
    r"target_index|target_id|task|block_id|trial_id|point|tick|ceiling(_.*)?|unit_\d+|variable_.*"
)

Columns = dict[str, list[str]]
Part = tuple[Columns, list[Means]]  # some rows, and their features of each signal


def write_csv(file: BinaryIO, selections: Sequence[Selection]) -> None:
    """Targets may differ in their variables and features. A cell that a block lacks is empty."""

    def parts(index: int, replay: Replay) -> Iterator[Part]:
        selection, target = selections[index], selections[index].target
        same = {"target_index": index, "target_id": target.id, "task": target.task}
        same |= {"block_id": replay.recorded.block_id}
        for columns, features in PARTS[selection.rows](selection, replay):
            count = len(columns["trial_id"])
            leading = {name: _cells(np.array([v], object)) * count for name, v in same.items()}
            yield leading | columns, features

    names: dict[str, None] = {}
    for index, selection in enumerate(selections):
        names |= dict.fromkeys(next(parts(index, next(selection.replays())))[0])
    signals = () if selections[0].rows == "trials" else selections[0].signals
    widths = [max(each.widths[signal] for each in selections) for signal in signals]
    features = dict.fromkeys(
        f"{'unit' if signal == ACTIVITY else signal}_{k}"
        for signal, width in zip(signals, widths, strict=True)
        for k in range(width)
    )
    header = chain((f"variable_{name}" if name in features else name for name in names), features)
    file.write((",".join(map(_text, header)) + "\n").encode())
    for index, selection in enumerate(selections):
        for replay in selection.replays():
            for columns, found in parts(index, replay):
                empty = [""] * len(columns["trial_id"])
                cells = [columns.get(name, empty) for name in names]
                cells += [_lines(m.totals, m.ticks, n) for m, n in zip(found, widths, strict=True)]
                file.write(("\n".join(map(",".join, zip(*cells, strict=True))) + "\n").encode())
                del found  # a view of what was replayed, which must go before the next replay


def _columns(block: BlockRecording, measures: Mapping[str, Array]) -> Columns:
    """A task's own names give way to ours. Several values in a row are numbered."""
    columns = {}
    for name, array in measures.items():
        if array.ndim == 1:
            columns[name] = _cells(array)
        else:
            columns |= {f"{name}_{k}": _cells(values) for k, values in enumerate(array.T)}
    return {
        f"variable_{name}" if name in block.columns or OWN_NAME.fullmatch(name) else name: cells
        for name, cells in columns.items()
    }


def _per_trial(block: BlockRecording) -> Columns:
    arrays = {"trial_id": np.arange(block.trials), **block.columns}
    return {name: _cells(array) for name, array in arrays.items()} | _columns(
        block, block.variables
    )


def _trials(selection: Selection, replay: Replay) -> Iterator[Part]:
    block, horizon = replay.recorded, selection.target.horizon
    ceilings = {f"ceiling_{point}": _cells(own) for point, own in block.ceilings.items()}
    courses = {name: block.traces[name] for name in _course_names(block, horizon, per_tick=False)}
    yield _per_trial(block) | ceilings | _columns(block, courses), []


def _course_names(block: BlockRecording, horizon: int, per_tick: bool) -> list[str]:
    """A task's own traces: those with a value for every tick, or the others."""
    steps = {name: trace.shape[1] for name, trace in as_stored(block.traces).items()}
    return [name for name in steps if name != "activity" and (steps[name] == horizon) == per_tick]


def _events(selection: Selection, replay: Replay) -> Iterator[Part]:
    block, step = replay.recorded, max(1, CELLS_AT_ONCE // sum(selection.widths.values()))
    trials, unknown = _per_trial(block), np.full(block.trials, np.nan)
    for point, features in selection.events(replay):
        own = {
            "point": [_text(str(point))] * block.trials,
            "tick": _cells(ticks_of(block.columns, point, "its block")[1]),
            "ceiling": _cells(block.ceilings.get(str(point), unknown)),
        }
        columns = {"trial_id": trials["trial_id"]} | own | trials
        for start in range(0, block.trials, step):
            rows = slice(start, start + step)
            some = {name: cells[rows] for name, cells in columns.items()}
            yield some, [Means(each.totals[rows], each.ticks) for each in features]


def _ticks(selection: Selection, replay: Replay) -> Iterator[Part]:
    """Only the ticks that a trial had: the zeros after its end are no observations."""
    (block, replayed), horizon = selection.ticks(replay), selection.target.horizon
    ends = block.columns.get("response_end", np.full(block.trials, horizon))
    courses = _course_names(block, horizon, per_tick=True)
    step = max(1, CELLS_AT_ONCE // max(16, sum(selection.widths.values())))

    def signal_over(signal: str, trial: int, start: int, stop: int) -> Array:
        if signal in replayed:
            return replayed[signal][trial, start:stop]
        return block.trace(signal, trial, start, stop)

    stretches = (
        (trial, start, min(start + step, end))
        for trial, end in enumerate(ends.tolist())
        for start in range(0, end, step)
    )
    while some := list(islice(stretches, max(1, step // horizon))):
        trial_ids = np.repeat([trial for trial, *_ in some], [b - a for _, a, b in some])
        ticks = np.concatenate([np.arange(start, stop) for _, start, stop in some])
        traces = {
            name: np.concatenate([block.trace(name, *stretch) for stretch in some])
            for name in courses
        }
        features = [
            Means(np.concatenate([signal_over(signal, *stretch) for stretch in some]))
            for signal in selection.signals
        ]
        columns = {"trial_id": _cells(trial_ids), "tick": _cells(ticks)}
        if "label" in block.columns:
            columns["label"] = _cells(block.columns["label"][trial_ids])
        yield columns | _columns(block, traces), features


PARTS = {"events": _events, "trials": _trials, "ticks": _ticks}


def _text(text: str) -> str:
    return '"' + csv_text(text).replace('"', '""') + '"'


def _cells(column: Array) -> list[str]:
    """Each value as text that reads back equal. Columns hold few values, so each is spelt once."""
    values, inverse = np.unique(column, return_inverse=True)
    spelt = _identifier if column.dtype == np.uint64 else _cell
    return np.array([spelt(value) for value in values.tolist()], object)[inverse].tolist()  # type: ignore[no-any-return]


def _cell(value: object) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return repr(value) if value == value else ""


def _identifier(value: int) -> str:
    """R would round 64 bits to 53, so they go as text."""
    return f"x{value:016x}"


def _lines(matrix: Array, divisor: int, width: int) -> list[str]:
    """The rows of `matrix / divisor` as cells with commas between, filled out to `width` cells."""
    filling = "," * (width - matrix.shape[1])
    if matrix.dtype.kind not in "iu" or matrix.min() < 0 or matrix.max() >= LOOKUP_VALUES:
        rows = np.divide(matrix, divisor, dtype=float).tolist()
        return [",".join(map(repr, row)) + filling for row in rows]
    values = range(int(matrix.max()) + 1)
    spelt = [repr(value / divisor).removesuffix(".0") for value in values]
    cells = np.array([f"{text}," for text in spelt], "S").take(matrix)
    cells[:, -1] = np.array([f"{text}\n" for text in spelt], "S").take(matrix[:, -1])
    text = cells.tobytes().translate(None, b"\0").decode()
    return [line + filling for line in text.splitlines()]
