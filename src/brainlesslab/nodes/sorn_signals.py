"""Reading and writing a SORN's signals, which its kernel holds as lanes, bits and unscaled rows."""

import numpy as np

from brainlesslab._core.kernels import kernel
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY, WIDTH
from brainlesslab.nodes.lanes import bits, by_trial, load, overwrite, select, store
from brainlesslab.nodes.sorn_kernel import State, Stepper, Wiring, retransmit


def read(stepper: Stepper, state: State, signal: str) -> Array:
    if signal != "weights":
        return by_trial(_lanes(stepper, state, signal), state.trials)
    weights = np.empty((state.trials, len(stepper.order)))
    _read_weights(stepper.wiring, stepper.order, state.values, weights)
    return weights


def write(stepper: Stepper, state: State, signal: str, values: Array) -> None:
    if signal != "weights":
        overwrite(_lanes(stepper, state, signal), values)
    elif values.shape != (state.trials, len(stepper.order)) or values.min(initial=0) < 0:
        raise DataError("a SORN's weights need one value for each trial and synapse, none below 0.")
    else:
        _write_weights(
            stepper.wiring, stepper.order, state.values, np.array(values, float, copy=None)
        )
        state.rewritten[:] = 1
    retransmit(stepper.wiring, state)


def _lanes(stepper: Stepper, state: State, signal: str) -> Array:
    n_e = len(stepper.wiring.receivers)
    return {ACTIVITY: state.spikes, "thresholds": state.values[:, n_e : 2 * n_e]}[signal]


@kernel
def _read_weights(wiring: Wiring, order: IntArray, values: FloatArray, weights: FloatArray) -> None:
    n, lanes = len(wiring.receivers), np.empty((len(order), WIDTH))
    for g in range(len(values)):
        totals, stored = values[g, :n], values[g, 3 * n :]
        for row in range(n):
            total = load(totals, wiring.receivers[row])
            for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
                store(lanes, order[synapse], load(stored, synapse) / total)
        for lane, own in enumerate(weights[g * WIDTH : (g + 1) * WIDTH]):
            for synapse in range(len(own)):
                own[synapse] = lanes[synapse, lane]


@kernel
def _write_weights(
    wiring: Wiring, order: IntArray, values: FloatArray, weights: FloatArray
) -> None:
    """A row that reads as it is to be written is left alone, or its rounding would change."""
    n, lanes = len(wiring.receivers), np.zeros((len(order), WIDTH))
    for g in range(len(values)):
        totals, stored = values[g, :n], values[g, 3 * n :]
        for lane, own in enumerate(weights[g * WIDTH : (g + 1) * WIDTH]):
            for synapse in range(len(own)):
                lanes[synapse, lane] = own[synapse]
        for row in range(n):
            total, changed = load(totals, wiring.receivers[row]), 0
            for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
                changed |= bits(load(lanes, order[synapse]) - load(stored, synapse) / total)
            for synapse in range(wiring.rows[row], wiring.rows[row + 1]):
                new = select(changed, load(lanes, order[synapse]), load(stored, synapse))
                store(stored, synapse, new)
            store(totals, wiring.receivers[row], select(changed, 1, total))
