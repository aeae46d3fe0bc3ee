"""Scheduling a plan's blocks: on threads or on an executor, into memory or into a record."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from os import PathLike
from typing import Any

import attrs

from brainlesslab._core.scheduler import IN_FLIGHT, Workers
from brainlesslab.display.progress import tracked
from brainlesslab.errors import BrainlessError, RecordError
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.specs import ExecutionSpec
from brainlesslab.recording import manifest
from brainlesslab.recording.record import Record, block_file, block_name, folder_named
from brainlesslab.recording.result import Result
from brainlesslab.recording.writer import blocks_to_make, signed, storing, writing
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.resolve import ResolvedPlan, resolve
from brainlesslab.simulate.run_block import Work, run_block


def execute(
    plan: Plan | ResolvedPlan,
    execution: ExecutionSpec | None = None,
    *,
    record: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    in_flight: int = IN_FLIGHT,
    progress: bool | None = None,
) -> Result:
    """Run every block of `plan`. The result is the same for any threads, executor and budget.

    With `record`, each block is written to that folder as it finishes, and blocks that are already
    there are not run again. An `executor` is handed at most `in_flight` blocks at a time. What
    `resolve` returns runs with its own execution settings, unless `execution` is given.
    """
    if isinstance(plan, ResolvedPlan):
        execution, plan = execution or plan.execution, plan.plan
    resolved = resolve(plan, execution, streamed=record is not None)
    workers = _within_budget(
        Workers(resolved.schedule.blocks_at_once, executor, in_flight), resolved
    )
    sharing = 1 if executor else resolved.schedule.threads // workers.threads
    work = Work(resolved.execution.recording, resolved.schedule.chunk_room_bytes, sharing)
    budget = resolved.execution.memory_budget_bytes
    if record is not None:
        with writing(folder_named("record", record), resolved) as opened:
            filled = _filled(opened, resolved.blocks, workers, work, progress)
            return attrs.evolve(filled, memory_budget_bytes=budget)
    job = partial(_on_worker, manifest.SIMULATION_VERSION, work)
    with closing(workers.map(job, resolved.blocks)) as finished:
        recordings = tracked(finished, len(resolved.blocks), "Simulating", progress)
        # Arrays that come from another process are writable again until a new block takes them.
        blocks = tuple(map(attrs.evolve, recordings) if executor else recordings)
    return Result(plan, resolved.targets, resolved.execution.recording, blocks, None, budget)


def _within_budget(workers: Workers, resolved: ResolvedPlan) -> Workers:
    """Every block on an executor may come back at once, and is held twice on its way."""
    affordable = resolved.execution.memory_budget_bytes // (
        2 * resolved.schedule.largest_block_bytes
    )
    return attrs.evolve(workers, in_flight=max(1, min(workers.in_flight, affordable)))


def _on_worker(version: int, work: Work, block: BlockPlan) -> BlockRecording:
    if version != manifest.SIMULATION_VERSION:
        raise RecordError(
            f"a worker has simulation version {manifest.SIMULATION_VERSION}, but this run has "
            f"{version}, so their spikes would differ. Install the same brainlesslab everywhere."
        )
    return run_block(block, work)


def _packed(
    version: int, work: Work, record_id: str, job: tuple[str, BlockPlan]
) -> tuple[str, bytes]:
    """Packed where it is simulated, so that little travels and workers need no disk."""
    return job[0], b"".join(block_file(_on_worker(version, work, job[1]), record_id))


def _filled(
    record: Record,
    planned: Sequence[BlockPlan],
    workers: Workers,
    work: Work,
    progress: bool | None,
) -> Record:
    if not (needed := blocks_to_make(record)):
        return record
    record = signed(record)
    record_id, per_target = record.manifest.record_id, record.plan.evaluation.blocks
    jobs = ((block_name(*divmod(index, per_target)), planned[index]) for index in needed)

    def run_and_store(job: tuple[str, BlockPlan]) -> None:
        store(job[0], block_file(run_block(job[1], work), record_id))

    remotely = partial(_packed, manifest.SIMULATION_VERSION, work, record_id)
    make: Any = remotely if workers.executor else run_and_store
    try:
        with (
            storing(record.folder) as store,
            closing(workers.map(make, jobs, ordered=False)) as finished,
        ):
            for sent in tracked(finished, len(needed), "Simulating", progress):
                if sent:
                    store(sent[0], sent[1:])
                del sent  # before the next block is made
    except BaseException as error:
        if not isinstance(error, BrainlessError):  # a refusal would only come again
            error.add_note(f"The finished blocks are kept in {record.folder}. Run again to resume.")
        raise
    return record
