"""Points, windows and lists of names, as they are typed."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from brainlesslab import checks

if TYPE_CHECKING:
    from brainlesslab.protocol.points import Point
    from brainlesslab.recording.record import Record

WINDOW = re.compile(
    r"(?:(?P<name>[^=]+)=)?(?P<anchor>[^=:\[]+)"
    r"(?::|(?P<bracket>\[))(?P<start>[-+]?\d{1,18}):(?P<stop>[-+]?\d{1,18})(?(bracket)\])"
)

Points = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Points, or windows such as delay_end:-8:0; all by default."),
]
Signals = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Such as thresholds,weights; activity by default."),
]
ReplayBudget = Annotated[
    int | None, typer.Option(metavar="N", help="Memory for replaying what was not recorded.")
]


def split(lists: list[str] | None) -> list[str] | None:
    """The items of an option that may be repeated, and may hold commas."""
    return lists and [item.strip() for each in lists for item in each.split(",")]


def target_ids(lists: list[str] | None, record: "Record") -> list[str] | None:
    """A sweep's IDs hold commas themselves, so the longest run of parts that is an ID is one."""
    if not lists:
        return None
    found = []
    for each in lists:
        parts = each.split(",")
        while parts:
            runs = {",".join(parts[:n]).strip(): n for n in range(len(parts), 0, -1)}
            known = [name for name in runs if name in record.plan.targets]
            found.append(name := (known or list(runs))[0])
            parts = parts[runs[name] :]
    return found


def points_named(lists: list[str] | None, record: "Record") -> "list[Point] | None":
    return [point_named(text, record) for text in split(lists) or ()] or None


def point_named(text: str, record: "Record") -> "Point":
    """A task's point, a window that is spelt out, or one that a stored audit has under this name."""
    from brainlesslab.audit.storage import AUDITS
    from brainlesslab.protocol.points import Window

    if any(text in target.points for target in record.targets):
        return text
    if spelt := WINDOW.fullmatch(text):
        return Window(spelt["anchor"], int(spelt["start"]), int(spelt["stop"]), spelt["name"])
    for head in AUDITS.newest_first(record, AUDITS.head):
        stored: dict[str, Point] = {str(point): point for point in head["settings"].points}
        if text in stored:
            return stored[text]
    if ":" in text or "[" in text:
        raise checks.refusal("the window", text, "ANCHOR:START:STOP, such as delay_end:-8:0")
    return text
