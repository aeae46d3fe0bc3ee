"""Closed-loop tasks, and their control policies."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping

import attrs
import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.tasks.base import Policy, Respond, Task, TrialBytes

COURSE_BYTES = 24  # per tick of a trial: room for three courses, as pong has


@attrs.frozen
class Reflex:
    """A policy as a kernel `(memory, inputs, noise, effectors)`, with two numbers of memory a trial."""

    kernel: Callable[[Array, Array, Array, Array], None]

    def memory(self, held: dict[str, Array], trials: int) -> Array:
        return held.setdefault("reflex", np.zeros((trials, 2)))

    def __call__(self, inputs: Array, noise: Array, held: dict[str, Array]) -> Array:
        effectors = np.empty((*inputs.shape[:2], 2))
        self.kernel(self.memory(held, len(inputs)), inputs, noise, effectors)
        return effectors


@part
def steer(effectors: FloatArray, amount: float) -> None:
    effectors[0], effectors[1] = max(0.0, amount), max(0.0, -amount)


@part
def wrapped(angle: float) -> float:
    """In degrees, from -180 to 180."""
    return float(angle - 360 * np.floor((angle + 180) / 360))


@part
def signed_uniform(normal: float) -> float:
    """A standard normal draw as a uniform one on -1 to 1. Rounding hides how C libraries differ."""
    return float(np.float32(math.erf(normal / math.sqrt(2))))


@kernel
def _steer_at_random(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            steer(effectors[trial, tick], signed_uniform(noise[trial, tick, 0]))


RANDOM = Reflex(_steer_at_random)


class ClosedLoopTask(Task):
    """A task whose input depends on what the effectors did."""

    __slots__ = ()

    @abstractmethod
    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        """Run one trial per row of `uniforms`, calling `respond` until `horizon` ticks have passed.

        Returns a (trials,) array under "score". Other (trials,) arrays are further measures, and
        (trials, steps) arrays are courses: they are drawn, and kept with a trajectory.
        """

    @property
    def longest_warmup(self) -> int:
        """The most ticks at a trial's start that can be left out of its score.

        If this is above 0, `play` must take a further argument `warmup=0`, and leave out so many.
        """
        return 0

    @property
    def trial_bytes(self) -> TrialBytes:
        return TrialBytes(courses=COURSE_BYTES * self.horizon)

    def develop(self, uniforms: FloatArray, respond: Respond) -> None:
        for row in uniforms:
            self.play(row[None], respond)

    def rehearse(self, uniforms: FloatArray, respond: Respond) -> None:
        self.play(uniforms, respond)

    def policies(self) -> Mapping[str, Policy]:
        """The policy "random" sets the chance level."""
        return {"random": RANDOM}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        """Draw one trial's courses, each under its name."""
        for name, course in courses.items():
            ax.plot(course, linewidth=1, label=name)
        ax.set_xlabel("step")
