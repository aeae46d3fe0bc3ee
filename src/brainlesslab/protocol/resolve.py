"""Resolving a plan into blocks and a cost. Nothing is simulated or allocated."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, overload

import attrs

from brainlesslab import checks
from brainlesslab.analysis.parallel import thread_count
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.cost import (
    QUEUED_FILE_BYTES,
    QUEUED_FILES,
    BlockCost,
    Cost,
    block_cost,
    size,
)
from brainlesslab.protocol.frozen import digest
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.specs import ExecutionSpec
from brainlesslab.protocol.stored import stored_form
from brainlesslab.tasks.base import ClosedLoopTask

T = TypeVar("T")

MAX_BLOCKS = 10**6  # over all targets
MAX_TRIALS = 10**8  # per block
MAX_HORIZON = 10**8


class OnDemand(Sequence[T], Generic[T]):
    """A sequence whose items are made when they are asked for."""

    def __init__(self, length: int, item: Callable[[int], T]) -> None:
        self._indices, self._item = range(length), item

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return [self._item(i) for i in chosen] if isinstance(chosen, range) else self._item(chosen)

    def __repr__(self) -> str:
        return f"<{len(self):,} items, made on demand>"


@attrs.frozen
class ResolvedTarget:
    """What a reader of a target's recordings needs to know, without its node or task installed."""

    id: str
    task: str
    controller: str  # the node's kind, or the control policy
    count: int
    horizon: int
    channels: int
    closed_loop: bool
    score_range: tuple[float, float]
    node_signature: str
    interface_signature: str


@attrs.frozen
class Schedule:
    """How the work is divided. No result depends on it."""

    threads: int
    blocks_at_once: int  # 1: the threads share each block's chunks
    chunk_room_bytes: int  # per thread


@attrs.frozen(repr=False)
class ResolvedPlan(Tabular):
    plan: Plan
    execution: ExecutionSpec
    targets: tuple[ResolvedTarget, ...]
    cost: Cost
    schedule: Schedule

    @property
    def blocks(self) -> Sequence[BlockPlan]:
        """Every target's blocks, a target at a time."""
        blocks = self.plan.evaluation.blocks
        return OnDemand(
            len(self.targets) * blocks,
            lambda i: block_plan(self.plan, self.targets[i // blocks].id, i % blocks),
        )

    def tables(self) -> list[Table]:
        shown = ("task", "controller", "count", "horizon", "channels")
        rows = [{"target_id": t.id} | {key: getattr(t, key) for key in shown} for t in self.targets]
        cost, evaluation = self.cost, self.plan.evaluation
        sentence = (
            f"Each target runs {evaluation.blocks:,} x {evaluation.trials_per_block:,} trials. "
            f"Recordings take {size(cost.recording_bytes)}, and memory is at most "
            f"{size(cost.peak_bytes)} of the {size(self.execution.memory_budget_bytes)} budget."
        )
        return [
            Table.of_rows("targets", rows),
            Table.of_rows("cost", [attrs.asdict(cost)], "", [sentence]),
        ]


def block_plan(plan: Plan, target_id: str, block_id: int) -> BlockPlan:
    evaluation, development = plan.evaluation, plan.development_trials(target_id)
    if development != evaluation.development_trials:
        evaluation = attrs.evolve(evaluation, development_trials=development)
    return BlockPlan(target_id, block_id, plan.targets[target_id], evaluation)


def resolve(
    plan: Plan, execution: ExecutionSpec | None = None, *, streamed: bool = False
) -> ResolvedPlan:
    """Check a plan, and work out its blocks and its cost.

    `streamed` says that blocks will go to a record, so only those in flight count as memory.
    Raises BudgetError if the plan cannot fit.
    """
    checks.instance("plan", plan, Plan)
    execution = checks.instance("execution", execution or ExecutionSpec(), ExecutionSpec)
    evaluation = plan.evaluation
    firsts = [block_plan(plan, target_id, 0) for target_id in plan.targets]
    blocks = len(firsts) * evaluation.blocks
    _within("blocks", blocks, MAX_BLOCKS)
    _within("trials per block", evaluation.trials_per_block, MAX_TRIALS)
    _within("ticks per trial", max(block.task.horizon for block in firsts), MAX_HORIZON)
    costs = [block_cost(block, execution.recording) for block in firsts]
    recorded = evaluation.blocks * sum(cost.recording_bytes for cost in costs)
    schedule, peak = _schedule(costs, blocks, execution, None if streamed else recorded)
    ticks = evaluation.blocks * sum(map(_ticks, firsts))
    cost = Cost(blocks * evaluation.trials_per_block, ticks, recorded, peak)
    return ResolvedPlan(plan, execution, tuple(map(_resolved, firsts)), cost, schedule)


def _within(what: str, number: int, limit: int) -> None:
    if number > limit:
        raise BudgetError(f"the plan has {number:,} {what}, and the limit is {limit:,}.")


def _ticks(block: BlockPlan) -> int:
    evaluation = block.evaluation
    networks = evaluation.trials_per_block if evaluation.construction_scope == "trial" else 1
    development = block.has_network * networks * evaluation.development_trials
    return block.task.horizon * (evaluation.trials_per_block + development)


def _resolved(block: BlockPlan) -> ResolvedTarget:
    target, task = block.target, block.task
    composition = target.composition
    controller = [composition.node, block.count] if block.has_network else [target.controller]
    interface = [composition.task, composition.input_gain, target.interventions]
    return ResolvedTarget(
        block.target_id,
        task.kind,
        composition.node.kind if block.has_network else target.controller,
        block.count,
        task.horizon,
        len(task.channel_names),
        isinstance(task, ClosedLoopTask),
        task.score_range,
        digest(stored_form(controller))[:16],
        digest(stored_form(interface))[:16],
    )


def _schedule(
    costs: list[BlockCost], blocks: int, execution: ExecutionSpec, held: int | None
) -> tuple[Schedule, int]:
    """The most parallel schedule that fits the budget, and its peak bytes."""
    budget, wanted = execution.memory_budget_bytes, thread_count(execution.threads)
    setup = max(cost.setup_bytes for cost in costs)
    smallest_chunk = max(cost.chunk_bytes(1) for cost in costs)
    in_flight = max(cost.recording_bytes + cost.packing_bytes for cost in costs)
    queued = min(blocks, QUEUED_FILES) * min(in_flight, QUEUED_FILE_BYTES)

    def fixed(at_once: int) -> int:
        return at_once * setup + (at_once * in_flight + queued if held is None else held)

    for threads in range(wanted, 0, -1):
        # Whole blocks need the least coordination, but only enough of them keep the threads level.
        level = blocks % threads == 0 or blocks >= 4 * threads
        for at_once in (threads, 1) if level else (1,):
            room = (budget - fixed(at_once)) // threads
            if room >= smallest_chunk:
                chunk = max(cost.chunk_bytes(cost.chunk_trials(room)) for cost in costs)
                return Schedule(threads, at_once, room), fixed(at_once) + threads * chunk
    needed = fixed(1) + smallest_chunk
    advice = "Use fewer units, trials or ticks"
    if held is not None and needed - held + in_flight + queued <= budget:
        advice = "Write the blocks to a record (record=DIR, or --out DIR), record less"
    raise BudgetError(
        f"the plan needs {size(needed)} of memory ({size(setup + smallest_chunk)} to simulate, the "
        f"rest for recordings), but memory_budget_bytes is {size(budget)}. {advice}, or raise "
        f"memory_budget_bytes to {needed}."
    )
