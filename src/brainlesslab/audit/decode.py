"""The audit: how well a linear readout recovers the label at each point of each block."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from brainlesslab.analysis.arrays import BoolArray
from brainlesslab.analysis.parallel import REMOTE_IN_FLIGHT, scheduled
from brainlesslab.analysis.permutation import permutation_p
from brainlesslab.analysis.ridge import Features
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.by_hand import from_objects
from brainlesslab.audit.fit import Scored, draw_rounds, fit_point
from brainlesslab.audit.memory import allowance, input_bytes
from brainlesslab.audit.observed import Observed, from_result, settings_for, split_block
from brainlesslab.audit.patterns import Patterns, patterns
from brainlesslab.audit.results import DecoderResult
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError
from brainlesslab.protocol.decoder import DECODE_BUDGET_BYTES, DEFAULT, DecoderSpec
from brainlesslab.recording.events import Events, ProbeEvent, ProbeTrial, ProbeTrials
from brainlesslab.recording.result import Result


def decode(
    events: Iterable[ProbeEvent] | Result,
    trials: Iterable[ProbeTrial] | None = None,
    *,
    points: Sequence[str] = DEFAULT.points,
    fit_trials: int = DEFAULT.fit_trials,
    validation_trials: int = DEFAULT.validation_trials,
    evaluation_trials: int = DEFAULT.evaluation_trials,
    splits: str = DEFAULT.splits,
    lambdas: Sequence[float] = DEFAULT.lambdas,
    permutations: int = DEFAULT.permutations,
    split_seed: int = DEFAULT.split_seed,
    permutation_seed: int = DEFAULT.permutation_seed,
    label: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    in_flight: int = REMOTE_IN_FLIGHT,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    progress: bool | None = None,
) -> Audit:
    """Fit a ridge decoder to each block at each point, and test it against shuffled labels.

    Takes a result's `events` and `probe_trials`, the result alone, or events and trials built by hand.
    A block of other than 640 trials needs its own split sizes, or `splits="proportional"` (2:1:2).
    `memory_budget_bytes` bounds the working memory of all threads, beyond the input and the audit.
    """
    spec = DecoderSpec(
        points=points,  # type: ignore[arg-type]
        fit_trials=fit_trials,
        validation_trials=validation_trials,
        evaluation_trials=evaluation_trials,
        splits=splits,
        lambdas=lambdas,  # type: ignore[arg-type]
        permutations=permutations,
        split_seed=split_seed,
        permutation_seed=permutation_seed,
        label=label,
    )
    if result := _whole_result(events, trials):
        spec = largest = settings_for(result, spec, list(result.plan.targets))
        blocks, widest = from_result(result, spec), max(target.count for target in result.targets)
        reading = input_bytes(result, spec)
    else:
        blocks = _loose_blocks(events, trials, spec)
        sizes = {len(block.labels) for block in blocks}
        largest, reading = spec.sized(max(sizes), "a block"), 0
        spec = largest if len(sizes) == 1 else spec
        widest = max(len(block.feature_ids) for block in blocks)
    allowed = allowance(widest, largest, threads, memory_budget_bytes, input_bytes=reading)
    work = partial(audit_block, spec=spec, rounds_at_once=allowed.rounds_at_once)
    audited = tracked(
        scheduled(work, blocks, allowed.threads, executor, in_flight),
        len(blocks),
        "Decoding",
        progress,
    )
    return Audit(spec, tuple(result for block in audited for result in block))


def _whole_result(events: object, trials: object) -> Result | None:
    """The result whose arrays can be read in place of these events and trials, if there is one."""
    if isinstance(events, Result) and trials is None:
        return events
    source = events.result if isinstance(events, Events) else events
    return trials.result if isinstance(trials, ProbeTrials) and trials.result is source else None


def _loose_blocks(
    events: Iterable[ProbeEvent] | Result, trials: Iterable[ProbeTrial] | None, spec: DecoderSpec
) -> list[Observed]:
    if trials is None:
        raise DataError("decode needs the events' trials too: decode(events, trials).")
    return from_objects(events.events if isinstance(events, Result) else events, trials, spec)


def audit_block(block: Observed, spec: DecoderSpec, rounds_at_once: int) -> list[DecoderResult]:
    spec = spec.sized(len(block.labels), "a block")
    split = split_block(block.labels, block.target_id, block.block_id, spec)
    rounds = draw_rounds(split, block.block_id, spec, rounds_at_once)

    def examine(features: Features) -> tuple[Scored, Patterns]:
        return fit_point(features, split, rounds, spec), patterns(features)

    examined = {point: examine(block.features[point]()) for point in spec.points}
    best_null = np.max([scored.null for scored, _ in examined.values()], axis=0)
    tested, left = split.evaluation, split.left[split.evaluation]
    own_answer = spec.decodes_answer
    ids = [block.trial_ids[rows] for rows in split.parts]

    def by_class(flags: BoolArray, left: BoolArray = split.left) -> tuple[float, float]:
        return float(flags[left].mean()), float(flags[~left].mean())

    def result(point: str) -> DecoderResult:
        (fitted, correct, control, null), found = examined[point]
        ceiling = float(block.ceilings[point][tested].mean())
        return DecoderResult(
            target_id=block.target_id,
            task=block.task,
            block_id=block.block_id,
            point=point,
            accuracy=correct / len(tested),
            balanced_accuracy=sum(by_class(fitted.predictions == block.labels[tested], left)) / 2,
            native_accuracy=float(block.native_scores[tested].mean()) if own_answer else None,
            constant_accuracy=split.constant_accuracy,
            ceiling_accuracy=round(ceiling, 12) if own_answer and np.isfinite(ceiling) else None,
            corrected_p_value=permutation_p(correct, best_null) if spec.permutations else None,
            distinct_patterns=len(np.unique(found.first)),
            seen_fraction=found.seen_fraction(split),
            classes=(split.classes[0].item(), split.classes[1].item()),
            silent_fractions=by_class(found.silent),
            saturated_fractions=by_class(found.saturated),
            control_policy=block.control_policy,
            feature_ids=block.feature_ids,
            fit_trial_ids=ids[0],
            validation_trial_ids=ids[1],
            evaluation_trial_ids=ids[2],
            permutation_correct=control,
            null_correct=null,
            fitted=fitted,
        )

    return [result(point) for point in spec.points]
