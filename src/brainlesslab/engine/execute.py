"""Scheduling a plan's blocks: on threads or on an executor, into memory or into a record."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from os import PathLike
from typing import Any, TypeVar

import attrs

from brainlesslab import checks
from brainlesslab._core.blas import one_blas_thread
from brainlesslab.analysis.parallel import (
    REMOTE_IN_FLIGHT,
    Mapper,
    checked_executor,
    finished_map,
    ordered_map,
    thread_pool,
)
from brainlesslab.display.progress import tracked
from brainlesslab.engine.block import Work, run_block
from brainlesslab.errors import BrainlessError, RecordError
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.cost import block_cost
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.resolve import OnDemand, ResolvedPlan, resolve
from brainlesslab.protocol.specs import ExecutionSpec
from brainlesslab.recording import manifest
from brainlesslab.recording.record import Record, block_file, block_name, folder_named
from brainlesslab.recording.result import Result
from brainlesslab.recording.writer import blocks_to_make, signed, storing, writing

Made = TypeVar("Made")


def execute(
    plan: Plan,
    execution: ExecutionSpec | None = None,
    *,
    record: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    in_flight: int = REMOTE_IN_FLIGHT,
    progress: bool | None = None,
) -> Result:
    """Run every block of `plan`. The result is the same for any threads, executor and budget.

    With `record`, each block is written to that folder as it finishes, and blocks that are already
    there are not run again. An `executor` is handed at most `in_flight` blocks at a time.
    """
    resolved = resolve(plan, execution, streamed=record is not None)
    checks.whole("in_flight", in_flight, 1)
    checked_executor(executor)
    workforce = Workforce(resolved, executor, in_flight)
    if record is not None:
        with writing(folder_named("record", record), resolved) as opened:
            return _filled(opened, workforce, progress)
    with closing(workforce.map(run_block, resolved.blocks, ordered_map)) as made:
        recordings = tracked(made, len(resolved.blocks), "Simulating", progress)
        # Arrays that come from another process are writable again until a new block takes them.
        blocks = tuple(map(attrs.evolve, recordings) if executor else recordings)
    return Result(plan, resolved.targets, resolved.execution.recording, blocks)


@attrs.frozen
class Workforce:
    resolved: ResolvedPlan
    executor: Executor | None = None
    in_flight: int = REMOTE_IN_FLIGHT

    def map(
        self, make: Callable[[BlockPlan, Work], Made], blocks: Iterable[BlockPlan], mapper: Mapper
    ) -> Generator[Made, None, None]:
        schedule = self.resolved.schedule
        work = Work(self.resolved.execution.recording, schedule.chunk_room_bytes)
        if self.executor is not None:
            job = partial(_on_worker, make, work, manifest.SIMULATION_VERSION)
            with one_blas_thread():  # a limit that the caller has set can be changed only from here
                yield from mapper(self.executor, job, blocks, self._affordable())
            return
        with thread_pool(schedule.threads) as pool:
            if schedule.threads == 1:  # a hand-over would cost a small block a fifth of its time
                yield from (make(block, work) for block in blocks)
            elif schedule.blocks_at_once == schedule.threads:
                yield from mapper(pool, lambda b: make(b, work), blocks, 2 * schedule.threads)
            else:
                shared = work._replace(threads=schedule.threads, map=pool.map)
                yield from (make(block, shared) for block in blocks)

    def _affordable(self) -> int:
        """Every block in flight may come back at once, and is held twice on its way."""
        execution = self.resolved.execution
        firsts = self.resolved.blocks[:: self.resolved.plan.evaluation.blocks]
        largest = max(block_cost(block, execution.recording).recording_bytes for block in firsts)
        return max(1, min(self.in_flight, execution.memory_budget_bytes // (2 * largest)))


def _on_worker(
    make: Callable[[BlockPlan, Work], Made], work: Work, version: int, block: BlockPlan
) -> Made:
    if version != manifest.SIMULATION_VERSION:
        raise RecordError(
            f"a worker has simulation version {manifest.SIMULATION_VERSION}, but this run has "
            f"{version}, so their spikes would differ. Install the same brainlesslab everywhere."
        )
    with one_blas_thread():
        return make(block, work)


def _packed_block(record_id: str, block: BlockPlan, work: Work) -> tuple[str, int, bytes]:
    """Packed where it is simulated, so that little travels and workers need no disk."""
    return block.target_id, block.block_id, b"".join(block_file(run_block(block, work), record_id))


def _filled(record: Record, workforce: Workforce, progress: bool | None) -> Record:
    needed, planned = blocks_to_make(record), workforce.resolved.blocks
    if not needed:
        return record
    record = signed(record)
    record_id = record.manifest.record_id
    positions = {target.id: position for position, target in enumerate(record.targets)}
    blocks = OnDemand(len(needed), lambda index: planned[needed[index]])

    def run_and_store(block: BlockPlan, work: Work) -> None:
        name = block_name(positions[block.target_id], block.block_id)
        store(name, block_file(run_block(block, work), record_id))

    make: Any = partial(_packed_block, record_id) if workforce.executor else run_and_store
    try:
        with (
            storing(record.folder) as store,
            closing(workforce.map(make, blocks, finished_map)) as made,
        ):
            for sent in tracked(made, len(needed), "Simulating", progress):
                if sent:
                    store(block_name(positions[sent[0]], sent[1]), sent[2:])
                del sent  # before the next block is made
    except BaseException as error:
        if not isinstance(error, BrainlessError):  # a refusal would only come again
            error.add_note(f"The finished blocks are kept in {record.folder}. Run again to resume.")
        raise
    return record
