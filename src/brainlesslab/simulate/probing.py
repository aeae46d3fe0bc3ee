"""Running a probe task: stepping its trials, and reading activity at its points."""

from typing import Any, cast

import numpy as np

from brainlesslab._core.duplicate_rows import distinct_rows, first_duplicates
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import Network
from brainlesslab.protocol.cost import span_ticks, total_type
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.readout import choices, effectors
from brainlesslab.tasks.probe.task import ProbeTask, window
from brainlesslab.tasks.probe.validation import checked_trials

COPY_BYTES = 2**16  # at a time, so that no recording is ever held twice


class Probing:
    def __init__(self, block: BlockPlan, recording: str) -> None:
        self.block, self.target, self.recording = block, block.target, recording
        self.task, self.trials = cast(ProbeTask, block.target.task), block.trials()
        count, times = len(self.trials.labels), self.trials.times
        # Trials are of a few kinds by their times, and each kind has one window for each point.
        firsts, self.timing = distinct_rows(np.column_stack(list(times.values())))
        kinds = [{name: int(column[first]) for name, column in times.items()} for first in firsts]
        self.windows = [
            {point: window(own, point) for point in self.task.point_names} for own in kinds
        ]
        self.sources = np.arange(count)  # the trial that is simulated in each one's place
        self.effectors = np.empty((count, len(self.task.classes)))
        self.totals = {
            point: np.empty((count, self.target.count), total_type(self.target, stop - start))
            for point, (start, stop) in self.windows[0].items()
        }
        self.traces = {}
        if recording == "trajectory":
            shape = (count, self.task.horizon, self.target.count)
            self.traces["activity"] = np.zeros(shape, self.target.activity_type)

    @staticmethod
    def outcomes(task: Any, uniforms: FloatArray, trial_ids: Array) -> list[Array]:
        trials = checked_trials(task, uniforms.copy())
        return [trials.stimuli, trials.labels, *trials.times.values(), *trials.variables.values()]

    def groups(self, network: Network | None) -> list[Array]:
        """Trials with the same times. Without noise, identical trials are simulated only once."""
        simulated = self.sources
        if network and not network.noise_units:
            drawn = [each.drawn for each in self.block.interventions() if each.drawn is not None]
            # Their order puts trials that begin alike side by side, where kernels can skip more.
            simulated, kinds = distinct_rows(self.trials.stimuli, self.timing, *drawn)
            self.sources = simulated[kinds]
        return [simulated[self.timing[simulated] == k] for k in range(len(self.windows))]

    def run(self, network: Network, trial_ids: Array) -> None:
        points = self.windows[self.timing[trial_ids[0]]]
        batch, span = self.block.batch(network, trial_ids), span_ticks(self.target.count)
        sums: dict[str, Array] = {}
        stimuli, end = (
            self.trials.stimuli.take(trial_ids, axis=0),
            self.trials.response_end[trial_ids[0]],
        )
        for tick in range(0, end, span):
            ticks = slice(tick, min(tick + span, end))
            activity = batch.advance(stimuli[:, ticks])
            for trace in self.traces.values():
                trace[trial_ids, ticks] = activity
            for point, (start, stop) in points.items():
                if start < ticks.stop and stop > tick:
                    inside = activity[:, max(start - tick, 0) : stop - tick]
                    total = _summed(inside, self.totals[point].dtype)
                    sums[point] = sums[point] + total if point in sums else total
        for point, total in sums.items():
            self.totals[point][trial_ids] = total
        self.effectors[trial_ids] = effectors(network, sums[self.task.answer_point])

    def finish(self, columns: dict[str, Array]) -> BlockRecording:
        copies = np.flatnonzero(self.sources != np.arange(len(self.sources)))
        for array in (self.effectors, *self.totals.values(), *self.traces.values()):
            at_once = max(1, COPY_BYTES // array[0].nbytes)
            for start in range(0, len(copies), at_once):
                some = copies[start : start + at_once]
                array[some] = array[self.sources[some]]
        trials, response = self.trials, self.totals[self.task.answer_point]
        start, stop = self.windows[0][self.task.answer_point]
        chosen, tie = choices(self.effectors)
        # Adding 0 makes -0.0 and 0.0 the same activity.
        repeated = first_duplicates(response + 0) != np.arange(len(response))
        columns |= {
            "native_score": self.task.score(np.take(self.task.classes, chosen), trials.labels),
            "activity": np.abs(response).mean(axis=1) / (stop - start),
            "label": trials.labels,
            "tie": tie,
            "repeated": repeated & self.target.has_network,
            **trials.times,
        }
        ends = [own[point][1] for point in self.totals for own in self.windows]
        by_timing = self.block.ceilings(ends).reshape(len(self.totals), -1)
        return BlockRecording(
            self.block.target_id,
            self.block.block_id,
            columns,
            trials.variables,
            dict(zip(self.totals, by_timing.take(self.timing, axis=1), strict=True)),
            {} if self.recording == "summary" else self.totals,
            self.traces,
        )


def _summed(activity: Array, dtype: np.dtype[Any]) -> Array:
    """Over ticks. For spikes einsum is three times as fast as sum, since it need not cast."""
    if activity.itemsize == dtype.itemsize == 1:
        activity = activity.view(dtype)
    return np.asarray(np.einsum("ktu->ku", activity, dtype=dtype, casting="unsafe"))
