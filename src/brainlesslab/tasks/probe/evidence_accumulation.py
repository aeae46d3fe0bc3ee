import attrs

from brainlesslab._core.types import FloatArray
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule, pair
from brainlesslab.tasks.probe.pulses import PulseTask, ideal_accuracy
from brainlesslab.tasks.probe.task import Trials


@attrs.frozen(kw_only=True)
class EvidenceAccumulation(PulseTask):
    """See a stream of left and right pulses, and answer with the side that had more."""

    kind = "evidence_accumulation"
    channel_names = ("left", "right", "go")

    input_mode: str = cues.input_mode_option()

    @property
    def horizon(self) -> int:
        return self.stream_ticks + self.response_ticks

    @property
    def draws(self) -> int:
        return 1 + self.pulse_count

    def trials(self, uniforms: FloatArray) -> Trials:
        majority = cues.coin(uniforms[:, 0])
        stimuli = self.blank(len(uniforms))
        stream = stimuli[:, : self.stream_ticks, :2]
        self.show_stream(stream, majority, uniforms[:, 1:])
        first, last = 1 + stream[:, 0, 1], 1 + stream[:, -1, 1]
        if self.input_mode == "hidden":
            stream[:] = 0
        return self.with_go(
            stimuli,
            majority,
            self.pulse_ticks,
            self.stream_ticks,
            first_pulse=first,
            last_pulse=last,
        )

    def ceiling(self, seen: int) -> float:
        return ideal_accuracy(self.left_counts(seen if self.input_mode == "visible" else 0))

    def rules(self) -> dict[str, Rule]:
        return {"oracle": lambda stimuli: pair(stimuli, 0).cumsum(axis=1), **super().rules()}
