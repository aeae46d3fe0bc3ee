"""The commands that show a record as it is: inspect, report and export."""

import os
from pathlib import Path
from typing import Annotated

import typer

from brainlesslab.cli.output import Json, Overwrite, Threads, say, show
from brainlesslab.cli.points import Points, ReplayBudget, Signals, points_named, split
from brainlesslab.cli.run import Against
from brainlesslab.errors import RecordError

RecordPath = Annotated[Path, typer.Argument(metavar="RECORD", help="A folder from `run --out`.")]
Blocks = Annotated[
    int | None, typer.Option(metavar="N", help="Read only the first N blocks of each target.")
]


def is_read_only(folder: Path) -> bool:
    return not os.access(folder, os.W_OK)


def inspect(
    path: RecordPath,
    files: Annotated[bool, typer.Option("--files", help="List each block's file too.")] = False,
    as_json: Json = False,
) -> None:
    """Check every file of a record, and print its contents and provenance."""
    from brainlesslab.study.inspection import inspect_record

    found = inspect_record(path)
    show(found.tables() + [found.files] * (files or as_json), as_json)
    found.require_sound()


def report(
    path: RecordPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of report.html in the record.")
    ] = None,
    blocks: Blocks = None,
    against: Against = None,
    memory_budget_bytes: Annotated[
        int | None, typer.Option(metavar="N", help="For any decoding that the report needs.")
    ] = None,
    replay_budget_bytes: ReplayBudget = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a record's report: one HTML file that needs nothing else."""
    from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES
    from brainlesslab.recording.record import open_record
    from brainlesslab.report.page import write_report

    budget = DECODE_BUDGET_BYTES if memory_budget_bytes is None else memory_budget_bytes
    record = open_record(path, blocks=blocks, memory_budget_bytes=replay_budget_bytes)
    if out is None and is_read_only(record.folder):
        raise RecordError(f"{record.folder} is read-only. Give the report a place: --out FILE.")
    written = write_report(
        record,
        out,
        against=against,
        memory_budget_bytes=budget,
        threads=threads,
        overwrite=overwrite,
    )
    say(f"Wrote {written}")


def export(
    path: RecordPath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npz or .csv file to write.")],
    rows: Annotated[
        str | None,
        typer.Option(help="What to write: events (the default, if any), trials or ticks."),
    ] = None,
    target: Annotated[str | None, typer.Option(help="Export only this target.")] = None,
    signals: Signals = None,
    points: Points = None,
    blocks: Blocks = None,
    replay_budget_bytes: ReplayBudget = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a record's trials and signals for NumPy, pandas or R."""
    from brainlesslab.recording.exports import export
    from brainlesslab.recording.record import open_record

    record = open_record(path, blocks=blocks, memory_budget_bytes=replay_budget_bytes)
    written = export(
        record,
        file,
        rows=rows,
        target_id=target,
        signals=split(signals),
        points=points_named(points, record),
        overwrite=overwrite,
    )
    say(f"Wrote {written}")
