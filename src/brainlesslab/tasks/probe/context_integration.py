import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import choice, option
from brainlesslab.tasks.probe import cues
from brainlesslab.tasks.probe.policies import Rule, first, pair
from brainlesslab.tasks.probe.pulses import PulseTask, ideal_accuracy
from brainlesslab.tasks.probe.task import Trials

CONGRUENT_SHARE = {"mixed": 0.5, "congruent": 1.0, "conflicting": 0.0}


@attrs.frozen(kw_only=True)
class ContextIntegration(PulseTask):
    """See a context, then two pulse streams at once, and answer with the cued stream's majority."""

    kind = "context_integration"
    channel_names = ("context 1", "context 2", "1 left", "1 right", "2 left", "2 right", "go")

    cue_ticks: int = cues.ticks_option()
    congruency: str = option("mixed", "whether the streams agree", choice, tuple(CONGRUENT_SHARE))
    context_mode: str = cues.mode_option()

    @property
    def horizon(self) -> int:
        return self.cue_ticks + self.stream_ticks + self.response_ticks

    @property
    def draws(self) -> int:
        return 3 + 2 * self.pulse_count

    def trials(self, uniforms: FloatArray) -> Trials:
        labels, context = cues.coin(uniforms[:, 0]), cues.coin(uniforms[:, 1])
        congruent = uniforms[:, 2] < CONGRUENT_SHARE[self.congruency]
        other = np.where(congruent, labels, cues.opposite(labels))
        variables = {"context": context, "congruent": congruent.astype(np.int8)}
        stimuli = self.blank(len(uniforms))
        cues.show(stimuli, 0, context, 0, self.cue_ticks, self.context_mode)
        go = self.cue_ticks + self.stream_ticks
        for i, draws in enumerate(np.split(uniforms[:, 3:], 2, axis=1), start=1):
            majority = variables[f"stream_{i}"] = np.where(context == i, labels, other)
            self.show_stream(stimuli[:, self.cue_ticks : go, 2 * i : 2 * i + 2], majority, draws)
        return self.with_go(stimuli, labels, self.cue_ticks, go, **variables)

    def ceiling(self, seen: int) -> float:
        cued = self.left_counts(seen - self.cue_ticks)
        share = CONGRUENT_SHARE[self.congruency]
        both = np.outer(cued, share * cued + (1 - share) * cued[::-1])
        # Without the context, either stream may be the cued one.
        return ideal_accuracy(both + both.T if self.context_mode == "hidden" else both)

    def sides(self, stimuli: Array) -> Array:
        return _stream(stimuli, first(pair(stimuli, 0)))

    def rules(self) -> dict[str, Rule]:
        return {
            "oracle": lambda s: self.sides(s).cumsum(axis=1),
            **super().rules(),
            "context_blind": lambda s: pair(s, 2).cumsum(axis=1),
            "irrelevant": lambda s: _stream(s, -first(pair(s, 0))).cumsum(axis=1),
        }


def _stream(stimuli: Array, context: Array) -> Array:
    """Stream 1 where `context` is +1, stream 2 where it is -1, and both where it is unknown."""
    return np.asarray((context >= 0) * pair(stimuli, 2) + (context <= 0) * pair(stimuli, 4))
