import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import option, whole
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule, first, pair
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class DelayedXor(ProbeTask):
    """See cue A, then cue B after a gap, and answer left if their sides are the same."""

    kind = "delayed_xor"
    channel_names = ("A left", "A right", "B left", "B right", "go")

    cue_ticks: int = cues.ticks_option()
    gap: int = option(32, "blank ticks between the cues", whole)
    cue_mode: str = cues.mode_option()

    @property
    def horizon(self) -> int:
        return 2 * self.cue_ticks + self.gap + self.response_ticks

    @property
    def draws(self) -> int:
        return 2

    def trials(self, uniforms: FloatArray) -> Trials:
        labels, a = cues.coin(uniforms[:, 0]), cues.coin(uniforms[:, 1])
        b = np.where(labels == cues.LEFT, a, cues.opposite(a))
        stimuli = self.blank(len(uniforms))
        cues.show(stimuli, 0, a, 0, self.cue_ticks, self.cue_mode)
        cues.show(stimuli, 2, b, self.cue_ticks + self.gap, self.cue_ticks, self.cue_mode)
        go = self.horizon - self.response_ticks
        return self.with_go(stimuli, labels, self.cue_ticks, go, first_cue=a, second_cue=b)

    def ceiling(self, seen: int) -> float:
        return 1.0 if seen > self.cue_ticks + self.gap and self.cue_mode != "hidden" else 0.5

    def sides(self, stimuli: Array) -> Array:
        return np.where(pair(stimuli, 2) != 0, pair(stimuli, 2), pair(stimuli, 0))

    def rules(self) -> dict[str, Rule]:
        return {"oracle": lambda s: first(pair(s, 0)) * first(pair(s, 2)), **super().rules()}
