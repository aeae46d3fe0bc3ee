"""Stepping a network: gain, interventions and noise, applied in one place for every node and task."""

from typing import Any

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import Learning, Network
from brainlesslab.tasks.base import Policy

NEVER = 2**62
SPAN_VALUES = 2**18  # bounds a trial's raster and noise per call, whatever the horizon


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
    ) -> None:
        self.network, self.conditions = network, conditions
        self.noise_seeds, self.channel_orders = noise_seeds, channel_orders
        self.state = network.start(len(noise_seeds))
        self.tick = 0
        self._changes = sorted(set(attrs.astuple(conditions)[1:]) - {NEVER})

    def advance(self, stimuli: Array) -> Array:
        """The activity (trials, ticks, count) for the next stimuli (trials, ticks, channels)."""
        end = self.tick + stimuli.shape[1]
        cuts = [tick - self.tick for tick in self._changes if self.tick < tick < end]
        if not cuts:
            return self._span(stimuli)
        return np.concatenate(
            [self._span(span) for span in np.split(stimuli, cuts, axis=1)], axis=1
        )

    def respond(self, stimuli: Array) -> Array:
        """The effectors (trials, ticks, 2) for the next stimuli."""
        return effectors(self.network, self.advance(stimuli))

    def _span(self, stimuli: Array) -> Array:
        network, now, tick = self.network, self.conditions, self.tick
        if self.channel_orders is not None and tick >= now.shuffle_input:
            stimuli = np.take_along_axis(stimuli, self.channel_orders[:, None], axis=2)
        inputs = np.multiply(stimuli, now.gain * (tick < now.blind_input), dtype=float, order="C")
        noise = noise_draws(self.noise_seeds, tick, inputs.shape[1], network.noise_units)
        learning = Learning(tick < now.freeze_weights, tick < now.freeze_thresholds)
        activity = network.advance(self.state, inputs, noise, learning)
        expected = (*inputs.shape[:2], network.readout.shape[1])
        if getattr(activity, "shape", None) != expected:
            raise SpecError(
                f"{type(network).__name__}.advance returned the shape {np.shape(activity)}, "
                f"but must return (trials, ticks, count) = {expected}."
            )
        self.tick += inputs.shape[1]
        return activity


def effectors(network: Network, activity: Array) -> FloatArray:
    """(..., 2). Not BLAS, whose rounding would depend on a trial's place in its batch."""
    return np.asarray(np.einsum("...u,eu->...e", activity, network.readout))


class PolicyNetwork(Network):
    """A control policy, as a network whose two units are the effectors."""

    noise_units = 1

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.readout = np.eye(2)

    def start(self, trials: int) -> dict[str, Array]:
        return {}

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        return np.asarray(self.policy(inputs, noise, state), dtype=float)
