"""`brainlesslab analyse decode`."""

from functools import partial
from typing import Annotated

import typer

from brainlesslab.cli.analyse.decoder_options import (
    Estimator,
    Folds,
    Penalty,
    Scoring,
    named_estimator,
)
from brainlesslab.cli.analyse.inputs import Seed, Source, with_source
from brainlesslab.cli.output import FigurePath, Json, Overwrite, Threads, draw_and_show, figure_file
from brainlesslab.display.table import Table
from brainlesslab.errors import SpecError


@with_source
def command(
    source: Source,
    permutations: Annotated[int, typer.Option(help="Label shuffles to test against.")] = 0,
    across: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Train at each value of this variable; test at the others."
        ),
    ] = None,
    estimator: Estimator = None,
    penalty: Penalty = None,
    folds: Folds = None,
    scoring: Scoring = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Decode a label from held-out groups, and test it against shuffles."""
    from brainlesslab.analysis.decoding.cross_decode import cross_decode
    from brainlesslab.analysis.decoding.generalisation import cross_generalise

    output = figure_file(figure, overwrite)
    datasets = source.read(keeping=across)
    if figure is not None and len(datasets) > 1:
        raise SpecError("--figure draws one block. Choose it with --block and --target.")
    analyse = cross_decode if across is None else partial(cross_generalise, conditions=across)
    results = {
        name: analyse(
            dataset,
            estimator=named_estimator(estimator, dataset, penalty),
            cv=folds,
            scoring=scoring,
            permutations=permutations,
            seed=seed,
            threads=threads,
        )
        for name, dataset in datasets.items()
    }
    first, *others = results.values()
    main = {name: result.tables()[0] for name, result in results.items()}
    draw_and_show(first.plot, output, [_stacked(main)] if others else first.tables(), as_json)


def _stacked(tables: dict[str, Table]) -> Table:
    """One table from like ones, with a first column that names each row's dataset."""
    first = next(iter(tables.values()))
    rows = [{"dataset": name} | row for name, table in tables.items() for row in table.rows()]
    notes = dict.fromkeys(note for table in tables.values() for note in table.notes)
    return Table.of_rows(first.name, rows, first.title, list(notes))
