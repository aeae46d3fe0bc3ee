"""The SORN step, compiled, for eight trials side by side.

STDP, normalisation and the next tick's recurrent drive share one pass over the synapses. Nothing is
divided: a row of W_EE is stored unscaled beside its total, and what meets it is multiplied instead.

Work is cut short in four ways. None changes a sum by a bit, so a trial never depends on the others:

- STDP skips a receiver that is silent in all eight trials.
- The dense matrices skip a sender that is silent in all eight trials.
- Inhibitory units see nearly the same drive, so in order of threshold the active ones are nearly a
  leading run. That run's inhibition is read from a table of running sums.
- With n excitatory units active, only the first `reach[n]` inhibitory units can fire at all.
"""

from typing import NamedTuple

import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import WIDTH, CompiledStep, Perturbation
from brainlesslab.nodes.lanes import (
    at_least,
    bits,
    load,
    maximum,
    select,
    side_by_side,
    spread,
    store,
)
from brainlesslab.nodes.wiring import SornWiring, offsets

FAR = 2.0**200  # a row whose total strays this far from 1 is scaled back, exactly


class Wiring(NamedTuple):
    """Indices are unsigned, which spares a test for negative values at every access."""

    receivers: Array  # of each row of W_EE, in order of length so that loops are predictable
    rows: Array  # row r has the synapses rows[r] to rows[r + 1]
    senders: Array  # of each synapse
    input_starts: Array  # channel c has the links input_starts[c] to input_starts[c + 1]
    input_units: Array
    input_weights: FloatArray
    w_ei: FloatArray
    run_ei: FloatArray  # row k is W_EI y with the first k inhibitory units active
    w_ie: FloatArray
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
    """A batch, as groups of trials."""

    values: FloatArray  # (groups, rows, WIDTH): the arrays of `Group`, one after another
    spikes: Array  # (groups, count)
    rewritten: Array  # (groups, 1): whether weights were written since they were last normalised
    trials: int


class Group(NamedTuple):
    """Row i of W_EE is its stored `weights` over `totals[i]`."""

    totals: FloatArray
    thresholds: FloatArray
    recurrent: FloatArray  # W_EE x, times the totals
    weights: FloatArray
    spikes: Array  # x and y: a byte per unit, with a bit per trial
    rewritten: Array


class Scratch(NamedTuple):
    new: Array  # x' and y'
    inputs: FloatArray
    field: FloatArray  # what the recurrent drive must overcome, besides the threshold
    listed: Array  # the senders to visit


class Stepper:
    """A network laid out for the kernel."""

    def __init__(
        self, network: SornWiring, normalise: bool, perturbation: Perturbation | None
    ) -> None:
        n_e, n_i = network.w_ei.shape
        self.count = n_e + n_i
        receivers, senders, weights = network.synapses
        lengths = np.bincount(receivers, minlength=n_e)
        by_length = lengths.argsort(kind="stable")
        rows = by_length.argsort()[receivers]
        self.order = rows.astype(np.min_scalar_type(n_e)).argsort(kind="stable")
        totals = np.bincount(receivers, weights, n_e)
        totals = np.where(normalise & (totals > 0), totals, 1)
        self.values: FloatArray = np.concatenate(
            [totals, network.threshold_e, np.zeros(n_e), weights[self.order]]
        )
        w_ei, w_ie = (_in_fours(matrix) for matrix in (network.w_ei, network.w_ie))
        run_ei = np.zeros((n_i + 1, len(w_ei)))
        np.cumsum(w_ei.T, axis=0, out=run_ei[1:])
        threshold_i = network.threshold_i.astype(float)
        if perturbation is not None:  # a silenced unit has an infinite obstacle to overcome
            obstacle = np.where(perturbation.silenced, np.inf, -perturbation.drive)
            run_ei[:, :n_e] += obstacle[:n_e]
            threshold_i += obstacle[n_e:]
        channels, input_units = np.nonzero(network.w_input.T)
        fewest_active = threshold_i / (network.w_ie.max(axis=1) * (1 + 1e-9) + 1e-200)
        fewest_from_here = np.minimum.accumulate(fewest_active[::-1])[::-1]
        self.wiring = Wiring(
            by_length.astype(np.uint32),
            offsets(rows, n_e).astype(np.uint64),
            senders[self.order].astype(np.uint32),
            offsets(channels, network.w_input.shape[1]).astype(np.uint64),
            input_units.astype(np.uint32),
            network.w_input[input_units, channels].astype(float),
            w_ei,
            run_ei,
            w_ie,
            threshold_i,
            np.searchsorted(fewest_from_here, np.arange(n_e + 1), side="right"),
        )

    def start(self, trials: int) -> State:
        values = side_by_side(self.values, trials)
        spikes, rewritten = (np.zeros((len(values), n), np.uint8) for n in (self.count, 1))
        return State(values, spikes, rewritten, trials)

    def step(self, state: State, rules: Rules) -> CompiledStep:
        return CompiledStep(_advance, (self.wiring, rules, state), np.int8)


