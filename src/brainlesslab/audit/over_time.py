"""The audit's fit at every tick, and how each tick's decoder does at the others."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.parallel import REMOTE_IN_FLIGHT, scheduled
from brainlesslab.analysis.permutation import permutation_p
from brainlesslab.analysis.ridge import COLUMNS, ZERO
from brainlesslab.audit.fit import draw_rounds, fit_point
from brainlesslab.audit.memory import allowance
from brainlesslab.audit.observed import Split, check_result, split_block
from brainlesslab.audit.patterns import patterns
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.progress import tracked
from brainlesslab.engine.probing import ceilings
from brainlesslab.errors import BudgetError
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder import DECODE_BUDGET_BYTES, DecoderSpec
from brainlesslab.protocol.resolve import block_plan
from brainlesslab.protocol.specs import Absent
from brainlesslab.recording.block import BlockRecording
from brainlesslab.recording.result import Result

DECODERS_AT_ONCE = 32
MAX_GENERALISATION_BYTES = 2**31


@attrs.frozen(eq=False)
class AtTicks:
    """The (trials, count) activity of each trial at its own tick."""

    trace: Array
    ticks: IntArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.trace.shape[::2]

    def __getitem__(self, index: tuple[Any, slice]) -> Array:
        rows = np.arange(len(self.ticks))[index[0]]
        return self.trace[rows, self.ticks[rows], index[1]]


class BlockCourse(NamedTuple):
    accuracy: FloatArray
    p_values: FloatArray
    generalisation: FloatArray
    seen_fraction: FloatArray
    chance: float


def decode_over_time(
    result: Result,
    target_id: str | None = None,
    *,
    align: str = "start",
    generalise: bool = True,
    threads: int | None = None,
    executor: Executor | None = None,
    in_flight: int = REMOTE_IN_FLIGHT,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    progress: bool | None = None,
    **settings: Any,
) -> TimeCourse:
    """Decode a "trajectory" recording at each tick that every trial has.

    Ticks count from the trial's start, or with align="response" from the first tick of go. `settings`
    are those of `decode`, but for `points`: label, lambdas, permutations, the splits and the seeds.
    """
    checks.instance("result", result, Result)
    keys = [name for name in attrs.fields_dict(DecoderSpec) if name != "points"]
    spec = DecoderSpec(**checks.table("decode_over_time", settings, keys))
    checks.choice("align", align, ("start", "response"))
    target = result.target(target_id)
    check_result(result, spec, [target.id])
    result.require_trajectories()
    count = result.plan.evaluation.blocks

    def blocks() -> Iterator[BlockRecording]:
        return (result.block(block_id, target.id) for block_id in range(count))

    extents = np.array([_extent(block, align) for block in blocks()])
    ticks = np.arange(extents[:, 0].max(), extents[:, 1].min())
    if generalise and (needed := 8 * count * len(ticks) ** 2) > MAX_GENERALISATION_BYTES:
        raise BudgetError(
            f"generalising over {len(ticks):,} ticks would take {size(needed)}, and the limit is "
            f"{size(MAX_GENERALISATION_BYTES)}. Pass generalise=False."
        )
    decoders = 8 * (target.count + 2 * spec.evaluation_trials) * DECODERS_AT_ONCE
    allowed = allowance(target.count, spec, threads, memory_budget_bytes, decoders * generalise)
    work = partial(
        _block_course,
        ticks=ticks,
        align=align,
        generalise=generalise,
        spec=spec,
        at_once=allowed.rounds_at_once,
    )
    courses = tracked(
        scheduled(work, blocks(), allowed.threads, executor, in_flight),
        count,
        "Decoding ticks",
        progress,
    )
    accuracy, p_values, generalisation, seen, chance = map(np.array, zip(*courses, strict=True))
    return TimeCourse(
        target.id,
        spec,
        align,
        ticks,
        accuracy,
        p_values,
        generalisation if generalise else None,
        seen,
        float(chance.mean()),
        _ceiling(result, target.id, ticks, align, spec),
    )


def _origins(block: BlockRecording, align: str) -> IntArray:
    return block.columns["response_start"] * (align == "response")


def _extent(block: BlockRecording, align: str) -> tuple[int, int]:
    origins = _origins(block, align)
    return -origins.min(), (block.columns["response_end"] - origins).min()


def _ceiling(
    result: Result, target_id: str, ticks: IntArray, align: str, spec: DecoderSpec
) -> FloatArray:
    planned = block_plan(result.plan, target_id, 0)
    if not spec.decodes_answer or isinstance(planned.target.composition.task.definition, Absent):
        return np.full(len(ticks), np.nan)
    origins, weights = np.unique(_origins(result.block(0, target_id), align), return_counts=True)
    return np.average(
        [ceilings(planned, (origin + ticks + 1).tolist()) for origin in origins], 0, weights
    )


def _block_course(
    block: BlockRecording,
    ticks: IntArray,
    align: str,
    generalise: bool,
    spec: DecoderSpec,
    at_once: int,
) -> BlockCourse:
    split = split_block(block.labels(spec.label), block.target_id, block.block_id, spec)
    rounds = draw_rounds(split, block.block_id, spec, at_once)
    trace, origins = block.traces["activity"], _origins(block, align)
    correct, seen = np.empty((2, len(ticks)))
    best_null = np.zeros(spec.permutations)
    generalisation = np.empty((len(ticks) * generalise,) * 2)
    weights = np.empty((DECODERS_AT_ONCE * generalise, trace.shape[2]))
    intercepts = np.empty(len(weights))
    for index, tick in enumerate(ticks):
        features = AtTicks(trace, origins + tick)
        fitted, correct[index], _, null = fit_point(features, split, rounds, spec)
        np.maximum(best_null, null, out=best_null)
        seen[index] = patterns(features).seen_fraction(split)
        if generalise:
            held = index % DECODERS_AT_ONCE
            weights[held] = fitted.weights / fitted.scale
            intercepts[held] = fitted.intercept - fitted.centre @ weights[held]
            if held == DECODERS_AT_ONCE - 1 or index == len(ticks) - 1:
                for tested, other in enumerate(ticks):
                    generalisation[index - held : index + 1, tested] = _accuracies(
                        AtTicks(trace, origins + other),
                        split,
                        weights[: held + 1],
                        intercepts[: held + 1],
                    )
    accuracy = correct / spec.evaluation_trials
    p_values = np.array(
        [permutation_p(each, best_null) if spec.permutations else np.nan for each in correct]
    )
    return BlockCourse(accuracy, p_values, generalisation, seen, split.constant_accuracy)


def _accuracies(
    features: AtTicks, split: Split, weights: FloatArray, intercepts: FloatArray
) -> FloatArray:
    """Several decoders, each with its own scaler folded in, on one tick's evaluation trials."""
    scores = np.tile(intercepts, (len(split.evaluation), 1))
    for start in range(0, weights.shape[1], COLUMNS):
        run = slice(start, start + COLUMNS)
        scores += features[split.evaluation, run].astype(float) @ weights[:, run].T
    return np.asarray(((scores >= -ZERO) == split.left[split.evaluation, None]).mean(axis=0))
