"""Plans: named targets that share one evaluation, and so their worlds and wiring."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.registry import Component, Registry
from brainlesslab.checks import option
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError, SpecError, unknown_name
from brainlesslab.nodes import NODES
from brainlesslab.protocol.frozen import FrozenMap, spelt
from brainlesslab.protocol.specs import (
    CompositionSpec,
    EvaluationSpec,
    Intervention,
    NodeSpec,
    Target,
    TaskSpec,
    interventions_from,
)
from brainlesslab.tasks import TASKS
from brainlesslab.tasks.closed_loop.task import ClosedLoopTask

BASELINE = "baseline"
MAX_TARGETS = 10_000
_COMPOSITION_KEYS = ("node", "task", "count", "input_gain", "readout")
_TARGET_KEYS = ("controller", "interventions", "development_trials", "preceding_trials")


def _as_target(value: CompositionSpec | Target) -> Target:
    return value if isinstance(value, Target) else Target(value)


def _targets(name: str, value: object) -> FrozenMap[Target]:
    targets = checks.table(name, value)
    if not targets:
        raise checks.refusal(name, value, "at least one named target")
    return FrozenMap({checks.text("a target's name", k): _as_target(v) for k, v in targets.items()})


def _evaluation(name: str, value: object) -> EvaluationSpec:
    return EvaluationSpec() if value is None else checks.instance(name, value, EvaluationSpec)


@attrs.frozen(repr=False)
class Plan(Tabular):
    targets: Mapping[str, Target] = option(attrs.NOTHING, "by ID", _targets)
    evaluation: EvaluationSpec = option(None, "shared by the targets", _evaluation)

    def development_trials(self, target_id: str) -> int:
        own = self.targets[target_id].development_trials
        return self.evaluation.development_trials if own is None else own

    def preceding_trials(self, target_id: str) -> int:
        own = self.targets[target_id].preceding_trials
        return self.evaluation.preceding_trials if own is None else own

    def check_warmup(self) -> None:
        """Refuse a warm-up that some target's task could not leave out of its score."""
        warmup = self.evaluation.warmup
        for name, target in self.targets.items():
            task = target.task
            most = task.longest_warmup if isinstance(task, ClosedLoopTask) else 0
            if warmup > most:
                allowed = f"at most {most:,} ticks" if most else "no ticks"
                raise SpecError(
                    f'warmup is {warmup:,}, but {task.kind} in the target "{name}" can leave '
                    f"{allowed} unscored. Lower warmup, or run that target apart."
                )

    def intact(self, target_id: str) -> str | None:
        """The other target that is this one without its interventions, if there is one."""
        twin = self._by_target.get(attrs.evolve(self.targets[target_id], interventions=()))
        return None if twin is None or not self.targets[target_id].interventions else twin

    @cached_property
    def _by_target(self) -> dict[Target, str]:
        return {target: name for name, target in reversed(list(self.targets.items()))}

    def settings(self, target_id: str) -> dict[str, Any]:
        """A target's settings, under the keys that `sweep` takes."""
        target = self.targets[target_id]
        node, task = target.composition.node, target.composition.task
        return {
            "task": task.kind,
            **{f"task.{name}": value for name, value in task.options.items()},
            "node": node.kind,
            **{f"node.{name}": value for name, value in node.parameters.items()},
            "count": target.composition.count,
            "input_gain": target.composition.input_gain,
            "controller": target.controller,
            "interventions": target.interventions,
            "development_trials": self.development_trials(target_id),
            "preceding_trials": self.preceding_trials(target_id),
            "readout.trials": target.readout.trials if target.readout else 0,
        }

    def differences(self) -> dict[str, dict[str, Any]]:
        """For each setting in which targets differ, each target's value."""
        settings = {name: self.settings(name) for name in self.targets}
        first, *others = settings.values()
        shared = [key for key in first if all(key in own for own in others)]

        def varies(key: str) -> bool:
            """Within a kind of node or task, since each kind has defaults of its own."""
            owner = key.split(".")[0] if key.startswith(("node.", "task.")) else None
            pairs = {(owner and own[owner], own[key]) for own in settings.values()}
            return len(pairs) > len({kind for kind, _ in pairs})

        varying = filter(varies, shared)
        return {key: {name: own[key] for name, own in settings.items()} for key in varying}

    def curve_axes(self) -> list[str]:
        """The numeric settings along which the targets form a full grid, most values first."""
        differences = self.differences()
        sizes = {key: len(set(values.values())) for key, values in differences.items()}
        cells = set(zip(*(values.values() for values in differences.values()), strict=True))
        if not len(cells) == math.prod(sizes.values()) == len(self.targets):
            return []
        numeric = [k for k in sizes if None not in map(as_number, differences[k].values())]
        return sorted(numeric, key=lambda key: -sizes[key])

    def tables(self) -> list[Table]:
        differences = self.differences()
        keys = dict.fromkeys(["task", "node", "count", *differences])
        rows = [
            {"target_id": name} | {key: spelt(self.settings(name)[key]) for key in keys}
            for name in self.targets
        ]
        return [Table.of_rows("targets", rows, notes=[repr(self.evaluation)])]


