import attrs

from brainlesslab._core.types import FloatArray
from brainlesslab.checks import option, whole
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class TemporalOrder(ProbeTask):
    """See A and B in either order, then a terminal signal, and answer left if A came first."""

    kind = "temporal_order"
    channel_names = ("A", "B", "terminal", "go")

    cue_ticks: int = cues.ticks_option()
    gap: int = option(8, "blank ticks between the cues", whole)
    terminal_ticks: int = option(8, "ticks of the signal that follows both orders", whole)
    input_mode: str = cues.input_mode_option()

    @property
    def horizon(self) -> int:
        return 2 * self.cue_ticks + self.gap + self.terminal_ticks + self.response_ticks

    @property
    def draws(self) -> int:
        return 1

    def trials(self, uniforms: FloatArray) -> Trials:
        leader = cues.coin(uniforms[:, 0])
        stimuli = self.blank(len(uniforms))
        cues.show(stimuli, 0, leader, 0, self.cue_ticks, self.input_mode)
        cues.show(
            stimuli,
            0,
            cues.opposite(leader),
            self.cue_ticks + self.gap,
            self.cue_ticks,
            self.input_mode,
        )
        go = self.horizon - self.response_ticks
        stimuli[:, go - self.terminal_ticks : go, 2] = 1
        return self.with_go(stimuli, leader, self.cue_ticks, go, first_cue=leader)

    def ceiling(self, seen: int) -> float:
        return 1.0 if seen > 0 and self.input_mode != "hidden" else 0.5

    def rules(self) -> dict[str, Rule]:
        rules = super().rules()
        return {"oracle": rules["first"], **rules}
