"""`brainlesslab analyse rsa`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brainlesslab.cli.analyse.inputs import Seed, Source, with_source
from brainlesslab.cli.analyse.repeats import MoreFiles, paths, read_repeats
from brainlesslab.cli.output import FigurePath, Json, Overwrite, Threads, draw_and_show, figure_file
from brainlesslab.errors import DataError, SpecError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from brainlesslab.analysis.data.dataset import Dataset

TABLE_OPTIONS = ("decimal", "skip_rows", "encoding")
FILE_TYPES = (".npz", ".csv", ".tsv", ".txt")

By = Annotated[
    str | None,
    typer.Option(
        help="Variables whose combinations are the conditions, such as context,label. By default "
        "--label; in a record, every task variable.",
        metavar="NAMES",
    ),
]
Subject = Annotated[
    str | None, typer.Option(help="The column that splits a file into subjects.", metavar="NAME")
]
Ready = Annotated[
    bool, typer.Option("--rdms", help="The files hold RDMs, not trials; --features picks an array.")
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        help="A variable, a file of model RDMs, or FILE.npz:ARRAY. Repeat it for several.",
        metavar="NAME",
    ),
]
Baseline = Annotated[
    str | None, typer.Option(help="The coarse category model, given like --model.", metavar="NAME")
]


@with_source
def command(
    source: Source,
    more: MoreFiles = None,
    by: By = None,
    subject: Subject = None,
    ready: Ready = False,
    models: Models = None,
    baseline: Baseline = None,
    metric: Annotated[
        str, typer.Option(help="correlation, euclidean, cosine or crossnobis.")
    ] = "correlation",
    noise: Annotated[
        str, typer.Option(help="For crossnobis: full, diagonal or identity.")
    ] = "full",
    method: Annotated[
        str, typer.Option(help="rho_a, spearman, pearson or kendall_tau_a.")
    ] = "rho_a",
    permutations: Annotated[int, typer.Option(help="Shuffles of the stimuli.")] = 10_000,
    resamples: Annotated[int, typer.Option(help="Bootstrap resamples of the stimuli.")] = 1000,
    over: Annotated[
        str | None,
        typer.Option(
            help="What intervals and p-values generalise over: subjects, stimuli or both. "
            "By default both, or stimuli for one subject."
        ),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Distances between conditions, and how well models fit them.

    Each file, or each block of a record, is a subject. Without --model it gives their mean RDM.
    """
    from brainlesslab.analysis.similarity.ceiling import noise_ceiling
    from brainlesslab.analysis.similarity.matrices import mean_rdm

    output = figure_file(figure, overwrite)
    named = [*(models or []), *([baseline] if baseline else [])]
    if ready and (by or subject):
        raise SpecError("--by and --subject apply to trials, but --rdms says the files hold RDMs.")
    if ready:
        rdms = _read_rdms(source, more)
    else:
        columns = [name for name in named if _model_file(name) is None]
        rdms = _compute_rdms(source, more, by, subject, columns, metric, noise)
    if not named:
        mean = mean_rdm(rdms)
        tables = [mean.pairs()] if as_json else mean.tables()
        if len(rdms) > 1 and len(mean.conditions) > 2:
            tables += noise_ceiling(rdms, method=method, seed=seed).tables()
        draw_and_show(mean.plot, output, tables, as_json)
        return
    from brainlesslab.analysis.similarity.models import compare_models

    first = next(iter(rdms.values()))
    coarse = _models([baseline] if baseline else [], first, source)
    if len(coarse) > 1:
        raise SpecError(f"--baseline holds {len(coarse)} RDMs. Choose one, as FILE.npz:ARRAY.")
    result = compare_models(
        rdms,
        _models(models or [], first, source),
        baseline=next(iter(coarse.values()), None),
        method=method,
        permutations=permutations,
        resamples=resamples,
        over=over,
        seed=seed,
        threads=threads,
    )
    draw_and_show(result.plot, output, result.tables(), as_json)


