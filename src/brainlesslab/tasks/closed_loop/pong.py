import math
from collections.abc import Mapping

import attrs
import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.checks import option, whole
from brainlesslab.tasks.base import Policy, Respond, World
from brainlesslab.tasks.closed_loop.task import ClosedLoopTask, Reflex, steer

BEARINGS = np.arange(-90.0, 91, 4)  # of the sensors, in degrees; positive is up
BALL_SPEED = 5.0  # per tick, along each axis
PADDLE_SPEED = 100.0  # per tick, with one effector fully on
PADDLE_X, CONTACT_X, SERVE_X = 100.0, 115.0, 995.0
REACH = 65.0  # from the paddle's centre to the centre of a ball that it just hits
SERVE_TICKS = 200  # from a serve to its miss

# Columns of the state, which the serves' draws follow.
X, Y, PADDLE, VX, VY, WARMUP, HITS, MISSES, SERVED, SERVES = range(10)
FLOOR, CEILING = 5.0, 495.0


@attrs.frozen(kw_only=True)
class Pong(ClosedLoopTask):
    """Move a paddle to return a bouncing ball, seeing only the ball's bearing.

    The field is 1,000 wide and 500 high. The score is hits / (hits + misses), or 0 with neither.
    """

    kind = "pong"
    channel_names = tuple(f"bearing {bearing:+.0f}" for bearing in BEARINGS)

    ticks: int = option(7200, "length of a trial", whole, 1)

    @property
    def horizon(self) -> int:
        return self.ticks

    @property
    def draws(self) -> int:
        """A height and a direction for each serve that there could be."""
        return 2 * (self.ticks // SERVE_TICKS + 1)

    @property
    def longest_warmup(self) -> int:
        return self.ticks - 1

    def play(self, uniforms: FloatArray, respond: Respond, warmup: int = 0) -> dict[str, Array]:
        world = _start(self, uniforms, warmup)
        respond.inhabit(world)
        hits, misses = world.state[:, HITS], world.state[:, MISSES]
        courses = dict(zip(("ball_x", "ball_y", "paddle"), world.courses, strict=True))
        return {
            "score": hits / np.maximum(hits + misses, 1),
            "hits": hits,
            "misses": misses,
        } | courses

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": Reflex(_follow_ball), **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        x, y = courses["ball_x"], courses["ball_y"]
        served = np.diff(x, prepend=x[0]) > BALL_SPEED
        ax.plot(np.where(served, np.nan, y), color="#AAAAAA", linewidth=0.8, label="ball")
        ax.plot(courses["paddle"], linewidth=0.8, label="paddle")
        arrivals = np.flatnonzero(x[:-1] == CONTACT_X)
        hit = x[arrivals + 1] > CONTACT_X
        for name, ticks, marker in ("hit", arrivals[hit], "o"), ("miss", arrivals[~hit], "x"):
            ax.plot(ticks, y[ticks], marker, markersize=5, label=name)
        ax.set(xlabel="tick", ylabel="height", ylim=(-10, 510))


def _start(task: Pong, uniforms: FloatArray, warmup: int) -> World:
    state = np.zeros((len(uniforms), SERVES + task.draws))
    state[:, PADDLE], state[:, WARMUP], state[:, SERVES:] = 250, warmup, uniforms
    for own in state:
        _serve(own)
    return World(_look, _move, state, np.empty((3, len(state), task.ticks)), len(BEARINGS))


@kernel
def _serve(own: FloatArray) -> None:
    draws = SERVES + 2 * int(own[SERVED])
    own[SERVED] += 1
    own[X], own[Y] = SERVE_X, 1 + 498 * own[draws]
    own[VX], own[VY] = -BALL_SPEED, BALL_SPEED if own[draws + 1] < 0.5 else -BALL_SPEED


@kernel
def _look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        ahead, above = state[trial, X] - PADDLE_X, state[trial, Y] - state[trial, PADDLE]
        bearing = math.degrees(math.atan2(above, ahead)) if ahead >= 0 else math.inf
        for sensor in range(stimuli.shape[1]):
            stimuli[trial, sensor] = 1.0 if abs(bearing - BEARINGS[sensor]) <= 2 else 0.0


@kernel
def _move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        push = PADDLE_SPEED * (effectors[trial, 0] - effectors[trial, 1])
        own[PADDLE] = min(max(own[PADDLE] + push, 50.0), 450.0)
        _fly(own)
        # The ball's x is always a multiple of its speed, so it never skips the line of contact.
        if own[X] == CONTACT_X and abs(own[Y] - own[PADDLE]) <= REACH:
            own[VX] = BALL_SPEED
            own[HITS] += tick >= own[WARMUP]
        elif own[X] < 0:
            own[MISSES] += tick >= own[WARMUP]
            _serve(own)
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


@kernel
def _follow_ball(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Move to the side on which the ball is seen, at twice its speed."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            bearing = 0.0
            for sensor in range(len(BEARINGS)):
                bearing += inputs[trial, tick, sensor] * BEARINGS[sensor]
            steer(effectors[trial, tick], np.sign(bearing) * 2 * BALL_SPEED / PADDLE_SPEED)
