"""The audit: how well a linear readout recovers the label at each point of each block."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain, starmap

import attrs
import numpy as np

from brainlesslab._core.scheduler import IN_FLIGHT, Workers, thread_count
from brainlesslab._core.types import BoolArray, FloatArray
from brainlesslab.analysis.decoding.ridge import Features
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.audit import wiring
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.fit import Scored, draw_rounds, fit_and_keep_ridge, wider_grid_score
from brainlesslab.audit.memory import allowance, input_bytes, replays
from brainlesslab.audit.observed import (
    Observed,
    Split,
    class_count,
    from_result,
    settings_for,
    split_block,
)
from brainlesslab.audit.patterns import Patterns, patterns
from brainlesslab.audit.results import DecoderResult
from brainlesslab.audit.user_events import from_objects
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES, DEFAULT, DecoderSpec
from brainlesslab.protocol.points import Point
from brainlesslab.recording.events import Events, ProbeEvent, ProbeTrial, ProbeTrials
from brainlesslab.recording.result import Result


def decode(
    events: Iterable[ProbeEvent] | Result,
    trials: Iterable[ProbeTrial] | None = None,
    *,
    points: Sequence[Point] | None = None,
    signals: Sequence[str] = DEFAULT.signals,
    targets: Sequence[str] | None = None,
    fit_trials: int = DEFAULT.fit_trials,
    validation_trials: int = DEFAULT.validation_trials,
    evaluation_trials: int = DEFAULT.evaluation_trials,
    splits: str = DEFAULT.splits,
    lambdas: Sequence[float] = DEFAULT.lambdas,
    permutations: int = DEFAULT.permutations,
    split_seed: int = DEFAULT.split_seed,
    permutation_seed: int = DEFAULT.permutation_seed,
    label: str | None = None,
    kind: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    in_flight: int = IN_FLIGHT,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    progress: bool | None = None,
) -> Audit:
    """Fit a ridge decoder to each block at each point, and test it against shuffled labels.

    Whatever a run did not record is had by replaying its blocks, once for all that is asked.

    Parameters
    ----------
    events, trials
        A `Result` alone, its `events` and `probe_trials`, or events and trials built by hand.
    points : sequence of str or Window, optional
        By default all that the task has.
    signals : sequence of str
        Such as "activity", "thresholds" and "weights". All share a block's splits and shuffles.
    targets : sequence of str, optional
        The IDs to decode; by default all.
    fit_trials, validation_trials, evaluation_trials : int
        They add up to a block's trials, unless `splits` is "proportional", which makes them shares.
    lambdas : sequence of float
        The ridge penalties among which the validation trials choose.
    permutations, split_seed, permutation_seed : int
    label : str, optional
        A task variable to decode in place of the answer.
    kind : {"classes", "continuous", "circular"}, optional
        Of the label, if not what its task says or its values show. The score is then the accuracy,
        R squared, or the mean cosine of the error.
    threads, executor, in_flight, progress
        As for `execute`. No result depends on them.
    memory_budget_bytes : int
        The decoder's working memory over all threads, beyond its input and the audit. Replays come
        under the simulation's budget.

    Returns
    -------
    Audit

    Examples
    --------
    >>> decode(result, points=["delay_end"], signals=["activity", "thresholds"]).summary()
    """
    spec = DecoderSpec(
        points=points,  # type: ignore[arg-type]
        signals=signals,  # type: ignore[arg-type]
        targets=targets,  # type: ignore[arg-type]
        fit_trials=fit_trials,
        validation_trials=validation_trials,
        evaluation_trials=evaluation_trials,
        splits=splits,
        lambdas=lambdas,  # type: ignore[arg-type]
        permutations=permutations,
        split_seed=split_seed,
        permutation_seed=permutation_seed,
        label=label,
        kind=kind,
    )
    if result := _whole_result(events, trials):
        target_ids = spec.among(result.plan.targets)
        spec = largest = settings_for(result, spec, target_ids)
        needs, budget = replays(result.plan, spec, result.recording), result.memory_budget_bytes
        threads = needs.threads(thread_count(threads), budget)
        blocks = from_result(result, spec, budget if executor else budget // threads)
        widest, reading = needs.widest, input_bytes(result, spec)
        classes = class_count(result, spec, target_ids)
        wirings = wiring.of_result(result, target_ids)
    elif trials is None:
        raise DataError("decode needs the events' trials too: decode(events, trials).")
    else:
        trials = list(trials) if isinstance(trials, Iterator) else trials  # they are read twice
        blocks, spec = from_objects(
            events.events if isinstance(events, Result) else events, trials, spec
        )
        wirings = wiring.of_trials(trials)
        sizes = {len(block.labels) for block in blocks}
        largest, reading = spec.sized(max(sizes), "a block"), 0
        spec = largest if len(sizes) == 1 else spec
        widest = max(len(block.feature_ids) for block in blocks)
        classes = max(len(np.unique(b.labels)) if b.kind == "classes" else 4 for b in blocks)
    allowed = allowance(widest, largest, threads, memory_budget_bytes, 0, reading, classes)
    work = partial(audit_block, spec=spec, at_once=allowed.rounds_at_once)
    done = Workers(allowed.threads, executor, in_flight).map(work, blocks)
    results = chain.from_iterable(tracked(done, len(blocks), "Decoding", progress))
    return Audit(spec, tuple(wirings[each.target_id].noted_in(each) for each in results))


def _whole_result(events: object, trials: object) -> Result | None:
    """The result whose arrays can be read in place of these events and trials, if there is one."""
    if isinstance(events, Result) and trials is None:
        return events
    source = events.result if isinstance(events, Events) else events
    return trials.result if isinstance(trials, ProbeTrials) and trials.result is source else None


def _dependence(scores: FloatArray, split: Split) -> float:
    """How far the controller's own answers follow the label, in standard errors; negative if against.

    If they ignore it, the classes' hit rates add up to 1, however unequal the classes and however
    biased the answers.
    """
    [codes] = split.labels.coded[:, split.evaluation]
    counts = np.bincount(codes)
    hit_rates = np.bincount(codes, scores[split.evaluation]) / counts
    excess = hit_rates.sum() - 1
    # The nearest rates that add up to 1. With two classes, this gives Pearson's chi-squared test.
    expected = np.clip(hit_rates - excess / counts / (1 / counts).sum(), 0, 1)
    variance = (expected * (1 - expected) / counts).sum()
    return float(excess / np.sqrt(max(variance, len(codes) ** -2.0)))  # a constant answer has none


def audit_block(block: Observed, spec: DecoderSpec, at_once: int) -> list[DecoderResult]:
    spec = attrs.evolve(spec.sized(len(block.labels), "a block"), kind=block.kind)
    split = split_block(block.labels, block.target_id, block.block_id, spec)
    rounds = draw_rounds(split, block.block_id, spec, at_once)

    def examine(features: Features) -> tuple[Scored, float, Patterns]:
        scored, ridge = fit_and_keep_ridge(features, split, rounds, spec, at_once)
        wider = wider_grid_score(features, split, spec, ridge)
        del ridge  # the budget has no room for it beside the patterns
        return scored, wider, patterns(features)

    readings = [(str(point), signal) for point, signal in spec.readings]
    examined = dict(zip(readings, map(examine, block.features()), strict=True))
    best_null = (
        np.max([scored.null for scored, *_ in examined.values()], axis=0) / spec.evaluation_trials
    )
    tested, own_answer = split.evaluation, spec.decodes_answer and block.is_scored
    native_z = _dependence(block.native_scores, split) if own_answer and split.classes else None
    ids = [block.trial_ids[rows] for rows in split.parts]

    def by_class(flags: BoolArray) -> tuple[float, ...]:
        members = split.labels.averageable(split.labels.coded) if split.classes else [slice(None)]
        return tuple(float(flags[own].mean()) for own in members)

    def result(point: str, signal: str) -> DecoderResult:
        (fitted, ledger, control, null), wider, found = examined[point, signal]
        score = ledger.score(split.metric)
        ceiling = float(block.ceilings[point][tested].mean())
        return DecoderResult(
            target_id=block.target_id,
            task=block.task,
            block_id=block.block_id,
            point=point,
            signal=signal,
            metric=split.metric,
            score=score,
            balanced_accuracy=ledger.score("balanced_accuracy") if split.classes else None,
            native_score=float(block.native_scores[tested].mean()) if own_answer else None,
            chance=split.chance,
            ceiling=round(ceiling, 12) if own_answer and np.isfinite(ceiling) else None,
            corrected_p_value=permutation_p(score, best_null) if spec.permutations else None,
            distinct_patterns=len(np.unique(found.first)),
            seen_fraction=found.seen_fraction(split),
            classes=split.classes,
            silent_fractions=by_class(found.silent),
            saturated_fractions=by_class(found.saturated),
            control_policy=block.control_policy,
            native_z=native_z,
            wider_grid_score=wider,
            feature_ids=block.feature_ids if signal == ACTIVITY else range(len(fitted.weights)),
            fit_trial_ids=ids[0],
            validation_trial_ids=ids[1],
            evaluation_trial_ids=ids[2],
            permutation_totals=control,
            null_totals=null,
            fitted=fitted,
        )

    return list(starmap(result, readings))
