"""What an intervention does: to the input, to learning, or to the state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab._core.registry import Component, Registry
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import Learning, Network
from brainlesslab.protocol import seeds

Ceiling = Callable[[int], float | None]  # an ideal observer's score after so many ticks


class Routing(NamedTuple):
    """How the stimulus reaches the network: input c is `gain[c]` times channel `sources[c]`.

    Each is one value for all, an array (channels,), or an array (trials, channels).
    """

    gain: Any
    sources: Array | None = None  # None leaves each channel in its place

    def received(self, stimuli: Array) -> FloatArray:
        """The inputs for stimuli (trials, ticks, channels)."""
        if self.sources is not None:
            stimuli = np.take_along_axis(stimuli, np.atleast_2d(self.sources)[:, None], axis=2)
        gain = np.atleast_2d(self.gain)[:, None]
        return np.asarray(np.multiply(stimuli, gain, dtype=float, order="C"))


class Verb(Component):
    """What an `Intervention` does. A subclass is a frozen attrs class with a `kind` and its settings.

    It overrides any of `inputs`, `learning` and `act`. `drawn` is what its `draw` gave for the trials
    at hand.
    """

    __slots__ = ()

    def draw(self, trial_seeds: Array, channels: int) -> Array | None:
        """Its random choices, a row for each trial, made from nothing but that trial's 64-bit seed."""
        return None

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        """The routing from its tick on."""
        return routing

    def learning(self, learning: Learning) -> Learning:
        """The plasticity that may act from its tick on."""
        return learning

    def act(self, network: Network, state: Any, drawn: Any) -> None:
        """Change the state in place, once, before the step of its tick."""

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        """The ceiling after `seen` ticks, which are more than its own `tick`. None if it is unknown."""
        return before(seen) if type(self).inputs is Verb.inputs else None


@attrs.frozen
class FreezeWeights(Verb):
    kind = "freeze_weights"

    def learning(self, learning: Learning) -> Learning:
        return learning._replace(weights=False)


@attrs.frozen
class FreezeThresholds(Verb):
    kind = "freeze_thresholds"

    def learning(self, learning: Learning) -> Learning:
        return learning._replace(thresholds=False)


@attrs.frozen
class FreezePlasticity(Verb):
    kind = "freeze_plasticity"

    def learning(self, learning: Learning) -> Learning:
        return Learning(weights=False, thresholds=False)


@attrs.frozen
class BlindInput(Verb):
    kind = "blind_input"

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        return routing._replace(gain=routing.gain * 0.0)

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        return before(tick)


@attrs.frozen
class ShuffleInput(Verb):
    """One permutation of the channels for each trial."""

    kind = "shuffle_input"

    def draw(self, trial_seeds: Array, channels: int) -> Array:
        return seeds.children(trial_seeds, channels).argsort(axis=1)

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        return routing._replace(sources=drawn)

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        # Shuffled channels cannot tell left from right, but they can add to a partial view of it,
        # by an amount that is not worked out.
        return before(tick) if before(tick) in (before(0), before(seen)) else None


VERBS: Registry[Verb] = Registry(
    Verb,
    "brainlesslab.verbs",
    [FreezeWeights, FreezeThresholds, FreezePlasticity, BlindInput, ShuffleInput],
)
