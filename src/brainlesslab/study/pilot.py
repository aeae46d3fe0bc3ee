"""Predicting a run's time from a short pilot."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab._core.scheduler import thread_count
from brainlesslab.analysis.stats.intervals import student_interval
from brainlesslab.audit.audit_blocks import audit_block
from brainlesslab.audit.memory import allowance
from brainlesslab.audit.observed import Observed, in_turn, split_rows
from brainlesslab.display.table import Table
from brainlesslab.nodes.base import WIDTH
from brainlesslab.protocol.files import Protocol
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording, Means
from brainlesslab.simulate.resolve import ResolvedPlan, has_events
from brainlesslab.simulate.run_block import Work, run_block

LONG_ENOUGH = 0.1  # seconds of one job, past which the rest is extrapolated
FURTHER_THREAD = 0.6  # what each adds, since they share the interpreter
MOST_TARGETS = 8  # timed; each stands for the targets nearest to it in size


def pilot(protocol: Protocol, resolved: ResolvedPlan) -> Table:
    """Time part of a block for a few targets, and scale up to the whole plan."""
    from numba.core import event

    blocks = resolved.plan.evaluation.blocks
    firsts = sorted(resolved.blocks[::blocks], key=_size)
    work = Work(resolved.execution.recording, resolved.schedule.chunk_room_bytes)
    strata = [
        firsts[run[0] : run[-1] + 1]
        for run in np.array_split(range(len(firsts)), min(MOST_TARGETS, len(firsts)))
    ]
    samples = [stratum[len(stratum) // 2] for stratum in strata]
    compiling: list[float] = []
    with event.install_timer("numba:compile", compiling.append):
        for sample in samples:
            run_block(sample.shortened(1, min(1, sample.evaluation.development_trials)), work)
    student_interval(np.zeros(2))  # loads what the summary will
    seconds = {
        "start-up": max(time.thread_time() - sum(compiling), 0),
        "simulation": 0.0,
        "decoding": 0.0,
    }
    cores = thread_count(None)
    with one_blas_thread():
        for stratum, sample in zip(strata, samples, strict=True):
            simulation, recording = _simulation_seconds(sample, work)
            share = blocks * sum(map(_size, stratum)) / _size(sample)
            seconds["simulation"] += (
                share * simulation / _speed_up(min(cores, resolved.schedule.threads))
            )
            if has_events(resolved.targets, resolved.execution.recording):
                budget, threads = protocol.decode_budget_bytes, resolved.execution.threads
                allowed = allowance(sample.target.count, protocol.decoder, threads, budget)
                decoding = _decoding_seconds(recording, protocol, allowed.rounds_at_once)
                at_once = min(cores, allowed.threads, len(resolved.blocks))
                seconds["decoding"] += blocks * len(stratum) * decoding / _speed_up(at_once)
    seconds["total"] = sum(seconds.values())
    columns: dict[str, list[Any]] = {
        "step": list(seconds),
        "seconds": [float(f"{each:.2g}") for each in seconds.values()],
    }
    return Table("time", columns, "Predicted time on this machine, without a report")


def _speed_up(threads: int) -> float:
    return 1 + FURTHER_THREAD * (threads - 1)


def _size(block: BlockPlan) -> int:
    evaluation = block.evaluation
    development = (
        WIDTH * evaluation.development_trials * block.target.has_network
    )  # it fills one lane
    return (
        block.target.count * block.target.task.horizon * (evaluation.trials_per_block + development)
    )


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _extrapolated(job: Callable[[int], object], first: int, whole: int) -> float:
    """The seconds of job(whole), from ever larger parts until the growth is clear."""
    part, seconds = min(first, whole), _seconds(partial(job, min(first, whole)))
    while part < whole:
        larger = min(4 * part, whole)
        longer = _seconds(partial(job, larger))
        if longer - seconds > LONG_ENOUGH:
            return longer + (longer - seconds) * (whole - larger) / (larger - part)
        part, seconds = larger, longer
    return seconds


def _simulation_seconds(block: BlockPlan, work: Work) -> tuple[float, BlockRecording]:
    evaluation, recorded = block.evaluation, []
    trials, development = evaluation.trials_per_block, evaluation.development_trials
    seconds = _extrapolated(
        lambda n: recorded.append(run_block(block.shortened(n, 0), work)), WIDTH, trials
    )
    if development:
        networks = trials if evaluation.construction_scope == "trial" else 1
        seconds += networks * _extrapolated(
            lambda n: block.shortened(1, n).network(), 1, development
        )
    return seconds, recorded[-1]


def _decoding_seconds(recording: BlockRecording, protocol: Protocol, rounds_at_once: int) -> float:
    """On the pilot's own features if its block was whole, and else on random ones of that shape."""
    spec, trials = protocol.decoder, sum(protocol.decoder.sizes)
    readers = list(map(recording.feature_reader, spec.point_names))
    count = recording.features(spec.point_names[0]).shape[1]
    if recording.trials < trials:
        random = np.random.default_rng(0).integers(2, size=(trials, count), dtype=np.int8)
        readers = [partial(Means, random)] * len(readers)
    ids, unknown = np.arange(trials), np.full(trials, math.nan)
    ceilings = dict.fromkeys(spec.point_names, unknown)
    features = partial(in_turn, readers)
    # Whatever the split, every part of it has both classes if the labels alternate within it.
    labels = np.ones(trials, dtype=int)
    for rows in split_rows(0, spec):
        labels[rows[::2]] = 2
    block = Observed("pilot", "pilot", 0, ids, labels, unknown, range(count), features, ceilings)

    def job(rounds: int) -> object:
        return audit_block(block, attrs.evolve(spec, permutations=rounds), rounds_at_once)

    return _extrapolated(job, 1000, spec.permutations)
