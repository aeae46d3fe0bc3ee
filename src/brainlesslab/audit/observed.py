"""A block as the decoder sees it, and the checks that come before any fit."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import attrs
import numpy as np

from brainlesslab._core.duplicate_rows import distinct_rows
from brainlesslab._core.on_demand import OnDemand
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import Classes, coded_labels
from brainlesslab.analysis.decoding.ridge import Features
from brainlesslab.analysis.stats.permutation import shuffles
from brainlesslab.errors import DataError, SpecError, listed
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.points import Point, Window, ticks_of
from brainlesslab.protocol.seeds import generator
from brainlesslab.recording.events import unit_ids
from brainlesslab.recording.replay import Replay, features_of
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.ceilings import ceilings
from brainlesslab.simulate.resolve import shared_points

SPLITS = ("fit", "validation", "evaluation")


def place(target_id: str, block_id: int, trial_id: int | None = None) -> str:
    block = f'block {block_id} of "{target_id}"'
    return block if trial_id is None else f"trial {trial_id} in {block}"


@attrs.frozen(eq=False)
class Observed:
    """Rows are trials in order of ID. Native scores and ceilings concern the task's own answer."""

    target_id: str
    task: str
    block_id: int
    trial_ids: IntArray
    labels: Array
    native_scores: FloatArray
    feature_ids: Sequence[Hashable]  # of the activity
    features: Callable[[], Iterator[Features]]  # for each point and signal, read in its turn
    ceilings: Mapping[str, FloatArray]  # by point; NaN where unknown
    control_policy: bool = False


@attrs.frozen(eq=False)
class Split:
    """The rows of each split, and the labels of all."""

    fit: IntArray
    validation: IntArray
    evaluation: IntArray
    labels: Classes

    @property
    def parts(self) -> tuple[IntArray, IntArray, IntArray]:
        return self.fit, self.validation, self.evaluation

    @property
    def constant_accuracy(self) -> float:
        """Of always answering the fit trials' commonest class, the first on a tie."""
        [codes] = self.labels.coded
        return float(np.mean(codes[self.evaluation] == np.bincount(codes[self.fit]).argmax()))


def check_scope(scope: str, where: str) -> None:
    if scope != "block":
        raise DataError(
            f'{where} has construction_scope "{scope}", but decoding needs "block": one wiring for all '
            "of a block's trials, and an independent one for each block."
        )


def split_rows(block_id: int, spec: DecoderSpec) -> list[IntArray]:
    """One split per block ID, so that all points and targets share it."""
    [order] = shuffles(generator(spec.split_seed, block_id), np.arange(sum(spec.sizes)), 1)
    return [np.sort(rows) for rows in np.split(order, np.cumsum(spec.sizes[:2]))]


def split_block(labels: Array, target_id: str, block_id: int, spec: DecoderSpec) -> Split:
    where, name = place(target_id, block_id), spec.label or "label"
    coded, parts = cast(Classes, coded_labels(labels, "classes")), split_rows(block_id, spec)
    for split, rows in zip(SPLITS, parts, strict=True):
        present = np.unique(labels[rows])
        if len(present) < max(2, len(coded.classes)) or (present != present).any():
            raise DataError(
                f"the {split} trials of {where} have only {name} {listed(present)}, but each split "
                f"needs at least two classes, and all that the block has ({listed(coded.classes)}). "
                "Use larger splits, or a label with a few common values. For a quantity, use "
                "analysis.cross_decode."
            )
    return Split(parts[0], parts[1], parts[2], coded)


def class_count(result: Result, spec: DecoderSpec, target_ids: Sequence[str]) -> int:
    """The most classes that a target's first block has."""
    firsts = {result.plan.targets[name].composition.task: name for name in target_ids}.values()
    splits = (split_block(result.block(0, n).labels(spec.label), n, 0, spec) for n in firsts)
    return max(len(split.labels.classes) for split in splits)


def settings_for(result: Result, spec: DecoderSpec, target_ids: Sequence[str]) -> DecoderSpec:
    """`spec` with fixed splits, after all that a run's blocks can be refused for at once."""
    evaluation = result.plan.evaluation
    for target_id in target_ids:
        result.require_probes(result.target(target_id))
    check_scope(evaluation.construction_scope, place(target_ids[0], 0))
    spec = spec.sized(evaluation.trials_per_block, place(target_ids[0], 0))
    result.require_complete()
    spec = spec.at(shared_points([result.target(name) for name in target_ids]))
    for target_id in target_ids if adds_to_points(spec) else ():
        replay = result.replay(0, target_id)
        for point in spec.points:
            ticks_of(replay.recorded.columns, point, place(target_id, 0))
    return spec


def adds_to_points(spec: DecoderSpec) -> bool:
    return spec.signals != (ACTIVITY,) or any(isinstance(point, Window) for point in spec.points)


def in_turn(readers: Sequence[Callable[[], Features]]) -> Iterator[Features]:
    return (read() for read in readers)


def from_result(result: Result, spec: DecoderSpec, replay_budget: int) -> Sequence[Observed]:
    target_ids, blocks = spec.among(result.plan.targets), result.plan.evaluation.blocks
    is_all_kept = result.recording != "summary" and not adds_to_points(spec)

    def observed(index: int) -> Observed:
        target = result.target(target_ids[index // blocks])
        replay = attrs.evolve(result.replay(index % blocks, target.id), budget=replay_budget)
        block = replay.recorded
        features: Any = partial(features_of, replay, spec.readings)
        if is_all_kept:  # then nothing else of the block need travel to a worker
            features = partial(in_turn, list(map(block.feature_reader, spec.point_names)))
        return Observed(
            target.id,
            target.task,
            block.block_id,
            np.arange(block.trials),
            block.labels(spec.label),
            block.columns["native_score"],
            unit_ids(target.count),
            features,
            {str(point): _ceiling(replay, point) for point in spec.points},
            not result.plan.targets[target.id].has_network,
        )

    return OnDemand(len(target_ids) * blocks, observed)


def _ceiling(replay: Replay, point: Point) -> FloatArray:
    block = replay.recorded
    if isinstance(point, str):
        return block.ceilings[point]
    _, stop = ticks_of(block.columns, point, place(block.target_id, block.block_id))
    return ceilings_by_trial(replay.block, stop[None]).ravel()


def ceilings_by_trial(planned: BlockPlan, elapsed: IntArray) -> FloatArray:
    """After `elapsed` ticks, (any, trials). NaN where unknown, or if the task is not installed."""
    try:
        cohort = planned.cohort()
        firsts, timing = distinct_rows(np.column_stack(list(cohort.trials.times.values())))
        return ceilings(cohort, firsts, elapsed[:, firsts]).take(timing, axis=1)
    except SpecError:
        return np.full(elapsed.shape, np.nan)
