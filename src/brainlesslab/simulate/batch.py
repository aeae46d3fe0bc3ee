"""Stepping a network: gain, interventions and noise, applied in one place for every node and task."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.scheduler import checkpoint
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError, SpecError
from brainlesslab.nodes.base import CompiledStep, Learning, Network
from brainlesslab.protocol.cost import span_ticks
from brainlesslab.protocol.verbs import Routing, Verb
from brainlesslab.simulate.noise import normals
from brainlesslab.tasks.base import Policy
from brainlesslab.tasks.closed_loop.task import Reflex

DIVERGED = "The network diverged: lower its gain or its learning rates."


class Timed(NamedTuple):
    """An intervention on a batch's trials."""

    tick: int
    verb: Verb
    drawn: Array | None = None


class Span(NamedTuple):
    """Ticks over which no intervention starts."""

    ticks: slice  # among those asked for
    routing: Routing
    noise: Array
    learning: Learning


class Batch:
    """Trials that run side by side on one network, one per noise seed."""

    def __init__(
        self,
        network: Network,
        noise_seeds: Array,
        gain: float = 1.0,
        interventions: Sequence[Timed] = (),
        *,
        spiking: bool = False,
    ) -> None:
        self.network, self.noise_seeds, self.spiking = network, noise_seeds, spiking
        self.gain, self.interventions = gain, interventions
        self.trials, self.count = len(noise_seeds), network.readout.shape[1]
        self.state = network.start(self.trials)
        self.tick = 0

    def advance(self, stimuli: Array) -> Array:
        """The activity (trials, ticks, count) for the next stimuli (trials, ticks, channels)."""
        self.check_stimuli(stimuli.shape)
        parts = [self._step(stimuli[:, span.ticks], span) for span in self.spans(stimuli.shape[1])]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def check_stimuli(self, shape: tuple[int, ...]) -> None:
        channels = self.network.channels
        if (
            len(shape) != 3
            or shape[0] != self.trials
            or 0 in shape
            or channels not in (None, shape[2])
        ):
            raise SpecError(
                f"the task's stimuli have the shape {shape}, but must be (trials, ticks, channels) "
                f"= ({self.trials}, 1 or more, {channels or 'one per name in channel_names'})."
            )

    def spans(self, ticks: int) -> Iterator[Span]:
        """The next `ticks` ticks, cut where an intervention starts. The caller steps through each."""
        first, end = self.tick, self.tick + ticks
        while (tick := self.tick) < end:
            checkpoint()
            starts = [each.tick for each in self.interventions if each.tick > tick]
            stop = min(end, tick + span_ticks(self.count), *starts)
            learning = Learning()
            for start, verb, drawn in self.interventions:
                if start == tick:
                    verb.act(self.network, self.state, drawn)
                if start <= tick:
                    learning = verb.learning(learning)
            noise = normals(self.noise_seeds, tick, stop - tick, self.network.noise_units)
            routing = routing_at(tick, self.gain, self.interventions)
            yield Span(slice(tick - first, stop - first), routing, noise, learning)
            self.tick = stop
        if self.network.diverged(self.state):
            raise DataError(f"the state is not finite after {end:,} ticks. {DIVERGED}")

    def _step(self, stimuli: Array, span: Span) -> Array:
        inputs = span.routing.received(stimuli)
        activity = self.network.advance(self.state, inputs, span.noise, span.learning)
        expected = (*inputs.shape[:2], self.count)
        if getattr(activity, "shape", None) != expected:
            found = getattr(activity, "shape", f"a {type(activity).__name__}")
            raise SpecError(
                f"{type(self.network).__name__}.advance returned {found}, but must return an "
                f"array of the shape (trials, ticks, count) = {expected}."
            )
        if self.spiking and activity.itemsize > 1 and ((activity != 0) & (activity != 1)).any():
            raise SpecError(
                f"{type(self.network).__name__}.advance returned values other than 0 and 1, which "
                "would be cut to whole numbers. Remove `spiking = True` from its node."
            )
        return activity


def routing_at(tick: int, gain: float, interventions: Sequence[Timed]) -> Routing:
    routing = Routing(gain)
    for start, verb, drawn in interventions:
        if start <= tick:
            routing = verb.inputs(routing, drawn)
    return routing


class PolicyNetwork(Network):
    """A control policy, as a network whose two units are the effectors."""

    noise_units = 1

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.readout = np.eye(2)

    def start(self, trials: int) -> tuple[dict[str, Array], int]:
        """The policy's memory, and the number of trials."""
        return {}, trials

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        return np.asarray(self.policy(inputs, noise, state[0]), dtype=float)

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep | None:
        if not isinstance(self.policy, Reflex):
            return None
        return CompiledStep(self.policy.kernel, (self.policy.memory(*state),), float)
