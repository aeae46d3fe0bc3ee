import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule, latest
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class DelayedMatch(ProbeTask):
    """See a sample item, then a test item after a delay, and answer left if they match."""

    kind = "delayed_match"
    point_names = ("cue_end", "test_start", "delay_end", "response")

    items: int = option(4, "each with a channel of its own", whole, 2, 1000)
    cue_ticks: int = cues.ticks_option()
    delay: int = option(32, "blank ticks between the sample and the test", whole)
    cue_mode: str = option(
        "transient", "whether the sample is shown", choice, ("transient", "hidden")
    )

    @property
    def channel_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return *(f"item {k + 1}" for k in range(self.items)), "go"

    @property
    def test_start(self) -> int:
        return self.cue_ticks + self.delay

    @property
    def horizon(self) -> int:
        return self.test_start + self.cue_ticks + self.response_ticks

    @property
    def draws(self) -> int:
        return 3

    def point_ticks(self, point: str) -> int:
        return 1 if point == "test_start" else super().point_ticks(point)

    def trials(self, uniforms: FloatArray) -> Trials:
        labels, rows = cues.coin(uniforms[:, 0]), np.arange(len(uniforms))
        sample = (uniforms[:, 1] * self.items).astype(np.int16)
        other = (sample + 1 + (uniforms[:, 2] * (self.items - 1)).astype(np.int16)) % self.items
        test, go = np.where(labels == cues.LEFT, sample, other), self.test_start + self.cue_ticks
        stimuli = self.blank(len(uniforms))
        stimuli[rows, : self.cue_ticks, sample] = self.cue_mode != "hidden"
        stimuli[rows, self.test_start : go, test] = 1
        trials = self.with_go(stimuli, labels, self.cue_ticks, go, sample=sample + 1, test=test + 1)
        return trials.with_point("test_start", self.test_start)

    def ceiling(self, seen: int) -> float:
        return 1.0 if seen > self.test_start and self.cue_mode != "hidden" else 0.5

    def rules(self) -> dict[str, Rule]:
        return {"oracle": self._compared}

    def _compared(self, stimuli: Array) -> Array:
        """The latest item from the test on, against the first tick's."""
        shown = stimuli[..., :-1]
        same, is_test = (
            (shown * shown[:, :1]).sum(axis=2),
            np.arange(shown.shape[1]) >= self.test_start,
        )
        return latest(
            np.where(same != 0, 1, -1) * (is_test & shown.any(axis=2) & shown[:, :1].any(axis=2))
        )
