"""Stepping a network by hand, for experiments that are not made of trials."""

import copy
import math
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.data.columns import finite_array
from brainlesslab.errors import BudgetError, DataError, SpecError
from brainlesslab.nodes.base import ACTIVITY, LARGE, WIDTH, Network, Node, built, read_only
from brainlesslab.protocol import seeds
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import MAX_SEED, Intervention, NodeSpec, interventions_from
from brainlesslab.protocol.verbs import FreezeThresholds, FreezeWeights
from brainlesslab.simulate.batch import DIVERGED, Batch, Timed
from brainlesslab.simulate.readout import Readout
from brainlesslab.simulate.run_block import wiring_id
from brainlesslab.simulate.subject import NetworkSubject

MAX_BYTES = 8 * 2**30  # for a network with its states, and for the activity of one call
FIXED = ("node", "channels", "count", "seed", "trials", "input_gain", "network")


class Simulation:
    """A network and its running state, advanced by the same steps that `execute` uses.

    The settings and the arrays of `network` are read-only. Change the state with `write`.

    Parameters
    ----------
    node : str, NodeSpec, Node or Network
        What to build, or a network to start from, such as `result.network(0)` or `learned()`.
    channels : int
        Of the input. A built-in network knows its own.
    count : int, optional
        Units; 200 by default.
    seed : int
        The wiring and noise are those of block 0 of a plan with this `root_seed`.
    trials : int, optional
        That many copies run side by side, and inputs, activity and signals gain a first axis.
    input_gain : float

    Examples
    --------
    >>> simulation = Simulation("sorn", channels=2)
    >>> spikes = simulation.run(np.ones((50, 2)))
    >>> thresholds = simulation.read("thresholds")
    """

    def __init__(
        self,
        node: Any,
        *,
        channels: int | None = None,
        count: int | None = None,
        seed: int = 0,
        trials: int | None = None,
        input_gain: float = 1.0,
    ) -> None:
        given = node if isinstance(node, Network) else None
        if given:
            channels = _agreed("channels", channels, given.channels)
            count = _agreed("count", count, given.readout.shape[1])
            self.node = node if isinstance(node := getattr(given, "node", None), Node) else None
        else:
            self.node = (node if isinstance(node, NodeSpec) else NodeSpec(node)).definition
        self.channels = checks.whole("channels", channels, 1, 10**15)
        self.count = checks.whole("count", 200 if count is None else count, 1, 10**15)
        self.seed = checks.whole("seed", seed, 0, MAX_SEED)
        self.trials = checks.optional("trials", trials, checks.whole, 1)
        self.input_gain = checks.real("input_gain", input_gain, -LARGE, LARGE)
        if self.node:
            footprint = self.node.footprint(self.count, self.channels)
            _afford(
                footprint.network_bytes + ((self.trials or 1) + WIDTH) * footprint.state_bytes,
                "Use fewer units or trials.",
            )
        rng = seeds.generator(self.seed, Stream.WIRING, 0, 0)
        self.network = (
            read_only(given)
            if given
            else built(cast(Node, self.node), self.count, self.channels, rng)
        )
        self.reset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FIXED and name in vars(self):
            raise AttributeError(
                f"`{name}` is fixed, as the running state was made from it. Make a new Simulation, "
                "with a node of your own if you want other wiring."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Simulation({self._kind}, {self.count:,} units, at tick {self.tick:,})"

    @property
    def tick(self) -> int:
        """Ticks since the start or the last reset."""
        return self._batch.tick

    @property
    def _kind(self) -> str:
        return self.node.kind if self.node else type(self.network).__name__

    @property
    def _subject(self) -> NetworkSubject:
        declared = self.node.signals(self.count) if self.node else None
        names, seed = [str(k) for k in range(self.channels)], (self.seed, Stream.UNITS, 0)
        return NetworkSubject(
            self._kind, self.count, declared, lambda: self.network, names, False, seed, _no_ranking
        )

    def reset(self) -> None:
        """Go back to tick 0: silent, with nothing learned and no interventions."""
        noise_seeds = seeds.trial_seeds(self.seed, Stream.NOISE, 0, np.arange(self.trials or 1))
        self._batch = Batch(
            self.network,
            noise_seeds,
            self.input_gain,
            spiking=bool(self.node and self.node.spiking),
        )
        self._frozen: list[Timed] = []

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
        others = [
            each for each in self._batch.interventions if not any(each is x for x in self._frozen)
        ]
        self._frozen = [Timed(self.tick, verb()) for verb in frozen if frozen[verb]]
        self._batch.interventions = [*others, *self._frozen]

    def read(self, signal: str) -> Array:
        """A copy of a signal, such as "thresholds", as it is now: (features,)."""
        self._subject.signals([checks.text("signal", signal)])
        values = np.array(self._batch.read(signal))
        return values if self.trials else np.asarray(values[0])

    def write(self, signal: str, values: ArrayLike) -> None:
        """Replace a signal. The next step follows the equations from these values.

        `values` has the shape that `read` gives, or one that NumPy broadcasts to it.
        """
        self._subject.require_signal(checks.text("signal", signal))
        now, new = self._batch.read(signal), finite_array(signal, values)
        if signal == ACTIVITY and self._batch.spiking and not np.isin(new, (0, 1)).all():
            raise DataError(f"the activity of {self._kind} must be 0 or 1.")
        try:
            new = np.broadcast_to(new, now.shape)
        except ValueError:
            shape = now.shape if self.trials else now.shape[1:]
            raise DataError(f"{signal} has the shape {shape}, not {new.shape}.") from None
        self.network.write(self._batch.state, signal, new.copy())

    def intervene(
        self, intervention: Intervention | str, *, donor: "Simulation | None" = None
    ) -> None:
        """Apply an intervention. Its ticks are this simulation's, and tick 0 means now.

        Parameters
        ----------
        intervention : Intervention or str
        donor : Simulation, optional
            For "swap", which is made now: the same network after other input.
        """
        [own] = interventions_from("intervention", [intervention])
        tick, until = own.tick or self.tick, math.inf if own.until is None else own.until
        if isinstance(tick, str) or isinstance(until, str):
            raise SpecError("a Simulation has no task, and so no points. Give ticks as numbers.")
        if not self.tick <= tick < until:
            raise SpecError(f"{own} is in the past: this simulation is at tick {self.tick:,}.")
        verb = own.definition.bound(self._subject)
        ids = np.arange(self.trials or 1)
        drawn = verb.draw(seeds.trial_seeds(self.seed, Stream.INTERVENTION, 0, ids), self.channels)
        if verb.needs_donor:
            if (
                tick > self.tick
                or not isinstance(donor, Simulation)
                or wiring_id(donor.network) != wiring_id(self.network)
            ):
                raise SpecError(
                    f"{own.verb} is made at once, from a simulation of the same network. Run a "
                    "`copy()` on other input, and pass it as `donor`."
                )
            drawn = partial(self._donated, donor)
        if tick == self.tick and not verb.lasts:
            verb.act(self.network, self._batch.state, drawn)
        else:
            self._batch.interventions = [
                *self._batch.interventions,
                Timed(tick, verb, drawn, until),
            ]

    def _donated(self, donor: "Simulation", signal: str) -> Array:
        if donor.trials != self.trials:
            raise SpecError(f"the donor has trials={donor.trials}, and must have {self.trials}.")
        return np.array(donor._batch.read(signal))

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
        return Readout(self.network.readout).effectors(activity)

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
        dtype = np.dtype(np.int8 if self._batch.spiking else float)
        values = stimuli.size // self.channels * self.count
        _afford(values * dtype.itemsize, "Pass fewer ticks in each call.")
        activity = self._batch.advance(stimuli if self.trials else stimuli[None])
        if not (self._batch.spiking or np.isfinite(activity).all()):
            raise DataError(f"the activity is not finite by tick {self.tick:,}. {DIVERGED}")
        return (activity if self.trials else activity[0]).astype(dtype, copy=False)


def _agreed(name: str, given: int | None, own: int | None) -> int | None:
    if None not in (given, own) and given != own:
        raise SpecError(f"{name} is {given}, but the network has {own}. Leave it out.")
    return given if own is None else own


def _no_ranking(point: str) -> NoReturn:
    raise SpecError("a Simulation has no task, and so no decoded units. List the units.")


def _afford(needed: int, advice: str) -> None:
    if needed > MAX_BYTES:
        raise BudgetError(
            f"this needs {size(needed)}, and the limit is {size(MAX_BYTES)}. {advice}"
        )
