"""Pairing the rows of several inputs: by name for pandas objects, and otherwise by position."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from brainlesslab.errors import DataError, listed

Names = tuple[str, ...]


def row_names(values: Any) -> Names | None:
    """The index of a pandas object, as text; None for anything else."""
    return tuple(map(str, values.index)) if hasattr(values, "iloc") else None


def default_names(count: int) -> Names:
    """What pandas calls rows that nobody has named."""
    return tuple(map(str, range(count)))


def check_distinct(what: str, names: Names) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{what} uses a name twice: {listed(repeated)}. Use each name once.")


def places(names: Names, order: Names) -> list[int]:
    """Where each name of `order` stands in `names`."""
    place = {name: i for i, name in enumerate(names)}
    return [place[name] for name in order]


def without_defaults(inputs: Mapping[str, Names | None]) -> dict[str, Names | None]:
    """Beside names that are text, pandas' own 0, 1, 2... are none. Beside numbers they are names."""
    text = any(not name.isdigit() for names in inputs.values() for name in names or ())
    return {
        what: None if text and names and names == default_names(len(names)) else names
        for what, names in inputs.items()
    }


def shared_order(inputs: Mapping[str, Names | None]) -> tuple[Names | None, dict[str, list[int]]]:
    """The order of the first input that has names, and the rows that put others in that order.

    Inputs without names are taken to be in that order, so they are refused where the others
    disagree about it.
    """
    named = {what: names for what, names in inputs.items() if names}
    leader, order = next(iter(named.items()), ("", None))
    moves = {}
    for what, names in named.items():
        if order is None or names == order:
            continue
        if unmatched := sorted(set(names) ^ set(order)):
            raise DataError(
                f"{leader} and {what} are matched by name, but only one of them has: "
                f"{listed(map(repr, unmatched))}. Keep the names that they share."
            )
        check_distinct(leader, order)
        check_distinct(what, names)
        if unnamed := [each for each in inputs if each not in named]:
            raise DataError(
                f"{leader} and {what} list their names in different orders, so the order of "
                f"{unnamed[0]} is unknown. Give it names too, or put them all in one order."
            )
        moves[what] = places(names, order)
    return order, moves


def paired(inputs: Mapping[str, Any]) -> list[Any]:
    """The inputs, with the rows of every pandas object in the order of the first."""
    names = {what: row_names(values) for what, values in inputs.items()}
    _, moves = shared_order(without_defaults(names))
    return [
        values.iloc[moves[what]] if what in moves else values for what, values in inputs.items()
    ]


def feature_notes(notes: Mapping[str, str]) -> tuple[str, ...]:
    """Each dataset's `feature_note` under its name, or the one note that they all share."""
    if len(set(notes.values())) == 1:
        return tuple(filter(None, set(notes.values())))
    return tuple(f"{name}: {note}" for name, note in notes.items() if note)
