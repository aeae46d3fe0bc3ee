import attrs

from brainlesslab._core.types import FloatArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule
from brainlesslab.tasks.probe.task import ProbeTask, Trials


@attrs.frozen(kw_only=True)
class RecallInterference(ProbeTask):
    """Answer with the first cue's side, despite distractors on the same channels."""

    kind = "recall_interference"
    channel_names = ("left", "right", "go")

    cue_ticks: int = cues.ticks_option()
    delay: int = option(32, "ticks from the cue's end to go", whole)
    distractors: int = option(1, "distractors, evenly spaced in the delay", whole, 0, 1000)
    distractor_ticks: int = option(4, "ticks for which a distractor is shown", whole, 1)
    distractor_mode: str = option(
        "random", "a distractor's side", choice, ("random", "matched", "opposite", "absent")
    )
    cue_mode: str = cues.mode_option()

    def __attrs_post_init__(self) -> None:
        onsets = self.onsets()
        ends = [self.cue_ticks, *(onset + self.distractor_ticks for onset in onsets)]
        starts = [*onsets, self.cue_ticks + self.delay]
        if onsets and any(start <= end for end, start in zip(ends, starts, strict=True)):
            enough = (len(onsets) + 1) * (self.distractor_ticks + 1) + self.distractor_ticks
            raise SpecError(
                f"delay is {self.delay}, which leaves no blank tick around each of {len(onsets)} "
                f"distractors of {self.distractor_ticks} ticks. A delay of {enough} is enough."
            )

    def onsets(self) -> list[int]:
        shown = 0 if self.distractor_mode == "absent" else self.distractors
        room = self.delay - self.distractor_ticks
        return [self.cue_ticks + i * room // (shown + 1) for i in range(1, shown + 1)]

    @property
    def horizon(self) -> int:
        return self.cue_ticks + self.delay + self.response_ticks

    @property
    def draws(self) -> int:
        return 1 + self.distractors

    @property
    def variable_bytes(self) -> int:
        return 1 + self.distractors

    def trials(self, uniforms: FloatArray) -> Trials:
        cue = cues.coin(uniforms[:, 0])
        stimuli = self.blank(len(uniforms))
        cues.show(stimuli, 0, cue, 0, self.cue_ticks, self.cue_mode)
        tied = {"matched": cue, "opposite": cues.opposite(cue)}
        variables = {"cue": cue}
        for i, onset in enumerate(self.onsets(), start=1):
            side = variables[f"distractor_{i}"] = tied.get(
                self.distractor_mode, cues.coin(uniforms[:, i])
            )
            cues.show(stimuli, 0, side, onset, self.distractor_ticks)
        return self.with_go(stimuli, cue, self.cue_ticks, self.cue_ticks + self.delay, **variables)

    def ceiling(self, seen: int) -> float:
        # A distractor that always matches or opposes the cue gives even a hidden cue away.
        telling = self.onsets() if self.distractor_mode != "random" else []
        if self.cue_mode != "hidden":
            telling = [0]
        return 1.0 if telling and seen > telling[0] else 0.5

    def rules(self) -> dict[str, Rule]:
        rules = super().rules()
        sign = -1 if (self.cue_mode, self.distractor_mode) == ("hidden", "opposite") else 1
        return {"oracle": lambda stimuli: sign * rules["first"](stimuli), **rules}
