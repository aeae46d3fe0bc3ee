"""The echo state network's step, compiled.

The sums over links take eight trials side by side. The tanh takes a trial at a time and its units
side by side, so that a lone trial does not pay for eight.
"""

from typing import NamedTuple

import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.portable_maths import tanh
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import WIDTH, Perturbation
from brainlesslab.nodes.lanes import side_by_side, store
from brainlesslab.nodes.links_kernel import add_input, received, stimulate
from brainlesslab.nodes.wiring import Links


class State(NamedTuple):
    rates: FloatArray  # (groups, count, WIDTH)
    drive: FloatArray  # room for one group's, (count, WIDTH)
    shown: FloatArray  # room for one group's input, (channels, WIDTH)
    trials: int


def start(count: int, channels: int, trials: int) -> State:
    drive, shown = (side_by_side(np.zeros(rows), 1)[0] for rows in (count, channels))
    return State(side_by_side(np.zeros(count), trials), drive, shown, trials)


@kernel
def advance(
    links: Links,
    by_channel: Links,
    perturbation: Perturbation,
    leak: float,
    noise_sd: float,
    state: State,
    inputs: FloatArray,
    noise: Array,
    activity: FloatArray,
) -> None:
    drive = state.drive
    for group in range(len(state.rates)):
        rates, first = state.rates[group], group * WIDTH
        trials = min(WIDTH, len(inputs) - first)
        for tick in range(inputs.shape[1]):
            for i in range(len(rates)):
                store(drive, i, received(links, i, rates))
            add_input(by_channel, inputs[first : first + trials, tick], state.shown, drive)
            stimulate(perturbation, drive)
            for lane in range(trials):
                own = activity[first + lane, tick]
                for i in range(len(own)):
                    own[i] = drive[i, lane]
                _saturate(own, noise_sd, noise[first + lane, tick])
                for i in range(len(own)):
                    own[i] = rates[i, lane] = (1 - leak) * rates[i, lane] + leak * own[i]
                for i in range(len(perturbation.silenced)):
                    if perturbation.silenced[i]:
                        own[i] = rates[i, lane] = 0


@part
def _saturate(drive: FloatArray, noise_sd: float, noise: Array) -> None:
    for i in range(len(noise)):
        drive[i] += noise_sd * noise[i]
    for i in range(len(drive)):
        drive[i] = tanh(drive[i])
