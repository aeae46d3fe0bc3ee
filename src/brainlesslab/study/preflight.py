"""Refusing, before anything is simulated, a run that could not be decoded."""

from collections.abc import Hashable
from pathlib import Path

import attrs

from brainlesslab import checks
from brainlesslab._core.kernels import require_compiler
from brainlesslab.audit.memory import allowance, replays
from brainlesslab.audit.observed import check_scope, place, room_in_classes, split_block
from brainlesslab.errors import BudgetError, DataError
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DEFAULT, DecoderSpec
from brainlesslab.protocol.files import Protocol, read_protocol
from brainlesslab.protocol.points import Window, ticks_of
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.block_recording import labels_named
from brainlesslab.simulate.resolve import ResolvedPlan, has_events, resolve, shared_points
from brainlesslab.tasks import TASKS

SURE_OF_BOTH_CLASSES = 64  # a split of this many fair coins lacks a class once in 10**19


def prepare(path: Path, threads: int | None, *, streamed: bool) -> tuple[Protocol, ResolvedPlan]:
    """Read and resolve a protocol file, with `threads` in place of its own if given."""
    require_compiler()
    protocol = read_protocol(path)
    if threads is not None:
        protocol = attrs.evolve(
            protocol, execution=attrs.evolve(protocol.execution, threads=threads)
        )
    resolved = resolve(protocol.plan, protocol.execution, streamed=streamed)
    kinds = {bool(target.points) for target in resolved.targets}
    if len(kinds) > 1 and protocol.execution.recording != "summary":
        raise DataError(
            "the plan mixes probe tasks, which are decoded, with closed-loop tasks, which cannot be. "
            'Run them apart, or set recording = "summary" for native scores alone.'
        )
    decoder = _named(protocol.decoder, resolved)
    if has_events(resolved.targets, protocol.execution.recording):
        protocol = attrs.evolve(protocol, decoder=_decodable(decoder, protocol, resolved))
    return protocol, resolved


def _named(spec: DecoderSpec, resolved: ResolvedPlan) -> DecoderSpec:
    """`spec` with its points, once its targets have them all, and its signals too."""
    plan, chosen = resolved.plan, set(spec.among(resolved.plan.targets))
    probes = [target for target in resolved.targets if target.id in chosen and target.points]
    for target in probes if spec.signals != DEFAULT.signals else ():
        with checks.within(f'[decode] signals, in the target "{target.id}"'):
            block_plan(plan, target.id, 0).signals(spec.signals)
    spec = spec.at(shared_points(probes)) if probes else spec
    windows = [point for point in spec.points if isinstance(point, Window)]
    # Any block may draw the one trial that a window leaves.
    by_task = {plan.targets[target.id].composition.task: target.id for target in reversed(probes)}
    for target_id in by_task.values() if windows else ():
        for block_id in range(plan.evaluation.blocks):
            times = block_plan(plan, target_id, block_id).trials().times
            for window in windows:
                ticks_of(times, window, place(target_id, block_id))
    return spec


def _decodable(spec: DecoderSpec, protocol: Protocol, resolved: ResolvedPlan) -> DecoderSpec:
    """The decoder's settings with fixed splits, if every block will pass its checks."""
    evaluation = resolved.plan.evaluation
    first = place(resolved.targets[0].id, 0)
    try:
        check_scope(evaluation.construction_scope, first)
        spec = spec.sized(evaluation.trials_per_block, first)
    except DataError as error:
        raise DataError(f'{error} For native scores alone, set recording = "summary".') from None
    target_ids = spec.among(resolved.plan.targets)
    # Targets with one task have the same trials, and these settings decide their added variables.
    firsts: dict[Hashable, str] = {}
    for target_id in target_ids:
        target, preceded = (
            resolved.plan.targets[target_id],
            resolved.plan.preceding_trials(target_id),
        )
        firsts.setdefault((target.composition.task, target.donors > 0, preceded > 0), target_id)
    classes = max(_classes(resolved, target_id, spec) for target_id in firsts.values())
    needs, budget = (
        replays(resolved.plan, spec, protocol.execution.recording),
        protocol.execution.memory_budget_bytes,
    )
    if needs.least_bytes > budget:
        raise BudgetError(
            f"replaying a block for its signals needs {size(needs.least_bytes)}, but [execution] "
            f"memory_budget_bytes is {size(budget)}. Raise it to {needs.least_bytes}."
        )
    allowance(needs.widest, spec, 1, protocol.decode_budget_bytes, classes=classes)
    return spec


def _classes(resolved: ResolvedPlan, target_id: str, spec: DecoderSpec) -> int:
    """The room that the label takes, once each block's splits are known to hold all its classes."""
    plan, [target] = resolved.plan, (each for each in resolved.targets if each.id == target_id)
    task = plan.targets[target_id].task
    is_fair_coin = spec.decodes_answer and task.kind in TASKS.built_in and not task.needs_training
    is_sure = is_fair_coin and min(spec.sizes) >= SURE_OF_BOTH_CLASSES
    for block_id in range(1 if is_sure else plan.evaluation.blocks):
        cohort = block_plan(plan, target_id, block_id).cohort()
        variables = {} if spec.decodes_answer else cohort.variables()
        labels = labels_named(spec.label, cohort.trials.labels, variables)
        spec = attrs.evolve(spec, kind=spec.kind or target.kind_of(spec.label, labels))
        split = split_block(labels, target_id, block_id, spec)
    return room_in_classes(split)
