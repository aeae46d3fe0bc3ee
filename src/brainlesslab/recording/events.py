"""Events and trials as objects: built by hand, or on demand from a result's arrays."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from brainlesslab._core.on_demand import OnDemand
from brainlesslab._core.types import Array
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.simulate.block_recording import BlockRecording

if TYPE_CHECKING:
    from brainlesslab.recording.result import Result

T = TypeVar("T")

ENTITY = "controller"


def _as_tuple(ids: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(ids.tolist() if isinstance(ids, np.ndarray) else ids)


def _own_copy(features: Any, event: ProbeEvent) -> Array:
    try:
        if np.iscomplexobj(features) or np.ma.is_masked(features):
            raise TypeError("they are complex or masked")
        return np.array(features, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"the features of trial {event.trial_id} in block {event.block_id} must be real "
            f"numbers: {error}."
        ) from None


@attrs.frozen
class ProbeEvent:
    """The features of one trial at one point. `tick` counts the ticks elapsed."""

    target_id: str
    task: str
    block_id: int
    trial_id: int
    entity_id: Hashable
    feature_ids: Sequence[Hashable] = attrs.field(converter=_as_tuple, repr=False)
    point: str
    tick: int
    label: float
    features: Array = attrs.field(
        converter=attrs.Converter(_own_copy, takes_self=True),  # type: ignore[call-overload, misc]
        eq=attrs.cmp_using(eq=np.array_equal),
        hash=False,
        repr=lambda features: f"<{features.size} values>",
    )


@attrs.frozen
class ProbeTrial:
    """How a trial ended and where it came from."""

    target_id: str
    task: str
    block_id: int
    trial_id: int
    native_score: float
    wiring_id: Hashable
    world_seed: int
    node_signature: Hashable
    interface_signature: Hashable
    construction_scope: str = "block"
    reset: str = "full"
    variables: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    ceilings: Mapping[str, float | None] = attrs.field(factory=dict, hash=False)  # by point
    tie: bool = False  # the effectors were equal, so the native answer was left by default
    control_policy: bool = False  # a policy answered, and not a network
    kinds: Mapping[str, str] = attrs.field(factory=dict, hash=False)  # of "label" or of variables


@cache
def unit_ids(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def feature_ids(signal: str, count: int) -> Sequence[int]:
    """Each block has its own number of weights, so their IDs are not worth keeping as a tuple."""
    return unit_ids(count) if signal == ACTIVITY else range(count)


class View(OnDemand[T]):
    """A result's trials, each as some objects. `decode` reads the arrays behind it instead."""

    def __init__(self, result: Result, per_trial: Sequence[int]) -> None:
        """`per_trial` has a number for each target."""
        self.result, evaluation = result, result.plan.evaluation
        self._per_block = [count * evaluation.trials_per_block for count in per_trial]
        self._starts = [0, *accumulate(count * evaluation.blocks for count in self._per_block)]
        self._block = lru_cache(1)(result.block)
        super().__init__(self._starts[-1], self._at)

    def _at(self, index: int) -> T:
        position = bisect(self._starts, index) - 1
        block_id, within = divmod(index - self._starts[position], self._per_block[position])
        return self._make(self._block(block_id, self.result.targets[position].id), within)

    def _make(self, block: BlockRecording, index: int) -> T:
        raise NotImplementedError


class Events(View[ProbeEvent]):
    def __init__(self, result: Result) -> None:
        kept = result.recording != "summary"
        super().__init__(result, [len(target.points) * kept for target in result.targets])

    def _make(self, block: BlockRecording, index: int) -> ProbeEvent:
        target = self.result.target(block.target_id)
        trial, point = index // len(target.points), target.points[index % len(target.points)]
        return ProbeEvent(
            target.id,
            target.task,
            block.block_id,
            trial,
            ENTITY,
            unit_ids(target.count),
            point,
            int(block.window(point)[1][trial]),
            block.columns["label"].item(trial),
            block.features(point)[trial],
        )


class ProbeTrials(View[ProbeTrial]):
    def __init__(self, result: Result) -> None:
        super().__init__(result, [1] * len(result.targets))

    def _make(self, block: BlockRecording, index: int) -> ProbeTrial:
        target = self.result.target(block.target_id)
        columns, variables, ceilings = (
            {name: values.item(index) for name, values in group.items()}
            for group in (block.columns, block.variables, block.ceilings)
        )
        return ProbeTrial(
            target.id,
            target.task,
            block.block_id,
            index,
            columns["native_score"],
            f"{columns['wiring_id']:016x}",
            columns["world_seed"],
            target.node_signature,
            target.interface_signature,
            self.result.plan.evaluation.construction_scope,
            variables=variables,
            ceilings={
                point: None if math.isnan(value) else value for point, value in ceilings.items()
            },
            tie=columns.get("tie", False),
            control_policy=not self.result.plan.targets[target.id].has_network,
            kinds=target.kinds or {},
        )
