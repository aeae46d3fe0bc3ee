"""Running a recorded block again: for what it did not keep, or to see that it still comes out the same.

A manifest knows a user's node, task or verb only by its name and settings, and NumPy does not promise
the same random numbers in every release. So whatever is run again is checked against the record.
"""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab._core.types import Array, IntArray
from brainlesslab.errors import BudgetError, DataError, RecordError, SpecError
from brainlesslab.nodes import NODES, signals
from brainlesslab.nodes.base import ACTIVITY, Network
from brainlesslab.protocol.cost import block_cost, size
from brainlesslab.protocol.points import Point, ticks_of
from brainlesslab.protocol.specs import Target
from brainlesslab.protocol.verbs import VERBS
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording, Means
from brainlesslab.simulate.run_block import Work, run_block
from brainlesslab.simulate.sampling import Reading, totals_type
from brainlesslab.tasks import TASKS

TRIALS = 8


def is_built_in(target: Target) -> bool:
    node, task = target.composition.node.kind, target.composition.task.kind
    verbs = {each.verb for each in target.interventions}
    return node in NODES.built_in and task in TASKS.built_in and verbs <= VERBS.built_in.keys()


def repeats(block: BlockPlan, recorded: BlockRecording) -> bool:
    """Whether the block's first trials come out as they were recorded, but for rounding."""
    trials = 1 if block.evaluation.construction_scope == "trial" else min(TRIALS, recorded.trials)
    with one_blas_thread():
        again = run_block(
            block.shortened(trials, block.evaluation.development_trials), Work("summary", 2**40)
        )
    exact = {"world_seed", "wiring_id", "repeated"}  # these would count rounding as a change
    return not _difference(again, recorded, again.columns.keys() - exact)


def _difference(
    again: BlockRecording, recorded: BlockRecording, columns: Collection[str]
) -> str | None:
    """The first thing that is not as recorded, beyond rounding."""
    pairs = (
        (name, own[name], theirs.get(name))
        for own, theirs, names in [
            (again.columns, recorded.columns, again.columns.keys() & set(columns)),
            (again.totals, recorded.totals, again.totals.keys() & recorded.totals.keys()),
        ]
        for name in sorted(names)
    )
    for name, found, kept in pairs:
        kept = None if kept is None else kept[: len(found)]
        if kept is None or not (
            np.array_equal(found, kept) or np.allclose(found, kept, 1e-6, 1e-12)
        ):
            return name if name in columns else f"activity at {name}"
    return None


class Wanted(NamedTuple):
    """A signal over each trial's ticks from `start` until `stop`."""

    signal: str
    start: IntArray
    stop: IntArray


def replay_bytes(block: BlockPlan) -> int:
    """What running a block again takes, besides the values that are wanted of it."""
    cost = block_cost(block.target, block.evaluation.trials_per_block, "probe_events")
    return cost.setup_bytes + 2 * cost.recording_bytes + cost.chunk_bytes(cost.chunk_trials(2**40))


def require_runnable(block: BlockPlan) -> None:
    try:
        _ = block.target.task, block.target.verbs, block.target.activity_type
    except SpecError as error:
        raise RecordError(
            f"what was asked for is not recorded, so it needs a replay, but {error} "
            "If it is your own, `execute(plan, record=folder)` opens the record with it."
        ) from None


