"""From activity to an answer. This is apart from the network, and changes no spike."""

import numpy as np

from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray
from brainlesslab.nodes.base import Network
from brainlesslab.tasks.base import TIE


def effectors(network: Network, activity: Array) -> FloatArray:
    """(..., 2). Not BLAS, whose rounding would depend on a trial's place in its batch."""
    return np.asarray(
        np.einsum("...u,eu->...e", activity.astype(float, copy=False), network.readout)
    )


def choices(effectors: FloatArray) -> tuple[IntArray, BoolArray]:
    """The strongest of each trial's effectors, the first if several are, and whether several are."""
    margin = TIE * np.abs(effectors).sum(axis=1, keepdims=True)
    strongest = effectors.max(axis=1, keepdims=True) - effectors <= margin
    return strongest.argmax(axis=1), strongest.sum(axis=1) > 1
