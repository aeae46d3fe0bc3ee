"""Probe tasks: a stimulus fixed in advance, then a go signal and an answer."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray
from brainlesslab.checks import choice, option, whole
from brainlesslab.tasks.base import Policy, Respond, Task, TrialBytes
from brainlesslab.tasks.probe import policies, scoring
from brainlesslab.tasks.probe.cues import LEFT, RIGHT

STANDARD_POINTS = ("cue_end", "delay_end", "response")
REFERENCE_TRIALS = 2000  # from which the variance of a continuous label is taken


@attrs.frozen(eq=False)
class Trials:
    """A block's trials, as columns. Times count the ticks elapsed."""

    stimuli: Array  # (trials, horizon, channels), zero after a trial's end
    labels: Array
    cue_end: IntArray
    response_start: IntArray
    response_end: IntArray
    variables: Mapping[str, Array]
    further_times: Mapping[str, IntArray] = attrs.Factory(dict)

    def with_point(self, name: str, tick: ArrayLike, ticks: int = 1) -> "Trials":
        """With a further point, whose features are the mean activity of the `ticks` before `tick`.

        `tick` is one number, or one for each trial. The task lists `name` in its `point_names`.
        """
        until = np.full(len(self.labels), tick, dtype=np.int64)
        times = {f"{name}_from": until - ticks, f"{name}_until": until}
        return attrs.evolve(self, further_times={**self.further_times, **times})

    @property
    def times(self) -> dict[str, IntArray]:
        """The columns from which `window` reads."""
        names = ("cue_end", "response_start", "response_end")
        return {name: getattr(self, name) for name in names} | dict(self.further_times)


def window(times: Mapping[str, Any], point: str) -> tuple[Any, Any]:
    """The ticks, from and until, whose mean activity is a point's features."""
    if f"{point}_until" in times:
        return times[f"{point}_from"], times[f"{point}_until"]
    return {
        "cue_end": (times["cue_end"] - 1, times["cue_end"]),
        "delay_end": (times["response_start"] - 1, times["response_start"]),
        "response": (times["response_start"], times["response_end"]),
    }[point]


@attrs.frozen(kw_only=True)
class ProbeTask(Task):
    """A task with a labelled answer. The last channel, go, is on for the last `response_ticks`."""

    point_names: ClassVar[tuple[str, ...]] = STANDARD_POINTS
    answer_point: ClassVar[str] = "response"  # whose activity gives the native answer
    classes: ClassVar[tuple[int, ...]] = (LEFT, RIGHT)  # the label that each effector stands for
    label_kind: ClassVar[str] = "classes"  # or "continuous" or "circular", which have no classes
    variable_kinds: ClassVar[Mapping[str, str]] = {}  # an angle cannot be told from its values
    has_go = True

    response_ticks: int = option(
        8, "ticks of the go signal, over which the answer is read", whole, 1
    )

    @property
    def score_range(self) -> tuple[float, float]:  # type: ignore[override]
        return (0.0, 1.0) if self.label_kind == "classes" else (-1.0, 1.0)

    @property
    def effector_count(self) -> int:
        """One for each class, one for a quantity, or an angle's cosine and sine."""
        counts = {"classes": len(self.classes), "continuous": 1, "circular": 2}
        return counts[choice("label_kind", self.label_kind, counts)]

    @property
    def needs_training(self) -> bool:
        return self.label_kind != "classes" or len(self.classes) != 2

    @property
    def kinds(self) -> Mapping[str, str]:
        labels = () if self.label_kind == "classes" else ("label", "donor", "previous")
        return dict.fromkeys(labels, self.label_kind) | dict(self.variable_kinds)

    @property
    def variable_bytes(self) -> int:
        """The size of one trial's task variables, for the memory budget."""
        return 4

    @property
    def trial_bytes(self) -> TrialBytes:
        copies = 4  # are made in finding identical trials
        return TrialBytes(copies * self.horizon * len(self.channel_names), self.variable_bytes)

    def point_ticks(self, point: str) -> int:
        standard = {"cue_end": 1, "delay_end": 1, "response": self.response_ticks}
        return standard.get(point, self.horizon)

    @abstractmethod
    def trials(self, uniforms: FloatArray) -> Trials:
        """One trial per row of `uniforms`, which is (trials, draws)."""

    def develop(self, uniforms: FloatArray, respond: Respond) -> None:
        trials = self.trials(uniforms)
        respond.watch(trials.stimuli[np.arange(self.horizon) < trials.response_end[:, None]][None])

    def rehearse(self, uniforms: FloatArray, respond: Respond) -> None:
        respond.watch(self.trials(uniforms).stimuli)

    def answers(self, effectors: FloatArray) -> tuple[Array, BoolArray]:
        """The label that each trial's effectors stand for, and whether they were undecided."""
        if self.label_kind == "classes":
            chosen, tie = scoring.choices(effectors)
            return np.take(self.classes, chosen), tie
        if self.label_kind == "circular":
            return np.arctan2(effectors[:, 1], effectors[:, 0]), np.count_nonzero(
                effectors, axis=1
            ) == 0
        return effectors[:, 0], np.zeros(len(effectors), bool)

    def score(self, answers: Array, labels: Array) -> FloatArray:
        """The native score of each trial. Its mean is an accuracy, an R squared or a mean cosine."""
        if self.label_kind == "continuous":
            # The task's own variance and not the block's, so that no trial depends on another.
            uniforms = np.random.default_rng(0).random((REFERENCE_TRIALS, self.draws))
            labelled = [self.trials(some).labels for some in np.array_split(uniforms, 8)]
            return np.asarray(1 - (answers - labels) ** 2 / np.concatenate(labelled).var())
        agreement = np.cos(answers - labels) if self.label_kind == "circular" else answers == labels
        return np.asarray(agreement, dtype=float)

    def chance(self, counts: Mapping[Any, int]) -> float:
        """The score of the best constant answer, given how many trials had each label."""
        return scoring.constant_score(counts, self.label_kind, len(self.classes))

    def ceiling(self, seen: int) -> float | None:
        """The score that an ideal observer of the first `seen` ticks can expect, if known."""
        return None

    def sides(self, stimuli: Array) -> Array:
        """The side on show at each tick: (trials, ticks) of +1 for left, -1 for right, or 0."""
        return policies.pair(stimuli, 0)

    def rules(self) -> dict[str, policies.Rule]:
        """Ways to answer from the stimulus. An "oracle" among them also gives "memoryless"."""
        if self.needs_training:
            return {}
        return {
            "first": lambda stimuli: policies.first(self.sides(stimuli)),
            "last": lambda stimuli: policies.latest(self.sides(stimuli)),
        }

    def policies(self) -> Mapping[str, Policy]:
        return policies.from_rules(self.rules(), self.label_kind, self.effector_count)

    def blank(self, trials: int) -> Array:
        return np.zeros((trials, self.horizon, len(self.channel_names)), dtype=np.int8)

    def with_go(
        self,
        stimuli: Array,
        labels: Array,
        cue_end: ArrayLike,
        response_start: ArrayLike,
        **variables: Array,
    ) -> Trials:
        """Finish the trials: turn go on for the response, and everything off after it."""
        start = np.full(len(stimuli), response_start, dtype=np.int64)
        for tick in np.unique(start).tolist():
            stimuli[start == tick, tick : tick + self.response_ticks, -1] = 1
            stimuli[start == tick, tick + self.response_ticks :] = 0
        cued = np.full(len(stimuli), cue_end, dtype=np.int64)
        return Trials(stimuli, labels, cued, start, start + self.response_ticks, variables)
