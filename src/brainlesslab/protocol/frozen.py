"""Immutable, hashable and picklable containers for specs."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from brainlesslab import checks
from brainlesslab.protocol.units import Units

V = TypeVar("V")


class FrozenMap(Mapping[str, V]):
    def __init__(self, items: Mapping[str, V]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def frozen_setting(name: str, value: Any) -> Any:
    """A setting as immutable plain data, which is all that a file or a record can hold."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return tuple(frozen_setting(name, item) for item in value)
    if isinstance(value, float):
        return checks.real(name, value)
    if isinstance(value, bool | int | str | Units):
        return value
    raise checks.refusal(name, value, "a number, a string, true, false or a list of these")


def digest(document: object) -> str:
    """The SHA-256 of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def spelt(value: Any) -> str:
    """A setting as it appears in a target's ID."""
    if isinstance(value, tuple):
        return "+".join(map(spelt, value)) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
