"""The options that say which data to analyse, shared by every `analyse` command.

@with_source
def command(source: Source, as_json: Json = False) -> None:
    for name, dataset in source.read().items(): ...
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab.cli.output import say
from brainlesslab.cli.points import ReplayBudget, point_named
from brainlesslab.errors import SpecError

if TYPE_CHECKING:
    from brainlesslab.analysis.data.dataset import Dataset


def option(text: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


DataPath = Annotated[
    Path, typer.Argument(metavar="FILE", help="A .csv, .tsv or .npz file, or a record's folder.")
]
Label = Annotated[str | None, option("The column, array or task variable to decode.")]
Group = Annotated[str | None, option("The column or array of runs, sessions or subjects.")]
Features = Annotated[
    str | None, option("Feature columns, such as a,b or 'unit_*'; or the feature array.", "NAMES")
]
Episodes = Annotated[
    str | None, option("The column or array of episodes, or 'stretches' or 'independent'.")
]
Kind = Annotated[str | None, option("'classes', 'continuous' or 'circular' (radians).", "KIND")]
Classes = Annotated[str | None, option("Keep only these classes, such as face,house.", "NAMES")]
Variables = Annotated[str | None, option("Columns that are neither label nor features.", "NAMES")]
Coordinates = Annotated[str | None, option("The array of feature coordinates in an .npz.")]
Bins = Annotated[str | None, option("Bins to sum in a 3-D array, such as 12:20.", "START:STOP")]
DropMissing = Annotated[
    str | None, option("Leave out the 'rows' or 'features' with missing cells.", "WHAT")
]
Decimal = Annotated[str | None, option("A table's decimal mark; a point by default.", "MARK")]
SkipRows = Annotated[int | None, option("Lines above a table's header.", "N")]
Encoding = Annotated[str | None, option("A table's encoding; UTF-8 by default.")]
Point = Annotated[
    str | None,
    option("In a record: a point, or a window like delay_end:-8:0; response by default."),
]
Signal = Annotated[str | None, option("In a record: such as thresholds; activity by default.")]
Target = Annotated[str | None, option("In a record: the target; every one by default.")]
Block = Annotated[int | None, option("In a record: the block; every one by default.", "N")]
Seed = Annotated[int, typer.Option(help="Seed of everything random.")]


def read_datasets(
    path: DataPath,
    *,
    label: Label = None,
    group: Group = None,
    features: Features = None,
    episodes: Episodes = None,
    kind: Kind = None,
    classes: Classes = None,
    variables: Variables = None,
    coordinates: Coordinates = None,
    bins: Bins = None,
    drop_missing: DropMissing = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    encoding: Encoding = None,
    point: Point = None,
    signal: Signal = None,
    target: Target = None,
    block: Block = None,
    replay_budget_bytes: ReplayBudget = None,
) -> dict[str, "Dataset"]:
    """A file's dataset under the file's name, or a record's under "TARGET block N"."""
    from brainlesslab.analysis.data.files import load_dataset, with_classes

    of_file = _given(
        group=group,
        features=_split(features),
        episodes=episodes,
        kind=kind,
        variables=_split(variables),
        coordinates=coordinates,
        bins=_slice(bins),
        drop_missing=drop_missing,
        decimal=decimal,
        skip_rows=skip_rows,
        encoding=encoding,
    )
    of_record = _given(
        point=point,
        signal=signal,
        target=target,
        block=block,
        replay_budget_bytes=replay_budget_bytes,
    )
    wanted = _split(classes)
    if path.is_dir():
        _refuse(of_file, "a data file", f"{path} is a record")
        blocks = _blocks(path, label, **of_record)
        return {name: with_classes(d, wanted) if wanted else d for name, d in blocks.items()}
    _refuse(of_record, "a record", f"{path} is not a folder")
    if label is None:
        raise SpecError(f"--label is missing. Name the column or array of {path.name} to decode.")
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        dataset = load_dataset(path, label=label.split(","), classes=wanted, **of_file)
    for note in notes:
        say(f"Note on {path.name}: {note.message}")
    return {path.name: dataset}


class Source:
    """The data options of one call, not yet read."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def read(self, keeping: str | None = None, **changes: Any) -> dict[str, "Dataset"]:
        """The datasets, with any `changes` of options. The column `keeping` stays a variable."""
        if keeping is not None and not self.options["path"].is_dir():
            changes["variables"] = ",".join(filter(None, [self.options["variables"], keeping]))
        return read_datasets(**self.options | changes)

    def one(self, keeping: str | None = None) -> "Dataset":
        """The only dataset, for an analysis that cannot pool blocks."""
        datasets = self.read(keeping)
        if len(datasets) > 1:
            raise SpecError(
                f"the record has {len(datasets)} blocks in all, each with its own units. Choose "
                "one with --block, and with --target if there are several targets."
            )
        return datasets.popitem()[1]


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` every option of `read_datasets`, gathered in its first argument."""
    shared = inspect.signature(read_datasets).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(Source(**{name: options.pop(name) for name in shared}), **options)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _blocks(
    path: Path,
    label: str | None,
    point: str = "response",
    signal: str = "activity",
    target: str | None = None,
    block: int | None = None,
    replay_budget_bytes: int | None = None,
) -> dict[str, "Dataset"]:
    from brainlesslab.recording.record import open_record

    result = open_record(path, memory_budget_bytes=replay_budget_bytes)
    at = point_named(point, result)
    targets, count = list(result.plan.targets), result.plan.evaluation.blocks
    return {
        f"{target_id} block {block_id}": result.dataset(at, block_id, target_id, label, signal)
        for target_id in (targets if target is None else [checks.choice("target", target, targets)])
        for block_id in (
            range(count) if block is None else [checks.whole("block", block, 0, count - 1)]
        )
    }


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: dict[str, Any], needs: str, but: str) -> None:
    if options:
        name = next(iter(options)).replace("_", "-")
        raise SpecError(f"--{name} applies to {needs}, but {but}. Leave it out.")


def _split(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",")]


def _slice(bins: str | None) -> slice | None:
    if bins is None:
        return None
    try:
        start, stop = (int(end) if end else None for end in bins.split(":"))
    except ValueError:
        raise checks.refusal("--bins", bins, "START:STOP, such as 12:20") from None
    return slice(start, stop)
