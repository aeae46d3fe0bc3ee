"""A block as the decoder sees it, and the checks that come before any fit."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.permutation import shuffles
from brainlesslab.analysis.ridge import Features
from brainlesslab.errors import DataError, listed
from brainlesslab.protocol.decoder import DecoderSpec
from brainlesslab.protocol.resolve import OnDemand
from brainlesslab.protocol.seeds import generator
from brainlesslab.protocol.specs import NETWORK
from brainlesslab.recording.block import BlockRecording
from brainlesslab.recording.events import unit_ids
from brainlesslab.recording.result import Result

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
    feature_ids: Sequence[Hashable]
    features: Mapping[str, Callable[[], Features]]  # by point; read only when their turn comes
    ceilings: Mapping[str, FloatArray]  # by point; NaN where unknown
    control_policy: bool = False


@attrs.frozen(eq=False)
class Split:
    """The rows of each split, and the two classes, of which the first is called left."""

    fit: IntArray
    validation: IntArray
    evaluation: IntArray
    classes: Array
    left: BoolArray  # per row

    @property
    def parts(self) -> tuple[IntArray, IntArray, IntArray]:
        return self.fit, self.validation, self.evaluation

    @property
    def constant_accuracy(self) -> float:
        """Of always answering the fit trials' majority, left on a tie."""
        return float((self.left[self.evaluation] == (self.left[self.fit].mean() >= 0.5)).mean())


def check_scope(scope: str, where: str) -> None:
    if scope != "block":
        raise DataError(
            f'{where} has construction_scope "{scope}", but decoding needs "block": one wiring for all '
            "of a block's trials, and an independent one for each block."
        )


def two_classes(labels: Array, where: str, spec: DecoderSpec) -> Array:
    classes = np.unique(labels)
    if len(classes) > 2 or (classes != classes).any():
        raise DataError(
            f"{spec.label} takes the values {listed(classes)} in {where}, but the audit decodes two "
            "classes. For more, use analysis.cross_decode."
        )
    return classes


def split_rows(block_id: int, spec: DecoderSpec) -> list[IntArray]:
    """One split per block ID, so that all points and targets share it."""
    [order] = shuffles(generator(spec.split_seed, block_id), np.arange(sum(spec.sizes)), 1)
    return [np.sort(rows) for rows in np.split(order, np.cumsum(spec.sizes[:2]))]


def split_block(labels: Array, target_id: str, block_id: int, spec: DecoderSpec) -> Split:
    where = place(target_id, block_id)
    classes = two_classes(labels, where, spec)
    parts = split_rows(block_id, spec)
    left = labels == classes[0]
    for name, rows in zip(SPLITS, parts, strict=True):
        if left[rows].all() or not left[rows].any():
            raise DataError(
                f"every {name} trial of {where} has {spec.label or 'label'} {labels[rows[0]]}, but "
                "each split needs both classes. Use larger splits, or a label that varies."
            )
    return Split(parts[0], parts[1], parts[2], classes, left)


def settings_for(result: Result, spec: DecoderSpec, target_ids: Sequence[str]) -> DecoderSpec:
    """`spec` with fixed splits, after all that a run's blocks can be refused for at once."""
    evaluation = result.plan.evaluation
    for target_id in target_ids:
        result.require_probes(result.target(target_id))
    check_scope(evaluation.construction_scope, place(target_ids[0], 0))
    spec = spec.sized(evaluation.trials_per_block, place(target_ids[0], 0))
    result.require_complete()
    return spec


def from_result(result: Result, spec: DecoderSpec) -> Sequence[Observed]:
    def observed(block: BlockRecording) -> Observed:
        target = result.target(block.target_id)
        return Observed(
            target.id,
            target.task,
            block.block_id,
            np.arange(block.trials),
            block.labels(spec.label),
            block.columns["native_score"],
            unit_ids(target.count),
            {point: block.feature_reader(point) for point in spec.points},
            block.ceilings,
            result.plan.targets[target.id].controller != NETWORK,
        )

    return OnDemand(len(result.blocks), lambda index: observed(result.blocks[index]))
