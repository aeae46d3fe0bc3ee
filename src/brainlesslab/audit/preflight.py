"""Refusing, before anything is simulated, a run that could not be decoded."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from brainlesslab.audit.memory import allowance
from brainlesslab.audit.observed import check_scope, check_trial_count, place, split_block
from brainlesslab.errors import DataError, unknown_name
from brainlesslab.protocol.files import Protocol, read_protocol
from brainlesslab.protocol.resolve import ResolvedPlan, ResolvedTarget, resolve
from brainlesslab.recording.block import labels_named
from brainlesslab.tasks.probe import POINTS

SURE_OF_BOTH_CLASSES = 32  # a split of this many fair coins lacks a class once in two billion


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
        _check_decodable(protocol, resolved)
    return protocol, resolved


def _check_decodable(protocol: Protocol, resolved: ResolvedPlan) -> None:
    spec, evaluation = protocol.decoder, resolved.plan.evaluation
    first = place(resolved.targets[0].id, 0)
    try:
        check_scope(evaluation.construction_scope, first)
        check_trial_count(evaluation.trials_per_block, first, spec)
    except DataError as error:
        raise DataError(f'{error} For native scores alone, set recording = "summary".') from None
    for point in set(spec.points) - set(POINTS):
        raise DataError(unknown_name("point", point, POINTS))
    allowance(
        max(target.count for target in resolved.targets), spec, 1, protocol.decode_budget_bytes
    )
    step = evaluation.blocks if min(spec.sizes) >= SURE_OF_BOTH_CLASSES else 1
    for block in resolved.blocks[::step]:
        trials = block.trials()
        labels = labels_named(spec.label, trials.labels, trials.variables)
        split_block(labels, block.target_id, block.block_id, spec)
