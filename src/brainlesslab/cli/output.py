"""What commands print and draw. Results go to standard output, all else to standard error."""

import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab.display.table import Table, printable

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FigurePath = Annotated[
    Path | None, typer.Option("--figure", help="Also draw the result: .png, .svg or .pdf.")
]
Threads = Annotated[int | None, typer.Option(help="Threads to use; every core by default.")]


def show(tables: Sequence[Table], as_json: bool) -> None:
    if not as_json:
        print("\n\n".join(map(repr, tables)))
        return
    document: dict[str, Any] = {
        table.name: [{key: _json(value) for key, value in row.items()} for row in table.rows()]
        for table in tables
    }
    document["notes"] = [note for table in tables for note in table.notes]
    print(json.dumps(document, indent=2))


def _json(value: object) -> object:
    """JSON has no infinity."""
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def draw(plot: Callable[[], Any], path: Path | None) -> None:
    """Save the figure that `plot` draws, if one was asked for."""
    if path is None:
        return
    checks.choice("figure format", path.suffix.lower(), (".png", ".svg", ".pdf"))
    from brainlesslab.display.plots import off_screen

    with off_screen():
        plot().figure.savefig(path, dpi=150)
    say(f"Wrote {path}")
