"""What an intervention does: to the input, to learning, to some units, or to the state."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.registry import Component, Registry
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import option
from brainlesslab.nodes.base import LARGE, Learning, Network, Perturbation
from brainlesslab.protocol import seeds
from brainlesslab.protocol.units import Selection, selection_from

Ceiling = Callable[[int], float | None]  # an ideal observer's score after so many ticks


class Routing(NamedTuple):
    """How the stimulus reaches the network: input c is `gain[c]` times channel `sources[c]`, plus
    `added[c]`.

    Each is one value for all, an array (channels,), or an array (trials, channels).
    """

    gain: Any
    sources: Array | None = None  # None leaves each channel in its place
    added: Array | None = None

    def scaled(self, factor: float) -> "Routing":
        added = None if self.added is None else self.added * factor
        return Routing(self.gain * factor, self.sources, added)

    def received(self, stimuli: Array) -> FloatArray:
        """The inputs for stimuli (trials, ticks, channels)."""
        if self.sources is not None:
            stimuli = np.take_along_axis(stimuli, np.atleast_2d(self.sources)[:, None], axis=2)
        gain = np.atleast_2d(self.gain)[:, None]
        inputs: FloatArray = np.multiply(stimuli, gain, dtype=float, order="C")
        if self.added is not None:
            inputs += np.atleast_2d(self.added)[:, None]
        return inputs


class Subject(Protocol):
    """The network and task that a verb will act on. Each method refuses what they do not have."""

    def require_signal(self, signal: str) -> None: ...

    def require_perturbable(self, driven: bool) -> None: ...

    def units(self, selection: Selection) -> tuple[int, ...]: ...

    def channels(self, chosen: tuple[int | str, ...]) -> tuple[int, ...]: ...


class Verb(Component):
    """What an `Intervention` does. A subclass is a frozen attrs class with a `kind` and its settings.

    It overrides any of `inputs`, `learning`, `perturb` and `act`. `drawn` is what its `draw` gave for
    the trials at hand.
    """

    __slots__ = ()
    lasts: ClassVar[bool] = True  # or else it acts once, and takes no `until`
    needs_donor: ClassVar[bool] = False  # then `drawn(signal)` gives the donors' values

    @property
    def perturbs(self) -> bool:
        return type(self).perturb is not Verb.perturb

    def bound(self, subject: Subject) -> "Verb":
        """This verb for one network, with whatever it names checked and looked up."""
        return self

    def draw(self, trial_seeds: Array, channels: int) -> Array | None:
        """Its random choices, a row for each trial, made from nothing but that trial's 64-bit seed."""
        return None

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        """The routing while it lasts."""
        return routing

    def learning(self, learning: Learning) -> Learning:
        """The plasticity that may act while it lasts."""
        return learning

    def perturb(self, perturbation: Perturbation) -> None:
        """Silence or drive units while it lasts, by changing `perturbation` in place."""

    def act(self, network: Network, state: Any, drawn: Any) -> None:
        """Change the state in place, once, before the step of its tick."""

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        """The ceiling after `seen` ticks, which are more than its own `tick`. None if it is unknown."""
        return before(seen) if type(self).inputs is Verb.inputs else None


@attrs.frozen
class FreezeWeights(Verb):
    """Stop the plasticity of weights."""

    kind = "freeze_weights"

    def learning(self, learning: Learning) -> Learning:
        return learning._replace(weights=False)


@attrs.frozen
class FreezeThresholds(Verb):
    """Stop the plasticity of thresholds."""

    kind = "freeze_thresholds"

    def learning(self, learning: Learning) -> Learning:
        return learning._replace(thresholds=False)


@attrs.frozen
class FreezePlasticity(Verb):
    """Stop all plasticity."""

    kind = "freeze_plasticity"

    def learning(self, learning: Learning) -> Learning:
        return Learning(weights=False, thresholds=False)


@attrs.frozen
class BlindInput(Verb):
    """Set every channel to 0, go included."""

    kind = "blind_input"

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        return routing.scaled(0.0)

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        return before(tick)


