"""Pong's dynamics, compiled. The field is 1,000 wide and 500 high."""

import math

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.tasks.base import World
from brainlesslab.tasks.pong import (
    BALL_SPEED,
    BEARINGS,
    CONTACT_X,
    PADDLE_SPEED,
    PADDLE_X,
    REACH,
    SERVE_X,
    Pong,
)

X, Y, PADDLE, VX, VY, HITS, MISSES, SERVES = range(
    8
)  # columns of the state; then the serves' draws
FLOOR, CEILING = 5.0, 495.0


def start(task: Pong, uniforms: FloatArray) -> World:
    state = np.zeros((len(uniforms), SERVES + task.draws))
    state[:, PADDLE], state[:, SERVES:] = 250, uniforms
    for own in state:
        serve(own)
    return World(look, move, state, np.empty((3, len(state), task.ticks)), len(BEARINGS))


@kernel
def serve(own: FloatArray) -> None:
    draws = SERVES + 2 * int(own[MISSES])
    own[X], own[Y] = SERVE_X, 1 + 498 * own[draws]
    own[VX], own[VY] = -BALL_SPEED, BALL_SPEED if own[draws + 1] < 0.5 else -BALL_SPEED


@kernel
def look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        ahead, above = state[trial, X] - PADDLE_X, state[trial, Y] - state[trial, PADDLE]
        bearing = math.degrees(math.atan2(above, ahead)) if ahead >= 0 else math.inf
        for sensor in range(stimuli.shape[1]):
            stimuli[trial, sensor] = 1.0 if abs(bearing - BEARINGS[sensor]) <= 2 else 0.0


@kernel
def move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        push = PADDLE_SPEED * (effectors[trial, 0] - effectors[trial, 1])
        own[PADDLE] = min(max(own[PADDLE] + push, 50.0), 450.0)
        _fly(own)
        # The ball's x is always a multiple of its speed, so it never skips the line of contact.
        if own[X] == CONTACT_X and abs(own[Y] - own[PADDLE]) <= REACH:
            own[VX] = BALL_SPEED
            own[HITS] += 1
        elif own[X] < 0:
            own[MISSES] += 1
            serve(own)
        for course in (X, Y, PADDLE):
            courses[course, trial, tick] = own[course]


@part
def _fly(own: FloatArray) -> None:
    own[X] += own[VX]
    own[Y] += own[VY]
    if own[Y] <= FLOOR:
        own[Y], own[VY] = FLOOR, BALL_SPEED
    if own[Y] >= CEILING:
        own[Y], own[VY] = CEILING, -BALL_SPEED
    if own[X] >= SERVE_X:
        own[VX] = -BALL_SPEED
