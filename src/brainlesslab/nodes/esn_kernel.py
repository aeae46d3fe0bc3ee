"""The echo state network's step, compiled, for eight trials side by side."""

from typing import NamedTuple

import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.nodes.base import WIDTH
from brainlesslab.nodes.lanes import load, side_by_side, store
from brainlesslab.nodes.links_kernel import read_tick, received, write_tick
from brainlesslab.nodes.wiring import Links
from brainlesslab.series import tanh


class State(NamedTuple):
    rates: FloatArray  # (groups, count, WIDTH)
    drive: FloatArray  # room for one group's, (count * WIDTH,)
    shown: FloatArray  # room for one group's input, (channels, WIDTH)


def start(count: int, channels: int, trials: int) -> State:
    return State(
        side_by_side(np.zeros(count), trials),
        side_by_side(np.zeros(count), 1)[0].ravel(),
        side_by_side(np.zeros(channels), 1)[0],
    )


@kernel
def advance(
    links: Links,
    input_links: Links,
    leak: float,
    noise_sd: float,
    state: State,
    inputs: FloatArray,
    noise: Array,
    activity: FloatArray,
) -> None:
    drive, shown = state.drive.reshape(-1, WIDTH), state.shown
    for group in range(len(state.rates)):
        rates, trials = state.rates[group], slice(group * WIDTH, (group + 1) * WIDTH)
        own_inputs, own_noise, own_activity = inputs[trials], noise[trials], activity[trials]
        for tick in range(inputs.shape[1]):
            read_tick(own_inputs, tick, shown)
            read_tick(own_noise, tick, drive)
            for i in range(len(rates)):
                total = received(links, i, rates) + received(input_links, i, shown)
                store(drive, i, total + noise_sd * load(drive, i) if noise_sd else total)
            _saturate(state.drive)
            for i in range(len(rates)):
                store(rates, i, (1 - leak) * load(rates, i) + leak * load(drive, i))
            write_tick(rates, tick, own_activity)


@part
def _saturate(drive: FloatArray) -> None:
    for n in range(len(drive)):
        drive[n] = tanh(drive[n])
