import math
from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import option, real, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import TrialBytes
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class DelayedDirection(ProbeTask):
    """See a direction on a ring of channels, wait through a blank delay, and report it.

    The channel that prefers the angle c reads exp(tuning (cos(a - c) - 1)) for a cue at a.
    """

    kind = "delayed_direction"
    variable_kinds: ClassVar[Mapping[str, str]] = {"angle": "circular"}

    directions: int = option(8, "evenly spaced classes; 0 for any angle", whole, 0, 360)
    channels: int = option(8, "evenly spaced on the ring", whole, 3, 1000)
    tuning: float = option(2.0, "how sharply a channel prefers its angle", real, 0.01, 40)
    cue_ticks: int = cues.ticks_option()
    delays: tuple[int, ...] = cues.delays_option()
    cue_mode: str = cues.mode_option()

    def __attrs_post_init__(self) -> None:
        if self.directions == 1:
            raise SpecError("directions is 1, so the label would be constant. Use 2 or more, or 0.")

    @property
    def channel_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return *(f"{360 * k / self.channels:g} degrees" for k in range(self.channels)), "go"

    @property
    def classes(self) -> tuple[int, ...]:  # type: ignore[override]
        """Class 1 is the angle 0."""
        return tuple(range(1, self.directions + 1))

    @property
    def label_kind(self) -> str:  # type: ignore[override]
        return "classes" if self.directions else "circular"

    @property
    def needs_training(self) -> bool:
        """With two directions too, so that a sweep over their number compares like with like."""
        return True

    @property
    def horizon(self) -> int:
        return self.cue_ticks + max(self.delays) + self.response_ticks

    @property
    def draws(self) -> int:
        return 2

    @property
    def trial_bytes(self) -> TrialBytes:
        return TrialBytes(4 * super().trial_bytes.stimuli, 24)  # its stimuli are not single bytes

    def trials(self, uniforms: FloatArray) -> Trials:
        place = (uniforms[:, 0] * self.directions).astype(np.int16)
        angle = math.tau * (place / self.directions if self.directions else uniforms[:, 0])
        delay = np.array(self.delays)[(uniforms[:, 1] * len(self.delays)).astype(int)]
        # Single precision hides how maths libraries differ in their last digit.
        stimuli = self.blank(len(uniforms)).astype(np.float32)
        if self.cue_mode != "hidden":
            shown = slice(None if self.cue_mode == "persistent" else self.cue_ticks)
            offsets = angle[:, None, None] - _ring(self.channels)
            stimuli[:, shown, :-1] = np.exp(self.tuning * (np.cos(offsets) - 1))
        labels, go = place + 1 if self.directions else angle, self.cue_ticks + delay
        return self.with_go(stimuli, labels, self.cue_ticks, go, angle=angle, delay=delay)

    def ceiling(self, seen: int) -> float:
        if seen > 0 and self.cue_mode != "hidden":
            return 1.0
        return 1 / self.directions if self.directions else 0.0

    def rules(self) -> dict[str, Rule]:
        return {"oracle": self._population_vector}

    def _population_vector(self, stimuli: Array) -> Array:
        """The nearest class to its direction, or that direction's cosine and sine.

        The tuning curve's logarithm is a pure cosine, so this is exact however few the channels.
        """
        ring = stimuli[..., :-1].astype(float)
        logs = np.log(ring, out=np.zeros_like(ring), where=ring > 0).cumsum(axis=1)
        vector = logs @ np.exp(1j * _ring(self.channels))
        angle, is_seen = np.angle(vector)[..., None], vector[..., None] != 0
        if not self.directions:
            return np.asarray(is_seen * np.cos(angle - [0, math.pi / 2]))
        nearest = np.round(angle / math.tau * self.directions) % self.directions
        return np.asarray(is_seen & (nearest == np.arange(self.directions)))


def _ring(count: int) -> FloatArray:
    return np.linspace(0, math.tau, count, endpoint=False)
