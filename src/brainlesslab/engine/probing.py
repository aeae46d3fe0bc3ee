"""Running a probe task: stepping its trials, and reading activity at the three points."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from brainlesslab.analysis.alike import distinct_rows, first_alike
from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.nodes.base import Network
from brainlesslab.protocol.batch import effectors, span_ticks
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.cost import total_type
from brainlesslab.recording.block import BlockRecording
from brainlesslab.tasks.base import TIE
from brainlesslab.tasks.probe import LEFT, RIGHT, ProbeTask, windows

COPY_BYTES = 2**16  # at a time, so that no recording is ever held twice


class Probing:
    def __init__(self, block: BlockPlan, recording: str) -> None:
        assert isinstance(block.task, ProbeTask)
        self.block, self.task, self.recording = block, block.task, recording
        self.trials = trials = block.trials()
        count = len(trials.labels)
        # Each trial's place among the few distinct pairs of cue end and response start.
        pairs, self.timing = np.unique(
            trials.cue_end << 32 | trials.response_start, return_inverse=True
        )
        self.times = [
            windows(pair >> 32, pair % 2**32, pair % 2**32 + self.task.response_ticks)
            for pair in pairs.tolist()
        ]
        self.sources = np.arange(count)  # the trial that is simulated in each one's place
        self.effectors = np.empty((count, 2))
        self.totals = {
            point: np.empty((count, block.count), total_type(block, stop - start))
            for point, (start, stop) in self.times[0].items()
        }
        self.traces = {}
        if recording == "trajectory":
            self.traces["activity"] = np.zeros(
                (count, self.task.horizon, block.count), block.activity_type
            )

    def groups(self, network: Network | None) -> list[Array]:
        """Trials with the same times. Without noise, identical trials are simulated only once."""
        simulated = self.sources
        if network and not network.noise_units:
            orders = self.block.channel_orders()
            shuffles = [] if orders is None else [orders]
            # Their order puts trials that begin alike side by side, where kernels can skip more.
            simulated, kinds = distinct_rows(self.trials.stimuli, self.timing, *shuffles)
            self.sources = simulated[kinds]
        return [simulated[self.timing[simulated] == k] for k in range(len(self.times))]

    def run(self, network: Network, trial_ids: Array) -> None:
        points = self.times[self.timing[trial_ids[0]]]
        batch, span = self.block.batch(network, trial_ids), span_ticks(self.block.count)
        sums: dict[str, Array] = {}
        stimuli, end = self.trials.stimuli.take(trial_ids, axis=0), points["response"][1]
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
        self.effectors[trial_ids] = effectors(network, sums["response"])

    def finish(self, columns: dict[str, Array]) -> BlockRecording:
        copies = np.flatnonzero(self.sources != np.arange(len(self.sources)))
        for array in (self.effectors, *self.totals.values(), *self.traces.values()):
            at_once = max(1, COPY_BYTES // array[0].nbytes)
            for start in range(0, len(copies), at_once):
                some = copies[start : start + at_once]
                array[some] = array[self.sources[some]]
        trials, response = self.trials, self.totals["response"]
        left, right = self.effectors.T
        tie = np.abs(right - left) <= TIE * (np.abs(left) + np.abs(right))
        answers = np.where((right > left) & ~tie, RIGHT, LEFT)
        # Adding 0 makes -0.0 and 0.0 the same activity.
        repeated = first_alike(response + 0) != np.arange(len(response))
        columns |= {
            "native_score": (answers == trials.labels).astype(float),
            "activity": np.abs(response).mean(axis=1) / self.task.response_ticks,
            "label": trials.labels,
            "tie": tie,
            "repeated": repeated & self.block.has_network,
            "cue_end": trials.cue_end,
            "response_start": trials.response_start,
            "response_end": trials.response_end,
        }
        ends = [own[point][1] for point in self.totals for own in self.times]
        by_timing = ceilings(self.block, ends).reshape(len(self.totals), -1)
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
    """Over ticks. For a few units einsum is three times as fast as sum, if it need not cast."""
    if activity.shape[1] == 1:
        return activity[:, 0].astype(dtype)
    if activity.itemsize == dtype.itemsize == 1:
        activity = activity.view(dtype)
    return np.asarray(np.einsum("ktu->ku", activity, dtype=dtype, casting="unsafe"))


def ceilings(block: BlockPlan, elapsed: Iterable[int]) -> FloatArray:
    """An ideal observer's accuracy after `elapsed` ticks, under the block's interventions."""
    task, conditions = block.task, block.conditions()
    assert isinstance(task, ProbeTask)

    def after(ticks: int) -> float | None:
        seen = min(ticks, conditions.blind_input) if conditions.gain else 0
        whole = task.ceiling(seen)
        intact = (
            task.ceiling(conditions.shuffle_input) if conditions.shuffle_input < seen else whole
        )
        # Shuffled channels cannot tell left from right, but they can add to a partial view of it,
        # by an amount that is not worked out.
        return intact if intact in (0.5, whole) else None

    return np.array([after(ticks) for ticks in elapsed], dtype=float)
