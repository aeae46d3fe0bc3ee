"""Which units an intervention reaches."""

from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab.checks import option
from brainlesslab.errors import SpecError

CHOICES = ("excitatory", "inhibitory", "input", "random", "decoded")


@attrs.frozen
class Units:
    """Units chosen afresh in each block's network.

    Parameters
    ----------
    choice : {"excitatory", "inhibitory", "input", "random", "decoded"}
        "input" units are those that any channel but go drives. "decoded" ones have the highest ANOVA
        F on training trials, never on recorded ones.
    count : int, optional
        How many. Of the first three kinds it takes a random few, and by default all.
    point : str
        Where "decoded" units are ranked.

    Examples
    --------
    >>> Intervention("lesion", "cue_end", until="delay_end", units=Units("decoded", 20))
    """

    choice: str = option(attrs.NOTHING, "which", checks.choice, CHOICES)
    count: int | None = option(None, "how many", checks.optional, checks.whole)
    point: str = option("delay_end", "where decoded units are ranked", checks.text)

    def __attrs_post_init__(self) -> None:
        if self.count is None and self.choice in ("random", "decoded"):
            raise SpecError(f"{self.choice} units need a count. Say how many.")

    def __str__(self) -> str:
        ranked = f" at {self.point}" * (self.choice == "decoded" and self.point != "delay_end")
        return f"{'all' if self.count is None else self.count} {self.choice}{ranked}"


Selection = Units | tuple[int, ...]


def selection_from(name: str, value: Any) -> Selection:
    """From `Units`, its table in a file, its choice alone, or a list of indices, which may be empty."""
    if isinstance(value, Units | str):
        return Units(value) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        return checks.build(Units, value, name)
    is_empty = hasattr(value, "__len__") and not len(value)
    return () if is_empty else tuple(dict.fromkeys(checks.several(name, value, checks.whole)))
