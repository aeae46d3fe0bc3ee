"""The tracking task's dynamics, compiled."""

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.series import cos_degrees, decay
from brainlesslab.tasks.base import World
from brainlesslab.tasks.tracking import BEARINGS, TURN, Tracking

HEADING, STIMULUS, VELOCITY, FLIP_TICKS, ALIGNMENT = range(5)  # columns of the state


def start(task: Tracking, uniforms: FloatArray) -> World:
    state = np.zeros((len(uniforms), 5))
    state[:, [HEADING, STIMULUS]] = 360 * uniforms[:, :2] - 180
    state[:, VELOCITY] = np.where(uniforms[:, 2] < 0.5, 1, -1) * task.stimulus_speed
    state[:, FLIP_TICKS] = task.flip_ticks
    return World(look, move, state, np.empty((2, len(state), task.ticks)), len(BEARINGS))


@part
def _wrapped(angle: float) -> float:
    return float(angle - 360 * np.floor((angle + 180) / 360))


@kernel
def look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        bearing = _wrapped(state[trial, STIMULUS] - state[trial, HEADING])
        for sensor in range(stimuli.shape[1]):
            # Where the way round the back is shorter, it is still too far to be seen.
            off = bearing - BEARINGS[sensor]
            faded = decay(off * off / 10)
            stimuli[trial, sensor] = 1.0 if abs(off) <= 4 else faded


@kernel
def move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        own[HEADING] = _wrapped(own[HEADING] + TURN * (effectors[trial, 0] - effectors[trial, 1]))
        own[STIMULUS] = _wrapped(own[STIMULUS] + own[VELOCITY])
        if (tick + 1) % int(own[FLIP_TICKS]) == 0:
            own[VELOCITY] = -own[VELOCITY]
        own[ALIGNMENT] += cos_degrees(_wrapped(own[STIMULUS] - own[HEADING]))
        courses[0, trial, tick], courses[1, trial, tick] = own[STIMULUS], own[HEADING]
