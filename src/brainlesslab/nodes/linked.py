"""What the networks share that are one sparse matrix, an input matrix and a kernel."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import CompiledStep, Learning, Network, Perturbation, read_only
from brainlesslab.nodes.wiring import Links

UNPERTURBED = Perturbation(np.zeros(0, bool), np.zeros(0))  # which costs a kernel nothing


@attrs.frozen(eq=False, repr=False, slots=False)
class LinkedNetwork(Network):
    """Matrices are [receiver, sender]."""

    links: Links
    w_input: FloatArray
    readout: FloatArray
    perturbation: Perturbation = attrs.field(default=UNPERTURBED, kw_only=True)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "channels", self.w_input.shape[1])
        read_only(self)  # however it was made, since Numba compiles again for writable arrays

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.count} units, {len(self.links.weights)} links)"

    @property
    def count(self) -> int:
        return len(self.w_input)

    @property
    def w(self) -> FloatArray:
        return read_only(self.links.dense())

    @cached_property
    def _by_channel(self) -> Links:
        return read_only(Links.of_dense(self.w_input.T))

    @abstractmethod
    def compiled_step(self, state: Any, learning: Learning) -> CompiledStep: ...

    def advance(self, state: Any, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        return self.compiled_step(state, learning)(inputs, noise, self.count)

    def perturbed(self, perturbation: Perturbation) -> Self:
        return attrs.evolve(self, perturbation=perturbation)

    def wiring(self) -> list[Array]:
        return [*self.links, *super().wiring()]

    def adjacency(self) -> Any:
        return self.links._replace(weights=np.ones(len(self.links.weights))).sparse()
