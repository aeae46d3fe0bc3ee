"""The echo state network of Jaeger (2001), with leaky units."""

from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array
from brainlesslab.checks import option, real
from brainlesslab.nodes import wiring
from brainlesslab.nodes.base import LARGE, CompiledStep, Footprint, Learning, Node
from brainlesslab.nodes.linked import LinkedNetwork
from brainlesslab.nodes.wiring import Links


@attrs.frozen(kw_only=True)
class Esn(Node):
    """A fixed random reservoir of leaky tanh units, the usual reference.

    With activity r, input u and standard normal z:

        r' = (1 - leak) r + leak tanh(W r + W_input u + noise_sd z)
    """

    kind = "esn"

    spectral_radius: float = option(0.9, "largest modulus of W's eigenvalues", real, 0, LARGE)
    leak: float = option(0.3, "share of a unit's activity replaced each tick", real, 0, 1)
    in_degree: float = option(10, "mean recurrent inputs per unit", real, 2)
    input_fraction: float = option(0.1, "share of units that a channel drives", real, 0, 1)
    input_weight: float = option(1.0, "input weights are uniform within this of 0", real, 0, LARGE)
    readout_fraction: float = option(0.05, "share of units in an effector", real, 0, 0.5)
    noise_sd: float = option(0.0, "noise on each unit's drive", real, 0, LARGE)

    def build(self, count: int, channels: int, rng: np.random.Generator) -> "EsnNetwork":
        from brainlesslab.nodes.spectrum import spectral_radius

        # A stream per part, so that changing one parameter leaves the other parts as they were.
        recurrent, inputs, outputs = rng.spawn(3)
        probability = min(1, self.in_degree / max(count - 1, 1))
        receivers, senders = wiring.random_links(count, probability, recurrent)
        links = Links.of(receivers, senders, 2 * recurrent.random(len(senders)) - 1, count)
        # Links that form no cycle have the radius 0 at any scale.
        links.weights[:] *= self.spectral_radius / (spectral_radius(links) or 1)
        driven = wiring.pools(count, channels, max(1, round(self.input_fraction * count)), inputs).T
        w_input = self.input_weight * driven * (2 * inputs.random(driven.shape) - 1)
        pool = max(1, min(round(self.readout_fraction * count), count // 2))
        return EsnNetwork(links, w_input, wiring.pools(count, 2, pool, outputs) / pool, self)

    def signals(self, count: int) -> dict[str, int]:
        return {"activity": count}

    def footprint(self, count: int, channels: int) -> Footprint:
        links = int(count * min(self.in_degree + 1, count))
        return Footprint(64 * links + count * (64 * channels + 320), 8 * (2 * count + channels))


@attrs.frozen(eq=False, repr=False, slots=False)
class EsnNetwork(LinkedNetwork):
    node: Esn

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        object.__setattr__(self, "noise_units", self.count if self.node.noise_sd else 0)

    def start(self, trials: int) -> Any:
        from brainlesslab.nodes import esn_kernel

        return esn_kernel.start(self.count, self.w_input.shape[1], trials)

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep:
        from brainlesslab.nodes import esn_kernel

        fixed = self.links, self._by_channel, self.perturbation, self.node.leak, self.node.noise_sd
        return CompiledStep(esn_kernel.advance, (*fixed, state), np.float64)

    def read(self, state: Any, signal: str) -> Array:
        from brainlesslab.nodes.lanes import by_trial

        return by_trial({"activity": state.rates}[signal], state.trials)

    def write(self, state: Any, signal: str, values: Array) -> None:
        from brainlesslab.nodes.lanes import overwrite

        overwrite({"activity": state.rates}[signal], values)

    def learned(self, state: Any) -> "EsnNetwork":
        """Nothing in it is plastic."""
        return self
