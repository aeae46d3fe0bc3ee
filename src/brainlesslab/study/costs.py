"""Where a protocol's ticks go, and what the replays of its audit will take. Nothing is simulated."""

from collections import Counter

import attrs

from brainlesslab._core.scheduler import thread_count
from brainlesslab.audit.memory import replays
from brainlesslab.display.table import Table
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.files import Protocol
from brainlesslab.recording.replay import replay_bytes
from brainlesslab.simulate.block_plan import BlockPlan, block_plan
from brainlesslab.simulate.resolve import ResolvedPlan, has_events, ticks_by_part


def decoded_targets(protocol: Protocol, resolved: ResolvedPlan) -> list[str]:
    """Those that `run` decodes."""
    decodes = has_events(resolved.targets, protocol.execution.recording)
    return protocol.decoder.among(protocol.plan.targets) if decodes else []


def as_replayed(block: BlockPlan) -> BlockPlan:
    """A replay trains no readout, though it must still rank any decoded units."""
    target = block.target
    untrained = attrs.evolve(target, composition=attrs.evolve(target.composition, readout=None))
    return block if untrained.training_trials else attrs.evolve(block, target=untrained)


def replay_passes(protocol: Protocol, target_id: str) -> int:
    """How often the audit runs each block again: once, if it must and the budget holds it all."""
    plan, execution = protocol.plan, protocol.execution
    spec = attrs.evolve(protocol.decoder, targets=(target_id,))
    whole = replays(plan, spec, execution.recording).whole_bytes
    if whole <= execution.memory_budget_bytes:
        return int(whole > 0)
    running, passes, room = replay_bytes(block_plan(plan, target_id, 0)), 0, 0
    for point, signal in spec.readings:
        one = attrs.evolve(spec, points=(point,), signals=(signal,))
        needed = max(0, replays(plan, one, execution.recording).whole_bytes - running)
        if needed > room:
            passes, room = passes + 1, execution.memory_budget_bytes - running
        room -= needed
    return passes


def cost_tables(protocol: Protocol, resolved: ResolvedPlan) -> list[Table]:
    """The plan's own tables, and more for a plan that runs anything but its recorded trials."""
    plan, execution, blocks = protocol.plan, protocol.execution, protocol.plan.evaluation.blocks
    ticks: Counter[str] = Counter()
    for target_id in plan.targets:
        ticks += ticks_by_part(block_plan(plan, target_id, 0))
    replayed: Counter[str] = Counter()
    for target_id in decoded_targets(protocol, resolved):
        if passes := replay_passes(protocol, target_id):
            own = ticks_by_part(as_replayed(block_plan(plan, target_id, 0)))
            development = own.pop("development")  # the network is kept between passes
            ticks["replays"] += passes * own.total() + development
            replayed.update(blocks=blocks, replays=passes * blocks)
    tables = resolved.tables()
    if len(ticks) > 1:
        rows = [{"part": part, "ticks": blocks * own} for part, own in ticks.items()]
        rows += [{"part": "total", "ticks": blocks * ticks.total()}]
        tables.append(Table.of_rows("ticks", rows, "Ticks to simulate, at most"))
    if replayed:
        needs, budget = (
            replays(plan, protocol.decoder, execution.recording),
            execution.memory_budget_bytes,
        )
        threads = needs.threads(min(replayed["blocks"], thread_count(execution.threads)), budget)
        peak = min(budget, threads * needs.whole_bytes)
        row = {**replayed, "ticks": blocks * ticks["replays"], "peak_bytes": peak}
        note = (
            f"The audit replays blocks for what is not recorded, in about {size(peak)} of the "
            f"{size(budget)} budget. Recordings held in memory come on top of that."
        )
        tables.append(Table.of_rows("replays", [row], "", [note]))
    return tables
