"""The commands that take or print a protocol: list, new and check."""

from pathlib import Path
from typing import Annotated

import typer

from brainlesslab.cli.output import Json, Threads, show

PlanPath = Annotated[Path, typer.Argument(metavar="PLAN", help="A protocol file (TOML).")]


def list_kinds(as_json: Json = False) -> None:
    """List the tasks, nodes and verbs, with their settings and defaults."""
    from brainlesslab.protocol.template import listing

    show(listing(), as_json)


def new(
    task: Annotated[str, typer.Argument(metavar="TASK", help="A task from `brainlesslab list`.")],
    node: Annotated[str, typer.Option(help="The controller.")] = "sorn",
) -> None:
    """Print a commented protocol file."""
    from brainlesslab.protocol.template import template

    print(template(task, node), end="")


def check(
    path: PlanPath,
    streamed: Annotated[
        bool, typer.Option("--streamed", help="Cost it as run with --out.")
    ] = False,
    measure: Annotated[
        bool, typer.Option("--measure", help="Predict the time by a pilot.")
    ] = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Check a protocol and print what it will cost."""
    from brainlesslab.study.costs import cost_tables
    from brainlesslab.study.preflight import prepare

    protocol, resolved = prepare(path, threads, streamed=streamed)
    tables = cost_tables(protocol, resolved)
    if measure:
        from brainlesslab.study.pilot import pilot

        tables.append(pilot(protocol, resolved))
    show(tables, as_json)
