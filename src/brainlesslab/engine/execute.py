"""Scheduling a plan's blocks."""

from collections.abc import Iterator, Sequence
from functools import partial

from brainlesslab.analysis.parallel import ordered_map, thread_pool
from brainlesslab.display.progress import tracked
from brainlesslab.engine.block import Work, run_block
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.resolve import ResolvedPlan, resolve
from brainlesslab.protocol.specs import ExecutionSpec
from brainlesslab.recording.block import BlockRecording
from brainlesslab.recording.result import Result


def execute(
    plan: Plan, execution: ExecutionSpec | None = None, *, progress: bool | None = None
) -> Result:
    """Run every block of `plan`. The result is the same for any threads and budget."""
    resolved = resolve(plan, execution)
    blocks = resolved.blocks
    recordings = tracked(run_blocks(resolved, blocks), len(blocks), "Simulating", progress)
    return Result(plan, resolved.targets, resolved.execution.recording, tuple(recordings))


def run_blocks(resolved: ResolvedPlan, blocks: Sequence[BlockPlan]) -> Iterator[BlockRecording]:
    schedule = resolved.schedule
    work = Work(resolved.execution.recording, schedule.chunk_room_bytes)
    with thread_pool(schedule.threads) as pool:
        if schedule.blocks_at_once == schedule.threads:
            yield from ordered_map(
                pool, partial(run_block, work=work), blocks, 2 * schedule.threads
            )
        else:
            shared = work._replace(threads=schedule.threads, map=pool.map)
            yield from (run_block(block, shared) for block in blocks)
