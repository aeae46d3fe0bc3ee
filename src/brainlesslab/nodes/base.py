"""A node builds a network, and a network advances a batch of trials. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from brainlesslab._core.registry import Component
from brainlesslab._core.types import Array, BoolArray, FloatArray
from brainlesslab.errors import SpecError

WIDTH = 8  # compiled kernels step this many trials at once, so batches come in multiples of it
ACTIVITY = "activity"  # the signal that `advance` returns
LARGE = 10**6  # bounds parameters far from overflow

T = TypeVar("T")


class Learning(NamedTuple):
    """Which kinds of plasticity may act."""

    weights: bool = True
    thresholds: bool = True


class Perturbation(NamedTuple):
    """What lesions and stimulation do to each unit: (count,) each."""

    silenced: BoolArray  # these emit 0
    drive: FloatArray  # added to what each receives


class Footprint(NamedTuple):
    network_bytes: int  # at the peak of building one
    state_bytes: int  # per trial
    noisy: bool = True  # whether it may ask for noise


class CompiledStep(NamedTuple):
    """`kernel(*arguments, inputs, noise, activity)` advances a state and fills in its activity."""

    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    activity_type: type

    def __call__(self, inputs: FloatArray, noise: Array, count: int) -> Array:
        activity: Array = np.empty((*inputs.shape[:2], count), self.activity_type)
        self.kernel(*self.arguments, inputs, noise, activity)
        return activity


class Network(ABC):
    """Fixed wiring. All that changes during a trial lives in a state, so threads can share this.

    Once built, its arrays are read-only: an edit would not reach the states already started from it.
    """

    readout: FloatArray  # (2, count): the left and right effectors, as weights on the activity
    noise_units: int = 0  # standard normal draws wanted per tick
    channels: int | None = None  # if set, other input is refused; kernels check no bounds

    @abstractmethod
    def start(self, trials: int) -> Any:
        """The silent starting state of `trials` independent trials."""

    @abstractmethod
    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        """Step once per tick, changing `state` in place, and return the activity.

        `inputs` is (trials, ticks, channels), `noise` (trials, ticks, noise_units) and the activity
        (trials, ticks, count). A trial must not depend on which others share its batch.
        """

    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep | None:
        """The Numba function behind `advance`, if any, for a closed loop to call without Python."""
        return None

    def read(self, state: Any, signal: str) -> Array:
        """A named part of `state`, as it is after the latest step: (trials, features)."""
        raise SpecError(
            f"{type(self).__name__} has no `read` method, so it has no {signal!r} to give."
        )

    def write(self, state: Any, signal: str, values: Array) -> None:
        """Replace what `read` gives, and anything that was worked out from it, in place."""
        raise SpecError(
            f"{type(self).__name__} has no `write` method, so {signal!r} cannot be set."
        )

    def perturbed(self, perturbation: Perturbation) -> "Network":
        """A network that advances this one's states with some units silenced or driven.

        By default silenced units are set to 0 after each step, through `read` and `write`. Override
        this to allow stimulation, or if a rule must see that 0 within the same step.
        """
        if perturbation.drive.any():
            raise SpecError(f"{type(self).__name__} needs a `perturbed` method to be stimulated.")
        return _Silenced(self, perturbation.silenced)

    def diverged(self, state: Any) -> bool:
        """Whether the state has overflowed in a way that the activity does not show."""
        return False

    def learned(self, state: Any) -> "Network":
        """A network that starts from what the one trial in `state` has learned."""
        raise SpecError(
            f"{type(self).__name__} cannot be developed, as it has no `learned` method. "
            "Set development_trials to 0."
        )

    def wiring(self) -> list[Array]:
        """The arrays that tell this network from another."""
        return list(_arrays(_attributes(self)))

    def adjacency(self) -> Any:
        """(count, count), dense or sparse, non-zero between neighbouring units; None if unknown."""
        return None

    def unit_types(self) -> list[str] | None:
        return None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """NumPy makes the arrays of a copy or a pickle writable again, and this undoes that."""
        recipe = super().__reduce_ex__(protocol)
        being_built = all(array.flags.writeable for array in _arrays(_attributes(self)))
        return recipe if being_built else (_restored, recipe[:3])


class _Silenced(Network):
    def __init__(self, network: Network, silenced: BoolArray) -> None:
        self.network, self.silenced = network, silenced

    def start(self, trials: int) -> Any:
        return self.network.start(trials)

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        ticks = []
        for now in np.arange(inputs.shape[1])[:, None]:
            stepped = self.network.advance(state, inputs.take(now, 1), noise.take(now, 1), learning)
            ticks.append(np.where(self.silenced, 0, stepped))
            kept = np.where(self.silenced, 0, self.network.read(state, ACTIVITY))
            self.network.write(state, ACTIVITY, kept)
        return np.concatenate(ticks, axis=1)


def _restored(create: Callable[..., Network], arguments: tuple[Any, ...], state: Any = None) -> Any:
    network = create(*arguments)
    if state is not None and hasattr(network, "__setstate__"):
        network.__setstate__(state)
    elif state is not None:
        for attributes in state if isinstance(state, tuple) else [state]:  # a pair if it has slots
            for name, value in (attributes or {}).items():
                object.__setattr__(network, name, value)
    return read_only(network)


def read_only(value: T) -> T:
    """`value` itself, with every array in it made read-only."""
    parts: Any = ()
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, Network):
        parts = _attributes(value), value.wiring()
    elif hasattr(value, "tocoo"):  # a SciPy sparse matrix
        parts = [getattr(value, "data", None)]
    elif isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    for part in parts:
        read_only(part)
    return value


def _attributes(network: Network) -> dict[str, Any]:
    fields = getattr(network, "__attrs_attrs__", ())  # attrs keeps these in slots, not in vars
    return vars(network) | {field.name: getattr(network, field.name) for field in fields}


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif hasattr(value, "tocoo"):  # a SciPy sparse matrix
        entries = value.tocoo()
        yield from (entries.row, entries.col, entries.data)
    elif type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item)


class Node(Component, ABC):
    """A controller's parameters."""

    __slots__ = ()
    spiking: ClassVar[bool] = False  # activity is 0 or 1, and is stored as such

    @abstractmethod
    def build(self, count: int, channels: int, rng: np.random.Generator) -> Network:
        """A network of `count` units, drawing only from `rng`."""

    def signals(self, count: int) -> Mapping[str, int] | None:
        """Each signal, and about how many features it has. If None, a network is built and asked."""
        return None

    def footprint(self, count: int, channels: int) -> Footprint:
        """Memory for the budget. This default allows dense matrices, plastic ones too."""
        return Footprint(32 * count * (count + channels), 16 * count * (count + 4))


def built(node: Node, count: int, channels: int, rng: np.random.Generator) -> Network:
    """`node.build`, with what it returns checked and made read-only."""
    network = node.build(count, channels, rng)
    if not isinstance(network, Network):
        raise SpecError(f"{type(node).__name__}.build must return a subclass of Network.")
    if getattr(getattr(network, "readout", None), "shape", None) != (2, count):
        raise SpecError(f"the network of {node.kind} needs a `readout` of shape (2, count).")
    return read_only(network)
