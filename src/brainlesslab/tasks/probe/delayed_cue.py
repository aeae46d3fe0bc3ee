import attrs
import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class DelayedCue(ProbeTask):
    """See a cue, wait through a blank delay, and answer with the cue's side."""

    kind = "delayed_cue"
    channel_names = ("left", "right", "go")

    cue_ticks: int = cues.ticks_option()
    delays: tuple[int, ...] = cues.delays_option()
    cue_mode: str = cues.mode_option()

    @property
    def horizon(self) -> int:
        return self.cue_ticks + max(self.delays) + self.response_ticks

    @property
    def draws(self) -> int:
        return 2

    @property
    def variable_bytes(self) -> int:
        return 9

    def trials(self, uniforms: FloatArray) -> Trials:
        cue = cues.coin(uniforms[:, 0])
        delay = np.array(self.delays)[(uniforms[:, 1] * len(self.delays)).astype(int)]
        stimuli = self.blank(len(uniforms))
        cues.show(stimuli, 0, cue, 0, self.cue_ticks, self.cue_mode)
        return self.with_go(
            stimuli, cue, self.cue_ticks, self.cue_ticks + delay, cue=cue, delay=delay
        )

    def ceiling(self, seen: int) -> float:
        return 1.0 if seen > 0 and self.cue_mode != "hidden" else 0.5

    def rules(self) -> dict[str, Rule]:
        rules = super().rules()
        return {"oracle": rules["first"], **rules}
