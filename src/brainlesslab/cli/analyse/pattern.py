"""`brainlesslab analyse pattern`."""

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab.cli.analyse.inputs import Source, option, with_source
from brainlesslab.cli.output import FigurePath, Json, Overwrite, Threads, draw_and_show, figure_file
from brainlesslab.errors import SpecError, unknown_name

if TYPE_CHECKING:
    from brainlesslab.analysis.data.dataset import Dataset

Setting = str | None


@with_source
def command(
    source: Source,
    rank: Annotated[Setting, option("Components, or auto (the default).", "N")] = None,
    max_rank: Annotated[Setting, option("The most that auto tries; 8 by default.", "N")] = None,
    sparse: Annotated[Setting, option("Sparsity below 1: 0.2, or 0.1,0.5, or auto.", "X")] = None,
    signed_smooth: Annotated[Setting, option("Smoothing: 1, or 0,1,4, or auto.", "X")] = None,
    noise: Annotated[
        Setting, option("diag_lowrank (the default), diag or identity.", "TYPE")
    ] = None,
    noise_rank: Annotated[Setting, option("Shared noise components, or auto.", "N")] = None,
    scale: Annotated[
        bool | None,
        typer.Option("--scale/--no-scale", help="Standardise the features (the default), or not."),
    ] = None,
    ridge: Annotated[
        bool, typer.Option("--ridge", help="Use the default decoder, a tuned ridge.")
    ] = False,
    weights: Annotated[Setting, option("The column or array of row weights.", "NAME")] = None,
    radius: Annotated[
        float | None, option("Run a searchlight: a distance, or in a record synapses.", "R")
    ] = None,
    region: Annotated[
        list[str] | None, option("Run in a region, such as 'V1=v1_*,x'. Repeatable.", "NAME=IDS")
    ] = None,
    by_type: Annotated[
        bool, typer.Option("--by-type", help="In a record: run in the E and in the I units.")
    ] = False,
    threads: Threads = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Cross-validate the pattern model on all features, in regions or in a searchlight."""
    from brainlesslab import analysis

    output = figure_file(figure, overwrite)
    texts = {"rank": rank, "max_rank": max_rank, "sparse": sparse, "signed_smooth": signed_smooth}
    texts |= {"noise": noise, "noise_rank": noise_rank}
    settings = {name: _parsed(text) for name, text in texts.items() if text is not None}
    if scale is not None:
        settings["scale"] = scale
    if ridge and settings:
        name = "no-scale" if scale is False else next(iter(settings)).replace("_", "-")
        raise SpecError(f"--{name} sets the pattern model, which --ridge replaces. Give one.")
    if (radius is not None) + bool(region) + by_type > 1:
        raise SpecError("--radius, --region and --by-type each choose the features. Give one.")
    dataset = source.one(keeping=weights)
    model = None if ridge else analysis.PatternModel(**settings)
    options: dict[str, Any] = {"weights": weights, "threads": threads}

    result: Any
    if region or by_type:
        regions = _regions(region, dataset) if region else dataset.unit_types
        if regions is None:
            raise SpecError("--by-type needs a record's unit types. Name regions with --region.")
        result = analysis.run_regional(model, dataset, regions, **options)
    elif radius is None:
        result = analysis.run_global(model, dataset, **options)
    else:
        result = analysis.searchlight(model, dataset, radius, **options)
    draw_and_show(result.plot, output, result.tables(None) if as_json else result.tables(), as_json)


def _parsed(text: str) -> Any:
    """A number or a list of them. Other text is left for the model to accept or refuse."""
    try:
        numbers = [int(part) if part.isdecimal() else float(part) for part in text.split(",")]
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]


def _regions(definitions: list[str], dataset: "Dataset") -> dict[str, list[int]]:
    ids = [str(each) for each in dataset.feature_ids]
    regions: dict[str, list[int]] = {}
    for definition in definitions:
        name, _, patterns = definition.partition("=")
        if not patterns:
            raise checks.refusal("--region", definition, "NAME=IDS, such as 'V1=v1_*,x'")
        for pattern in map(str.strip, patterns.split(",")):
            found = [
                k for k, each in enumerate(ids) if each == pattern or fnmatchcase(each, pattern)
            ]
            if not found:
                raise SpecError(unknown_name("feature", pattern, ids))
            regions.setdefault(name, []).extend(found)
    return regions
