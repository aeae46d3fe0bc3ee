"""Refusing, before anything is simulated, a run that could not be decoded."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from brainlesslab.audit.memory import allowance
from brainlesslab.audit.observed import check_scope, place, split_block
from brainlesslab.engine.wellformed import check_trials
from brainlesslab.errors import DataError, unknown_name
from brainlesslab.protocol.decoder import DecoderSpec
from brainlesslab.protocol.files import Protocol, read_protocol
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.resolve import ResolvedPlan, ResolvedTarget, block_plan, resolve
from brainlesslab.protocol.specs import TaskSpec
from brainlesslab.recording.block import labels_named
from brainlesslab.tasks import TASKS
from brainlesslab.tasks.probe import POINTS, ProbeTask

SURE_OF_BOTH_CLASSES = 64  # a split of this many fair coins lacks a class once in 10**19


def is_audited(targets: Sequence[ResolvedTarget], recording: str) -> bool:
    """Whether a run leaves anything to decode."""
    return recording != "summary" and not any(target.closed_loop for target in targets)


def prepare(path: Path, threads: int | None, *, streamed: bool) -> tuple[Protocol, ResolvedPlan]:
    """Read and resolve a protocol file, with `threads` in place of its own if given."""
    protocol = read_protocol(path)
    if threads is not None:
        protocol = attrs.evolve(
            protocol, execution=attrs.evolve(protocol.execution, threads=threads)
        )
    resolved = resolve(protocol.plan, protocol.execution, streamed=streamed)
    kinds = {target.closed_loop for target in resolved.targets}
    if len(kinds) > 1 and protocol.execution.recording != "summary":
        raise DataError(
            "the plan mixes probe tasks, which are decoded, with closed-loop tasks, which cannot be. "
            'Run them apart, or set recording = "summary" for native scores alone.'
        )
    if is_audited(resolved.targets, protocol.execution.recording):
        protocol = attrs.evolve(protocol, decoder=_decodable(protocol, resolved))
    return protocol, resolved


def _decodable(protocol: Protocol, resolved: ResolvedPlan) -> DecoderSpec:
    """The decoder's settings with fixed splits, if every block will pass its checks."""
    spec, evaluation = protocol.decoder, resolved.plan.evaluation
    first = place(resolved.targets[0].id, 0)
    try:
        check_scope(evaluation.construction_scope, first)
        spec = spec.sized(evaluation.trials_per_block, first)
    except DataError as error:
        raise DataError(f'{error} For native scores alone, set recording = "summary".') from None
    for point in set(spec.points) - set(POINTS):
        raise DataError(unknown_name("point", point, POINTS))
    allowance(
        max(target.count for target in resolved.targets), spec, 1, protocol.decode_budget_bytes
    )
    # Targets with one task have the same trials.
    firsts: dict[TaskSpec, str] = {}
    for target_id, target in resolved.plan.targets.items():
        firsts.setdefault(target.composition.task, target_id)
    for target_id in firsts.values():
        _check_labels(resolved.plan, target_id, spec)
    return spec


def _check_labels(plan: Plan, target_id: str, spec: DecoderSpec) -> None:
    is_fair_coin = (
        spec.decodes_answer and plan.targets[target_id].composition.task.kind in TASKS.built_in
    )
    is_sure = is_fair_coin and min(spec.sizes) >= SURE_OF_BOTH_CLASSES
    for block_id in range(1 if is_sure else plan.evaluation.blocks):
        block = block_plan(plan, target_id, block_id)
        assert isinstance(block.task, ProbeTask)
        trials = block.trials()
        check_trials(block.task, trials, plan.evaluation.trials_per_block)
        split_block(
            labels_named(spec.label, trials.labels, trials.variables), target_id, block_id, spec
        )
