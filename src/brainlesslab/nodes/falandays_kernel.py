"""The Falandays step, compiled, for eight trials side by side.

Learning and the next tick's recurrent drive share one pass over the links.
"""

from typing import NamedTuple

import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.nodes.base import WIDTH
from brainlesslab.nodes.lanes import (
    add_product,
    at_least,
    load,
    maximum,
    side_by_side,
    spread,
    store,
)
from brainlesslab.nodes.links_kernel import read_tick, received, write_tick
from brainlesslab.nodes.wiring import Links


class Rules(NamedTuple):
    leak: float
    target_min: float
    eta_weight: float
    eta_target: float


class State(NamedTuple):
    """Arrays of (groups, rows, WIDTH)."""

    weights: FloatArray
    targets: FloatArray
    activation: FloatArray
    spikes: FloatArray  # p
    recurrent: FloatArray  # W p
    heard: FloatArray  # n
    new: FloatArray  # this tick's spikes
    change: FloatArray  # to each weight from a sender in p
    shown: FloatArray  # u


def start(weights: FloatArray, targets: FloatArray, channels: int, trials: int) -> State:
    values = weights, targets, *np.zeros((6, len(targets))), np.zeros(channels)
    return State(*(side_by_side(each, trials) for each in values))


@kernel
def advance(
    links: Links,
    input_links: Links,
    rules: Rules,
    state: State,
    inputs: FloatArray,
    noise: Array,
    raster: Array,
) -> None:
    for g in range(len(state.weights)):
        group = State(
            state.weights[g],
            state.targets[g],
            state.activation[g],
            state.spikes[g],
            state.recurrent[g],
            state.heard[g],
            state.new[g],
            state.change[g],
            state.shown[g],
        )
        trials = slice(g * WIDTH, (g + 1) * WIDTH)
        own_inputs, own_raster = inputs[trials], raster[trials]
        for tick in range(inputs.shape[1]):
            read_tick(own_inputs, tick, group.shown)
            _fire(input_links, rules, group)
            _learn_and_transmit(links, group)
            write_tick(group.spikes, tick, own_raster)


@part
def _fire(input_links: Links, rules: Rules, state: State) -> None:
    for i in range(len(state.targets)):
        target = load(state.targets, i)
        kept = (1 - rules.leak) * load(state.activation, i)
        activation = kept + received(input_links, i, state.shown) + load(state.recurrent, i)
        spike = at_least(activation, 2 * target)
        activation = activation - 2 * target * spike
        error = activation - target
        store(state.activation, i, activation)
        store(state.new, i, spike)
        store(state.change, i, -rules.eta_weight * error / maximum(load(state.heard, i), 1))
        store(state.targets, i, maximum(target + rules.eta_target * error, rules.target_min))


@part
def _learn_and_transmit(links: Links, state: State) -> None:
    for i in range(len(state.targets)):
        change, drive, heard = load(state.change, i), spread(0), spread(0)
        for link in range(links.rows[i], links.rows[i + 1]):
            j = links.senders[link]
            weight = add_product(load(state.weights, link), change, load(state.spikes, j))
            store(state.weights, link, weight)
            sent = load(state.new, j)
            drive, heard = add_product(drive, weight, sent), heard + sent
        store(state.recurrent, i, drive)
        store(state.heard, i, heard)
    for i in range(len(state.targets)):
        store(state.spikes, i, load(state.new, i))
