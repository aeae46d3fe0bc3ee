from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.checks import option, real, whole
from brainlesslab.tasks.base import ClosedLoopTask, Policy, Reflex, Respond

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Angles are in degrees, and positive to the left.
EYES = {"left": 30, "right": -30}
SENSORS = range(-60, 61, 4)
BEARINGS = np.array([eye + sensor for eye in EYES.values() for sensor in SENSORS], dtype=float)
TURN = 10.0  # per tick, with one effector fully on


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

    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        from brainlesslab.tasks.tracking_world import ALIGNMENT, start

        world = start(self, uniforms)
        respond.inhabit(world)
        stimulus, heading = world.courses
        score = world.state[:, ALIGNMENT] / self.ticks
        return {"score": score, "stimulus": stimulus, "heading": heading}

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": Reflex("face_stimulus"), **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        for name, angles in courses.items():
            wraps = np.abs(np.diff(angles, prepend=angles[0])) > 180
            ax.plot(np.where(wraps, np.nan, angles), linewidth=1.2, label=name)
        ax.set(xlabel="tick", ylabel="angle (degrees)", yticks=range(-180, 181, 90))