def as_number(value: Any) -> float | None:
    """A setting as a position on an axis, if it is a number or a list of one."""
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def changed(target: Target, changes: Mapping[str, Any]) -> Target:
    """`target` with other values for settings such as "count", "task.delays" or "controller"."""
    changes = {key.removeprefix("evaluation."): value for key, value in changes.items()}

    def under(prefix: str) -> dict[str, Any]:
        keys = [key for key in changes if key.startswith(prefix)]
        return {key.removeprefix(prefix): changes.pop(key) for key in keys}

    def among(keys: Sequence[str]) -> dict[str, Any]:
        return {key: changes.pop(key) for key in keys if key in changes}

    given = among(_COMPOSITION_KEYS)
    if trained := under("readout."):  # 0 trials are the fixed pools
        given["readout"] = None if trained == {"trials": 0} else trained
    for key, registry in (("node", NODES), ("task", TASKS)):
        if isinstance(given.get(key), str):
            given[key] = _carried(getattr(target.composition, key).definition, given[key], registry)
    base = attrs.evolve(target.composition, **given)
    for key in list(changes):
        if (full := _full_key(key, base)) != key:
            if full in changes:
                raise SpecError(f"{full} is given twice, once as {key}.")
            changes[full] = changes.pop(key)
    node = NodeSpec(base.node.definition, _as_lists(under("node."), base.node.parameters))
    task = TaskSpec(base.task.definition, _as_lists(under("task."), base.task.options))
    if trained == {"trials": 0} and getattr(task.definition, "needs_training", False):
        raise SpecError(f"readout.trials is 0, but fixed pools cannot answer {task.kind}.")
    own = among(_TARGET_KEYS)
    if changes:
        valid = [*_COMPOSITION_KEYS, *_TARGET_KEYS]
        valid += [f"task.{name}" for name in task.options] + [f"node.{n}" for n in node.parameters]
        raise SpecError(unknown_name("setting", next(iter(changes)), valid))
    return attrs.evolve(target, composition=attrs.evolve(base, node=node, task=task), **own)


def _full_key(key: str, composition: CompositionSpec) -> str:
    """A bare name, such as "noise_sd", with the "node." or "task." to which it belongs."""
    owners = {"node": composition.node.parameters, "task": composition.task.options}
    meanings = [f"{owner}.{key}" for owner, names in owners.items() if key in names]
    if not meanings or key in (*_COMPOSITION_KEYS, *_TARGET_KEYS):
        return key
    if len(meanings) > 1:
        raise SpecError(f"both the node and the task have {key}. Write {' or '.join(meanings)}.")
    return meanings[0]


