"""A block as the decoder sees it, and the checks that come before any fit."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.duplicate_rows import distinct_rows
from brainlesslab._core.on_demand import OnDemand
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import SCORING, Labels, coded_labels
from brainlesslab.analysis.decoding.ridge import Features
from brainlesslab.analysis.decoding.validated import audit_score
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
    kind: str = "classes"
    is_scored: bool = True  # whether native scores and ceilings are in the metric of that kind


@attrs.frozen(eq=False)
class Split:
    """The rows of each split, and the labels of all."""

    fit: IntArray
    validation: IntArray
    evaluation: IntArray
    labels: Labels

    @property
    def parts(self) -> tuple[IntArray, IntArray, IntArray]:
        return self.fit, self.validation, self.evaluation

    @property
    def metric(self) -> str:
        return SCORING[self.labels.kind]

    @property
    def classes(self) -> tuple[Any, ...]:
        return () if self.labels.classes is None else tuple(self.labels.classes.tolist())

    def score(self, answers: Array) -> FloatArray:
        """Of coded answers, (..., outputs, evaluation trials)."""
        return audit_score(self.labels, self.fit, self.evaluation, answers)

    def totals(self, scores: FloatArray) -> Array:
        """Scores times the evaluation trials, which for classes take a quarter of the room."""
        trials = len(self.evaluation)
        if not self.classes:
            return np.multiply(scores, trials, order="C")
        return (scores * trials).round().astype(np.min_scalar_type(trials), order="C")

    @property
    def chance(self) -> float:
        """Of always answering as the fit trials do on average. The first class wins a tie."""
        mean = self.labels.targets(self.labels.coded[:, self.fit]).mean(axis=1, keepdims=True)
        return float(self.score(self.labels.answers(mean.repeat(len(self.evaluation), axis=1))))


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
    """`spec.kind` is the labels' kind, and None stands for classes."""
    where, name, kind = place(target_id, block_id), spec.label or "label", spec.kind or "classes"
    if kind != "classes" and (labels.dtype.kind not in "biuf" or not np.isfinite(labels).all()):
        raise DataError(f"the {name} of {where} must be finite numbers to be decoded as {kind}.")
    coded, parts = coded_labels(labels, kind), split_rows(block_id, spec)
    for split, rows in zip(SPLITS, parts, strict=True):
        present = np.unique(labels[rows])
        if len(np.unique(labels)) == 1 or (coded.classes is None and len(present) == 1):
            raise DataError(
                f"the {split} trials of {where} all have the {name} {present[0]}, but a label needs "
                "at least two classes or values. Decode one that varies."
            )
        if coded.classes is not None and len(absent := np.setdiff1d(coded.classes, present)):
            raise DataError(
                f"the {split} trials of {where} have no {name} {listed(absent)}, but each split "
                f"needs at least two classes, and all that the block has ({listed(coded.classes)}). "
                'Use larger splits, or for a quantity pass kind="continuous".'
            )
    return Split(parts[0], parts[1], parts[2], coded)


def room_in_classes(split: Split) -> int:
    """For the memory budget, in which a quantity or an angle counts as four."""
    return len(split.classes) or 4


def with_kind(result: Result, spec: DecoderSpec, target_id: str) -> DecoderSpec:
    """`spec` with the kind of its label in this target, which the first block settles for all."""
    labels = result.block(0, target_id).labels(spec.label)
    return attrs.evolve(
        spec, kind=spec.kind or result.target(target_id).kind_of(spec.label, labels)
    )


def class_count(result: Result, spec: DecoderSpec, target_ids: Sequence[str]) -> int:
    """The most room, in classes, that a target's first block takes."""
    firsts = {result.plan.targets[name].composition.task: name for name in target_ids}.values()
    splits = (
        split_block(
            result.block(0, name).labels(spec.label), name, 0, with_kind(result, spec, name)
        )
        for name in firsts
    )
    return max(map(room_in_classes, splits))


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

    @cache
    def kind(target_id: str) -> str:
        return str(with_kind(result, spec, target_id).kind)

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
            kind(target.id),
            kind(target.id) == target.label_kind,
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
