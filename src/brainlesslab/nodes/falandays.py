"""The homeostatic spiking reservoir of Falandays and colleagues (2024)."""

from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import choice, option, real
from brainlesslab.nodes import wiring
from brainlesslab.nodes.base import LARGE, CompiledStep, Footprint, Learning, Node
from brainlesslab.nodes.linked import LinkedNetwork
from brainlesslab.nodes.wiring import Links

HELD_AS = {
    "activity": "spikes",
    "activations": "settled",
    "thresholds": "targets",
    "weights": "weights",
}


@attrs.frozen(kw_only=True)
class Falandays(Node):
    """Leaky spiking units that adjust their weights and targets to hold their activation steady.

    With activation a, target T, input u, and previous spikes p, of which n[i] reach unit i:

        a = (1 - leak) a + W_input u + W p
        spike = [a >= 2 T];  a -= 2 T spike;  error = a - T
        W[i, j] -= eta_weight error[i] p[j] / n[i]          existing links only
        T = max(target_min, T + eta_target error)
    """

    kind = "falandays"
    spiking = True

    link_probability: float = option(0.1, "of each recurrent, input and readout link", real, 0, 1)
    input_weight: float = option(1.875, "weight of an input link", real, -LARGE, LARGE)
    weight_init: str = option(
        "excitatory", "how recurrent weights start", choice, ("excitatory", "mixed")
    )
    leak: float = option(0.25, "share of the activation lost each tick", real, 0, 1)
    target_min: float = option(1.0, "the first and lowest target activation", real, 1e-6, LARGE)
    eta_weight: float = option(1.0, "rate of weight plasticity; 0 is off", real, 0, LARGE)
    eta_target: float = option(0.01, "rate of target plasticity; 0 is off", real, 0, LARGE)

    def build(self, count: int, channels: int, rng: np.random.Generator) -> "FalandaysNetwork":
        # A stream per part, so that changing one parameter leaves the other parts as they were.
        recurrent, inputs, outputs = rng.spawn(3)
        receivers, senders = wiring.random_links(count, self.link_probability, recurrent)
        z = recurrent.standard_normal(len(senders))
        if self.weight_init == "mixed":
            weights = np.where(recurrent.random(len(z)) < 0.25, -1 + 0.1 * z, 0.2 * z)
        else:
            weights = self.input_weight + 0.1 * z
        driven = inputs.random((count, channels)) < self.link_probability
        pools = outputs.random((2, count)) < self.link_probability
        return FalandaysNetwork(
            Links.of(receivers, senders, weights, count),
            w_input=np.where(driven, self.input_weight, 0.0),
            readout=pools / np.maximum(pools.sum(axis=1, keepdims=True), 1),
            node=self,
            targets=np.full(count, self.target_min),
        )

    def signals(self, count: int) -> dict[str, int]:
        links = int(count * (self.link_probability * count + 1))
        return {"activity": count, "activations": count, "thresholds": count, "weights": links}

    def footprint(self, count: int, channels: int) -> Footprint:
        links = self.signals(count)["weights"]
        # Starting a batch spreads the weights over one group's lanes before copying them to each.
        return Footprint(
            96 * links + 64 * count * (channels + 2), 8 * (links + 8 * count + channels)
        )


@attrs.frozen(eq=False, repr=False, slots=False)
class FalandaysNetwork(LinkedNetwork):
    """An effector is the share of its linked units that spike."""

    node: Falandays
    targets: FloatArray

    def start(self, trials: int) -> Any:
        from brainlesslab.nodes import falandays_kernel

        channels = self.w_input.shape[1]
        return falandays_kernel.start(self.links.weights, self.targets, channels, trials)

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep:
        from brainlesslab.nodes.falandays_kernel import Rules, advance

        node = self.node
        eta_weight = node.eta_weight * learning.weights
        rules = Rules(node.leak, node.target_min, eta_weight, node.eta_target * learning.thresholds)
        return CompiledStep(
            advance, (self.links, self._by_channel, self.perturbation, rules, state), np.int8
        )

    def read(self, state: Any, signal: str) -> Array:
        from brainlesslab.nodes.lanes import by_trial

        return by_trial(getattr(state, HELD_AS[signal]), state.trials)

    def write(self, state: Any, signal: str, values: Array) -> None:
        from brainlesslab.nodes.falandays_kernel import retransmit
        from brainlesslab.nodes.lanes import overwrite

        overwrite(getattr(state, HELD_AS[signal]), values)
        retransmit(self.links, self.node.leak, state)

    def diverged(self, state: Any) -> bool:
        return not np.isfinite(state.activation).all()

    def learned(self, state: Any) -> "FalandaysNetwork":
        links = self.links._replace(weights=state.weights[0, :, 0].copy())
        return attrs.evolve(self, links=links, targets=state.targets[0, :, 0].copy())