@attrs.frozen
class ShuffleInput(Verb):
    """One permutation of the channels for each trial."""

    kind = "shuffle_input"

    def draw(self, trial_seeds: Array, channels: int) -> Array:
        return seeds.children(trial_seeds, channels).argsort(axis=1)

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        added = None if routing.added is None else np.take_along_axis(routing.added, drawn, axis=1)
        return Routing(routing.gain, drawn, added)

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        # Shuffled channels cannot tell left from right, but they can add to a partial view of it,
        # by an amount that is not worked out.
        return before(tick) if before(tick) in (before(0), before(seen)) else None


def _channels(name: str, value: Any) -> tuple[int | str, ...]:
    def channel(name: str, item: Any) -> int | str:
        return item if isinstance(item, str) else checks.whole(name, item)

    return (
        ()
        if isinstance(value, tuple | list) and not value
        else checks.several(name, value, channel)
    )


@attrs.frozen
class Ping(Verb):
    """An input that says nothing of the label, to make a silent memory show (Wolff et al., 2017)."""

    kind = "ping"
    strength: float = option(attrs.NOTHING, "added, before the gain", checks.real, -LARGE, LARGE)
    channels: tuple[int | str, ...] = option(
        (), "names or indices; all but go by default", _channels
    )

    def bound(self, subject: Subject) -> "Ping":
        return attrs.evolve(self, channels=subject.channels(self.channels))

    def draw(self, trial_seeds: Array, channels: int) -> Array:
        return np.tile(
            self.strength * np.isin(range(channels), self.channels), (len(trial_seeds), 1)
        )

    def inputs(self, routing: Routing, drawn: Any) -> Routing:
        return routing._replace(added=drawn if routing.added is None else routing.added + drawn)

    def ceiling(self, before: Ceiling, tick: int, seen: int) -> float | None:
        return before(seen)


@attrs.frozen
class Lesion(Verb):
    """The units emit 0, and every rule and receiver sees that 0."""

    kind = "lesion"
    units: Any = option(attrs.NOTHING, "indices, or Units", selection_from)

    def bound(self, subject: Subject) -> "Lesion":
        subject.require_perturbable(driven=False)
        return attrs.evolve(self, units=subject.units(self.units))

    def perturb(self, perturbation: Perturbation) -> None:
        perturbation.silenced[list(self.units)] = True


@attrs.frozen
class Stimulate(Verb):
    """Add to the units' drive."""

    kind = "stimulate"
    units: Any = option(attrs.NOTHING, "indices, or Units", selection_from)
    strength: float = option(attrs.NOTHING, "added to their drive", checks.real, -LARGE, LARGE)

    def bound(self, subject: Subject) -> "Stimulate":
        subject.require_perturbable(driven=True)
        return attrs.evolve(self, units=subject.units(self.units))

    def perturb(self, perturbation: Perturbation) -> None:
        perturbation.drive[list(self.units)] += self.strength


@attrs.frozen
class Reset(Verb):
    """The signal goes back to the block's starting value."""

    kind = "reset"
    lasts = False
    signal: str = option(attrs.NOTHING, "a part of the state", checks.text)

    def bound(self, subject: Subject) -> "Reset":
        subject.require_signal(self.signal)
        return self

    def act(self, network: Network, state: Any, drawn: Any) -> None:
        trials = len(network.read(state, self.signal))
        starting = np.asarray(network.read(network.start(1), self.signal))
        network.write(state, self.signal, starting.repeat(trials, axis=0))


@attrs.frozen
class Swap(Reset):
    """The signal becomes that of a trial with the same times and another label (Masse et al., 2019)."""

    kind = "swap"
    needs_donor = True

    def act(self, network: Network, state: Any, drawn: Any) -> None:
        network.write(state, self.signal, drawn(self.signal))


VERBS: Registry[Verb] = Registry(
    Verb,
    "brainlesslab.verbs",
    [
        *(FreezeWeights, FreezeThresholds, FreezePlasticity, BlindInput, ShuffleInput),
        *(Ping, Lesion, Stimulate, Reset, Swap),
    ],
)
