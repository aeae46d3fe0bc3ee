"""What commands print and draw. Results go to standard output, all else to standard error."""

import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab._core.files import Output
from brainlesslab.display.table import Table, printable

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FigurePath = Annotated[
    Path | None, typer.Option("--figure", help="Also draw the result: .png, .svg or .pdf.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file that is in the way.")]
Threads = Annotated[int | None, typer.Option(help="Threads to use; every core by default.")]


def show(tables: Sequence[Table], as_json: bool) -> None:
    """Print the result. A reader that has closed the pipe has had what it wanted."""
    try:
        print(_as_json(tables) if as_json else "\n\n".join(map(repr, tables)), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _as_json(tables: Sequence[Table]) -> str:
    document: dict[str, Any] = {
        table.name: [{key: _json(value) for key, value in row.items()} for row in table.rows()]
        for table in tables
    }
    document["notes"] = [note for table in tables for note in table.notes]
    return json.dumps(document, indent=2)


def _json(value: object) -> object:
    """JSON has no infinity."""
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def say(message: str) -> None:
    with suppress(OSError):  # a closed pipe is no reason to stop work
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def figure_file(path: Path | None, overwrite: bool) -> Output | None:
    """Where --figure will go. Ask before the work, so that a refusal costs nothing."""
    if path is None:
        return None
    checks.choice("figure format", path.suffix.lower(), (".png", ".svg", ".pdf"))
    return Output(path.expanduser(), overwrite)


def draw_and_show(
    plot: Callable[[], Any], figure: Output | None, tables: Sequence[Table], as_json: bool
) -> None:
    """Save the figure that `plot` draws, if one was asked for, and print the tables come what may."""
    try:
        if figure is not None:
            _save(plot, figure)
    finally:
        show(tables, as_json)


def _save(plot: Callable[[], Any], figure: Output) -> None:
    import matplotlib

    from brainlesslab.display.plots import off_screen

    # TeX would read the user's names as commands, and an SVG must be the one file that it is named.
    settings = matplotlib.rc_context({"text.usetex": False, "svg.image_inline": True})
    with off_screen(), settings, figure.open() as file:
        plot().figure.savefig(file, format=figure.path.suffix[1:].lower(), dpi=150)
    say(f"Wrote {figure.path}")
