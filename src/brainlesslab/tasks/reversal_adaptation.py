from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import ClosedLoopTask, Policy, Respond
from brainlesslab.tasks.policies import effectors, latest, pair

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CUE, GO, FEEDBACK, CHOSEN, CORRECT, INCORRECT = 0, 2, 3, 4, 6, 7  # channels; a pair takes two
STREAK = 8  # correct rounds in a row that count as recovery
TIE = 1e-12  # effectors this close, relative to their size, differ only by rounding


@attrs.frozen(kw_only=True)
class ReversalAdaptation(ClosedLoopTask):
    """Learn from feedback which side each cue calls for, and relearn when the rule flips.

    The score is the accuracy over `scored_rounds` rounds, starting with the first under the new rule.
    """

    kind = "reversal_adaptation"
    channel_names = (
        *("cue left", "cue right", "go", "feedback"),
        *("chose left", "chose right", "correct", "incorrect"),
    )

    rounds: int = option(96, "rounds in a trial, with no reset between them", whole, STREAK + 1)
    earliest_flip: int = option(32, "first round, counting from 1, that may flip", whole, 2)
    latest_flip: int = option(64, "last round that may flip", whole, 2)
    scored_rounds: int = option(16, "rounds from the flip that make the score", whole, 1)
    cue_ticks: int = option(8, "ticks of the cue before go", whole, 1)
    response_ticks: int = option(8, "ticks of cue and go, over which the answer is read", whole, 1)
    feedback_ticks: int = option(8, "ticks of feedback", whole, 1)
    feedback_mode: str = option(
        "visible", "whether feedback is shown", choice, ("visible", "hidden")
    )

    def __attrs_post_init__(self) -> None:
        last = self.rounds - self.scored_rounds + 1
        if not self.earliest_flip <= self.latest_flip <= last:
            raise SpecError(
                f"latest_flip is {self.latest_flip}, but must be from earliest_flip "
                f"({self.earliest_flip}) to rounds - scored_rounds + 1 ({last})."
            )

    @property
    def horizon(self) -> int:
        return self.rounds * (self.cue_ticks + self.response_ticks + self.feedback_ticks)

    @property
    def draws(self) -> int:
        return 2 + self.rounds

    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        flips = self.latest_flip - self.earliest_flip + 1
        flip = self.earliest_flip - 1 + (uniforms[:, 1:2] * flips).astype(int)
        since_flip = np.arange(self.rounds) - flip
        crossed = (uniforms[:, :1] < 0.5) ^ (since_flip >= 0)  # a cue calls for the other side
        cues = (uniforms[:, 2:] >= 0.5).astype(int)  # 0 is left
        wanted, chosen = cues ^ crossed, np.empty_like(cues)
        prompts, feedbacks = self._prompts(), self._feedbacks()
        # A round's feedback and the next one's prompt go in one call, which halves Python's share.
        feedback = np.empty((len(cues), 0, len(self.channel_names)))
        for n in range(self.rounds):
            moved = respond(np.concatenate([feedback, prompts[cues[:, n]]], axis=1))
            left, right = moved[:, -self.response_ticks :].sum(axis=1).T
            chosen[:, n] = right - left > TIE * (abs(left) + abs(right))
            feedback = feedbacks[chosen[:, n], wanted[:, n]]
        respond(feedback)
        return self._measures(chosen == wanted, since_flip) | {
            "rule": crossed,
            "rule_followed": chosen != cues,
        }

    def _prompts(self) -> FloatArray:
        """The stimuli of a cue and its response, by cue."""
        prompts = np.zeros((2, self.cue_ticks + self.response_ticks, len(self.channel_names)))
        prompts[0, :, CUE] = prompts[1, :, CUE + 1] = prompts[:, self.cue_ticks :, GO] = 1
        return prompts

    def _feedbacks(self) -> FloatArray:
        """The stimuli of feedback, by chosen side and wanted side."""
        feedbacks = np.zeros((2, 2, self.feedback_ticks, len(self.channel_names)))
        for chosen, wanted in np.ndindex(2, 2):
            on = [FEEDBACK, CHOSEN + chosen, CORRECT if chosen == wanted else INCORRECT]
            feedbacks[chosen, wanted][:, on] = self.feedback_mode == "visible"
        return feedbacks

    def _measures(self, correct: Array, since_flip: Array) -> dict[str, Array]:
        after = since_flip >= 0
        streaks = np.asarray(sliding_window_view(correct & after, STREAK, axis=1).all(axis=2))
        recovered = streaks.any(axis=1)
        recovery = since_flip[:, 0] + streaks.argmax(axis=1) + STREAK
        return {
            "score": correct.mean(axis=1, where=after & (since_flip < self.scored_rounds)),
            "before_flip": correct.mean(axis=1, where=~after),
            "recovered": recovered,
            "rounds_to_recover": np.where(recovered, recovery, np.nan),
        }

    def policies(self) -> Mapping[str, Policy]:
        return {"oracle": _oracle, **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        rounds = np.arange(1, self.rounds + 1)
        ax.step(rounds, courses["rule"], where="mid", linewidth=1.2, label="rewarded")
        ax.plot(rounds, courses["rule_followed"], "o", markersize=3, label="answered")
        ax.set(xlabel="round", ylim=(-0.3, 1.3), yticks=(0, 1))
        ax.set_yticklabels(["cue's side", "other side"])


def _oracle(inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
    """Follow the rule that the latest feedback implies, and until there is any, the cue's side."""

    def held(name: str, signs: Array) -> Array:
        before = memory.get(name, np.ones((len(signs), 1)))
        carried = latest(np.concatenate([before, signs], axis=1))[:, 1:]
        memory[name] = carried[:, -1:]
        return carried

    cue = held("cue", pair(inputs, CUE))
    return effectors(cue * held("rule", cue * pair(inputs, CHOSEN) * pair(inputs, CORRECT)))
