"""The audit's fit at every tick, and how each tick's decoder does at the others."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.scheduler import IN_FLIGHT, Workers
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.audit.fit import draw_rounds, fit_point
from brainlesslab.audit.generalisation import TickDecoder, count_correct
from brainlesslab.audit.memory import allowance, input_bytes
from brainlesslab.audit.observed import class_count, settings_for, split_block
from brainlesslab.audit.patterns import patterns
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.progress import tracked
from brainlesslab.errors import BudgetError
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES, DecoderSpec
from brainlesslab.protocol.specs import Absent
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.block_recording import BlockRecording

MOST_BUFFER_BYTES = 2**22  # for the ticks that are read at once, and for the decoders to be tested
MAX_GENERALISATION_BYTES = 2**31


class BlockCourse(NamedTuple):
    accuracy: FloatArray
    p_values: FloatArray
    generalisation: Array  # counts of correct evaluation trials
    seen_fraction: FloatArray
    chance: float


def decode_over_time(
    result: Result,
    target_id: str | None = None,
    *,
    align: str = "start",
    generalise: bool | str = True,
    threads: int | None = None,
    executor: Executor | None = None,
    in_flight: int = IN_FLIGHT,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    progress: bool | None = None,
    **settings: Any,
) -> TimeCourse:
    """Decode a "trajectory" recording at each tick that every trial has.

    Ticks count from the trial's start, or with align="response" from the first tick of go. `settings`
    are those of `decode`, but for `points`: label, lambdas, permutations, the splits and the seeds.
    `generalise="mean"` keeps one generalisation matrix, the mean over blocks, in place of each block's.
    """
    checks.instance("result", result, Result)
    keys = [name for name in attrs.fields_dict(DecoderSpec) if name != "points"]
    spec = DecoderSpec(**checks.table("decode_over_time", settings, keys))
    checks.choice("align", align, ("start", "response"))
    target = result.target(target_id)
    spec = settings_for(result, spec, [target.id])
    result.require_trajectories()
    count = result.plan.evaluation.blocks
    extents = np.array([_extent(block, align) for block in result.blocks_of(target.id)])
    ticks = np.arange(extents[:, 0].max(), extents[:, 1].min())
    matrices = 1 if generalise == "mean" else count * checks.flag("generalise", generalise)
    if (needed := 8 * matrices * len(ticks) ** 2) > MAX_GENERALISATION_BYTES:
        raise BudgetError(
            f"generalising over {len(ticks):,} ticks would take {size(needed)}, and the limit is "
            f'{size(MAX_GENERALISATION_BYTES)}. Pass generalise="mean" or generalise=False.'
        )
    budget = checks.whole("memory_budget_bytes", memory_budget_bytes, 1)
    buffer = min(MOST_BUFFER_BYTES, budget // 16)
    classes, reading = class_count(result, spec, [target.id]), input_bytes(result, spec)
    allowed = allowance(target.count, spec, threads, budget, 2 * buffer, reading, classes)
    work = partial(
        _block_course,
        ticks=ticks,
        align=align,
        generalise=matrices > 0,
        spec=spec,
        at_once=allowed.rounds_at_once,
        buffer=buffer,
    )
    courses = Workers(allowed.threads, executor, in_flight).map(work, result.blocks_of(target.id))
    accuracy, p_values, seen = np.empty((3, count, len(ticks)))
    chance, generalisation = np.empty(count), np.zeros((matrices, len(ticks), len(ticks)))
    for k, course in enumerate(tracked(courses, count, "Decoding ticks", progress)):
        accuracy[k], p_values[k], correct, seen[k], chance[k] = course
        if matrices:
            generalisation[k % matrices] += correct
    generalisation /= spec.evaluation_trials * (count if matrices == 1 else 1)
    return TimeCourse(
        target.id,
        spec,
        align,
        ticks,
        accuracy,
        p_values,
        generalisation if matrices else None,
        seen,
        float(chance.mean()),
        _ceiling(result, target.id, ticks, align, spec),
        classes,
        not result.plan.targets[target.id].has_network,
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
        [planned.ceilings((origin + ticks + 1).tolist()) for origin in origins], 0, weights
    )


def _activity(
    block: BlockRecording, trials: IntArray, ticks: IntArray, align: str, buffer: int
) -> Iterator[Array]:
    """The (trials, count) activity at each tick, read `buffer` bytes at a time."""
    firsts = (_origins(block, align)[trials] + ticks[0]).tolist()
    sample = block.trace("activity", 0, 0, 1)
    step = min(len(ticks), max(1, buffer // (len(trials) * sample.nbytes)))
    window = np.empty((step, len(trials), sample.shape[1]), sample.dtype)
    for start in range(0, len(ticks), step):
        length = min(step, len(ticks) - start)
        for row, (trial, first) in enumerate(zip(trials.tolist(), firsts, strict=True)):
            window[:length, row] = block.trace(
                "activity", trial, first + start, first + start + length
            )
        yield from window[:length]


def _block_course(
    block: BlockRecording,
    ticks: IntArray,
    align: str,
    generalise: bool,
    spec: DecoderSpec,
    at_once: int,
    buffer: int,
) -> BlockCourse:
    split = split_block(block.labels(spec.label), block.target_id, block.block_id, spec)
    rounds = draw_rounds(split, block.block_id, spec, at_once)
    accuracy, seen = np.empty((2, len(ticks)))
    best_null = np.zeros(spec.permutations)
    generalisation = np.empty(
        (len(ticks) * generalise,) * 2, np.min_scalar_type(spec.evaluation_trials)
    )
    waiting: list[TickDecoder] = []  # decoders that are yet to be tested at every tick
    for index, features in enumerate(
        _activity(block, np.arange(block.trials), ticks, align, buffer)
    ):
        fitted, ledger, _, null = fit_point(features, split, rounds, spec, at_once)
        accuracy[index] = ledger.score("accuracy")
        np.maximum(best_null, null / spec.evaluation_trials, out=best_null)
        seen[index] = patterns(features).seen_fraction(split)
        if generalise:
            waiting.append(TickDecoder.of(fitted, features, split))
        held = (
            8
            * len(waiting)
            * (9 * len(fitted.weights) + 3 * spec.evaluation_trials)
            * split.labels.outputs
        )
        if waiting and (held >= buffer or index == len(ticks) - 1):
            tested = _activity(block, split.evaluation, ticks, align, buffer)
            generalisation[index + 1 - len(waiting) : index + 1] = count_correct(
                waiting, tested, split
            )
            waiting.clear()
    p_values = np.array(
        [permutation_p(each, best_null) if spec.permutations else np.nan for each in accuracy]
    )
    return BlockCourse(accuracy, p_values, generalisation, seen, split.constant_accuracy)
