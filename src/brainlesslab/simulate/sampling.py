"""Stepping a probe task's trials, and reading signals from them on the way."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.duplicate_rows import distinct_rows
from brainlesslab._core.types import Array, IntArray
from brainlesslab.nodes.base import ACTIVITY, WIDTH, Network
from brainlesslab.protocol.cost import span_ticks, total_type
from brainlesslab.protocol.specs import Target
from brainlesslab.protocol.verbs import Verb
from brainlesslab.simulate.batch import Batch
from brainlesslab.simulate.block_recording import summed_ticks
from brainlesslab.simulate.cohort import Cohort
from brainlesslab.tasks.probe.task import window

COPY_BYTES = 2**16  # at a time, so that no recording is ever held twice


class Reading(NamedTuple):
    """Activity summed from `start` until `stop`, or another signal as it is at `stop`."""

    signal: str
    start: IntArray  # (trials,), and the same for trials with the same times
    stop: IntArray
    values: Array  # (trials, features), to be filled in

    @property
    def ticks(self) -> int:
        """What the values are divided by to give the features."""
        return summed_ticks(self.start, self.stop) if self.signal == ACTIVITY else 1


def totals_type(target: Target, start: IntArray, stop: IntArray) -> np.dtype[Any]:
    return np.dtype(float) if np.ptp(stop - start) else total_type(target, int(stop[0] - start[0]))


def watch(batch: Batch, readings: Sequence[Reading], ids: Array) -> None:
    """Have `batch`, which runs the trials `ids`, fill in the readings of its state."""

    def take(reading: Reading) -> None:
        reading.values[ids] = batch.read(reading.signal)

    for reading in readings:
        if reading.signal != ACTIVITY:
            batch.watchers.setdefault(int(reading.stop[ids[0]]), []).append(partial(take, reading))


class Sampler:
    """Fills in `totals`, the activity at each of the task's points, and any further readings."""

    def __init__(
        self, cohort: Cohort, further: Sequence[Reading] = (), trace: Array | None = None
    ) -> None:
        self.cohort, self.trace, target = cohort, trace, cohort.target
        times, count = cohort.trials.times, len(cohort.world)
        # Trials are of a few kinds by their times.
        self.firsts, self.timing = distinct_rows(np.column_stack(list(times.values())))
        self.sources = np.arange(count)  # the trial that is simulated in each one's place
        self.points = {}
        for point in target.task.point_names:
            start, stop = window(times, point)
            totals = np.empty((count, target.count), totals_type(target, start, stop))
            self.points[point] = Reading(ACTIVITY, start, stop, totals)
        self.totals = {point: reading.values for point, reading in self.points.items()}
        self.readings = [*self.points.values(), *further]
        self._uneven = [
            r for r in self.readings if r.signal == ACTIVITY and np.ptp(r.stop - r.start)
        ]

    def groups(self, network: Network | None, verbs: Sequence[Verb]) -> list[Array]:
        """Trials with the same times. Without noise, identical trials are simulated only once."""
        simulated = self.sources
        if network and not network.noise_units:
            # Their order puts trials that begin alike side by side, where kernels can skip more.
            simulated, kinds = distinct_rows(*self.cohort.causes(verbs), self.timing)
            self.sources = simulated[kinds]
        return [simulated[self.timing[simulated] == k] for k in range(len(self.firsts))]

    def run(self, network: Network, verbs: Sequence[Verb], ids: Array) -> None:
        trials, first = self.cohort.trials, ids[0]
        batch, span = self.cohort.batch(network, verbs, ids), span_ticks(self.cohort.target.count)
        watch(batch, self.readings, ids)
        stimuli, end = trials.stimuli.take(ids, axis=0), int(trials.response_end[first])
        summed = [
            (int(each.start[first]), int(each.stop[first]), each.values)
            for each in self.readings
            if each.signal == ACTIVITY
        ]
        for tick in range(0, end, span):
            ticks = slice(tick, min(tick + span, end))
            activity = batch.advance(stimuli[:, ticks])
            if self.trace is not None:
                self.trace[ids, ticks] = activity
            for start, stop, values in summed:
                if start < ticks.stop and stop > tick:
                    total = _summed(activity[:, max(start - tick, 0) : stop - tick], values.dtype)
                    values[ids] = total if start >= tick else values[ids] + total
        for reading in self._uneven:
            reading.values[ids] /= reading.stop[first] - reading.start[first]

    def fill_in_copies(self, *others: Array) -> None:
        """Give each trial that was not simulated the values of its source, in `others` too."""
        copies = np.flatnonzero(self.sources != np.arange(len(self.sources)))
        traces = [] if self.trace is None else [self.trace]
        for array in (*others, *traces, *(each.values for each in self.readings)):
            at_once = max(1, COPY_BYTES // max(1, array[0].nbytes))
            for start in range(0, len(copies), at_once):
                some = copies[start : start + at_once]
                array[some] = array[self.sources[some]]


def chunks(trial_ids: Array, most: int, threads: int = 1) -> list[Array]:
    """Equal chunks of at most `most` trials, and as many for each thread."""
    turns = -(-len(trial_ids) // (most * threads))
    share = -(-len(trial_ids) // (turns * threads))
    size = min(most, share + -share % WIDTH)
    return [trial_ids[start : start + size] for start in range(0, len(trial_ids), size)]


def _summed(activity: Array, dtype: np.dtype[Any]) -> Array:
    """Over ticks. For spikes einsum is three times as fast as sum, since it need not cast."""
    if activity.itemsize == dtype.itemsize == 1:
        activity = activity.view(dtype)
    return np.asarray(np.einsum("ktu->ku", activity, dtype=dtype, casting="unsafe"))