def _table_options(source: Source) -> dict[str, Any]:
    return {key: source.options[key] for key in TABLE_OPTIONS if source.options[key] is not None}


def _read_rdms(source: Source, more: list[Path] | None) -> dict[str, "ArrayLike"]:
    from brainlesslab.analysis.similarity.files import load_rdms

    for key, value in source.options.items():
        if value is not None and key not in ("path", "features", *TABLE_OPTIONS):
            raise SpecError(f"--{key} applies to trials, but --rdms says the files hold RDMs.")
    return {
        f"{name} in {path}": rdm
        for path in paths(source, more)
        for name, rdm in load_rdms(
            path, source.options["features"], **_table_options(source)
        ).items()
    }


def _compute_rdms(
    source: Source,
    more: list[Path] | None,
    by: str | None,
    subject: str | None,
    model_columns: list[str],
    metric: str,
    noise: str,
) -> dict[str, "ArrayLike"]:
    from brainlesslab.analysis.data.names import only
    from brainlesslab.analysis.similarity.distances import condition_rdm, defining_variables

    label, wanted = source.options["label"], [name.strip() for name in by.split(",")] if by else []
    is_record = source.options["path"].is_dir()
    if not (label or wanted or is_record):
        raise SpecError(
            "--label is missing. Name the column or array of conditions, or pass --rdms if the "
            "files hold RDMs."
        )
    # Columns that describe the design must not be read as features.
    design = [source.options["variables"], *wanted, subject, *model_columns]
    datasets = read_repeats(
        source,
        more,
        label=label or next(iter(wanted), None),
        kind=source.options["kind"] or "classes",
        variables=",".join(filter(None, design)) or None,
    )
    if subject:
        datasets = _by_subject(datasets, subject)
    first = next(iter(datasets.values()))
    if is_record and not (label or wanted):
        wanted = defining_variables(first)
    rdms: dict[str, ArrayLike] = {}
    for name, dataset in datasets.items():
        chosen = [only("variable", each, dataset.variables) for each in wanted]
        try:
            rdms[name] = condition_rdm(dataset, metric, by=chosen or None, noise=noise)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
    return rdms


def _by_subject(datasets: dict[str, "Dataset"], column: str) -> dict[str, "Dataset"]:
    from brainlesslab.analysis.data.dataset import is_missing
    from brainlesslab.analysis.data.names import only

    split = {}
    for name, dataset in datasets.items():
        subjects = dataset.variables[only("subject column", column, dataset.variables)]
        if is_missing(subjects).any():
            raise DataError(f"{name} has rows with no {column}. Fill them in or remove them.")
        for each in dict.fromkeys(subjects.tolist()):
            split[f"{each} in {name}"] = dataset.rows(subjects == each)
    return split


def _model_file(name: str) -> tuple[str, str | None] | None:
    """The file and array that `name` means, or None if it is a variable."""
    if name.lower().endswith(FILE_TYPES):
        return name, None
    file, _, array = name.rpartition(":")
    return (file, array) if file.lower().endswith(".npz") else None


def _models(names: list[str], data: "ArrayLike", source: Source) -> dict[str, "ArrayLike"]:
    from brainlesslab.analysis.similarity.files import load_rdms
    from brainlesslab.analysis.similarity.matrices import RDM

    models: dict[str, ArrayLike] = {}
    for name in names:
        if file := _model_file(name):
            found = load_rdms(*file, **_table_options(source))
        elif isinstance(data, RDM) and data.variables:
            spelt = {each.casefold(): each for each in data.variables}
            found = {
                name: data.model(
                    name if name in data.variables else spelt.get(name.casefold(), name)
                )
            }
        else:
            raise SpecError(f"ready-made RDMs have no variable {name!r}. Give the model as a file.")
        if twice := models.keys() & found:
            raise SpecError(f"two models are named {min(twice)!r}. Rename one, or give it once.")
        models |= found
    return models