def _in_fours(matrix: FloatArray) -> FloatArray:
    return np.vstack([matrix, np.zeros((-len(matrix) % 4, matrix.shape[1]))])


@kernel
def _group(wiring: Wiring, state: State, g: int) -> Group:
    n, own = len(wiring.receivers), state.values[g]
    return Group(
        own[:n],
        own[n : 2 * n],
        own[2 * n : 3 * n],
        own[3 * n :],
        state.spikes[g],
        state.rewritten[g],
    )


@kernel
def retransmit(wiring: Wiring, state: State) -> None:
    """Work out W_EE x again, after either was written."""
    for g in range(len(state.values)):
        group = _group(wiring, state, g)
        for row in range(len(wiring.receivers)):
            _transmit(wiring, group, group.spikes, row)


@kernel
def _advance(
    wiring: Wiring, rules: Rules, state: State, inputs: FloatArray, noise: Array, raster: Array
) -> None:
    count, channels = raster.shape[2], inputs.shape[2]
    room = np.zeros((channels + count + 4) * WIDTH)
    skip = -np.int64(room.ctypes.data) // 8 % WIDTH
    lanes = room[skip : skip - WIDTH].reshape(-1, WIDTH)
    new, listed = np.empty(count, np.uint8), np.empty(count + 1, np.uint32)
    scratch = Scratch(new, lanes[:channels], lanes[channels:], listed)
    for g in range(len(state.values)):
        group = _group(wiring, state, g)
        trials = slice(g * WIDTH, (g + 1) * WIDTH)
        _run(wiring, rules, group, scratch, inputs[trials], noise[trials], raster[trials])


@part
def _run(
    wiring: Wiring,
    rules: Rules,
    group: Group,
    scratch: Scratch,
    inputs: FloatArray,
    noise: Array,
    raster: Array,
) -> None:
    trials, ticks, count = raster.shape
    old, new, field = group.spikes, scratch.new, scratch.field
    everyone = (1 << trials) - 1  # the last group may have lanes to spare, which stay silent
    for tick in range(ticks):
        for c in range(inputs.shape[2]):
            for lane in range(WIDTH):  # a fixed count, which unrolls
                scratch.inputs[c, lane] = inputs[min(lane, trials - 1), tick, c]
        _inhibit(wiring, old[len(group.totals) :], scratch, everyone)
        _excite(wiring, scratch)
        for trial in range(trials):
            for i in range(noise.shape[2]):
                field[i, trial] -= rules.noise_sd * noise[trial, tick, i]
        for i in range(len(group.totals)):
            threshold = load(group.thresholds, i)
            needed = (threshold + load(field, i)) * load(group.totals, i)
            new[i] = fires = at_least(load(group.recurrent, i), needed) & everyone
            rise, fall = rules.eta_ip * (1 - rules.target_rate), rules.eta_ip * -rules.target_rate
            store(group.thresholds, i, threshold + select(fires, rise, fall))
        _fire_inhibitory(wiring, new if rules.immediate else old, scratch, everyone)
        unnormalised = rules.normalise and group.rewritten[0] != 0
        if unnormalised:
            group.rewritten[0] = 0
        for row in range(len(wiring.receivers)):
            i = wiring.receivers[row]
            if (rules.eta_stdp and old[i] | new[i]) or unnormalised:
                _learn(wiring, rules, group, new, row)
            else:
                _transmit(wiring, group, new, row)
        for i in range(count):
            old[i] = new[i]
        for trial in range(trials):
            own = np.uint8(1 << trial)
            for i in range(count):
                raster[trial, tick, i] = np.uint8(new[i] & own) != 0


@part
def _inhibit(wiring: Wiring, y: Array, scratch: Scratch, everyone: int) -> None:
    """field = W_EI y."""
    run = 0
    while run < len(y) and y[run] == everyone:
        run += 1
    _drive(wiring.w_ei, wiring.run_ei[run], y, _list_active(y, run, scratch), scratch)


