"""Stepping a network: gain, interventions and noise, applied in one place for every node and task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.analysis.parallel import checkpoint
from brainlesslab.errors import DataError, SpecError
from brainlesslab.nodes.base import CompiledStep, Learning, Network
from brainlesslab.tasks.base import Policy, Reflex

if TYPE_CHECKING:
    from brainlesslab.protocol.agent import Agent

NEVER = 2**62
SPAN_VALUES = 2**18  # bounds a trial's raster and noise per call, whatever the horizon
DIVERGED = "The network diverged: lower its gain or its learning rates."


def span_ticks(count: int) -> int:
    """It depends on no budget, so sums over spans are always grouped alike."""
    return max(1, SPAN_VALUES // count)


@attrs.frozen(eq=False)
class Conditions:
    """What is done to a batch. Each intervention is the tick at which it starts."""

    gain: float = 1.0
    freeze_weights: int = NEVER
    freeze_thresholds: int = NEVER
    blind_input: int = NEVER
    shuffle_input: int = NEVER


class Span(NamedTuple):
    """Ticks over which the conditions hold still."""

    ticks: slice  # among those asked for
    gain: float
    channel_orders: Array | None
    noise: Array
    learning: Learning


def noise_draws(seeds: Array, first_tick: int, ticks: int, units: int) -> Array:
    if not units:
        return np.empty((len(seeds), ticks, 0), dtype=np.float32)
    from brainlesslab.protocol.noise import normals

    return normals(seeds, first_tick, ticks, units)


class Batch:
    """Trials that run side by side on one network, one per noise seed."""

    def __init__(
        self,
        network: Network,
        noise_seeds: Array,
        conditions: Conditions,
        channel_orders: Array | None = None,
        *,
        spiking: bool = False,
    ) -> None:
        self.network, self.conditions, self.spiking = network, conditions, spiking
        self.noise_seeds, self.channel_orders = noise_seeds, channel_orders
        self.trials, self.count = len(noise_seeds), network.readout.shape[1]
        self.state = network.start(self.trials)
        self.tick = 0

    def advance(self, stimuli: Array) -> Array:
        """The activity (trials, ticks, count) for the next stimuli (trials, ticks, channels)."""
        self.check_stimuli(stimuli.shape)
        parts = [self._step(stimuli[:, span.ticks], span) for span in self.spans(stimuli.shape[1])]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    @property
    def respond(self) -> Agent:
        """These trials as a closed-loop task's controller."""
        from brainlesslab.protocol.agent import Agent

        return Agent(self)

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
        now, first, end = self.conditions, self.tick, self.tick + ticks
        starts = now.freeze_weights, now.freeze_thresholds, now.blind_input, now.shuffle_input
        while (tick := self.tick) < end:
            checkpoint()
            stop = min(end, tick + span_ticks(self.count), *(s for s in starts if s > tick))
            yield Span(
                slice(tick - first, stop - first),
                now.gain * (tick < now.blind_input),
                self.channel_orders if tick >= now.shuffle_input else None,
                noise_draws(self.noise_seeds, tick, stop - tick, self.network.noise_units),
                Learning(tick < now.freeze_weights, tick < now.freeze_thresholds),
            )
            self.tick = stop
        if self.network.diverged(self.state):
            raise DataError(f"the state is not finite after {end:,} ticks. {DIVERGED}")

    def _step(self, stimuli: Array, span: Span) -> Array:
        if span.channel_orders is not None:
            stimuli = np.take_along_axis(stimuli, span.channel_orders[:, None], axis=2)
        inputs = np.multiply(stimuli, span.gain, dtype=float, order="C")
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


def effectors(network: Network, activity: Array) -> FloatArray:
    """(..., 2). Not BLAS, whose rounding would depend on a trial's place in its batch."""
    return np.asarray(
        np.einsum("...u,eu->...e", activity.astype(float, copy=False), network.readout)
    )


class PolicyNetwork(Network):
    """A control policy, as a network whose two units are the effectors."""

    noise_units = 1

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.readout = np.eye(2)

    def start(self, trials: int) -> dict[str, Array]:
        return Reflex.start(trials) if isinstance(self.policy, Reflex) else {}

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        return np.asarray(self.policy(inputs, noise, state), dtype=float)

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep | None:
        if not isinstance(self.policy, Reflex):
            return None
        return CompiledStep(self.policy.kernel, (state["held"],), float)
