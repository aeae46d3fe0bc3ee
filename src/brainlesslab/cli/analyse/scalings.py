"""`brainlesslab analyse scalings`."""

from typing import Annotated

import typer

from brainlesslab import checks
from brainlesslab.cli.analyse.inputs import Source, with_source
from brainlesslab.cli.analyse.repeats import MoreFiles, read_repeats
from brainlesslab.cli.output import FigurePath, Json, Overwrite, Threads, draw_and_show, figure_file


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
    overwrite: Overwrite = False,
) -> None:
    """Compare four rescalings of each sample. Each file, or each block of a record, is a dataset."""
    from brainlesslab.analysis.decoding.scalings import MEASURES, compare_scalings

    output = figure_file(figure, overwrite)
    checks.choice("measure", measure, MEASURES)
    result = compare_scalings(read_repeats(source, more), cv=folds, threads=threads)
    draw_and_show(lambda: result.plot(measure), output, result.tables(), as_json)
