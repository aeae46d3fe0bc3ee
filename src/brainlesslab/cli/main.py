"""The `brainlesslab` program: its commands and exit statuses."""

import io
import sys

import typer

from brainlesslab.cli import analyse, decode, protocols, records, run
from brainlesslab.cli.output import say
from brainlesslab.errors import BrainlessError

app = typer.Typer(
    help="Simulate networks on cognitive tasks, and audit what their activity decodes to.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(protocols.list_kinds)
app.command()(protocols.new)
app.command()(protocols.check)
app.command()(run.run)
app.command()(decode.decode)
app.command()(records.inspect)
app.command()(records.report)
app.command()(records.export)
app.add_typer(analyse.app, name="analyse")


def main() -> None:
    """Exit with 0, 2 for refused input, 130 on Ctrl-C, and 1 for anything else."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # it was closed before we started
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for what its encoding lacks
    try:
        app(windows_expand_args=False)  # 'unit_*' names columns, not files
    except (BrainlessError, OSError, MemoryError) as error:
        say("\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])]))
        sys.exit(2 if isinstance(error, BrainlessError) else 1)
