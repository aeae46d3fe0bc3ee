"""Looking up the signals, units and channels that an intervention names."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import IntArray
from brainlesslab.errors import SpecError, unknown_name
from brainlesslab.nodes.base import ACTIVITY, Network, Perturbation
from brainlesslab.nodes.signals import read, readable
from brainlesslab.protocol import seeds
from brainlesslab.protocol.units import Selection, Units


@attrs.frozen(eq=False, slots=False)
class NetworkSubject:
    """One network, which is built only if a question needs it."""

    name: str
    count: int
    declared: Mapping[str, int] | None  # its signals, if its node says
    build: Callable[[], Network]
    channel_names: Sequence[str]
    has_go: bool
    seed: tuple[int, ...]  # of its random units
    ranking: Callable[[str], IntArray]  # its units at a point, the most informative first

    @cached_property
    def network(self) -> Network:
        return self.build()

    def signals(self, asked: Sequence[str] = ()) -> dict[str, int]:
        """The width of each signal that can be decoded. Refuses any `asked` that is not one."""
        widths = {ACTIVITY: self.count} | dict(self.declared or {})
        if self.declared is None and set(asked) - {ACTIVITY}:
            widths |= readable(self.network, asked)
        if unknown := [signal for signal in asked if signal not in widths]:
            raise SpecError(unknown_name(f"signal of {self.name}", unknown[0], widths))
        return widths

    def require_signal(self, signal: str) -> None:
        """One that can be written too."""
        self.signals([signal])
        if not self.declared:
            state = self.network.start(1)
            self.network.write(state, signal, read(self.network, state, signal, 1).copy())

    def require_perturbable(self, driven: bool) -> None:
        if not self.declared and type(self.network).perturbed is Network.perturbed:
            self.network.perturbed(
                Perturbation(np.zeros(self.count, bool), np.full(self.count, driven))
            )
            self.require_signal(ACTIVITY)

    def channels(self, chosen: tuple[int | str, ...]) -> tuple[int, ...]:
        names = list(self.channel_names)
        found = [
            names.index(checks.choice("channel", each, names))
            if isinstance(each, str)
            else checks.whole("a channel", each, 0, len(names) - 1)
            for each in chosen
        ]
        return tuple(found or range(len(names) - self.has_go))

    def units(self, selection: Selection) -> tuple[int, ...]:
        if not isinstance(selection, Units):
            return tuple(checks.whole("a unit", each, 0, self.count - 1) for each in selection)
        candidates = self._candidates(selection)
        if (selection.count or 0) > len(candidates):
            raise SpecError(
                f"{selection} units were asked for, but this {self.name} has {len(candidates)}."
            )
        return tuple(candidates[: selection.count].tolist())

    def _candidates(self, selection: Units) -> IntArray:
        """In the order of choosing, so that a smaller count takes some of a larger one's units."""
        if selection.choice == "decoded":
            return self.ranking(selection.point)
        order = seeds.generator(*self.seed).permutation(self.count)
        if selection.choice == "random":
            return order
        if selection.choice == "input":
            if not hasattr(self.network, "w_input"):
                raise SpecError(f"{self.name} has no `w_input` to tell its input units. List them.")
            driven = (self.network.w_input[:, list(self.channels(()))] != 0).any(axis=1)
            return order[np.isin(order, np.flatnonzero(driven))]
        types = np.array(self.network.unit_types() or [""] * self.count)
        if not len(own := order.compress(types[order] == selection.choice[0].upper())):
            raise SpecError(
                f'this {self.name} has no {selection.choice} units. Choose "input", "random" or '
                '"decoded" ones, or list them.'
            )
        return own
