from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.checks import option, whole
from brainlesslab.tasks.base import ClosedLoopTask, Policy, Reflex, Respond

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BEARINGS = np.arange(-90.0, 91, 4)  # of the sensors, in degrees; positive is up
BALL_SPEED = 5.0  # per tick, along each axis
PADDLE_SPEED = 100.0  # per tick, with one effector fully on
PADDLE_X, CONTACT_X, SERVE_X = 100.0, 115.0, 995.0
REACH = 65.0  # from the paddle's centre to the centre of a ball that it just hits
SERVE_TICKS = 200  # from a serve to its miss


@attrs.frozen(kw_only=True)
class Pong(ClosedLoopTask):
    """Move a paddle to return a bouncing ball, seeing only the ball's bearing.

    The score is hits / (hits + misses), or 0 with neither.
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

    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        from brainlesslab.tasks.pong_world import HITS, MISSES, start

        world = start(self, uniforms)
        respond.inhabit(world)
        hits, misses = world.state[:, HITS], world.state[:, MISSES]
        courses = dict(zip(("ball_x", "ball_y", "paddle"), world.courses, strict=True))
        return {
            "score": hits / np.maximum(hits + misses, 1),
            "hits": hits,
            "misses": misses,
        } | courses

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": Reflex("follow_ball"), **super().policies()}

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
