"""Immutable, hashable and picklable containers for specs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from brainlesslab import checks
from brainlesslab.protocol.units import Units

V = TypeVar("V")


class FrozenMap(dict[str, V]):
    """A dict, so that it can be written as JSON, but one that cannot change."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a spec cannot be changed. Make a new one.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)


def frozen_setting(name: str, value: Any) -> Any:
    """A setting as immutable plain data, which is all that a file or a record can hold."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return tuple(frozen_setting(name, item) for item in value)
    if isinstance(value, Mapping):
        keys = sorted(checks.text(f"a key of {name}", key) for key in value)
        return FrozenMap({key: frozen_setting(f"{name}.{key}", value[key]) for key in keys})
    if isinstance(value, float):
        return checks.real(name, value)
    if isinstance(value, bool | int | str | Units):
        return value
    raise checks.refusal(name, value, "a number, a string, true, false or a list or table of these")


def digest(document: object) -> str:
    """The SHA-256 of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def spelt(value: Any) -> str:
    """A setting as it appears in a target's ID."""
    if isinstance(value, tuple):
        return "+".join(map(spelt, value)) or "none"
    if isinstance(value, Mapping):
        return "(" + " ".join(f"{key}:{spelt(item)}" for key, item in value.items()) + ")"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
