"""Probe tasks: a stimulus fixed in advance, then a go signal and a left or right answer."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.tasks import policies
from brainlesslab.tasks.base import Policy, Task

LEFT, RIGHT = 1, 2
POINTS = ("cue_end", "delay_end", "response")


@attrs.frozen(eq=False)
class Trials:
    """A block's trials, as columns. Times count the ticks elapsed."""

    stimuli: Array  # (trials, horizon, channels), zero after a trial's end
    labels: Array
    cue_end: IntArray
    response_start: IntArray
    response_end: IntArray
    variables: Mapping[str, Array]


def windows(cue_end: Any, response_start: Any, response_end: Any) -> dict[str, tuple[Any, Any]]:
    """The ticks, from and until, whose mean activity is each point's features."""
    return {
        "cue_end": (cue_end - 1, cue_end),
        "delay_end": (response_start - 1, response_start),
        "response": (response_start, response_end),
    }


@attrs.frozen(kw_only=True)
class ProbeTask(Task):
    """A two-choice task. The last channel is go, on for the final `response_ticks` ticks."""

    response_ticks: int = option(
        8, "ticks of the go signal, over which the answer is read", whole, 1
    )

    @property
    def variable_bytes(self) -> int:
        """The size of one trial's task variables, for the memory budget."""
        return 4

    @abstractmethod
    def trials(self, uniforms: FloatArray) -> Trials:
        """One trial per row of `uniforms`, which is (trials, draws)."""

    def ceiling(self, seen: int) -> float | None:
        """The accuracy that an ideal observer of the first `seen` ticks can expect, if known."""
        return None

    def sides(self, stimuli: Array) -> Array:
        """The side on show at each tick: (trials, ticks) of +1 for left, -1 for right, or 0."""
        return policies.pair(stimuli, 0)

    def rules(self) -> dict[str, policies.Rule]:
        """Ways to answer from the stimulus. An "oracle" among them also gives "memoryless"."""
        return {
            "first": lambda stimuli: policies.first(self.sides(stimuli)),
            "last": lambda stimuli: policies.latest(self.sides(stimuli)),
        }

    def policies(self) -> Mapping[str, Policy]:
        return policies.from_rules(self.rules())

    def blank(self, trials: int) -> Array:
        return np.zeros((trials, self.horizon, len(self.channel_names)), dtype=np.int8)

    def with_go(
        self,
        stimuli: Array,
        labels: Array,
        cue_end: ArrayLike,
        response_start: ArrayLike,
        **variables: Array,
    ) -> Trials:
        """Finish the trials: turn go on for the response, and everything off after it."""
        start = np.full(len(stimuli), response_start, dtype=np.int64)
        for tick in np.unique(start).tolist():
            stimuli[start == tick, tick : tick + self.response_ticks, -1] = 1
            stimuli[start == tick, tick + self.response_ticks :] = 0
        cued = np.full(len(stimuli), cue_end, dtype=np.int64)
        return Trials(stimuli, labels, cued, start, start + self.response_ticks, variables)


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


def cue_ticks_option() -> Any:
    return option(8, "ticks for which a cue is shown", whole, 1)


def cue_mode_option() -> Any:
    return option("transient", "how a cue is shown", choice, ("transient", "persistent", "hidden"))


def input_mode_option() -> Any:
    return option("visible", "whether the input is shown", choice, ("visible", "hidden"))
