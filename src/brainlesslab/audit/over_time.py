"""The audit's fit at every tick, and how each tick's decoder does at the others."""

from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.scheduler import IN_FLIGHT, Workers, thread_count
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.audit.fit import draw_rounds, fit_point
from brainlesslab.audit.generalisation import TickDecoder, cross_scores
from brainlesslab.audit.memory import allowance, input_bytes, replays
from brainlesslab.audit.observed import (
    ceilings_by_trial,
    class_count,
    settings_for,
    split_block,
    with_kind,
)
from brainlesslab.audit.patterns import patterns
from brainlesslab.audit.tick_states import TickStates, origins
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.progress import tracked
from brainlesslab.errors import BudgetError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES, DecoderSpec
from brainlesslab.protocol.points import START, Window
from brainlesslab.recording.replay import Replay
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_recording import BlockRecording

MOST_BUFFER_BYTES = 2**22  # for the ticks that are read at once, and for the decoders to be tested
MAX_GENERALISATION_BYTES = 2**31


class BlockCourse(NamedTuple):
    score: FloatArray
    p_values: FloatArray
    generalisation: Array  # as `Split.totals`
    seen_fraction: FloatArray
    chance: float


def decode_over_time(
    result: Result,
    target_id: str | None = None,
    *,
    signal: str = ACTIVITY,
    align: str = "start",
    generalise: bool | str = True,
    threads: int | None = None,
    executor: Executor | None = None,
    in_flight: int = IN_FLIGHT,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    progress: bool | None = None,
    **settings: Any,
) -> TimeCourse:
    """The audit's fit at each tick that every trial has. What was not recorded is replayed.

    Parameters
    ----------
    result : Result
    target_id : str, optional
    signal : str
    align : {"start", "response"}
        Ticks count from the trial's start, or from the first tick of go.
    generalise : bool or "mean"
        Test each tick's decoder at every other tick: for each block, or keeping only their mean.
    threads, executor, in_flight, memory_budget_bytes, progress, **settings
        As for `decode`: label, kind, lambdas, permutations, the splits and the seeds.

    Returns
    -------
    TimeCourse

    Examples
    --------
    >>> decode_over_time(result, signal="thresholds", align="response").plot()
    """
    checks.instance("result", result, Result)
    keys = [
        name
        for name in attrs.fields_dict(DecoderSpec)
        if name not in ("points", "signals", "targets")
    ]
    spec = DecoderSpec(**checks.table("decode_over_time", settings, keys), signals=(signal,))
    checks.choice("align", align, ("start", "response"))
    target = result.target(target_id)
    spec = settings_for(result, spec, [target.id])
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
    own, first = with_kind(result, spec, target.id), result.block(0, target.id)
    split = split_block(first.labels(spec.label), target.id, 0, own)
    is_scored = spec.decodes_answer and own.kind == target.label_kind
    one_tick = attrs.evolve(spec, points=(Window(START, 0, 1),), targets=(target.id,))
    needs = replays(result.plan, one_tick, result.recording, len(ticks))
    threads = needs.threads(thread_count(threads), result.memory_budget_bytes)
    allowed = allowance(needs.widest, spec, threads, budget, 2 * buffer, reading, classes)
    share = result.memory_budget_bytes // (1 if executor else allowed.threads)
    work = partial(
        _block_course,
        ticks=ticks,
        align=align,
        generalise=matrices > 0,
        spec=own,
        at_once=allowed.rounds_at_once,
        buffer=buffer,
    )
    jobs = (attrs.evolve(result.replay(k, target.id), budget=share) for k in range(count))
    courses = Workers(allowed.threads, executor, in_flight).map(work, jobs)
    score, p_values, seen = np.empty((3, count, len(ticks)))
    chance, generalisation = np.empty(count), np.zeros((matrices, len(ticks), len(ticks)))
    for k, course in enumerate(tracked(courses, count, "Decoding ticks", progress)):
        score[k], p_values[k], correct, seen[k], chance[k] = course
        if matrices:
            generalisation[k % matrices] += correct
    generalisation /= spec.evaluation_trials * (count if matrices == 1 else 1)
    return TimeCourse(
        target.id,
        spec,
        align,
        ticks,
        score,
        p_values,
        generalisation if matrices else None,
        seen,
        float(chance.mean()),
        _ceiling(result, target.id, ticks, align) if is_scored else np.full(len(ticks), np.nan),
        split.metric,
        len(split.classes),
        not result.plan.targets[target.id].has_network,
    )


def _extent(block: BlockRecording, align: str) -> tuple[int, int]:
    own = origins(block, align)
    return -own.min(), (block.columns["response_end"] - own).min()


def _ceiling(result: Result, target_id: str, ticks: IntArray, align: str) -> FloatArray:
    replay = result.replay(0, target_id)
    elapsed = origins(replay.recorded, align) + ticks[:, None] + 1
    return np.asarray(ceilings_by_trial(replay.block, elapsed).mean(axis=1).round(12))


def _block_course(
    replay: Replay,
    ticks: IntArray,
    align: str,
    generalise: bool,
    spec: DecoderSpec,
    at_once: int,
    buffer: int,
) -> BlockCourse:
    block, states = replay.recorded, TickStates(replay, spec.signals[0], ticks, align, buffer)
    split = split_block(block.labels(spec.label), block.target_id, block.block_id, spec)
    rounds = draw_rounds(split, block.block_id, spec, at_once)
    score, seen = np.empty((2, len(ticks)))
    best_null = np.full(spec.permutations, -np.inf)
    generalisation = np.empty((len(ticks) * generalise,) * 2, split.totals(np.zeros(0)).dtype)
    waiting: list[TickDecoder] = []  # decoders that are yet to be tested at every tick
    for index, features in enumerate(states.of()):
        fitted, ledger, _, null = fit_point(features, split, rounds, spec, at_once)
        score[index] = ledger.score(split.metric)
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
            tested = states.of(split.evaluation)
            generalisation[index + 1 - len(waiting) : index + 1] = cross_scores(
                waiting, tested, split
            )
            waiting.clear()
    p_values = np.array(
        [permutation_p(each, best_null) if spec.permutations else np.nan for each in score]
    )
    return BlockCourse(score, p_values, generalisation, seen, split.chance)
