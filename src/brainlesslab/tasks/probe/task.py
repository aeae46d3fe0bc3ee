"""Probe tasks: a stimulus fixed in advance, then a go signal and a left or right answer."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.checks import option, whole
from brainlesslab.tasks.base import Policy, Respond, Task, TrialBytes
from brainlesslab.tasks.probe import policies
from brainlesslab.tasks.probe.cues import LEFT, RIGHT

STANDARD_POINTS = ("cue_end", "delay_end", "response")
UNEVEN = 1e-3  # labels that fair draws would give less often than this are taken to be unequal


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

    response_ticks: int = option(
        8, "ticks of the go signal, over which the answer is read", whole, 1
    )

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

    def score(self, answers: Array, labels: Array) -> FloatArray:
        """The native score of each trial."""
        return np.asarray(answers == labels, dtype=float)

    @classmethod
    def chance(cls, counts: Mapping[int, int]) -> float:
        """The score of the best constant answer, given how many trials had each label.

        Classes are taken to be equally likely, unless the counts rule that out.
        """
        from scipy.special import bdtrc

        even, most, trials = 1 / len(cls.classes), max(counts.values()), sum(counts.values())
        return even if bdtrc(most - 1, trials, even) > UNEVEN * even else most / trials

    def ceiling(self, seen: int) -> float | None:
        """The accuracy that an ideal observer of the first `seen` ticks can expect, if known."""
        return None

    def sides(self, stimuli: Array) -> Array:
        """The side on show at each tick: (trials, ticks) of +1 for left, -1 for right, or 0."""
        return policies.pair(stimuli, 0)

    def rules(self) -> dict[str, policies.Rule]:
        """Ways to answer from the stimulus. An "oracle" among them also gives "memoryless"."""
        return {
            "first": lambda stimuli: policies.first(self.sides(stimuli)),
            "last": lambda stimuli: policies.latest(self.sides(stimuli)),
        }

    def policies(self) -> Mapping[str, Policy]:
        return policies.from_rules(self.rules())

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
