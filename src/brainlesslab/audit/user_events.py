"""Gathering loose events and trials into blocks, and refusing any that do not fit together."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.decoding.labels import evident_kind
from brainlesslab.audit.observed import Observed, adds_to_points, check_scope, in_turn, place
from brainlesslab.errors import DataError, listed, unknown_name
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.recording.events import ProbeEvent, ProbeTrial
from brainlesslab.tasks import TASKS
from brainlesslab.tasks.probe.task import STANDARD_POINTS, ProbeTask

Item = ProbeEvent | ProbeTrial


@attrs.frozen(eq=False)
class Rows:
    """The events' own arrays, read as a matrix, so that wide data is never copied whole."""

    rows: Sequence[Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.rows[0])

    def __getitem__(self, index: tuple[Any, slice]) -> FloatArray:
        rows, columns = np.arange(len(self.rows))[index[0]], index[1]
        return np.array([self.rows[row][columns] for row in rows.tolist()])


def _where(item: Item) -> str:
    return place(item.target_id, item.block_id, item.trial_id)


def _checked(items: Iterable[Any], cls: type[Item], name: str) -> Iterable[Any]:
    if not isinstance(items, Iterable):
        raise DataError(f"{name} must be a list of {cls.__name__}s, not {type(items).__name__}.")
    for item in items:
        if not isinstance(item, cls):
            raise DataError(f"{name} must hold {cls.__name__}s, but holds a {type(item).__name__}.")
        for number in (item.block_id, item.trial_id):
            if not (isinstance(number, int | np.integer) and 0 <= number < 2**63):
                raise DataError(
                    f"{_where(item)}: IDs must be whole numbers from 0, not {number!r}."
                )
        if not isinstance(item.target_id, str):
            raise DataError(f"{_where(item)}: target_id must be text, not {item.target_id!r}.")
        yield item


def _check_class(item: Item, name: str, value: object) -> None:
    if not isinstance(value, str | numbers.Real | np.bool_) or value != value:
        raise DataError(f"the {name} of {_where(item)} is {value!r}, but must be a number or text.")


def from_objects(
    events: Iterable[ProbeEvent], trials: Iterable[ProbeTrial], spec: DecoderSpec
) -> tuple[list[Observed], DecoderSpec]:
    """Blocks in order of their targets' first trials and then of ID, and `spec` with its points."""
    if adds_to_points(spec):
        raise DataError(
            "signals and windows need a replay, so pass the Result, and not its events."
        )
    targets: dict[str, dict[int, dict[int, ProbeTrial]]] = defaultdict(lambda: defaultdict(dict))
    for trial in _checked(trials, ProbeTrial, "trials"):
        block = targets[trial.target_id][trial.block_id]
        if trial.trial_id in block:
            raise DataError(f"{_where(trial)} is listed twice. Remove the duplicate.")
        block[trial.trial_id] = trial
    seen: dict[tuple[str, int, int], dict[str, ProbeEvent]] = defaultdict(dict)
    for event in _checked(events, ProbeEvent, "events"):
        if event.trial_id not in targets.get(event.target_id, {}).get(event.block_id, {}):
            raise DataError(
                f"{_where(event)} has an event but no ProbeTrial. Add it, or drop the event."
            )
        points = seen[event.target_id, event.block_id, event.trial_id]
        if event.point in points:
            raise DataError(f"{_where(event)} has two {event.point} events. Remove the duplicate.")
        points[event.point] = event
    if not targets:
        raise DataError("there are no trials to decode.")
    if not spec.points:  # the standard ones, and any other that every trial has
        further = (
            p for p in next(iter(seen.values()), ()) if all(p in own for own in seen.values())
        )
        spec = spec.at([*STANDARD_POINTS, *further])
    observed = []
    for target_id in spec.among(targets):
        blocks = targets[target_id]
        ordered = [[block[i] for i in sorted(block)] for _, block in sorted(blocks.items())]
        _check_target([trial for block in ordered for trial in block])
        for own in ordered:
            observations = [seen[target_id, trial.block_id, trial.trial_id] for trial in own]
            _check_trials(own, spec)
            _check_events(own, observations, spec)
            observed.append(_observed(own, observations, spec))
        own_blocks = observed[-len(blocks) :]
        kinds = {each.kind for each in own_blocks}
        classes = {tuple(np.unique(each.labels).tolist()) for each in own_blocks}
        if len(kinds) > 1:
            raise DataError(
                f'the labels of "{target_id}" could be classes or a quantity. Pass kind.'
            )
        if kinds == {"classes"} and len(set().union(*classes)) > max(2, *map(len, classes)):
            found = listed(sorted(classes, key=str))
            raise DataError(f'the blocks of "{target_id}" have different classes: {found}.')
    return observed, spec


def _check_same(items: Sequence[Item], field: str, why: str) -> None:
    value = attrgetter(field)
    first = value(items[0])
    for item in items:
        if value(item) is not first and value(item) != first:
            raise DataError(
                f"the {field} of {_where(item)} differs from that of {_where(items[0])}: {why}."
            )