def _as_lists(changes: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """Where a setting is a list, as delays is, one value stands for a list of one."""
    return {
        name: [value] if isinstance(current.get(name), tuple) and np.isscalar(value) else value
        for name, value in changes.items()
    }


def _carried(old: Component, kind: str, registry: Registry[Any]) -> Any:
    """`kind`, with each setting that `old` shares with it and had changed from its default."""
    if kind == old.kind:
        return old
    new = attrs.fields_dict(registry.find(kind))
    defaults = {field.name: field.default for field in attrs.fields(type(old))}  # type: ignore[arg-type]
    chosen = {name: value for name, value in old.settings().items() if value != defaults[name]}
    return registry.make(kind, {name: chosen[name] for name in chosen.keys() & new.keys()})


def _named(targets: Iterable[tuple[Sequence[str], Target]], evaluation: EvaluationSpec) -> Plan:
    """A plan whose IDs join their parts, leaving "baseline" out where there are others."""
    named: dict[str, Target] = {}
    for parts, target in targets:
        name = ",".join(part for part in parts if part != BASELINE) or BASELINE
        if name in named:
            raise SpecError(
                f"the target {name!r} is listed twice. Remove one, or name them with compare."
            )
        named[name] = target
    return Plan(named, evaluation)


def _id_part(key: str, settings: Mapping[str, Any]) -> str:
    if key.startswith("readout"):
        return f"readout={settings['readout.trials']}"
    return f"{key.split('.')[-1]}={spelt(settings[key])}"


def _within_limit(targets: int) -> None:
    if targets > MAX_TARGETS:
        raise BudgetError(f"the plan has {targets:,} targets, and the limit is {MAX_TARGETS:,}.")


def _start(source: CompositionSpec | Target | Plan, evaluation: EvaluationSpec | None) -> Plan:
    if isinstance(source, Plan):
        return Plan(source.targets, evaluation or source.evaluation)
    return profile(source, evaluation=evaluation)


def profile(
    composition: CompositionSpec | Target, *, evaluation: EvaluationSpec | None = None
) -> Plan:
    """One target, "baseline"."""
    return compare({BASELINE: composition}, evaluation=evaluation)


def compare(
    targets: Mapping[str, CompositionSpec | Target], *, evaluation: EvaluationSpec | None = None
) -> Plan:
    """Targets under names of your own."""
    _within_limit(len(checks.table("targets", targets)))
    return Plan(targets, evaluation)  # type: ignore[arg-type]


def sweep(
    composition: CompositionSpec | Target | Plan,
    axes: Mapping[str, Sequence[Any]],
    *,
    evaluation: EvaluationSpec | None = None,
) -> Plan:
    """A target for each combination of the axes' values, with an ID like "delays=8,noise_sd=0.01".

    Parameters
    ----------
    composition : CompositionSpec, Target or Plan
        What to vary. Each of a plan's targets is swept.
    axes : mapping
        From a setting, such as "count" or "node.noise_sd", to its values. "node." or "task." may be
        left out where only one of them has the name. For a setting that is a list, a single value
        stands for a list of one.
    evaluation : EvaluationSpec, optional

    Examples
    --------
    >>> sweep(CompositionSpec("sorn", "delayed_cue"), {"delays": [1, 2, 4], "noise_sd": [0, 0.01]})
    """
    start = _start(composition, evaluation)
    grid = {
        checks.text("an axis", key): checks.several(f"the axis {key}", values, lambda _, item: item)
        for key, values in checks.table("axes", axes).items()
    }
    _within_limit(len(start.targets) * math.prod(map(len, grid.values())))
    differing = start.differences().keys()

    def cell(name: str, values: Sequence[Any]) -> tuple[list[str], Target]:
        target = changed(start.targets[name], dict(zip(grid, values, strict=True)))
        keys = [_full_key(key.removeprefix("evaluation."), target.composition) for key in grid]
        if undone := differing & keys:
            raise SpecError(
                f"the targets already differ in {min(undone)}, and sweeping it would undo that."
            )
        settings = Plan({name: target}).settings(name)
        return [name, *(_id_part(key, settings) for key in keys)], target

    cells = itertools.product(start.targets, itertools.product(*grid.values()))
    return _named(itertools.starmap(cell, cells), start.evaluation)


def ablate(
    composition: CompositionSpec | Target | Plan,
    verbs: Sequence[str | Intervention],
    *,
    tick: int | str = 0,
    evaluation: EvaluationSpec | None = None,
) -> Plan:
    """The intact target, and one more for each verb or `Intervention`. `tick` times the verbs."""
    start = _start(composition, evaluation)

    def timed(_: str, verb: Any) -> Any:
        table = {"verb": verb} if isinstance(verb, str) else verb
        return {"tick": tick, **table} if isinstance(table, Mapping) else verb

    given = checks.several("verbs", verbs, timed)
    choices = [(), *((each,) for each in interventions_from("verbs", given))]
    _within_limit(len(start.targets) * len(choices))
    targets = (
        ([name, *map(str, added)], attrs.evolve(target, interventions=target.interventions + added))
        for name, target in start.targets.items()
        for added in choices
    )
    return _named(targets, start.evaluation)
