"""Matching inputs by the names that they carry, and otherwise by position.

Names are compared as text, because a table read from a file has numbers down its side and text
along its top. The same names in another order are put in order, and different names are refused.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import IntArray
from brainlesslab.analysis.data.columns import NUMBER, plain_values
from brainlesslab.errors import DataError, listed

Names = tuple[str, ...]

BY_POSITION = "or pass plain arrays (.to_numpy()) if the order is already right."


def names_of(values: Any, axis: int = 0) -> Names | None:
    """A pandas object's index or columns, else None; pandas is not imported for the question."""
    named = hasattr(values, "iloc") and axis < values.ndim
    return tuple(map(str, values.axes[axis])) if named else None


def default_names(count: int) -> Names:
    """What pandas calls rows that nobody has named."""
    return tuple(map(str, range(count)))


def without_defaults(inputs: Mapping[str, Names | None]) -> dict[str, Names | None]:
    """Beside names that are text, pandas' own 0, 1, 2... are none. Beside numbers they are names."""
    text = any(not NUMBER.fullmatch(name) for names in inputs.values() for name in names or ())
    return {
        what: None if text and names and names == default_names(len(names)) else names
        for what, names in inputs.items()
    }


def check_distinct(what: str, names: Names) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{what} uses a name twice: {listed(repeated)}. Use each name once.")


def places(what: str, names: Names, leader: str, order: Names) -> list[int]:
    """Where each name in the leader's `order` stands among `names`."""
    if unmatched := sorted(set(names) ^ set(order)):
        raise DataError(
            f"{leader} and {what} are matched by name, but only one of them has: "
            f"{listed(map(repr, unmatched))}. Keep the names that they share, {BY_POSITION}"
        )
    check_distinct(what, names)
    check_distinct(leader, order)
    place = {name: i for i, name in enumerate(names)}
    return [place[name] for name in order]


def in_order(what: str, values: Any, names: Any, axis: int = 0, of: str = "the features") -> Any:
    """`values`, with a pandas object's `axis` in the order of `names`, which may be None."""
    if (own := names_of(values, axis)) is None:
        return values
    if names is None:
        numbered = all(map(str.isdecimal, own)) and len(set(own)) == len(own)
        if numbered and list(own) != sorted(own, key=int):
            raise DataError(
                f"{what} has a shuffled index, and {of} have no names to match it to. Call "
                f".sort_index() on it, {BY_POSITION}"
            )
        return values
    order = tuple(map(str, names))
    if own == order or without_defaults({of: order, what: own})[what] is None:
        return values
    return values.take(places(what, own, of, order), axis=axis)


def shared_order(inputs: Mapping[str, Names | None]) -> tuple[Names | None, dict[str, list[int]]]:
    """The order of the first input that has names, and the rows that put others in that order.

    Inputs without names are taken to be in that order, so they are refused where the others
    disagree about it.
    """
    named = {what: names for what, names in inputs.items() if names}
    leader, order = next(iter(named.items()), ("", ()))
    moves = {what: places(what, own, leader, order) for what, own in named.items() if own != order}
    if moves and (unnamed := [what for what in inputs if what not in named]):
        raise DataError(
            f"{leader} and {next(iter(moves))} list their names in different orders, so the order "
            f"of {unnamed[0]} is unknown. Give it names too, or put them all in one order."
        )
    return order or None, moves


def leading_names(inputs: Mapping[str, Any]) -> Names | None:
    """The row names of the first input, the features; or else those that the others share."""
    if own := names_of(next(iter(inputs.values()))):
        return own
    return shared_order(without_defaults({what: names_of(x) for what, x in inputs.items()}))[0]


def same_rows(**inputs: Any) -> list[Any]:
    """The inputs, in the row order of the first, which holds the features."""
    names = leading_names(inputs)
    return [in_order(what, values, names) for what, values in inputs.items()]


def paired(inputs: Mapping[str, Any]) -> list[Any]:
    """Inputs of equal standing, with the rows of every pandas object in one order."""
    _, moves = shared_order(without_defaults({what: names_of(x) for what, x in inputs.items()}))
    return [x.iloc[moves[what]] if what in moves else x for what, x in inputs.items()]


def frame_layout(what: str, frame: Any) -> tuple[Names, list[int] | slice]:
    """The names of a square DataFrame, and the rows that belong to its columns."""
    index, columns = names_of(frame) or (), names_of(frame, 1) or ()
    if set(columns) != set(index) and default_names(len(index)) in (columns, index):
        # Only one side was named, as when a file has a header and no column of names.
        names = index if columns == default_names(len(index)) else columns
        check_distinct(what, names)
        return names, slice(None)
    return columns, places(f"the index of {what}", index, f"the header of {what}", columns)


def square_in_order(what: str, matrix: Any, names: Any) -> Any:
    """`matrix`, with both axes of a square DataFrame in the order of the features' `names`."""
    if names_of(matrix, 1) is None or len(matrix) != matrix.shape[1]:
        return matrix
    own, rows = frame_layout(what, matrix)
    frame = matrix.iloc[rows].set_axis(list(own)).set_axis(list(own), axis=1)
    return in_order(what, in_order(what, frame, names), names, axis=1)


def positions(name: str, index: ArrayLike | slice, length: int, names: Any = None) -> IntArray:
    """The positions that a mask, a list of positions or a slice chooses; at least one.

    A mask may hold 0s and 1s. One that is a Series is matched to `names`.
    """
    chooser = index if isinstance(index, slice) else _mask_or_list(name, index, length, names)
    try:
        chosen = np.arange(length)[chooser]
    except IndexError as error:
        raise DataError(f"{name} must be a mask or positions among {length:,}: {error}.") from None
    if chosen.ndim != 1 or not chosen.size:
        raise DataError(f"{name} chooses nothing, but must be a mask or list that keeps something.")
    return chosen


def _mask_or_list(name: str, index: ArrayLike, length: int, names: Any) -> Any:
    array = plain_values(name, index)
    if array.dtype.kind not in "biuf" or not ((array == 0) | (array == 1)).all():
        return array
    # [0], [0, 1] and [1, 0] are the only lists of distinct positions that look like masks.
    if array.dtype.kind in "iu" and array.tolist() in ([0], [0, 1], [1, 0]):
        return array
    if array.shape in ((length,), (length, 1), (1, length)):
        return plain_values(name, in_order(name, index, names)).ravel().astype(bool)
    if array.size > 2:
        raise DataError(
            f"{name} looks like a mask of shape {array.shape}, but needs {length:,} entries."
        )
    return array
