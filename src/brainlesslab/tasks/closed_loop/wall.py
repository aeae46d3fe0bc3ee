import math
from collections.abc import Mapping

import attrs
import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.portable_maths import cos_degrees
from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.checks import option, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import Policy, Respond, World
from brainlesslab.tasks.closed_loop.task import ClosedLoopTask, Reflex, signed_uniform, wrapped

# Angles are in degrees, and positive to the left.
SIDE, RADIUS = 15.0, 0.5  # of the box and of the disc
DIAGONAL = SIDE * math.sqrt(2)
RAYS = (45.0, -45.0)
FAINTEST = 1e-6  # the least that a sensor reads
BOUNCE = 45.0  # the turn that a collision adds
FULL_SPEED = 0.1  # the mean distance a tick that earns the whole score
CLEARANCE = 3.0  # the oracle turns once a wall is this near

# Columns of the state, which a coin for each tick follows.
X, Y, HEADING, FIRST_SCORED, COLLISIONS, DISTANCE, COINS = range(7)


@attrs.frozen(kw_only=True)
class Wall(ClosedLoopTask):
    """Keep moving in a box without touching its walls, sensing them along two rays.

    The score is the share of the last `scored_ticks` that had no collision, scaled down in proportion
    if the mean distance moved in them is below 0.1.
    """

    kind = "wall"
    channel_names = ("left ray", "right ray")

    ticks: int = option(1000, "length of a trial", whole, 1)
    scored_ticks: int = option(200, "last ticks, which make the score", whole, 1)

    def __attrs_post_init__(self) -> None:
        if self.scored_ticks > self.ticks:
            raise SpecError(
                f"scored_ticks is {self.scored_ticks}, but must be at most ticks ({self.ticks})."
            )

    @property
    def horizon(self) -> int:
        return self.ticks

    @property
    def draws(self) -> int:
        return self.ticks

    @property
    def longest_warmup(self) -> int:
        """These ticks are unscored anyway, so a warm-up changes nothing."""
        return self.ticks - self.scored_ticks

    def play(self, uniforms: FloatArray, respond: Respond, warmup: int = 0) -> dict[str, Array]:
        world = _start(self, uniforms)
        respond.inhabit(world)
        collisions, distance = world.state[:, [COLLISIONS, DISTANCE]].T
        pace = np.minimum(1, distance / (FULL_SPEED * self.scored_ticks))
        score = (1 - collisions / self.scored_ticks) * pace
        x, y = world.courses
        return {"score": score, "collisions": collisions, "distance": distance, "x": x, "y": y}

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": Reflex(_avoid_walls), "random": Reflex(_drive_at_random)}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        x, y, scored = courses["x"], courses["y"], slice(-self.scored_ticks, None)
        ax.plot(x, y, color="#AAAAAA", linewidth=0.8, label="path")
        ax.plot(x[scored], y[scored], linewidth=1.2, label="scored")
        ax.set(xlabel="x", ylabel="y", xlim=(0, SIDE), ylim=(0, SIDE), aspect="equal")


def _start(task: Wall, uniforms: FloatArray) -> World:
    state = np.zeros((len(uniforms), COINS + task.ticks))
    state[:, [X, Y, HEADING]] = SIDE / 2, SIDE / 2, 90
    state[:, FIRST_SCORED], state[:, COINS:] = task.ticks - task.scored_ticks, uniforms
    return World(_look, _move, state, np.empty((2, len(state), task.ticks)), len(RAYS))


@part
def _direction(angle: float) -> tuple[float, float]:
    return cos_degrees(wrapped(angle)), cos_degrees(wrapped(angle - 90))


@part
def _length_to_wall(position: float, slope: float) -> float:
    """Along a ray that moves by `slope` on this axis for each unit of its length."""
    if slope == 0:
        return math.inf
    return (SIDE - position if slope > 0 else -position) / slope


@part
def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def _look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        for sensor in range(len(RAYS)):
            dx, dy = _direction(own[HEADING] + RAYS[sensor])
            from_rim = min(_length_to_wall(own[X], dx), _length_to_wall(own[Y], dy)) - RADIUS
            stimuli[trial, sensor] = _clipped(1 - from_rim / DIAGONAL, FAINTEST, 1.0)


@kernel
def _move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        left = _clipped(effectors[trial, 0], 0.0, 1.0)
        right = _clipped(effectors[trial, 1], 0.0, 1.0)
        dx, dy = _direction(own[HEADING])
        free_x, free_y = own[X] + dx * (left + right) / 2, own[Y] + dy * (left + right) / 2
        x, y = _clipped(free_x, RADIUS, SIDE - RADIUS), _clipped(free_y, RADIUS, SIDE - RADIUS)
        collided = x != free_x or y != free_y
        turn = math.degrees(right - left)
        if collided:
            turn += BOUNCE if own[COINS + tick] < 0.5 else -BOUNCE
        if tick >= own[FIRST_SCORED]:
            own[COLLISIONS] += collided
            own[DISTANCE] += math.sqrt((x - own[X]) ** 2 + (y - own[Y]) ** 2)
        own[X], own[Y], own[HEADING] = x, y, wrapped(own[HEADING] + turn)
        courses[0, trial, tick], courses[1, trial, tick] = x, y


@kernel
def _drive_at_random(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Each effector is uniform on 0 to 1.

    A policy has one draw a tick. Its leading 12 bits decide the left, and the rest the right.
    """
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            uniform = (1 + signed_uniform(noise[trial, tick, 0])) / 2
            effectors[trial, tick, 0], effectors[trial, tick, 1] = uniform, uniform * 2**12 % 1


@kernel
def _avoid_walls(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Go straight at half speed, and turn left while either ray meets a near wall."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            nearest = DIAGONAL * (1 - max(inputs[trial, tick, 0], inputs[trial, tick, 1]))
            effectors[trial, tick, 0] = 0.0 if nearest < CLEARANCE else 0.5
            effectors[trial, tick, 1] = 0.5
