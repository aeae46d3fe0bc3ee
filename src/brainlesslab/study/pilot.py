"""Predicting a run's time from a short pilot."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab._core.scheduler import thread_count
from brainlesslab.analysis.stats.intervals import student_interval
from brainlesslab.audit.audit_blocks import audit_block
from brainlesslab.audit.memory import allowance, replays
from brainlesslab.audit.observed import Observed, split_rows
from brainlesslab.display.table import Table
from brainlesslab.nodes.base import ACTIVITY, WIDTH
from brainlesslab.protocol.files import Protocol
from brainlesslab.protocol.specs import TrainedReadout
from brainlesslab.recording.replay import Replay, features_of, is_kept
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording, Means
from brainlesslab.simulate.resolve import ResolvedPlan, ticks_by_part
from brainlesslab.simulate.run_block import Work, run_block
from brainlesslab.study.costs import as_replayed, decoded_targets, replay_passes

LONG_ENOUGH = 0.1  # seconds of one job, past which the rest is extrapolated
FURTHER_THREAD = 0.6  # what each adds, since they share the interpreter
MOST_TARGETS = 8  # timed; each stands for the targets nearest to it in size
FEW_TRAINING = 64  # trials, which are enough to hold both labels in each part of a readout's fit
MOST_PRECEDING = 4  # trials that are timed; further ones cost as much each


def pilot(protocol: Protocol, resolved: ResolvedPlan) -> Table:
    """Time part of a block for a few targets, and scale up to the whole plan."""
    from numba.core import event

    blocks, decoded = resolved.plan.evaluation.blocks, set(decoded_targets(protocol, resolved))
    firsts = sorted(resolved.blocks[::blocks], key=_size)
    work = Work(resolved.execution.recording, resolved.schedule.chunk_room_bytes)
    strata = [
        *_strata([block for block in firsts if block.target_id in decoded]),
        *_strata([block for block in firsts if block.target_id not in decoded]),
    ]
    samples = [_Sample(stratum[len(stratum) // 2], protocol, work) for stratum in strata]
    compiling: list[float] = []
    with event.install_timer("numba:compile", compiling.append):
        for sample in samples:
            sample.warm_up(sample.block.target_id in decoded)
    student_interval(np.zeros(2))  # loads what the summary will
    seconds = {"start-up": max(time.thread_time() - sum(compiling), 0)}
    seconds |= dict.fromkeys(["simulation", "replays", "decoding"], 0.0)
    cores, spec, execution = thread_count(None), protocol.decoder, protocol.execution
    if decoded:
        needs = replays(resolved.plan, spec, execution.recording)
        threads = needs.threads(thread_count(execution.threads), execution.memory_budget_bytes)
        allowed = allowance(needs.widest, spec, threads, protocol.decode_budget_bytes)
        auditing = _speed_up(min(cores, allowed.threads, blocks * len(decoded)))
    with one_blas_thread():
        for stratum, sample in zip(strata, samples, strict=True):
            share = blocks * sum(map(_size, stratum)) / _size(sample.block)
            simulating = _speed_up(min(cores, resolved.schedule.threads))
            seconds["simulation"] += share * sample.simulation_seconds() / simulating
            if sample.block.target_id in decoded:
                if sample.passes:
                    seconds["replays"] += share * sample.replay_seconds() / auditing
                decoding = sample.decoding_seconds(allowed.rounds_at_once)
                seconds["decoding"] += blocks * len(stratum) * decoding / auditing
    if not seconds["replays"]:
        del seconds["replays"]
    seconds["total"] = sum(seconds.values())
    columns: dict[str, list[Any]] = {
        "step": list(seconds),
        "seconds": [float(f"{each:.2g}") for each in seconds.values()],
    }
    return Table("time", columns, "Predicted time on this machine, without a report")


def _strata(blocks: Sequence[BlockPlan]) -> Iterator[Sequence[BlockPlan]]:
    for run in np.array_split(range(len(blocks)), min(MOST_TARGETS, len(blocks))) if blocks else ():
        yield blocks[run[0] : run[-1] + 1]


def _speed_up(threads: int) -> float:
    return 1 + FURTHER_THREAD * (threads - 1)


def _size(block: BlockPlan) -> int:
    ticks = ticks_by_part(block)
    ticks["development"] *= WIDTH  # it fills one lane
    return block.target.count * ticks.total()


def _seconds(job: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def _extrapolated(timed: Callable[[int], float], first: int, whole: int) -> float:
    """The seconds `timed(whole)`, from ever larger parts until the growth is clear."""
    part = min(first, whole)
    seconds = timed(part)
    while part < whole:
        larger = min(4 * part, whole)
        longer = timed(larger)
        if longer - seconds > LONG_ENOUGH:
            return longer + (longer - seconds) * (whole - larger) / (larger - part)
        part, seconds = larger, longer
    return seconds


class _Sample:
    """One block, of which parts are timed."""

    def __init__(self, block: BlockPlan, protocol: Protocol, work: Work) -> None:
        self.block, self.protocol, self.work, self.passes = block, protocol, work, 0
        self.trials, preceding = (
            block.evaluation.trials_per_block,
            block.evaluation.preceding_trials,
        )
        self.preceding = min(preceding, MOST_PRECEDING)
        self.per_timed = (1 + preceding) / (1 + self.preceding) if block.target.has_network else 1
        self.latest: BlockRecording  # of the part that was run last

    def part(self, trials: int, training: int = FEW_TRAINING) -> BlockPlan:
        """Undeveloped, and with no more than so many training trials."""
        block = self.block.shortened(trials, 0)
        target, evaluation = block.target, block.evaluation
        if target.readout and target.readout.trials > training:
            composition = attrs.evolve(target.composition, readout=TrainedReadout(training))
            target = attrs.evolve(target, composition=composition)
        evaluation = attrs.evolve(evaluation, preceding_trials=self.preceding)
        return attrs.evolve(block, target=target, evaluation=evaluation)

    def warm_up(self, is_decoded: bool) -> None:
        """Load or compile every kernel, so that none is timed."""
        self.passes = replay_passes(self.protocol, self.block.target_id) if is_decoded else 0
        self.block.shortened(1, min(1, self.block.evaluation.development_trials)).network()
        self._time_run(1)
        if self.passes:
            self._time_replay(1)

    def simulation_seconds(self) -> float:
        trials = _extrapolated(self._time_run, WIDTH, self.trials)
        return self.per_timed * (trials + self._training_seconds) + self._development_seconds

    def replay_seconds(self) -> float:
        trials = _extrapolated(self._time_replay, WIDTH, self.trials)
        ranking = self._training_seconds * bool(as_replayed(self.block).target.training_trials)
        return self.passes * self.per_timed * (trials + ranking) + self._development_seconds

    def _time_run(self, trials: int) -> float:
        start = time.perf_counter()
        self.latest = run_block(self.part(trials), self.work)
        return time.perf_counter() - start

    def _time_replay(self, trials: int) -> float:
        if self.latest.trials != trials:
            self._time_run(trials)
        budget = self.protocol.execution.memory_budget_bytes
        replay = Replay(self.part(trials), self.latest, budget)
        lacking = [
            each for each in self.protocol.decoder.readings if not is_kept(self.latest, *each)
        ]
        one_pass = lacking[: max(1, len(lacking) // self.passes)]
        return _seconds(deque, features_of(replay, one_pass), 0)

    @cached_property
    def _training_seconds(self) -> float:
        """Beyond the few training trials that every timed part has."""
        readout = self.block.target.readout
        if not readout or readout.trials <= FEW_TRAINING:
            return 0

        @cache
        def timed(training: int) -> float:
            return _seconds(self.part(1, training).readout)

        return max(0, _extrapolated(timed, FEW_TRAINING, readout.trials) - timed(FEW_TRAINING))

    @cached_property
    def _development_seconds(self) -> float:
        evaluation = self.block.evaluation
        if not evaluation.development_trials:
            return 0
        networks = self.trials if evaluation.construction_scope == "trial" else 1
        return networks * _extrapolated(
            lambda n: _seconds(self.block.shortened(1, n).network), 1, evaluation.development_trials
        )

    def decoding_seconds(self, rounds_at_once: int) -> float:
        """On the pilot's own features where it has a whole block's, and else on random ones."""
        spec, rng = self.protocol.decoder, np.random.default_rng(0)
        widths = self.block.signals(spec.signals)

        @cache
        def random(signal: str) -> Means:
            shape = self.trials, widths[signal]
            return Means(
                rng.integers(2, size=shape, dtype=np.int8)
                if signal == ACTIVITY
                else rng.random(shape)
            )

        kept = self.latest.totals if self.latest.trials == self.trials else {}
        found = [
            self.latest.features(str(point))
            if signal == ACTIVITY and point in kept
            else random(signal)
            for point, signal in spec.readings
        ]
        ids, unknown = np.arange(self.trials), np.full(self.trials, math.nan)
        ceilings, units = dict.fromkeys(spec.point_names, unknown), range(self.block.target.count)
        # Whatever the split, every part of it has both classes if the labels alternate within it.
        labels = np.ones(self.trials, dtype=int)
        for rows in split_rows(0, spec):
            labels[rows[::2]] = 2
        block = Observed(
            "pilot", "pilot", 0, ids, labels, unknown, units, lambda: iter(found), ceilings
        )

        def timed(rounds: int) -> float:
            shorter = attrs.evolve(spec, permutations=rounds)
            return _seconds(audit_block, block, shorter, rounds_at_once)

        return _extrapolated(timed, 1000, spec.permutations)
