"""Points of the user's own, and the ticks that a point covers in each trial."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab.checks import option
from brainlesslab.errors import DataError, SpecError, unknown_name
from brainlesslab.tasks.probe.task import window

START = "start"


@attrs.frozen
class Window:
    """A point of your own: the ticks from `start` until `stop`, counted from an anchor.

    Activity is averaged over them, and any other signal is read at the last.

    Parameters
    ----------
    anchor : str
        One of the task's points, which stands for the ticks elapsed there, or "start" for 0.
    start, stop : int
    name : str, optional
        What tables call it; by default, for instance, "delay_end[-8:0]".

    Examples
    --------
    >>> decode(result, points=[Window("delay_end", -8, 0, name="late_delay")])
    """

    anchor: str = option(attrs.NOTHING, "a point, or start", checks.text)
    start: int = option(attrs.NOTHING, "its first tick", checks.whole, -(10**9), 10**9)
    stop: int = option(attrs.NOTHING, "the tick after its last", checks.whole, -(10**9), 10**9)
    name: str | None = option(None, "what tables call it", checks.optional, checks.text)

    def __attrs_post_init__(self) -> None:
        if self.stop <= self.start:
            raise SpecError(f"the window {self} holds no tick. Its stop must be above its start.")

    def __str__(self) -> str:
        return self.name or f"{self.anchor}[{self.start}:{self.stop}]"


Point = str | Window


def point_from(name: str, value: Any) -> Point:
    """A name, a `Window`, or a window's table in a file."""
    if isinstance(value, Mapping):
        return checks.build(Window, value, name)
    return value if isinstance(value, Window) else checks.text(name, value)


def check_point(point: Point, known: Sequence[str]) -> None:
    """Refuse a point, or an anchor, that is not among a task's `known` points."""
    if isinstance(point, str) and point not in known:
        raise DataError(unknown_name("point", point, known))
    if isinstance(point, Window) and point.anchor not in (START, *known):
        raise DataError(unknown_name("anchor", point.anchor, (START, *known)))
    if isinstance(point, Window) and point.name in known:
        raise DataError(
            f"the task has a point called {point.name!r}. Give the window another name."
        )


def ticks_of(times: Mapping[str, Any], point: Point, where: str) -> tuple[Any, Any]:
    """Each trial's ticks, from and until, that `point` covers. A refusal calls the trials `where`."""
    if isinstance(point, str):
        return window(times, point)
    ends = times["response_end"]
    anchors = 0 * ends if point.anchor == START else window(times, point.anchor)[1]
    start, stop = anchors + point.start, anchors + point.stop
    if len(outside := np.flatnonzero((start < 0) | (stop > ends))):
        raise DataError(
            f"the window {point} leaves trial {outside[0]} of {where}, which has the ticks 0 to "
            f"{ends[outside[0]]}. From {point.anchor}, a window fits every trial between "
            f"{-anchors.min()} and {(ends - anchors).min()}."
        )
    return start, stop
