"""Reading the repeats that `rsa` and `scalings` pool: several files, or a record's blocks."""

from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brainlesslab.cli.analyse.inputs import Source
from brainlesslab.errors import SpecError, listed

if TYPE_CHECKING:
    from brainlesslab.analysis.data.dataset import Dataset

MoreFiles = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="More files, read the same way.", show_default=False),
]


def paths(source: Source, more: list[Path] | None) -> list[Path]:
    """The files named. Wildcards are expanded here, since Windows' shells leave them."""
    given = [
        found
        for path in (source.options["path"], *(more or []))
        for found in ([path] if path.exists() else sorted(map(Path, glob(str(path)))) or [path])  # noqa: PTH207
    ]
    if len({path.resolve() for path in given}) < len(given):
        raise SpecError("a file is given twice, and would count as two repeats. Give each once.")
    return given


def read_repeats(source: Source, more: list[Path] | None, **changes: Any) -> dict[str, "Dataset"]:
    """Each file's dataset under its path, or each block of a record's one target under its name."""
    given = paths(source, more)
    if not any(path.is_dir() for path in given):
        return {str(path): source.read(path=path, **changes).popitem()[1] for path in given}
    if more:
        raise SpecError("a record's blocks are the repeats, so give one record and nothing else.")
    blocks = source.read()
    targets = dict.fromkeys(name.rpartition(" block ")[0] for name in blocks)
    if len(targets) > 1:
        raise SpecError(
            f"the record has {len(targets)} targets, whose blocks are not repeats of each other. "
            f"Choose one with --target: {listed(targets)}."
        )
    return blocks
