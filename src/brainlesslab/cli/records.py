"""The commands that show a record as it is: inspect, report and export."""

from pathlib import Path
from typing import Annotated

import typer

from brainlesslab.cli.output import Json, Threads, say, show
from brainlesslab.cli.run import Against

RecordPath = Annotated[Path, typer.Argument(metavar="RECORD", help="A folder from `run --out`.")]


def inspect(
    path: RecordPath,
    files: Annotated[bool, typer.Option("--files", help="List each block's file too.")] = False,
    as_json: Json = False,
) -> None:
    """Check every file of a record, and print its contents and provenance."""
    from brainlesslab.audit.inspection import inspect_record

    found = inspect_record(path)
    show(found.tables() + [found.files] * (files or as_json), as_json)
    found.require_sound()


def report(
    path: RecordPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of report.html in the record.")
    ] = None,
    against: Against = None,
    memory_budget_bytes: Annotated[
        int | None, typer.Option(metavar="N", help="For any decoding that the report needs.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Write a record's report: one HTML file that needs nothing else."""
    from brainlesslab.protocol.decoder import DECODE_BUDGET_BYTES
    from brainlesslab.report.page import write_report

    budget = DECODE_BUDGET_BYTES if memory_budget_bytes is None else memory_budget_bytes
    written = write_report(path, out, against=against, memory_budget_bytes=budget, threads=threads)
    say(f"Wrote {written}")


def export(
    path: RecordPath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npz or .csv file to write.")],
    rows: Annotated[
        str | None,
        typer.Option(help="What a CSV row is: events (the default, if any), trials or ticks."),
    ] = None,
    target: Annotated[str | None, typer.Option(help="Export only this target.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Write a record's trials and activity for NumPy, pandas or R."""
    from brainlesslab.recording.exports import export

    say(f"Wrote {export(path, file, rows=rows, target_id=target, overwrite=overwrite)}")
