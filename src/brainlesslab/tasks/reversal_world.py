"""The reversal task's rounds, compiled."""

import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import kernel
from brainlesslab.tasks.base import TIE, World
from brainlesslab.tasks.reversal_adaptation import (
    CHOSEN,
    CORRECT,
    CUE,
    FEEDBACK,
    GO,
    INCORRECT,
    ReversalAdaptation,
)

# Columns of the state. From ROUNDS on, each round has its cue, wanted side and chosen side (0 is left).
GO_AT, FEEDBACK_AT, END_AT, VISIBLE, ROUND, PHASE, LEFT_SUM, RIGHT_SUM, ROUNDS = range(9)


def start(task: ReversalAdaptation, cues: Array, wanted: Array) -> World:
    state = np.zeros((len(cues), ROUNDS + 3 * task.rounds))
    state[:, :VISIBLE] = np.cumsum([task.cue_ticks, task.response_ticks, task.feedback_ticks])
    state[:, VISIBLE] = task.feedback_mode == "visible"
    state[:, ROUNDS::3], state[:, ROUNDS + 1 :: 3] = cues, wanted
    return World(
        look, move, state, np.empty((0, len(state), task.horizon)), len(task.channel_names)
    )


def chosen(world: World) -> Array:
    return world.state[:, ROUNDS + 2 :: 3]


@kernel
def look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        own, shown = state[trial], stimuli[trial]
        at = ROUNDS + 3 * int(own[ROUND])
        cue, wanted, side = int(own[at]), int(own[at + 1]), int(own[at + 2])
        for channel in range(len(shown)):
            shown[channel] = 0
        if own[PHASE] < own[FEEDBACK_AT]:
            shown[CUE + cue], shown[GO] = 1, own[PHASE] >= own[GO_AT]
        elif own[VISIBLE]:
            shown[FEEDBACK] = shown[CHOSEN + side] = 1
            shown[CORRECT if side == wanted else INCORRECT] = 1


@kernel
def move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        if own[GO_AT] <= own[PHASE] < own[FEEDBACK_AT]:
            left = own[LEFT_SUM] = own[LEFT_SUM] + effectors[trial, 0]
            right = own[RIGHT_SUM] = own[RIGHT_SUM] + effectors[trial, 1]
            own[ROUNDS + 3 * int(own[ROUND]) + 2] = right - left > TIE * (abs(left) + abs(right))
        own[PHASE] += 1
        if own[PHASE] == own[END_AT]:
            own[PHASE] = own[LEFT_SUM] = own[RIGHT_SUM] = 0
            own[ROUND] += 1
