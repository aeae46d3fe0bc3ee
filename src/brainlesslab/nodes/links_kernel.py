"""What the kernels of sparsely linked nodes share. Arrays of lanes are (rows, WIDTH)."""

from typing import Any

from brainlesslab._core.kernels import part
from brainlesslab._core.types import FloatArray
from brainlesslab.nodes.base import Perturbation
from brainlesslab.nodes.lanes import bits, load, spread, store
from brainlesslab.nodes.wiring import Links


@part
def received(links: Links, receiver: int, sent: FloatArray) -> Any:
    """One row of the matrix times the lanes `sent`."""
    total = spread(0)
    for link in range(links.rows[receiver], links.rows[receiver + 1]):
        total = total + links.weights[link] * load(sent, links.columns[link])
    return total


@part
def add_input(by_channel: Links, inputs: FloatArray, shown: FloatArray, drive: FloatArray) -> None:
    """drive += W_input u, from the transpose of W_input and inputs (trials, channels).

    `shown` is room for the inputs as lanes. A channel that is off in every trial would add only
    zeros, so skipping it makes no trial depend on another.
    """
    for trial in range(inputs.shape[0]):
        for channel in range(inputs.shape[1]):
            shown[channel, trial] = inputs[trial, channel]
    for channel in range(inputs.shape[1]):
        sent = load(shown, channel)
        if bits(sent):
            for link in range(by_channel.rows[channel], by_channel.rows[channel + 1]):
                i = by_channel.columns[link]
                store(drive, i, load(drive, i) + by_channel.weights[link] * sent)


@part
def stimulate(perturbation: Perturbation, drive: FloatArray) -> None:
    for i in range(len(perturbation.drive)):
        store(drive, i, load(drive, i) + perturbation.drive[i])
