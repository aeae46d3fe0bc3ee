"""What the kernels of sparsely linked nodes share. Arrays of lanes are (rows, WIDTH)."""

from typing import Any

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import part
from brainlesslab.nodes.lanes import load, spread
from brainlesslab.nodes.wiring import Links


@part
def received(links: Links, receiver: int, sent: FloatArray) -> Any:
    """One row of the matrix times the lanes `sent`."""
    total = spread(0)
    for link in range(links.rows[receiver], links.rows[receiver + 1]):
        total = total + links.weights[link] * load(sent, links.senders[link])
    return total


@part
def read_tick(inputs: FloatArray, tick: int, lanes: FloatArray) -> None:
    """From (trials, ticks, rows) into lanes."""
    for trial in range(inputs.shape[0]):
        for row in range(inputs.shape[2]):
            lanes[row, trial] = inputs[trial, tick, row]


@part
def write_tick(lanes: FloatArray, tick: int, activity: Array) -> None:
    """From lanes into (trials, ticks, rows)."""
    for trial in range(activity.shape[0]):
        for row in range(activity.shape[2]):
            activity[trial, tick, row] = lanes[row, trial]