def _check_target(trials: Sequence[ProbeTrial]) -> None:
    _check_same(trials, "task", "a target has one task")
    if not TASKS.built_in.get(trials[0].task, ProbeTask).point_names:
        raise DataError(
            f"{_where(trials[0])} is of {trials[0].task}, a closed-loop task, which cannot be decoded."
        )
    owners: dict[int, ProbeTrial] = {}
    for trial in trials:
        if (owner := owners.setdefault(trial.world_seed, trial)) is not trial:
            raise DataError(
                f"{_where(trial)} repeats the world_seed {trial.world_seed} of {_where(owner)}. "
                "Each trial of a target needs a world of its own."
            )


def _is_share(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_) and 0 <= float(value) <= 1


def _check_trials(trials: Sequence[ProbeTrial], spec: DecoderSpec) -> None:
    for field in ("wiring_id", "node_signature", "interface_signature"):
        _check_same(trials, field, "a block is one network, read in one way")
    for trial in trials:
        where = _where(trial)
        check_scope(trial.construction_scope, where)
        if trial.reset != "full":
            raise DataError(f'{where} has reset "{trial.reset}", but decoding needs "full".')
        answer = (spec.decodes_answer and spec.kind) or trial.kinds.get("label", "classes")
        if answer == "classes" and not _is_share(trial.native_score):
            raise DataError(
                f"{where} is incomplete: its native_score is {trial.native_score!r}, not 0 to 1."
            )
        if not (isinstance(trial.ceilings, Mapping) and isinstance(trial.variables, Mapping)):
            raise DataError(f"the ceilings and variables of {where} must be dicts, if empty ones.")
        for point, ceiling in trial.ceilings.items():
            unknown = ceiling is None or (isinstance(ceiling, float) and math.isnan(ceiling))
            if not (unknown or _is_share(ceiling)):
                raise DataError(
                    f"{where} has the ceiling {ceiling!r} at {point}, not None or 0 to 1."
                )
        if spec.label and not spec.decodes_answer:
            if spec.label not in trial.variables:
                raise DataError(
                    f"{where}: {unknown_name('task variable', spec.label, trial.variables)}"
                )
            _check_class(trial, spec.label, trial.variables[spec.label])
    spec.sized(len(trials), place(trials[0].target_id, trials[0].block_id))


def _check_events(
    trials: Sequence[ProbeTrial], observations: Sequence[dict[str, ProbeEvent]], spec: DecoderSpec
) -> None:
    for trial, points in zip(trials, observations, strict=True):
        for point in spec.point_names:
            if point not in points:
                raise DataError(
                    f"{_where(trial)} is incomplete: its {point} event is missing (it has "
                    f"{listed(points) or 'none'}). Add the event, or pass the points that you have."
                )
        own = list(points.values())
        for event in own:
            _check_class(event, "label", event.label)
        if len(labels := {event.label for event in own}) > 1:
            raise DataError(
                f"{_where(trial)} has different labels at its points: {listed(labels)}."
            )
        _check_same([trial, *own], "task", "an event belongs to its trial's task")
    events = [points[point] for points in observations for point in spec.point_names]
    for field in ("entity_id", "feature_ids"):
        _check_same(events, field, "a block's events must hold the same features in the same order")
    ids = events[0].feature_ids
    if not ids or len(set(ids)) < len(ids):
        raise DataError(
            f"the feature_ids of {_where(events[0])} must be distinct, and at least one."
        )
    for event in events:
        if event.features.shape != (len(ids),):
            raise DataError(
                f"{_where(event)} has features of shape {event.features.shape} at {event.point}, "
                f"but {len(ids)} feature_ids."
            )
        if not np.isfinite(event.features).all():
            bad = np.flatnonzero(~np.isfinite(event.features))[0]
            raise DataError(
                f"feature {ids[bad]!r} of {_where(event)} is {event.features[bad]} at {event.point}, "
                "but features must be finite."
            )


def _observed(
    trials: Sequence[ProbeTrial], observations: Sequence[dict[str, ProbeEvent]], spec: DecoderSpec
) -> Observed:
    first, point = trials[0], spec.point_names[0]
    if spec.decodes_answer:
        labels = [points[point].label for points in observations]
    else:
        labels = [trial.variables[str(spec.label)] for trial in trials]
    return Observed(
        first.target_id,
        first.task,
        int(first.block_id),
        np.array([trial.trial_id for trial in trials]),
        np.array(labels),
        np.array([trial.native_score for trial in trials], dtype=float),
        observations[0][point].feature_ids,
        partial(
            in_turn,
            [partial(Rows, [own[p].features for own in observations]) for p in spec.point_names],
        ),
        {
            p: np.array([t.ceilings.get(p, math.nan) for t in trials], dtype=float)
            for p in spec.point_names
        },
        first.control_policy,
        spec.kind or first.kinds.get(spec.label or "label") or evident_kind(np.array(labels)),
    )
