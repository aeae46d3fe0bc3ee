"""Reading and writing a SORN's signals, which its kernel holds as lanes, bits and unscaled rows."""

import numpy as np

from brainlesslab._core.kernels import kernel
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY, WIDTH
from brainlesslab.nodes.lanes import by_trial, overwrite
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
    first = 3 * len(wiring.receivers)
    for trial in range(len(weights)):
        own, into = values[trial // WIDTH, :, trial % WIDTH], weights[trial]
        for row, receiver in enumerate(wiring.receivers):
            start, stop = np.int64(wiring.rows[row]), np.int64(wiring.rows[row + 1])
            if start < stop:
                stored, place = own[first + start : first + stop], into[order[start] :]
                for k in range(stop - start):
                    place[k] = stored[k] / own[receiver]


@kernel
def _write_weights(
    wiring: Wiring, order: IntArray, values: FloatArray, weights: FloatArray
) -> None:
    """A row that reads as it is to be written is left alone, or its rounding would change."""
    first = 3 * len(wiring.receivers)
    for trial in range(len(weights)):
        own, new = values[trial // WIDTH, :, trial % WIDTH], weights[trial]
        for row, receiver in enumerate(wiring.receivers):
            start, stop = np.int64(wiring.rows[row]), np.int64(wiring.rows[row + 1])
            same = start
            while same < stop and own[first + same] / own[receiver] == new[order[same]]:
                same += 1
            if same < stop:
                own[receiver] = 1
                for synapse in range(start, stop):
                    own[first + synapse] = new[order[synapse]]
