"""What every task declares, and the two ways in which one can run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.components import Component

Respond = Callable[[Array], Array]
"""Inputs (trials, ticks, channels) to the two effectors (trials, ticks, 2), span after span."""

Policy = Callable[[Array, Array, dict[str, Array]], Array]
"""A stand-in for the network: (inputs, noise, memory) to effectors, over one span.

`noise` is (trials, ticks, 1) standard normal draws, and `memory` is the policy's own, empty at the
start of a trial.
"""


class Task(Component, ABC):
    """A task's options. Subclass `ProbeTask` or `ClosedLoopTask`."""

    __slots__ = ()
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

        Returns a (trials,) array under "score", and any other measures under their own names.
        """
