"""Stepping a network by hand, for experiments that are not made of trials."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import BudgetError, DataError, SpecError
from brainlesslab.nodes.base import LARGE, WIDTH, Network, built, read_only
from brainlesslab.protocol import seeds
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import MAX_SEED, NodeSpec
from brainlesslab.protocol.verbs import FreezeThresholds, FreezeWeights
from brainlesslab.simulate.batch import DIVERGED, Batch, Timed
from brainlesslab.simulate.readout import effectors

MAX_BYTES = 8 * 2**30  # for a network with its states, and for the activity of one call
FIXED = ("node", "channels", "count", "seed", "trials", "input_gain", "network")


class Simulation:
    """A network and its running state, advanced by the same steps that `execute` uses.

    `node` is a name, a `NodeSpec` or your own `Node`. The wiring and noise are those of block 0 of a
    plan with `root_seed=seed`. With `trials`, that many copies run side by side, and inputs and
    activity gain a first axis. The settings and the arrays of `network` are read-only.
    """

    def __init__(
        self,
        node: Any,
        *,
        channels: int,
        count: int = 200,
        seed: int = 0,
        trials: int | None = None,
        input_gain: float = 1.0,
    ) -> None:
        self.node = (node if isinstance(node, NodeSpec) else NodeSpec(node)).definition
        self.channels = checks.whole("channels", channels, 1, 10**15)
        self.count = checks.whole("count", count, 1, 10**15)
        self.seed = checks.whole("seed", seed, 0, MAX_SEED)
        self.trials = checks.optional("trials", trials, checks.whole, 1)
        self.input_gain = checks.real("input_gain", input_gain, -LARGE, LARGE)
        footprint = self.node.footprint(self.count, self.channels)
        _afford(
            footprint.network_bytes + ((self.trials or 1) + WIDTH) * footprint.state_bytes,
            "Use fewer units or trials.",
        )
        rng = seeds.generator(self.seed, Stream.WIRING, 0, 0)
        self.network = built(self.node, self.count, self.channels, rng)  # as it starts
        self.reset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FIXED and name in vars(self):
            raise AttributeError(
                f"`{name}` is fixed, as the running state was made from it. Make a new Simulation, "
                "with a node of your own if you want other wiring."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Simulation({self.node.kind}, {self.count:,} units, at tick {self.tick:,})"

    @property
    def tick(self) -> int:
        """Ticks since the start or the last reset."""
        return self._batch.tick

    def reset(self) -> None:
        """Go back to tick 0: silent, with nothing learned and nothing frozen."""
        noise_seeds = seeds.trial_seeds(self.seed, Stream.NOISE, 0, np.arange(self.trials or 1))
        self._batch = Batch(self.network, noise_seeds, self.input_gain, spiking=self.node.spiking)

    def step(self, inputs: ArrayLike) -> Array:
        """Advance one tick: inputs (channels,) to activity (count,)."""
        stimuli = self._checked(inputs, ())
        return self._advance(stimuli[..., None, :])[..., 0, :]

    def run(self, inputs: ArrayLike) -> Array:
        """Advance many ticks: inputs (ticks, channels) to activity (ticks, count). Spikes are int8."""
        return self._advance(self._checked(inputs, ("ticks",)))

    def freeze(self, *, weights: bool = True, thresholds: bool = True) -> None:
        """From now on, hold still what is True here and let what is False learn."""
        frozen = {
            FreezeWeights: checks.flag("weights", weights),
            FreezeThresholds: checks.flag("thresholds", thresholds),
        }
        self._batch.interventions = [Timed(self.tick, verb()) for verb in frozen if frozen[verb]]

    def copy(self) -> "Simulation":
        """An independent simulation in the same state, with the same noise to come."""
        return copy.deepcopy(self, {id(self.network): self.network, id(self.node): self.node})

    def learned(self) -> Network:
        """The network with the weights and thresholds that it has now, as a read-only snapshot."""
        if self.trials not in (None, 1):
            raise SpecError(f"each of the {self.trials} trials learns its own. Leave out `trials`.")
        return read_only(self.network.learned(copy.deepcopy(self._batch.state)))

    def effectors(self, activity: Array) -> FloatArray:
        """The left and right effectors (..., 2) of activity (..., count)."""
        if np.shape(activity)[-1:] != (self.count,):
            raise DataError(
                f"activity has the shape {np.shape(activity)}, not (..., {self.count})."
            )
        return effectors(self.network, activity)

    def _checked(self, inputs: ArrayLike, ticks: tuple[str, ...]) -> Array:
        trials = () if self.trials is None else (self.trials,)
        wanted = ", ".join(map(str, (*trials, *ticks, self.channels)))
        try:
            stimuli = np.asarray(inputs)
        except ValueError:
            raise DataError(f"inputs are ragged, but must have the shape ({wanted}).") from None
        fixed = stimuli.shape[: len(trials)] + stimuli.shape[len(trials) + len(ticks) :]
        if fixed != (*trials, self.channels) or not stimuli.size:
            raise DataError(f"inputs have the shape {stimuli.shape}, but must have ({wanted}).")
        if stimuli.dtype.kind not in "biuf" or not np.isfinite(stimuli).all():
            raise DataError("inputs must all be finite real numbers.")
        return stimuli

    def _advance(self, stimuli: Array) -> Array:
        dtype = np.dtype(np.int8 if self.node.spiking else float)
        values = stimuli.size // self.channels * self.count
        _afford(values * dtype.itemsize, "Pass fewer ticks in each call.")
        activity = self._batch.advance(stimuli if self.trials else stimuli[None])
        if not (self.node.spiking or np.isfinite(activity).all()):
            raise DataError(f"the activity is not finite by tick {self.tick:,}. {DIVERGED}")
        return (activity if self.trials else activity[0]).astype(dtype, copy=False)


def _afford(needed: int, advice: str) -> None:
    if needed > MAX_BYTES:
        raise BudgetError(
            f"this needs {size(needed)}, and the limit is {size(MAX_BYTES)}. {advice}"
        )