@attrs.frozen(eq=False, slots=False)
class Replay:
    """One recorded block, with `budget` bytes in which to run it again."""

    block: BlockPlan
    recorded: BlockRecording
    budget: int

    def features(self, wanted: Sequence[Wanted]) -> Iterator[Means]:
        """Each in turn, from one replay if they fit the budget together, and else from the fewest."""
        waiting = deque(wanted)
        while waiting:
            room, readings = self._room, deque[Reading]()
            while waiting and (not readings or self._bytes(waiting[0]) <= room):
                room -= self._bytes(each := waiting.popleft())
                self._afford(room, each.signal)
                readings.append(Reading(*each, np.empty(*self._layout(each))))
            self._run("probe_events", readings)
            while readings:  # none is kept once it has been handed over
                yield Means(readings[0].values, readings.popleft().ticks)

    def trajectory(self, signal: str) -> Array:
        """(trials, horizon, features), zero after a trial's end."""
        trials, horizon = self.recorded.trials, self._horizon
        ticks = [np.broadcast_to(tick, trials) for tick in range(horizon + 1)]
        every = [Wanted(signal, start, stop) for start, stop in pairwise(ticks)]
        self._afford(self._room - horizon * self._bytes(every[0]), f"every tick of {signal}")
        if signal == ACTIVITY:
            return self.traces()[ACTIVITY]
        (_, width), dtype = self._layout(every[0])
        trace = np.zeros((trials, horizon, width), dtype)
        self._run("probe_events", [Reading(*each, trace[:, k]) for k, each in enumerate(every)])
        trace.flags.writeable = False
        return trace

    def traces(self) -> Mapping[str, Array]:
        """What a "trajectory" recording would have kept of every tick."""
        return self._run("trajectory", ()).traces

    def fits(self, wanted: Sequence[Wanted]) -> bool:
        """Whether one replay gives them all."""
        return sum(map(self._bytes, wanted)) <= self._room

    @property
    def _horizon(self) -> int:
        require_runnable(self.block)
        return self.block.target.task.horizon

    @cached_property
    def _room(self) -> int:
        require_runnable(self.block)
        return self.budget - replay_bytes(self.block)

    @cached_property
    def _network(self) -> Network | None:
        return None if self.block.evaluation.construction_scope == "trial" else self.block.network()

    @cached_property
    def _samples(self) -> dict[str, Array]:
        return {}

    def _layout(self, wanted: Wanted) -> tuple[tuple[int, int], np.dtype[Any]]:
        target, signal = self.block.target, wanted.signal
        if signal == ACTIVITY:
            return (self.recorded.trials, target.count), totals_type(target, *wanted[1:])
        if signal not in self._samples:
            self.block.signals([signal])
            if self._network is None:
                raise DataError(
                    f"each trial had its own wiring, so its {signal} is not comparable."
                )
            self._samples[signal] = signals.read(self._network, self._network.start(1), signal, 1)
        sample = self._samples[signal]
        return (self.recorded.trials, sample.shape[1]), np.result_type(sample, float)

    def _bytes(self, wanted: Wanted) -> int:
        shape, dtype = self._layout(wanted)
        return math.prod(shape) * dtype.itemsize

    def _afford(self, room: int, what: str) -> None:
        if room < 0:
            raise BudgetError(
                f"replaying a block for {what} needs {size(self.budget - room)}, but the simulation's "
                f"memory_budget_bytes is {size(self.budget)}. Raise it to {self.budget - room}, in the "
                "ExecutionSpec or in open_record (--replay-budget-bytes)."
            )

    def _run(self, recording: str, readings: Sequence[Reading]) -> BlockRecording:
        again = run_block(
            self.block, Work(recording, 2**40, answers=False), readings, self._network
        )
        if differs := _difference(again, self.recorded, ("label", "activity", "response_end")):
            raise RecordError(
                f'block {self.block.block_id} of "{self.block.target_id}" was run again for what it '
                f"did not record, but its {differs} came out differently. The code of its node, task "
                "or verb has changed since. Restore that, or record the plan anew."
            )
        return again


def is_kept(recorded: BlockRecording, point: Point, signal: str) -> bool:
    """Whether a block gives these features without a replay."""
    return signal == ACTIVITY and (point in recorded.totals or ACTIVITY in recorded.traces)


def features_of(replay: Replay, readings: Sequence[tuple[Point, str]]) -> Iterator[Means]:
    """Each signal at its point: as recorded where it was, and else by replay."""
    recorded = replay.recorded
    where = f'block {recorded.block_id} of "{recorded.target_id}"'
    wanted = [
        Wanted(signal, *ticks_of(recorded.columns, point, where)) for point, signal in readings
    ]
    kept = [is_kept(recorded, *each) for each in readings]
    replayed = replay.features([each for each, own in zip(wanted, kept, strict=True) if not own])
    for (point, _), (_, start, stop), own in zip(readings, wanted, kept, strict=True):
        if not own:
            yield next(replayed)
        elif isinstance(point, str):
            yield recorded.features(point)
        else:
            spans = enumerate(zip(start.tolist(), stop.tolist(), strict=True))
            sums = [
                recorded.trace(ACTIVITY, k, *span).sum(axis=0, dtype=float) for k, span in spans
            ]
            yield Means(np.array(sums), int(stop[0] - start[0]))
