"""The self-organising recurrent network of Lazar, Pipa and Triesch (2009)."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import choice, flag, option, real
from brainlesslab.nodes import wiring
from brainlesslab.nodes.base import (
    LARGE,
    CompiledStep,
    Footprint,
    Learning,
    Network,
    Node,
    Perturbation,
    read_only,
)
from brainlesslab.nodes.wiring import SornWiring, Synapses

if TYPE_CHECKING:
    from brainlesslab.nodes.sorn_kernel import State, Stepper


@attrs.frozen(kw_only=True)
class Sorn(Node):
    """Binary excitatory and inhibitory units with STDP, normalisation and intrinsic plasticity.

    With excitatory activity x, inhibitory activity y, input u and standard normal z:

        x' = [W_EE x - W_EI y + W_input u - T_E + noise_sd z >= 0]
        y' = [W_IE x - T_I >= 0]                            x' for x if inhibition is immediate
        W_EE[i, j] += eta_stdp (x'[i] x[j] - x[i] x'[j])    a synapse that reaches 0 is removed
        W_EE[i, :] /= sum(W_EE[i, :])
        T_E += eta_ip (x' - target_rate)
    """

    kind = "sorn"
    spiking = True

    inhibitory_ratio: float = option(0.2, "inhibitory units per excitatory unit", real, 0, LARGE)
    ee_in_degree: float = option(10, "mean excitatory inputs per excitatory unit", real, 0)
    input_fraction: float = option(
        0.05, "share of excitatory units that a channel drives", real, 0, 1
    )
    readout_fraction: float = option(0.05, "share of excitatory units in an effector", real, 0, 0.5)
    threshold_e_max: float = option(0.5, "upper end of the excitatory thresholds", real, 0, 10**12)
    threshold_i_max: float = option(1.0, "upper end of the inhibitory thresholds", real, 0, 10**12)
    eta_stdp: float = option(0.001, "rate of spike-timing plasticity; 0 is off", real, 0, LARGE)
    eta_ip: float = option(0.001, "rate of threshold plasticity; 0 is off", real, 0, LARGE)
    normalise: bool = option(True, "keep each unit's excitatory weights summing to 1", flag)
    target_rate: float = option(0.1, "spikes per tick that thresholds aim for", real, 0, 1)
    noise_sd: float = option(0.0, "noise on each excitatory unit's drive", real, 0, LARGE)
    inhibition: str = option("delayed", "when inhibition follows", choice, ("delayed", "immediate"))
    pools: str = option(
        "disjoint",
        "how input and readout pools are drawn",
        choice,
        ("disjoint", "independent"),
        formerly="disjoint",
    )

    def excitatory(self, count: int) -> int:
        return max(1, round(count / (1 + self.inhibitory_ratio)))

    def build(self, count: int, channels: int, rng: np.random.Generator) -> "SornNetwork":
        n_e = self.excitatory(count)
        n_i = count - n_e
        # A stream per part, so that changing one parameter leaves the other parts as they were.
        recurrent, inhibitory, thresholds, inputs, outputs = rng.spawn(5)
        readout = np.zeros((2, count))
        readout[:, :n_e] = self._readout(n_e, outputs)
        return SornNetwork(
            self._synapses(n_e, recurrent),
            w_ei=wiring.normalised_rows(n_e, n_i, inhibitory),
            w_ie=wiring.normalised_rows(n_i, n_e, inhibitory),
            w_input=self._input_weights(n_e, channels, inputs),
            readout=readout,
            threshold_e=self.threshold_e_max * thresholds.random(n_e),
            # Inhibitory units are interchangeable, and the kernel is fastest with them in this order.
            threshold_i=self.threshold_i_max * np.sort(thresholds.random(n_i)),
            node=self,
        )

    def _input_weights(self, n_e: int, channels: int, rng: np.random.Generator) -> FloatArray:
        size = max(1, round(self.input_fraction * n_e))
        if self.pools == "disjoint":
            return wiring.pools(n_e, channels, size, rng).T
        weights = wiring.independent_pools(n_e, channels, size, rng).T
        weights *= 1 - rng.random(weights.shape)
        totals = weights.sum(axis=1, keepdims=True)
        return weights / np.where(totals > 0, totals, 1)

    def _readout(self, n_e: int, rng: np.random.Generator) -> FloatArray:
        size = max(1, round(self.readout_fraction * n_e))
        if self.pools == "independent":
            return wiring.independent_pools(n_e, 2, size, rng) / size
        size = max(1, min(size, n_e // 2))
        return wiring.pools(n_e, 2, size, rng) / size

    def _synapses(self, n_e: int, rng: np.random.Generator) -> Synapses:
        receivers, senders = wiring.random_links(
            n_e, min(1, self.ee_in_degree / max(n_e - 1, 1)), rng
        )
        if n_e > 1:
            unfed = np.flatnonzero(np.bincount(receivers, minlength=n_e) == 0)
            receivers = np.append(receivers, unfed)
            senders = np.append(senders, (unfed + rng.integers(1, n_e, len(unfed))) % n_e)
        weights = 1 - rng.random(len(senders))
        weights /= np.bincount(receivers, weights, n_e)[receivers]
        order = np.argsort(receivers * n_e + senders, kind="stable")
        return Synapses(receivers[order], senders[order], weights[order])

    def signals(self, count: int) -> dict[str, int]:
        n_e = self.excitatory(count)
        synapses = int(n_e * min(max(self.ee_in_degree, 1) + 0.5, n_e))
        return {"activity": count, "thresholds": n_e, "weights": synapses}

    def footprint(self, count: int, channels: int) -> Footprint:
        _, n_e, synapses = self.signals(count).values()
        network = 40 * n_e * (count - n_e) + 96 * synapses + 32 * count * (channels + 4)
        return Footprint(network, 8 * (synapses + 3 * n_e) + count, self.noise_sd > 0)


@attrs.frozen(eq=False, repr=False, slots=False)
class SornNetwork(SornWiring, Network):
    node: Sorn
    perturbation: Perturbation | None = None

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "channels", self.w_input.shape[1])
        object.__setattr__(self, "noise_units", len(self.threshold_e) if self.node.noise_sd else 0)
        read_only(self)  # the kernel runs on its own layout of them, which an edit would not reach

    def __repr__(self) -> str:
        units = f"{len(self.threshold_e)} E and {len(self.threshold_i)} I units"
        return f"SornNetwork({units}, {len(self.synapses.weights)} plastic synapses)"

    @property
    def w_ee(self) -> FloatArray:
        dense = np.zeros((len(self.threshold_e),) * 2)
        dense[self.synapses.receivers, self.synapses.senders] = self.synapses.weights
        return read_only(dense)

    @cached_property
    def _stepper(self) -> "Stepper":
        from brainlesslab.nodes.sorn_kernel import Stepper

        return Stepper(self, self.node.normalise, self.perturbation)

    def start(self, trials: int) -> "State":
        return self._stepper.start(trials)

    def advance(
        self, state: "State", inputs: FloatArray, noise: Array, learning: Learning
    ) -> Array:
        return self.compiled_step(state, learning)(inputs, noise, self.readout.shape[1])

    def compiled_step(self, state: "State", learning: Learning) -> CompiledStep:
        from brainlesslab.nodes.sorn_kernel import Rules

        node = self.node
        etas = node.eta_stdp * learning.weights, node.eta_ip * learning.thresholds
        normalise, immediate = node.normalise and learning.weights, node.inhibition == "immediate"
        return self._stepper.step(
            state, Rules(*etas, node.target_rate, node.noise_sd, normalise, immediate)
        )

    def read(self, state: "State", signal: str) -> Array:
        from brainlesslab.nodes import sorn_signals

        return sorn_signals.read(self._stepper, state, signal)

    def write(self, state: "State", signal: str, values: Array) -> None:
        from brainlesslab.nodes import sorn_signals

        sorn_signals.write(self._stepper, state, signal, values)

    def perturbed(self, perturbation: Perturbation) -> "SornNetwork":
        return attrs.evolve(self, perturbation=perturbation)

    def learned(self, state: "State") -> "SornNetwork":
        receivers, senders, _ = self.synapses
        weights, thresholds = (self.read(state, name)[0] for name in ("weights", "thresholds"))
        alive = weights > 0
        synapses = Synapses(receivers[alive], senders[alive], weights[alive])
        return attrs.evolve(self, synapses=synapses, threshold_e=thresholds)

    def wiring(self) -> list[Array]:
        return [*self.synapses, *super().wiring()]

    def adjacency(self) -> Any:
        """The excitatory synapses. The inhibitory ones link every pair, so they make no neighbours."""
        from scipy import sparse

        receivers, senders, weights = self.synapses
        return sparse.csr_array((weights, (receivers, senders)), (self.readout.shape[1],) * 2)

    def unit_types(self) -> list[str]:
        return ["E"] * len(self.threshold_e) + ["I"] * len(self.threshold_i)
