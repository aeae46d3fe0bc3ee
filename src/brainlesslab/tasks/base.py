"""What every task declares, and the two ways in which one can run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.components import Component

TIE = 1e-12  # effectors this close, relative to their size, differ only by rounding

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Policy = Callable[[Array, Array, dict[str, Array]], Array]
"""A stand-in for the network: (inputs, noise, memory) to effectors, over one span.

`noise` is (trials, ticks, 1) standard normal draws, and `memory` is the policy's own, empty at the
start of a trial.
"""


@attrs.frozen
class Reflex:
    """A built-in policy: a kernel in `tasks/reflexes.py`, loaded on first use."""

    name: str

    @property
    def kernel(self) -> Callable[[Array, Array, Array, Array], None]:
        return getattr(import_module("brainlesslab.tasks.reflexes"), self.name)  # type: ignore[no-any-return]

    @staticmethod
    def start(trials: int) -> dict[str, Array]:
        """Its memory is two numbers per trial."""
        return {"held": np.zeros((trials, 2))}

    def __call__(self, inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
        effectors = np.empty((*inputs.shape[:2], 2))
        if not memory:
            memory |= self.start(len(inputs))
        self.kernel(memory["held"], inputs, noise, effectors)
        return effectors


RANDOM = Reflex("flail")


class World(NamedTuple):
    """A built-in task's surroundings, as two kernels that the engine calls on every tick."""

    look: Callable[[FloatArray, FloatArray], None]  # (state, stimuli to fill in)
    move: Callable[
        [FloatArray, FloatArray, int, FloatArray], None
    ]  # (state, effectors, tick, courses)
    state: FloatArray  # a row per trial
    courses: FloatArray  # (courses, trials, ticks), which `move` fills in
    channels: int


class Respond(Protocol):
    """The controller, as a closed-loop task sees it."""

    def __call__(self, stimuli: Array, /) -> FloatArray:
        """The next stimuli (trials, ticks, channels) to the two effectors (trials, ticks, 2)."""

    def inhabit(self, world: World, /) -> None:
        """Look, respond and move, for every tick of the world's courses."""


class Task(Component, ABC):
    """A task's options. Subclass `ProbeTask` or `ClosedLoopTask`."""

    __slots__ = ()
    required = ("channel_names",)
    channel_names: ClassVar[tuple[str, ...]]
    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    @abstractmethod
    def horizon(self) -> int:
        """Ticks in the longest possible trial."""

    @property
    @abstractmethod
    def draws(self) -> int:
        """How many uniform numbers decide one trial."""

    def policies(self) -> Mapping[str, Policy]:
        """The control policies that can replace the network, by name."""
        return {}


class ClosedLoopTask(Task):
    """A task whose input depends on what the effectors did."""

    __slots__ = ()

    @abstractmethod
    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        """Run one trial per row of `uniforms`, calling `respond` until `horizon` ticks have passed.

        Returns a (trials,) array under "score". Other (trials,) arrays are further measures, and
        (trials, steps) arrays are courses: they are drawn, and kept with a trajectory.
        """

    def policies(self) -> Mapping[str, Policy]:
        """The policy "random" sets the chance level."""
        return {"random": RANDOM}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        """Draw one trial's courses, each under its name."""
        for name, course in courses.items():
            ax.plot(course, linewidth=1, label=name)
        ax.set_xlabel("step")
