"""`brainlesslab analyse KIND`: the analyses, on a user's file or on a record."""

import typer

from brainlesslab.cli.analyse import decode, pattern, rsa, scalings, sensitivity

app = typer.Typer(help="Analyse a data file or a record.", no_args_is_help=True)
app.command("decode")(decode.command)
app.command("rsa")(rsa.command)
app.command("scalings")(scalings.command)
app.command("sensitivity")(sensitivity.command)
app.command("pattern")(pattern.command)
