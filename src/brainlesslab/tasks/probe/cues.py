"""Left and right cues, and the options that tasks with them share."""

from typing import Any

import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import choice, option, several, whole

LEFT, RIGHT = 1, 2


def coin(uniforms: FloatArray) -> Array:
    """LEFT or RIGHT, evenly."""
    return np.where(uniforms < 0.5, LEFT, RIGHT).astype(np.int8)


def opposite(sides: Array) -> Array:
    return LEFT + RIGHT - sides


def show(
    stimuli: Array, pair: int, sides: Array, start: int, ticks: int, mode: str = "transient"
) -> None:
    """Show each trial's side on the two channels from `pair`, in place of what was there."""
    if mode != "hidden":
        span = slice(start, None if mode == "persistent" else start + ticks)
        stimuli[:, span, pair] = (sides == LEFT)[:, None]
        stimuli[:, span, pair + 1] = (sides == RIGHT)[:, None]


def ticks_option() -> Any:
    return option(8, "ticks for which a cue is shown", whole, 1)


def delays_option() -> Any:
    return option((8, 32, 128), "blank ticks, one drawn per trial", several, whole)


def mode_option() -> Any:
    return option("transient", "how a cue is shown", choice, ("transient", "persistent", "hidden"))


def input_mode_option() -> Any:
    return option("visible", "whether the input is shown", choice, ("visible", "hidden"))
