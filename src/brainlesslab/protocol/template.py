"""Listings and commented protocol files, written from the definitions of nodes, tasks and specs."""

import json
from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab._core.registry import Registry
from brainlesslab.display.table import Table
from brainlesslab.errors import SpecError
from brainlesslab.nodes import NODES
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.specs import (
    CompositionSpec,
    EvaluationSpec,
    ExecutionSpec,
    NodeSpec,
    TaskSpec,
)
from brainlesslab.tasks import TASKS

STARTING_NOISE = 0.01


def _headline(cls: type) -> str:
    return (cls.__doc__ or cls.__name__).strip().splitlines()[0]


def listing() -> list[Table]:
    """A table of settings for each task and node."""
    registries: list[Registry[Any]] = [TASKS, NODES]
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
    notes = _policies(cls) if registry is TASKS else []
    return Table.of_rows(kind, rows, f"{registry.noun} {kind}: {_headline(cls)}", notes)


def _default(field: "attrs.Attribute[Any]") -> str:
    return json.dumps(field.default, default=lambda _: "required")


def _policies(cls: Any) -> list[str]:
    if any(field.default is attrs.NOTHING for field in attrs.fields(cls)):
        return []
    return [f"Control policies: {', '.join(cls().policies()) or 'none'}."]


def _section(
    name: str, cls: type, values: Mapping[str, Any] = {}, skip: tuple[str, ...] = ()
) -> str:
    lines = [f"[{name}]"]
    for field in attrs.fields(cls):
        value = values.get(field.name, field.default)
        if field.name not in skip and value is not None:
            setting = f"{field.name} = {json.dumps(value)}"
            doc = field.metadata.get("doc")
            lines.append(f"{setting:<34}  # {doc}" if doc else setting)
    return "\n".join(lines)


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
    sections = [
        head,
        _section("composition", CompositionSpec, skip=("node", "task")),
        f"[composition.task]\nkind = {json.dumps(task.kind)}",
        _section("composition.task.options", type(task.definition), task.options),
        f"[composition.node]\nkind = {json.dumps(node.kind)}",
        _section("composition.node.parameters", type(node.definition), parameters),
        _section(
            "evaluation", EvaluationSpec, {} if probing else {"blocks": 100, "trials_per_block": 1}
        ),
        _section("execution", ExecutionSpec, {} if probing else {"recording": "summary"}),
        *(
            [_section("decode", DecoderSpec, {"points": task.definition.point_names})]
            if probing
            else []
        ),
    ]
    return "\n\n".join(sections) + "\n"
