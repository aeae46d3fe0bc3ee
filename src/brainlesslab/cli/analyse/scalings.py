"""`brainlesslab analyse scalings`."""

from typing import Annotated

import typer

from brainlesslab import checks
from brainlesslab.cli.analyse.inputs import Source, with_source
from brainlesslab.cli.analyse.repeats import MoreFiles, read_repeats
from brainlesslab.cli.output import FigurePath, Json, Threads, draw, show


@with_source
def command(
    source: Source,
    more: MoreFiles = None,
    folds: Annotated[
        int | None, typer.Option(help="Folds per dataset; 5 by default.", metavar="N")
    ] = None,
    measure: Annotated[str, typer.Option(help="What --figure draws: mse, r or seconds.")] = "mse",
    threads: Threads = None,
    as_json: Json = False,
    figure: FigurePath = None,
) -> None:
    """Compare four rescalings of each sample. Each file, or each block of a record, is a dataset."""
    from brainlesslab.analysis.scalings import MEASURES, compare_scalings

    checks.choice("measure", measure, MEASURES)
    result = compare_scalings(read_repeats(source, more), cv=folds, threads=threads)
    show(result.tables(), as_json)
    draw(lambda: result.plot(measure), figure)
