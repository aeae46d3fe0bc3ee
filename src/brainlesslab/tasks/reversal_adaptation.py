from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import ClosedLoopTask, Policy, Reflex, Respond

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CUE, GO, FEEDBACK, CHOSEN, CORRECT, INCORRECT = 0, 2, 3, 4, 6, 7  # channels; a pair takes two
STREAK = 8  # correct rounds in a row that count as recovery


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
        from brainlesslab.tasks import reversal_world

        flips = self.latest_flip - self.earliest_flip + 1
        flip = self.earliest_flip - 1 + (uniforms[:, 1:2] * flips).astype(int)
        since_flip = np.arange(self.rounds) - flip
        crossed = (uniforms[:, :1] < 0.5) ^ (since_flip >= 0)  # a cue calls for the other side
        cues = (uniforms[:, 2:] >= 0.5).astype(int)  # 0 is left
        world = reversal_world.start(self, cues, cues ^ crossed)
        respond.inhabit(world)
        followed = reversal_world.chosen(world) != cues
        courses = {"rule": crossed, "rule_followed": followed}
        return self._measures(followed == crossed, since_flip) | courses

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
        return {"oracle": Reflex("follow_feedback"), **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        rounds = np.arange(1, self.rounds + 1)
        ax.step(rounds, courses["rule"], where="mid", linewidth=1.2, label="rewarded")
        ax.plot(rounds, courses["rule_followed"], "o", markersize=3, label="answered")
        ax.set(xlabel="round", ylim=(-0.3, 1.3), yticks=(0, 1))
        ax.set_yticklabels(["cue's side", "other side"])
