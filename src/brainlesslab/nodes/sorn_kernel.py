"""The SORN step, compiled, for eight trials side by side.

STDP, normalisation and the next tick's recurrent drive share one pass over the synapses. The dense
inhibitory loop is cut short in three ways, none of which changes a sum by a bit, so a trial never
depends on its neighbours:

- A sender that is silent in all eight trials is skipped.
- Inhibitory units see nearly the same drive, so in order of threshold the active ones are nearly a
  leading run. That run's inhibition is read from a table of running sums.
- With n excitatory units active, only the first `reach[n]` inhibitory units can fire at all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.nodes.base import WIDTH, Learning
from brainlesslab.nodes.lanes import (
    add_product,
    at_least,
    bits,
    load,
    maximum,
    side_by_side,
    spread,
    store,
    where_positive,
)
from brainlesslab.nodes.wiring import offsets

if TYPE_CHECKING:
    from brainlesslab.nodes.sorn import SornNetwork

TINY = 1e-300  # stands in for the total of an empty row


class Wiring(NamedTuple):
    """Indices are unsigned, which spares a test for negative values at every access."""

    senders: Array  # of each plastic synapse
    rows: Array  # receiver i has the synapses rows[i] to rows[i + 1]
    onto_e: FloatArray  # [-W_EI, W_input]
    run_onto_e: FloatArray  # row k is -W_EI y with the first k inhibitory units active
    onto_i: FloatArray  # W_IE
    threshold_i: FloatArray
    reach: Array


class Rules(NamedTuple):
    eta_stdp: float
    eta_ip: float
    target_rate: float
    noise_sd: float
    normalise: bool
    immediate: bool


class State(NamedTuple):
    """Arrays of (groups, rows, WIDTH). Row i of W_EE is its stored `weights` times `scales[i]`."""

    weights: FloatArray
    scales: FloatArray
    thresholds: FloatArray
    recurrent: FloatArray  # W_EE x
    activity: FloatArray  # x, y, and then the input


class Scratch(NamedTuple):
    new: FloatArray  # x' and y'
    field: FloatArray  # the drive through fixed weights
    spikes: Array  # for each row of the activity, a bit per trial
    listed: Array  # the senders to visit


class Stepper:
    """A network laid out for the kernel."""

    def __init__(self, network: SornNetwork) -> None:
        self.node = network.node
        self.weights, self.thresholds = network.synapses.weights, network.threshold_e
        self.count, (n_e, n_i) = network.readout.shape[1], network.w_ei.shape
        onto_e = _in_fours(n_e, n_i + network.w_input.shape[1])
        np.negative(network.w_ei, out=onto_e[:n_e, :n_i])
        onto_e[:n_e, n_i:] = network.w_input
        run_onto_e = np.zeros((n_i + 1, len(onto_e)))
        np.cumsum(onto_e.T[:n_i], axis=0, out=run_onto_e[1:])
        onto_i = _in_fours(n_i, n_e)
        onto_i[:n_i] = network.w_ie
        fewest_active = network.threshold_i / (network.w_ie.max(axis=1) * (1 + 1e-9) + 1e-200)
        fewest_from_here = np.minimum.accumulate(fewest_active[::-1])[::-1]
        self.wiring = Wiring(
            network.synapses.senders.astype(np.uint32),
            offsets(network.synapses.receivers, n_e).astype(np.uint64),
            onto_e,
            run_onto_e,
            onto_i,
            network.threshold_i.astype(float),
            np.searchsorted(fewest_from_here, np.arange(n_e + 1), side="right"),
        )

    def start(self, trials: int) -> State:
        n_e = len(self.thresholds)
        silent = np.zeros(n_e + self.wiring.onto_e.shape[1])
        values = self.weights, np.ones(n_e), self.thresholds, silent[:n_e], silent
        return State(*(side_by_side(each, trials) for each in values))

    def advance(self, state: State, inputs: FloatArray, noise: Array, learning: Learning) -> Array:
        node = self.node
        rules = Rules(
            node.eta_stdp * learning.weights,
            node.eta_ip * learning.thresholds,
            node.target_rate,
            node.noise_sd,
            node.normalise,
            node.inhibition == "immediate",
        )
        raster = np.empty((*inputs.shape[:2], self.count), dtype=np.int8)
        _advance(self.wiring, rules, state, inputs, noise, raster)
        return raster


def _in_fours(rows: int, columns: int) -> FloatArray:
    return np.zeros((rows + -rows % 4, columns))


@kernel
def _advance(
    wiring: Wiring, rules: Rules, state: State, inputs: FloatArray, noise: Array, raster: Array
) -> None:
    rows = state.activity.shape[1]
    room = np.empty((2 * rows + 5) * WIDTH)
    skip = -np.int64(room.ctypes.data) // 8 % WIDTH
    lanes = room[skip : skip - WIDTH].reshape(-1, WIDTH)
    scratch = Scratch(
        lanes[:rows], lanes[rows:], np.empty(rows, np.uint8), np.empty(rows + 1, np.uint32)
    )
    for g in range(len(state.weights)):
        group = State(
            state.weights[g],
            state.scales[g],
            state.thresholds[g],
            state.recurrent[g],
            state.activity[g],
        )
        trials = slice(g * WIDTH, (g + 1) * WIDTH)
        _run(wiring, rules, group, scratch, inputs[trials], noise[trials], raster[trials])


@part
def _run(
    wiring: Wiring,
    rules: Rules,
    state: State,
    scratch: Scratch,
    inputs: FloatArray,
    noise: Array,
    raster: Array,
) -> None:
    trials, ticks, count = raster.shape
    old, new, spikes = state.activity, scratch.new, scratch.spikes
    for tick in range(ticks):
        for trial in range(trials):
            for c in range(inputs.shape[2]):
                old[count + c, trial] = inputs[trial, tick, c]
        _drive_excitatory(wiring, state, scratch, trials)
        for trial in range(trials):
            for i in range(noise.shape[2]):
                scratch.field[i, trial] += rules.noise_sd * noise[trial, tick, i]
        for i in range(len(state.thresholds)):
            threshold = load(state.thresholds, i)
            fires = at_least(load(state.recurrent, i) + load(scratch.field, i), threshold)
            store(new, i, fires)
            store(state.thresholds, i, threshold + rules.eta_ip * (fires - rules.target_rate))
        _fire_inhibitory(wiring, new if rules.immediate else old, scratch, trials)
        if rules.eta_stdp:
            _learn_and_transmit(wiring, rules, state, new)
        else:
            _transmit(wiring, state, new)
        for i in range(count):
            store(old, i, load(new, i))
            spikes[i] = bits(load(new, i))
        for trial in range(trials):
            own = np.uint8(1 << trial)
            for i in range(count):
                raster[trial, tick, i] = np.uint8(spikes[i] & own) != 0


@part
def _drive_excitatory(wiring: Wiring, state: State, scratch: Scratch, trials: int) -> None:
    """field = W_input u - W_EI y."""
    senders, everyone, run = state.activity[len(state.thresholds) :], (1 << trials) - 1, 0
    while run < len(wiring.threshold_i) and bits(load(senders, run)) & everyone == everyone:
        run += 1
    for i in range(len(wiring.onto_e)):
        store(scratch.field, i, spread(wiring.run_onto_e[run, i]))
    _add_drive(wiring.onto_e, senders, run, scratch, trials)


@part
def _fire_inhibitory(wiring: Wiring, x: FloatArray, scratch: Scratch, trials: int) -> None:
    n_e, active, most = wiring.onto_i.shape[1], spread(0), 0.0
    for i in range(n_e):
        active = active + load(x, i)
    store(scratch.field, 0, active)
    for trial in range(trials):
        most = max(most, scratch.field[0, trial])
    for k in range(len(wiring.onto_i)):
        store(scratch.field, k, spread(0))
    reach = wiring.reach[int(most)]
    _add_drive(wiring.onto_i[: reach + -reach % 4], x, 0, scratch, trials)
    for k in range(len(wiring.threshold_i)):
        store(scratch.new, n_e + k, at_least(load(scratch.field, k), wiring.threshold_i[k]))


@part
def _add_drive(
    matrix: FloatArray, x: FloatArray, first: int, scratch: Scratch, trials: int
) -> None:
    """field += matrix[:, first:] @ x[first:], four receivers at a time."""
    field, listed, senders = scratch.field, scratch.listed, 0
    for j in range(first, matrix.shape[1]):
        listed[senders] = j
        senders += bits(load(x, j)) & ((1 << trials) - 1) != 0
    for i in range(0, len(matrix), 4):
        a, b, c, d = load(field, i), load(field, i + 1), load(field, i + 2), load(field, i + 3)
        for n in range(senders):
            j = listed[n]
            sent = load(x, j)
            a = add_product(a, matrix[i, j], sent)
            b = add_product(b, matrix[i + 1, j], sent)
            c = add_product(c, matrix[i + 2, j], sent)
            d = add_product(d, matrix[i + 3, j], sent)
        store(field, i, a)
        store(field, i + 1, b)
        store(field, i + 2, c)
        store(field, i + 3, d)


@part
def _learn_and_transmit(wiring: Wiring, rules: Rules, state: State, new: FloatArray) -> None:
    """STDP, normalisation, and W_EE x' for the next tick."""
    old, weights = state.activity, state.weights
    for i in range(len(state.scales)):
        scale = load(state.scales, i)
        gain, loss = rules.eta_stdp * load(new, i), -rules.eta_stdp * load(old, i)
        total = drive = spread(0)
        for synapse in range(wiring.rows[i], wiring.rows[i + 1]):
            j = wiring.senders[synapse]
            sent, weight = load(new, j), load(weights, synapse)
            change = add_product(gain * load(old, j), loss, sent)
            weight = where_positive(weight, maximum(weight * scale + change, 0))
            store(weights, synapse, weight)
            total = total + weight
            drive = add_product(drive, weight, sent)
        if rules.normalise:
            scale = 1 / maximum(total, TINY)
            store(state.scales, i, scale)
        store(state.recurrent, i, drive * scale)


@part
def _transmit(wiring: Wiring, state: State, new: FloatArray) -> None:
    """W_EE x' for the next tick."""
    for i in range(len(state.scales)):
        drive = spread(0)
        for synapse in range(wiring.rows[i], wiring.rows[i + 1]):
            drive = add_product(
                drive, load(state.weights, synapse), load(new, wiring.senders[synapse])
            )
        store(state.recurrent, i, drive * load(state.scales, i))
