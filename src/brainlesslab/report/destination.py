"""Where a report goes, and what it may replace."""

from os import PathLike
from pathlib import Path

from brainlesslab import checks
from brainlesslab._core.files import Output, path_named
from brainlesslab.errors import SpecError
from brainlesslab.recording.manifest import MANIFEST, read_manifest

# The head of every report holds these.
MARKS = (b"<!doctype html>", b"default-src 'none'; img-src data:;", b"<title>brainlesslab: ")


def default_path(folder: Path | None, blocks: int) -> Path:
    """Inside the record. A report of only its first `blocks` leaves the full one alone."""
    if folder is None:
        raise SpecError("this result is only in memory, so write_report needs a path.")
    is_part = (folder / MANIFEST).exists() and blocks < read_manifest(folder)[0].blocks
    return folder / (f"report-first-{blocks}.html" if is_part else "report.html")


def report_file(path: str | PathLike[str], overwrite: bool) -> Output:
    path = path_named("path", path)
    checks.choice("report format", path.suffix.lower(), (".html", ".htm"))
    return Output(path, overwrite, _is_a_report)


def _is_a_report(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(512)
    return all(mark in head for mark in MARKS)
