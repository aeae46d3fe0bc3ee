"""Resolving a plan into blocks and a cost. Nothing is simulated or allocated."""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from brainlesslab import checks
from brainlesslab._core.on_demand import OnDemand
from brainlesslab._core.types import Array
from brainlesslab.analysis.decoding.labels import SCORING, evident_kind
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError
from brainlesslab.protocol.cost import (
    Cost,
    Schedule,
    block_cost,
    schedule,
    size,
)
from brainlesslab.protocol.frozen import digest
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.specs import ExecutionSpec, Target
from brainlesslab.protocol.stored import stored_form
from brainlesslab.simulate.block_plan import BlockPlan, block_plan
from brainlesslab.tasks.probe.task import STANDARD_POINTS

SAMPLE_TRIALS = 64  # on which interventions are checked
MAX_BLOCKS = 10**6  # over all targets
MAX_TRIALS = 10**8  # per block
MAX_HORIZON = 10**8


def _pair(bounds: Sequence[float]) -> tuple[float, float]:
    return bounds[0], bounds[1]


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
    score_range: tuple[float, float] = attrs.field(converter=_pair)
    node_signature: str
    interface_signature: str
    point_names: Sequence[str] | None = None  # unless they are the usual ones
    kinds: Mapping[str, str] | None = attrs.field(default=None, hash=False)  # see `Task.kinds`

    @property
    def label_kind(self) -> str:
        return (self.kinds or {}).get("label", "classes")

    @property
    def metric(self) -> str | None:
        """Of its native score. A closed-loop task has a score of its own."""
        return SCORING[self.label_kind] if self.points else None

    def kind_of(self, label: str | None, values: Array) -> str:
        """Of the answer or a variable: as its task says, or else as its `values` show."""
        if label in (None, "label"):
            return self.label_kind
        return (self.kinds or {}).get(str(label)) or evident_kind(values)

    @property
    def points(self) -> tuple[str, ...]:
        """Where its activity was read."""
        return tuple(self.point_names or (() if self.closed_loop else STANDARD_POINTS))


def has_events(targets: Sequence[ResolvedTarget], recording: str) -> bool:
    """Whether a run leaves something to decode in every target."""
    return recording != "summary" and all(target.points for target in targets)


def shared_points(targets: Sequence[ResolvedTarget]) -> tuple[str, ...]:
    return tuple(p for p in targets[0].points if all(p in target.points for target in targets))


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


def resolve(
    plan: Plan, execution: ExecutionSpec | None = None, *, streamed: bool = False
) -> ResolvedPlan:
    """Check a plan, and work out its blocks and its cost.

    `streamed` says that blocks will go to a record, so only those in flight count as memory.
    Raises BudgetError if the plan cannot fit.
    """
    checks.instance("plan", plan, Plan)
    execution = checks.instance("execution", execution or ExecutionSpec(), ExecutionSpec)
    plan.check_warmup()
    evaluation = plan.evaluation
    targets = plan.targets.values()
    blocks = len(targets) * evaluation.blocks
    _within("blocks", blocks, MAX_BLOCKS)
    _within("trials per block", evaluation.trials_per_block, MAX_TRIALS)
    _within("ticks per trial", max(target.task.horizon for target in targets), MAX_HORIZON)
    costs = [block_cost(each, evaluation.trials_per_block, execution.recording) for each in targets]
    recorded = evaluation.blocks * sum(cost.recording_bytes for cost in costs)
    chosen, peak = schedule(costs, blocks, execution, None if streamed else recorded)
    for target_id in plan.targets:
        block = block_plan(plan, target_id, 0)
        if block.target.interventions or block.target.readout:
            with checks.within(f'the target "{target_id}"'):
                block.shortened(SAMPLE_TRIALS, 0).check()
    ticks = evaluation.blocks * sum(
        ticks_by_part(block_plan(plan, name, 0)).total() for name in plan.targets
    )
    cost = Cost(blocks * evaluation.trials_per_block, ticks, recorded, peak)
    return ResolvedPlan(plan, execution, tuple(map(_resolved, plan.targets, targets)), cost, chosen)


def _within(what: str, number: int, limit: int) -> None:
    if number > limit:
        raise BudgetError(f"the plan has {number:,} {what}, and the limit is {limit:,}.")


def ticks_by_part(block: BlockPlan) -> Counter[str]:
    """At most."""
    target, evaluation = block.target, block.evaluation
    trials = evaluation.trials_per_block
    runs = {
        "recorded trials": trials,
        "donors": trials * target.donors,
        "training trials": target.training_trials,
    }
    networks = target.has_network * (trials if evaluation.construction_scope == "trial" else 1)
    runs["preceding trials"] = target.has_network * evaluation.preceding_trials * sum(runs.values())
    runs["development"] = networks * evaluation.development_trials
    return Counter({part: count * target.task.horizon for part, count in runs.items()})


def _resolved(target_id: str, target: Target) -> ResolvedTarget:
    composition, task = target.composition, target.task
    controller = [composition.node, target.count] if target.has_network else [target.controller]
    interface = [composition.task, composition.input_gain, target.interventions]
    interface += [target.readout] if target.readout else []
    return ResolvedTarget(
        target_id,
        task.kind,
        composition.node.kind if target.has_network else target.controller,
        target.count,
        task.horizon,
        len(task.channel_names),
        not task.point_names,
        task.score_range,
        digest(stored_form(controller))[:16],
        digest(stored_form(interface))[:16],
        None if task.point_names in ((), STANDARD_POINTS) else task.point_names,
        dict(task.kinds) or None,
    )
