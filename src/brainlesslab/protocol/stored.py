"""Specs as records hold them: in the words of the release that wrote the record.

A record lacks every setting that was added after it was written, and means by that the value that
gives the old behaviour: the setting's `formerly`, or else its default.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab.protocol.specs import Intervention, NodeSpec, TaskSpec

NEW = object()  # in place of a record that is yet to be written
EVERYTHING = object()  # in place of one that says every setting


def plain(value: Any) -> Any:
    """A spec as dicts, lists and scalars, with every default written out but for None."""
    return stored_form(value, EVERYTHING)


def stored_form(value: Any, like: Any = NEW) -> Any:
    """A spec as plain data, without the settings that the stored data `like` leaves unsaid.

    A setting is left out only while it has its former value. For a new record, those are the settings
    that name a `formerly`.
    """
    if isinstance(value, NodeSpec | TaskSpec):
        key = "parameters" if isinstance(value, NodeSpec) else "options"
        settings = _settings(type(value.definition), getattr(value, key), _part(like, key))
        return {"kind": value.kind, key: settings}
    if isinstance(value, Intervention):
        until = {} if value.until is None else {"until": value.until}
        settings = _settings(type(value.definition), value.settings, like)
        return {"verb": value.verb, "tick": value.tick, **until, **settings}
    if attrs.has(type(value)):
        return _settings(type(value), attrs.asdict(value, recurse=False), like)
    if isinstance(value, Mapping):
        return {key: stored_form(item, _part(like, key)) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [stored_form(item, _part(like, index)) for index, item in enumerate(value)]
    return value


def with_former_values(cls: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, and each `formerly` that they leave out."""
    added = {field.name: _formerly(field) for field in attrs.fields(cls)}
    return {name: value for name, value in added.items() if value is not attrs.NOTHING} | dict(
        stored
    )


def _settings(cls: type, values: Mapping[str, Any], like: Any) -> dict[str, Any]:
    fields = attrs.fields_dict(cls)

    def is_unsaid(name: str, value: Any) -> bool:
        if like is EVERYTHING or name not in fields or (like is not NEW and name in (like or ())):
            return False
        former = _formerly(fields[name])
        if former is attrs.NOTHING and like is not NEW:
            former = _default(fields[name])
        return former is not attrs.NOTHING and stored_form(value) == stored_form(former)

    return {
        name: stored_form(value, _part(like, name))
        for name, value in values.items()
        if value is not None and not is_unsaid(name, value)
    }


def _formerly(field: "attrs.Attribute[Any]") -> Any:
    return field.metadata.get("formerly", attrs.NOTHING)


def _default(field: "attrs.Attribute[Any]") -> Any:
    factory: Any = field.default
    if not hasattr(factory, "takes_self"):
        return field.default
    return attrs.NOTHING if factory.takes_self else factory.factory()


def _part(like: Any, key: str | int) -> Any:
    try:
        return like if like is NEW or like is EVERYTHING else like[key]
    except (LookupError, TypeError):
        return NEW
