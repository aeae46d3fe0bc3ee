"""Stepping a network: gain, interventions and noise, applied in one place for every node and task."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.scheduler import checkpoint
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError, SpecError
from brainlesslab.nodes import signals
from brainlesslab.nodes.base import CompiledStep, Learning, Network, Perturbation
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
    drawn: Any = None
    until: float = math.inf


class Span(NamedTuple):
    """Ticks over which no intervention starts or ends."""

    ticks: slice  # among those asked for
    routing: Routing
    noise: Array
    learning: Learning
    network: Network  # as lesions and stimulation leave it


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
        state: Any = None,
    ) -> None:
        self.network, self.noise_seeds, self.spiking = network, noise_seeds, spiking
        self.gain, self.interventions = gain, interventions
        self.trials, self.count = len(noise_seeds), network.readout.shape[1]
        self.state = network.start(self.trials) if state is None else state
        self.tick = 0
        self.watchers: dict[int, list[Callable[[], None]]] = {}  # by the ticks elapsed
        self._latest: tuple[tuple[Verb, ...], Network] = (), network

    def read(self, signal: str) -> Array:
        return signals.read(self.network, self.state, signal, self.trials)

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
        """The next `ticks` ticks, cut wherever something happens. The caller steps through each."""
        first, end = self.tick, self.tick + ticks
        moments = [moment for each in self.interventions for moment in (each.tick, each.until)]
        cuts = sorted({end, *(m for m in (*moments, *self.watchers) if first < m < end)})
        while (tick := self.tick) < end:
            checkpoint()
            stop = int(min(tick + span_ticks(self.count), cuts[bisect(cuts, tick)]))
            lasting = [each for each in self.interventions if each.tick <= tick < each.until]
            learning = Learning()
            for start, verb, drawn, _ in lasting:
                if start == tick:
                    verb.act(self.network, self.state, drawn)
                learning = verb.learning(learning)
            noise = normals(self.noise_seeds, tick, stop - tick, self.network.noise_units)
            own = slice(tick - first, stop - first)
            yield Span(
                own, routing_of(lasting, self.gain), noise, learning, self._perturbed(lasting)
            )
            self.tick = stop
            for watcher in self.watchers.pop(stop, ()):
                watcher()
        if self.network.diverged(self.state):
            raise DataError(f"the state is not finite after {end:,} ticks. {DIVERGED}")

    def _perturbed(self, lasting: Sequence[Timed]) -> Network:
        verbs = tuple(each.verb for each in lasting if each.verb.perturbs)
        if verbs != self._latest[0]:
            perturbation = Perturbation(np.zeros(self.count, bool), np.zeros(self.count))
            for verb in verbs:
                verb.perturb(perturbation)
            is_void = not (perturbation.silenced.any() or perturbation.drive.any())
            self._latest = verbs, self.network if is_void else self.network.perturbed(perturbation)
        return self._latest[1]

    def _step(self, stimuli: Array, span: Span) -> Array:
        inputs = span.routing.received(stimuli)
        activity = span.network.advance(self.state, inputs, span.noise, span.learning)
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


def routing_of(interventions: Sequence[Timed], gain: float = 1.0) -> Routing:
    routing = Routing(1.0)
    for each in interventions:
        routing = each.verb.inputs(routing, each.drawn)
    return routing.scaled(gain)


class PolicyNetwork(Network):
    """A control policy, as a network whose units are the effectors."""

    noise_units = 1

    def __init__(self, policy: Policy, effectors: int = 2) -> None:
        self.policy = policy
        self.readout = np.eye(effectors)

    def start(self, trials: int) -> tuple[dict[str, Array], int]:
        """The policy's memory, and the number of trials."""
        return {}, trials

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        return np.asarray(self.policy(inputs, noise, state[0]), dtype=float)

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep | None:
        if not isinstance(self.policy, Reflex):
            return None
        return CompiledStep(self.policy.kernel, (self.policy.memory(*state),), float)