@part
def _excite(wiring: Wiring, scratch: Scratch) -> None:
    """field -= W_input u."""
    for c in range(len(scratch.inputs)):
        u = load(scratch.inputs, c)
        if bits(u):
            for link in range(wiring.input_starts[c], wiring.input_starts[c + 1]):
                i, weight = wiring.input_units[link], wiring.input_weights[link]
                store(scratch.field, i, load(scratch.field, i) - weight * u)


@part
def _fire_inhibitory(wiring: Wiring, spikes: Array, scratch: Scratch, everyone: int) -> None:
    x, field = spikes[: wiring.w_ie.shape[1]], scratch.field
    senders, active = _list_active(x, 0, scratch), spread(0)
    for j in scratch.listed[:senders]:
        active = select(x[j], active + 1, active)
    store(field, 0, active)
    reach = 0
    for lane in range(WIDTH):
        reach = max(reach, wiring.reach[int(field[0, lane])])
    _drive(wiring.w_ie[: reach + -reach % 4], None, x, senders, scratch)
    y = scratch.new[len(x) :]
    for k in range(len(y)):
        y[k] = at_least(load(field, k), wiring.threshold_i[k]) & everyone if k < reach else 0


@part
def _list_active(spikes: Array, first: int, scratch: Scratch) -> int:
    senders = np.uint64(0)
    for j in range(np.uint64(first), np.uint64(len(spikes))):
        scratch.listed[senders] = j
        senders += np.uint64(spikes[j] != 0)
    return int(np.int64(senders))


@part
def _drive(
    matrix: FloatArray, base: FloatArray | None, spikes: Array, senders: int, scratch: Scratch
) -> None:
    """field = base + the listed senders' part of matrix @ spikes, four receivers at a time."""
    for i in range(0, len(matrix), 4):
        a = b = c = d = spread(0)
        if base is not None:
            a, b, c, d = a + base[i], b + base[i + 1], c + base[i + 2], d + base[i + 3]
        for n in range(senders):
            j = scratch.listed[n]
            a = select(spikes[j], a + matrix[i, j], a)
            b = select(spikes[j], b + matrix[i + 1, j], b)
            c = select(spikes[j], c + matrix[i + 2, j], c)
            d = select(spikes[j], d + matrix[i + 3, j], d)
        store(scratch.field, i, a)
        store(scratch.field, i + 1, b)
        store(scratch.field, i + 2, c)
        store(scratch.field, i + 3, d)


@part
def _learn(wiring: Wiring, rules: Rules, group: Group, new: Array, row: int) -> None:
    """STDP and normalisation on one row of W_EE, and its part of W_EE x' for the next tick."""
    i, old = wiring.receivers[row], group.spikes
    step = rules.eta_stdp * load(group.totals, i)
    gain, loss = select(new[i], step, 0), select(old[i], step, 0)
    total = drive = spread(0)
    for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
        j, weight = wiring.senders[synapse], load(group.weights, synapse)
        change = select(old[j], gain, 0)
        change = select(new[j], change - loss, change)
        weight = maximum(select(bits(weight), weight + change, weight), 0)  # 0 stays 0: removed
        total = total + weight
        drive = select(new[j], drive + weight, drive)
        store(group.weights, synapse, weight)
    store(group.recurrent, i, drive)
    if rules.normalise:
        store(group.totals, i, total)
        if at_least(total, FAR) | at_least(1 / FAR, total):
            _rescale(wiring, group, row)


@part
def _rescale(wiring: Wiring, group: Group, row: int) -> None:
    i = wiring.receivers[row]
    total = load(group.totals, i)
    factor = select(at_least(total, FAR), 1 / FAR, select(at_least(1 / FAR, total), FAR, 1))
    empty = at_least(0, total)
    store(group.totals, i, select(empty, 1, total * factor))
    store(group.recurrent, i, load(group.recurrent, i) * factor)
    for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
        store(group.weights, synapse, load(group.weights, synapse) * factor)


@part
def _transmit(wiring: Wiring, group: Group, new: Array, row: int) -> None:
    """One row's part of W_EE x' for the next tick."""
    drive = spread(0)
    for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
        drive = select(new[wiring.senders[synapse]], drive + load(group.weights, synapse), drive)
    store(group.recurrent, wiring.receivers[row], drive)
