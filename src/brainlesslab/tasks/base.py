"""What every task declares. The engine and the audit know a task only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Protocol

from brainlesslab._core.registry import Component
from brainlesslab._core.types import Array, FloatArray

TIE = 1e-12  # effectors this close, relative to their size, differ only by rounding

Policy = Callable[[Array, Array, dict[str, Array]], Array]
"""A stand-in for the network: (inputs, noise, memory) to effectors, over one span.

`noise` is (trials, ticks, 1) standard normal draws, and `memory` is the policy's own, empty at the
start of a trial.
"""


class World(NamedTuple):
    """A task's surroundings, as two Numba functions that the engine calls on every tick.

    Attributes
    ----------
    look : callable
        `look(state, stimuli)` fills in the stimuli, (trials, channels).
    move : callable
        `move(state, effectors, tick, courses)` changes the state, given effectors (trials, 2).
    state : ndarray of float, shape (trials, any)
    courses : ndarray of float, shape (any, trials, ticks)
        For `move` to fill in. Its last axis says how many ticks to run.
    channels : int
    """

    look: Callable[[FloatArray, FloatArray], None]
    move: Callable[[FloatArray, FloatArray, int, FloatArray], None]
    state: FloatArray
    courses: FloatArray
    channels: int


class Respond(Protocol):
    """The controller, as a task sees it."""

    def __call__(self, stimuli: Array, /) -> FloatArray:
        """The next stimuli (trials, ticks, channels) to the two effectors (trials, ticks, 2)."""

    def watch(self, stimuli: Array, /) -> None:
        """Take the next stimuli, where no response is wanted."""

    def inhabit(self, world: World, /) -> None:
        """Look, respond and move, for every tick of the world's courses."""


class TrialBytes(NamedTuple):
    """What one trial takes besides the activity, for the memory budget."""

    stimuli: int = 0  # held while its block runs
    variables: int = 0
    courses: int = 0  # kept only with a trajectory


class Task(Component, ABC):
    """A task's options. Subclass `ProbeTask` or `ClosedLoopTask`."""

    __slots__ = ()
    required = ("channel_names",)
    channel_names: ClassVar[tuple[str, ...]]
    point_names: ClassVar[tuple[str, ...]] = ()  # where activity is read, to be decoded
    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    has_go: ClassVar[bool] = False  # as its last channel

    @property
    def effector_count(self) -> int:
        return 2

    @property
    def needs_training(self) -> bool:
        """Whether two fixed pools could not give its answers."""
        return False

    @property
    def kinds(self) -> Mapping[str, str]:
        """The kind of "label" and of each variable, where that is not plain from its values."""
        return {}

    @property
    @abstractmethod
    def horizon(self) -> int:
        """Ticks in the longest possible trial."""

    @property
    @abstractmethod
    def draws(self) -> int:
        """How many uniform numbers decide one trial."""

    @property
    @abstractmethod
    def trial_bytes(self) -> TrialBytes: ...

    @abstractmethod
    def develop(self, uniforms: FloatArray, respond: Respond) -> None:
        """Give one network a trial for each row of `uniforms`, back to back."""

    @abstractmethod
    def rehearse(self, uniforms: FloatArray, respond: Respond) -> None:
        """Give each of a batch one unrecorded trial, of exactly `horizon` ticks."""

    def point_ticks(self, point: str) -> int:
        """The most ticks that `point` averages."""
        return self.horizon

    def policies(self) -> Mapping[str, Policy]:
        """The control policies that can replace the network, by name."""
        return {}
