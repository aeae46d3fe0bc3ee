"""`brainlesslab analyse KIND`: the analyses, on a user's file or on a record."""

from importlib import import_module
from importlib.util import find_spec

import typer

app = typer.Typer(help="Analyse a data file or a record.", no_args_is_help=True)

for kind in ("decode", "rsa", "scalings", "sensitivity", "pattern"):
    if find_spec(f"{__name__}.{kind}"):
        app.command(kind)(import_module(f"{__name__}.{kind}").command)
