"""`brainlesslab analyse sensitivity`."""

from functools import partial
from typing import Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab.cli.analyse.decoder_options import (
    Estimator,
    Folds,
    Penalty,
    Scoring,
    named_estimator,
)
from brainlesslab.cli.analyse.inputs import Seed, Source, with_source
from brainlesslab.cli.output import FigurePath, Json, Overwrite, Threads, draw_and_show, figure_file


@with_source
def command(
    source: Source,
    method: Annotated[str, typer.Option(help="anova, weights, pattern or noise.")] = "anova",
    absolute: Annotated[bool, typer.Option("--abs", help="Drop the map's signs.")] = False,
    splits: Annotated[
        bool, typer.Option("--across-splits", help="Average the maps of the folds' training rows.")
    ] = False,
    by_units: Annotated[
        bool, typer.Option("--by-units", help="Give accuracy by number of units read, not the map.")
    ] = False,
    top: Annotated[
        int | None, typer.Option(help="List this many features: 10 by default, or all in JSON.")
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
    """Score each feature by what it tells of a label."""
    from brainlesslab.analysis.sensitivity import maps
    from brainlesslab.analysis.sensitivity.perturbation import noise_perturbation
    from brainlesslab.analysis.sensitivity.selection import accuracy_by_units

    output = figure_file(figure, overwrite)
    dataset = source.one()
    fit: dict[str, Any] = {
        "estimator": named_estimator(estimator, dataset, penalty),
        "seed": seed,
    }
    methods: dict[str, Any] = {
        "anova": maps.anova_f,
        "weights": partial(maps.linear_weights, **fit),
        "pattern": partial(maps.activation_pattern, **fit),
        "noise": partial(
            noise_perturbation,
            **fit,
            cv=folds,
            scoring=scoring,
            threads=threads,
            progress=False if by_units else None,
        ),
    }
    chosen = methods[checks.choice("method", method, methods)]
    sensitivity: Any = partial(chosen, transform=abs if absolute else None)
    if splits:
        sensitivity = maps.across_splits(sensitivity, folds, seed=seed)
    if by_units:
        result = accuracy_by_units(
            dataset, sensitivity=sensitivity, cv=folds, scoring=scoring, threads=threads, **fit
        )
        tables = result.tables()
    else:
        result = found = sensitivity(dataset)
        tables = found.tables() if top is None and not as_json else [found.table(top)]
    draw_and_show(result.plot, output, tables, as_json)
