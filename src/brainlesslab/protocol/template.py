"""Listings and commented protocol files, written from the definitions of nodes, tasks and specs."""

import json
from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab._core.registry import Registry
from brainlesslab.display.table import Table
from brainlesslab.errors import SpecError
from brainlesslab.nodes import NODES
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.specs import (
    CompositionSpec,
    EvaluationSpec,
    ExecutionSpec,
    NodeSpec,
    TaskSpec,
    TrainedReadout,
)
from brainlesslab.protocol.units import CHOICES
from brainlesslab.protocol.verbs import VERBS
from brainlesslab.tasks import TASKS

STARTING_NOISE = 0.01


def _headline(cls: type) -> str:
    return (cls.__doc__ or cls.__name__).strip().splitlines()[0]


def listing() -> list[Table]:
    """A table of settings for each task, node and verb."""
    registries: list[Registry[Any]] = [TASKS, NODES, VERBS]
    return [_described(registry, kind) for registry in registries for kind in registry]


def _described(registry: Registry[Any], kind: str) -> Table:
    try:
        cls = registry[kind]
    except SpecError as error:  # one broken package must not hide the rest
        return Table(kind, {}, f"{registry.noun} {kind}: unavailable", [str(error)])
    rows = [
        {"setting": field.name, "default": _default(field), "meaning": field.metadata.get("doc")}
        for field in attrs.fields(cls)
    ]
    notes = NOTES[registry.noun](cls)
    return Table.of_rows(kind, rows, f"{registry.noun} {kind}: {_headline(cls)}", notes)


def _default(field: "attrs.Attribute[Any]") -> str:
    return json.dumps(field.default, default=lambda _: "required")


def _needs_settings(cls: Any) -> bool:
    return any(field.default is attrs.NOTHING for field in attrs.fields(cls))


def _policies(cls: Any) -> list[str]:
    if _needs_settings(cls):
        return []
    return [f"Control policies: {', '.join(cls().policies()) or 'none'}."]


def _signal_names(node: Any) -> list[str]:
    """Those that a node declares without being built."""
    declared = node.signals(attrs.fields_dict(CompositionSpec)["count"].default)
    return [] if declared is None else list(dict.fromkeys([ACTIVITY, *declared]))


def _signals(cls: Any) -> list[str]:
    names = [] if _needs_settings(cls) else _signal_names(cls())
    return [f"Signals: {', '.join(names)}."] if names else []


def _usage(cls: Any) -> list[str]:
    notes = ["It acts from `tick` until `until`." if cls.lasts else "It acts once, at `tick`."]
    if cls.kind in VERBS.built_in and "units" in attrs.fields_dict(cls):
        notes.append(f"Units: a list of indices, or a count and a choice of {', '.join(CHOICES)}.")
    return notes


NOTES = {TASKS.noun: _policies, NODES.noun: _signals, VERBS.noun: _usage}


def _line(setting: str, doc: str | None) -> str:
    return f"{setting:<34}  # {doc}" if doc else setting


def _section(
    name: str,
    cls: type,
    values: Mapping[str, Any] = {},
    skip: tuple[str, ...] = (),
    examples: Mapping[str, tuple[str, str]] = {},
) -> str:
    """An example, which is a value and what it does, follows its setting as a comment."""
    lines = [f"[{name}]"]
    for field in attrs.fields(cls):
        value = values.get(field.name, field.default)
        if field.name not in skip and value is not None:
            lines.append(_line(f"{field.name} = {json.dumps(value)}", field.metadata.get("doc")))
        if field.name in examples:
            example, doc = examples[field.name]
            lines.append(_line(f"# {field.name} = {example}", doc))
    return "\n".join(lines)


def _decode_section(task: TaskSpec, node: NodeSpec) -> str:
    points, signals = task.definition.point_names, _signal_names(node.definition)
    window = f"{{ anchor = {json.dumps(points[-1])}, start = -1, stop = 0 }}"
    examples = {"points": (f"[{window}]", "or windows: ticks counted from a point")}
    if len(signals) > 1:
        examples["signals"] = json.dumps(signals), "or all that this node has"
    return _section("decode", DecoderSpec, {"points": points}, examples=examples)


def template(task_kind: str, node_kind: str = "sorn") -> str:
    """A protocol file that runs as it is, with every setting and its meaning."""
    task, node = TaskSpec(task_kind), NodeSpec(node_kind)
    probing = bool(task.definition.point_names)
    parameters = dict(node.parameters)
    head = f"# {_headline(type(task.definition))}\n# Run this file with `brainlesslab run FILE`."
    if probing and "noise_sd" in parameters:
        parameters["noise_sd"] = STARTING_NOISE
        head += (
            "\n# It turns on a little noise, or evaluation trials would be copies of fit trials."
        )
    trained = f"{{ trials = {TrainedReadout().trials} }}", "train a readout to answer the task"
    readout = {"readout": trained} if probing else {}
    design = {} if probing else {"blocks": 100, "trials_per_block": 1}
    warms_up = not probing and task.definition.longest_warmup
    sections = [
        head,
        _section("composition", CompositionSpec, skip=("node", "task"), examples=readout),
        f"[composition.task]\nkind = {json.dumps(task.kind)}",
        _section("composition.task.options", type(task.definition), task.options),
        f"[composition.node]\nkind = {json.dumps(node.kind)}",
        _section("composition.node.parameters", type(node.definition), parameters),
        _section("evaluation", EvaluationSpec, design, skip=() if warms_up else ("warmup",)),
        _section("execution", ExecutionSpec, {} if probing else {"recording": "summary"}),
        *([_decode_section(task, node)] if probing else []),
    ]
    return "\n\n".join(sections) + "\n"
