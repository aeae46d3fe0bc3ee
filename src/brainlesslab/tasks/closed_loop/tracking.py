from collections.abc import Mapping

import attrs
import numpy as np

from brainlesslab._core.kernels import kernel
from brainlesslab._core.portable_maths import cos_degrees, decay
from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.checks import option, real, whole
from brainlesslab.tasks.base import Policy, Respond, World
from brainlesslab.tasks.closed_loop.task import ClosedLoopTask, Reflex, steer, wrapped

# Angles are in degrees, and positive to the left.
EYES = {"left": 30, "right": -30}
SENSORS = range(-60, 61, 4)
BEARINGS = np.array([eye + sensor for eye in EYES.values() for sensor in SENSORS], dtype=float)
FAINTEST = 1e-3  # the total reading below which the oracle has lost sight
TURN = 10.0  # per tick, with one effector fully on

HEADING, STIMULUS, VELOCITY, FLIP_TICKS, WARMUP, ALIGNMENT = range(6)  # columns of the state


@attrs.frozen(kw_only=True)
class Tracking(ClosedLoopTask):
    """Turn to keep facing a stimulus that circles and now and then reverses.

    The score is the mean cosine of the angle between heading and stimulus.
    """

    kind = "tracking"
    channel_names = tuple(f"{eye} eye {sensor:+d}" for eye in EYES for sensor in SENSORS)
    score_range = (-1.0, 1.0)

    ticks: int = option(2000, "length of a trial", whole, 1)
    stimulus_speed: float = option(1.0, "degrees per tick", real, 0, 180)
    flip_ticks: int = option(720, "ticks between reversals of the stimulus", whole, 1, 10**15)

    @property
    def horizon(self) -> int:
        return self.ticks

    @property
    def draws(self) -> int:
        return 3

    @property
    def longest_warmup(self) -> int:
        return self.ticks - 1

    def play(self, uniforms: FloatArray, respond: Respond, warmup: int = 0) -> dict[str, Array]:
        world = _start(self, uniforms, warmup)
        respond.inhabit(world)
        stimulus, heading = world.courses
        score = world.state[:, ALIGNMENT] / (self.ticks - warmup)
        return {"score": score, "stimulus": stimulus, "heading": heading}

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": Reflex(_face_stimulus), **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        for name, angles in courses.items():
            wraps = np.abs(np.diff(angles, prepend=angles[0])) > 180
            ax.plot(np.where(wraps, np.nan, angles), linewidth=1.2, label=name)
        ax.set(xlabel="tick", ylabel="angle (degrees)", yticks=range(-180, 181, 90))


def _start(task: Tracking, uniforms: FloatArray, warmup: int) -> World:
    state = np.zeros((len(uniforms), 6))
    state[:, [HEADING, STIMULUS]] = 360 * uniforms[:, :2] - 180
    state[:, VELOCITY] = np.where(uniforms[:, 2] < 0.5, 1, -1) * task.stimulus_speed
    state[:, FLIP_TICKS], state[:, WARMUP] = task.flip_ticks, warmup
    return World(_look, _move, state, np.empty((2, len(state), task.ticks)), len(BEARINGS))


@kernel
def _look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        bearing = wrapped(state[trial, STIMULUS] - state[trial, HEADING])
        for sensor in range(stimuli.shape[1]):
            # Where the way round the back is shorter, it is still too far to be seen.
            off = bearing - BEARINGS[sensor]
            faded = decay(off * off / 10)
            stimuli[trial, sensor] = 1.0 if abs(off) <= 4 else faded


@kernel
def _move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        own[HEADING] = wrapped(own[HEADING] + TURN * (effectors[trial, 0] - effectors[trial, 1]))
        own[STIMULUS] = wrapped(own[STIMULUS] + own[VELOCITY])
        if (tick + 1) % int(own[FLIP_TICKS]) == 0:
            own[VELOCITY] = -own[VELOCITY]
        if tick >= own[WARMUP]:
            own[ALIGNMENT] += cos_degrees(wrapped(own[STIMULUS] - own[HEADING]))
        courses[0, trial, tick], courses[1, trial, tick] = own[STIMULUS], own[HEADING]


@kernel
def _face_stimulus(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Turn to the mean bearing of the sensors' readings, or at full speed if they see nothing."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            total = moment = 0.0
            for sensor in range(len(BEARINGS)):
                total += inputs[trial, tick, sensor]
                moment += inputs[trial, tick, sensor] * BEARINGS[sensor]
            turn = moment / total / TURN if total > FAINTEST else 1.0
            steer(effectors[trial, tick], min(max(turn, -1.0), 1.0))
