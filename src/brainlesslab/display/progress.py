"""A progress bar on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def tracked(items: Iterable[T], total: int, label: str, progress: bool | None) -> Iterable[T]:
    """`items`, counted on a bar if `progress` is true, or is None and a terminal is watching."""
    if not (sys.stderr.isatty() if progress is None else progress):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=sys.stderr.isatty())
