"""Running a probe task's block: its activity at each point, its answers and its ceilings."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from brainlesslab._core.duplicate_rows import first_duplicates
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.simulate.block_plan import BlockPlan, Prepared
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.ceilings import ceilings
from brainlesslab.simulate.sampling import Reading, Sampler
from brainlesslab.tasks.probe.task import ProbeTask
from brainlesslab.tasks.probe.validation import checked_trials


class Probing:
    def __init__(self, block: BlockPlan, recording: str, readings: Sequence[Reading]) -> None:
        self.block, self.target, self.recording = block, block.target, recording
        self.task, self.cohort = cast(ProbeTask, block.target.task), block.cohort()
        self.variables, count = self.cohort.variables(), block.evaluation.trials_per_block
        self.effectors = np.empty((count, self.task.effector_count))
        self.traces = {}
        if recording == "trajectory":
            shape = (count, self.task.horizon, self.target.count)
            self.traces["activity"] = np.zeros(shape, self.target.activity_type)
        self.sampler = Sampler(self.cohort, readings, self.traces.get("activity"))
        self.response = self.sampler.totals[self.task.answer_point]
        self.response_ticks = self.sampler.points[self.task.answer_point].ticks

    @staticmethod
    def outcomes(task: Any, uniforms: FloatArray, trial_ids: Array) -> list[Array]:
        trials = checked_trials(task, uniforms.copy())
        return [trials.stimuli, trials.labels, *trials.times.values(), *trials.variables.values()]

    def groups(self, shared: Prepared | None) -> list[Array]:
        return (
            self.sampler.groups(shared.network, shared.verbs)
            if shared
            else self.sampler.groups(None, ())
        )

    def run(self, prepared: Prepared, trial_ids: Array) -> None:
        self.sampler.run(prepared.network, prepared.verbs, trial_ids)
        means = self.response[trial_ids] / self.response_ticks
        self.effectors[trial_ids] = prepared.readout.effectors(means) if prepared.readout else 0

    def finish(self, columns: dict[str, Array]) -> BlockRecording:
        self.sampler.fill_in_copies(self.effectors)
        trials, response = self.cohort.trials, self.response
        answers, tie = self.task.answers(self.effectors)
        # Adding 0 makes -0.0 and 0.0 the same activity.
        repeated = first_duplicates(response + 0) != np.arange(len(response))
        columns |= {
            "native_score": self.task.score(answers, trials.labels),
            "activity": np.abs(response).mean(axis=1) / self.response_ticks,
            "label": trials.labels,
            "tie": tie,
            "repeated": repeated & self.target.has_network,
            **trials.times,
        }
        points, firsts = self.sampler.points, self.sampler.firsts
        elapsed = np.array([reading.stop[firsts] for reading in points.values()])
        by_trial = ceilings(self.cohort, firsts, elapsed).take(self.sampler.timing, axis=1)
        return BlockRecording(
            self.block.target_id,
            self.block.block_id,
            columns,
            self.variables,
            dict(zip(points, by_trial, strict=True)),
            {} if self.recording == "summary" else self.sampler.totals,
            self.traces,
        )
