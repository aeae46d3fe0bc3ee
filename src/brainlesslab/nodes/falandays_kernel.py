"""The Falandays step, compiled, for eight trials side by side.

Learning and the next tick's recurrent drive share one pass over the links.
"""

from typing import NamedTuple

import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import WIDTH, Perturbation
from brainlesslab.nodes.lanes import at_least, load, maximum, select, side_by_side, spread, store
from brainlesslab.nodes.links_kernel import add_input, stimulate
from brainlesslab.nodes.wiring import Links


class Rules(NamedTuple):
    leak: float
    target_min: float
    eta_weight: float
    eta_target: float


class State(NamedTuple):
    """For each group of trials."""

    weights: FloatArray
    targets: FloatArray
    activation: FloatArray  # ready for the next tick's input: (1 - leak) a + W p
    settled: FloatArray  # a
    heard: FloatArray  # n
    change: FloatArray  # to each weight from a sender in p
    shown: FloatArray  # u
    spikes: Array  # p: a byte per unit, with a bit per trial
    new: Array  # this tick's spikes
    trials: int


def start(weights: FloatArray, targets: FloatArray, channels: int, trials: int) -> State:
    values = weights, targets, *np.zeros((4, len(targets))), np.zeros(channels)
    silent = np.zeros((2, -(-trials // WIDTH), len(targets)), np.uint8)
    return State._make([*(side_by_side(each, trials) for each in values), *silent, trials])


@kernel
def advance(
    links: Links,
    by_channel: Links,
    perturbation: Perturbation,
    rules: Rules,
    state: State,
    inputs: FloatArray,
    noise: Array,
    raster: Array,
) -> None:
    for g in range(len(state.weights)):
        trials = slice(g * WIDTH, (g + 1) * WIDTH)
        _run(
            links, by_channel, perturbation, rules, _group(state, g), inputs[trials], raster[trials]
        )


@kernel
def retransmit(links: Links, leak: float, state: State) -> None:
    """Work out the next tick's activation again, after a signal was written."""
    for g in range(len(state.weights)):
        group = _group(state, g)
        for i in range(len(group.targets)):
            group.new[i] = group.spikes[i]
            store(group.change, i, spread(0))
            store(group.activation, i, (1 - leak) * load(group.settled, i))
        _learn_and_transmit(links, group)


@kernel
def _group(state: State, g: int) -> State:
    return State(
        state.weights[g],
        state.targets[g],
        state.activation[g],
        state.settled[g],
        state.heard[g],
        state.change[g],
        state.shown[g],
        state.spikes[g],
        state.new[g],
        state.trials,
    )


@part
def _run(
    links: Links,
    by_channel: Links,
    perturbation: Perturbation,
    rules: Rules,
    state: State,
    inputs: FloatArray,
    raster: Array,
) -> None:
    trials, ticks, count = raster.shape
    for tick in range(ticks):
        add_input(by_channel, inputs[:, tick], state.shown, state.activation)
        stimulate(perturbation, state.activation)
        _fire(rules, perturbation.silenced, state)
        _learn_and_transmit(links, state)
        for i in range(count):
            state.spikes[i] = state.new[i]
        for trial in range(trials):
            own = np.uint8(1 << trial)
            for i in range(count):
                raster[trial, tick, i] = np.uint8(state.new[i] & own) != 0


@part
def _fire(rules: Rules, silenced: Array, state: State) -> None:
    for i in range(len(state.targets)):
        activation, target = load(state.activation, i), load(state.targets, i)
        state.new[i] = at_least(activation, 2 * target)
        if len(silenced) and silenced[i]:
            state.new[i] = 0
        fires = state.new[i]
        activation = select(fires, activation - 2 * target, activation)
        error = activation - target
        store(state.settled, i, activation)
        store(state.activation, i, (1 - rules.leak) * activation)
        store(state.change, i, -rules.eta_weight * error / maximum(load(state.heard, i), 1))
        store(state.targets, i, maximum(target + rules.eta_target * error, rules.target_min))


@part
def _learn_and_transmit(links: Links, state: State) -> None:
    for i in range(len(state.targets)):
        change, drive, heard = load(state.change, i), spread(0), spread(0)
        for link in range(links.rows[i], links.rows[i + 1]):
            j, weight = links.columns[link], load(state.weights, link)
            weight = select(state.spikes[j], weight + change, weight)
            store(state.weights, link, weight)
            drive = select(state.new[j], drive + weight, drive)
            heard = select(state.new[j], heard + 1, heard)
        store(state.activation, i, load(state.activation, i) + drive)
        store(state.heard, i, heard)
