from collections.abc import Mapping

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from brainlesslab._core.kernels import kernel
from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import TIE, Policy, Respond, World
from brainlesslab.tasks.closed_loop.task import ClosedLoopTask, Reflex, steer

CUE, GO, FEEDBACK, CHOSEN, CORRECT, INCORRECT = 0, 2, 3, 4, 6, 7  # channels; a pair takes two
STREAK = 8  # correct rounds in a row that count as recovery

# Columns of the state. From ROUNDS on, each round has its cue, wanted side and chosen side (0 is left).
GO_AT, FEEDBACK_AT, END_AT, VISIBLE, ROUND, PHASE, LEFT_SUM, RIGHT_SUM, ROUNDS = range(9)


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

    @property
    def measure_chances(self) -> Mapping[str, float]:
        """How often a controller recovers without feedback: by one fixed rule, or else by guessing.

        A fixed rule is the right one after half of the flips, which is usually the higher chance.
        """
        rounds_left = self.rounds + 1 - np.arange(self.earliest_flip, self.latest_flip + 1)
        guessing = _streak_chances(rounds_left.max())[rounds_left].mean()
        return {"recovered": max(0.5 * np.mean(rounds_left >= STREAK), guessing)}

    def play(self, uniforms: FloatArray, respond: Respond) -> dict[str, Array]:
        flips = self.latest_flip - self.earliest_flip + 1
        flip = self.earliest_flip - 1 + (uniforms[:, 1:2] * flips).astype(int)
        since_flip = np.arange(self.rounds) - flip
        crossed = (uniforms[:, :1] < 0.5) ^ (since_flip >= 0)  # a cue calls for the other side
        cues = (uniforms[:, 2:] >= 0.5).astype(int)  # 0 is left
        world = _start(self, cues, cues ^ crossed)
        respond.inhabit(world)
        followed = world.state[:, ROUNDS + 2 :: 3] != cues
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
        return {"oracle": Reflex(_follow_feedback), **super().policies()}

    def draw(self, courses: Mapping[str, Array], ax: Axes) -> None:
        rounds = np.arange(1, self.rounds + 1)
        ax.step(rounds, courses["rule"], where="mid", linewidth=1.2, label="rewarded")
        ax.plot(rounds, courses["rule_followed"], "o", markersize=3, label="answered")
        ax.set(xlabel="round", ylim=(-0.3, 1.3), yticks=(0, 1))
        ax.set_yticklabels(["cue's side", "other side"])


def _streak_chances(most: int) -> FloatArray:
    """The chance of STREAK right guesses in a row, within each number of rounds from 0 to `most`."""
    chances = np.zeros(most + 1)
    chances[STREAK:] = 0.5**STREAK
    for rounds in range(STREAK + 1, most + 1):
        # A first streak ends here if an error precedes it, and no streak precedes the error.
        first = (1 - chances[rounds - STREAK - 1]) * 0.5 ** (STREAK + 1)
        chances[rounds] = chances[rounds - 1] + first
    return chances


def _start(task: ReversalAdaptation, cues: Array, wanted: Array) -> World:
    state = np.zeros((len(cues), ROUNDS + 3 * task.rounds))
    state[:, :VISIBLE] = np.cumsum([task.cue_ticks, task.response_ticks, task.feedback_ticks])
    state[:, VISIBLE] = task.feedback_mode == "visible"
    state[:, ROUNDS::3], state[:, ROUNDS + 1 :: 3] = cues, wanted
    return World(
        _look, _move, state, np.empty((0, len(state), task.horizon)), len(task.channel_names)
    )


@kernel
def _look(state: FloatArray, stimuli: FloatArray) -> None:
    for trial in range(len(state)):
        own, shown = state[trial], stimuli[trial]
        at = ROUNDS + 3 * int(own[ROUND])
        cue, wanted, side = int(own[at]), int(own[at + 1]), int(own[at + 2])
        for channel in range(len(shown)):
            shown[channel] = 0
        if own[PHASE] < own[FEEDBACK_AT]:
            shown[CUE + cue], shown[GO] = 1, own[PHASE] >= own[GO_AT]
        elif own[VISIBLE]:
            shown[FEEDBACK] = shown[CHOSEN + side] = 1
            shown[CORRECT if side == wanted else INCORRECT] = 1


@kernel
def _move(state: FloatArray, effectors: FloatArray, tick: int, courses: FloatArray) -> None:
    for trial in range(len(state)):
        own = state[trial]
        if own[GO_AT] <= own[PHASE] < own[FEEDBACK_AT]:
            left = own[LEFT_SUM] = own[LEFT_SUM] + effectors[trial, 0]
            right = own[RIGHT_SUM] = own[RIGHT_SUM] + effectors[trial, 1]
            own[ROUNDS + 3 * int(own[ROUND]) + 2] = right - left > TIE * (abs(left) + abs(right))
        own[PHASE] += 1
        if own[PHASE] == own[END_AT]:
            own[PHASE] = own[LEFT_SUM] = own[RIGHT_SUM] = 0
            own[ROUND] += 1


@kernel
def _follow_feedback(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Follow the rule that the latest feedback implies, and until there is any, the cue's side."""
    for trial in range(inputs.shape[0]):
        cue, crossed = memory[trial, 0], memory[trial, 1]
        for tick in range(inputs.shape[1]):
            seen = inputs[trial, tick]
            cue = seen[CUE] - seen[CUE + 1] or cue  # 1 is left and -1 is right
            if seen[FEEDBACK]:
                crossed = (seen[CHOSEN] - seen[CHOSEN + 1] == cue) != bool(seen[CORRECT])
            steer(effectors[trial, tick], -cue if crossed else cue)
        memory[trial, 0], memory[trial, 1] = cue, crossed
