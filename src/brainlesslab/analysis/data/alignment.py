"""Matching what a user passes to a dataset's rows or features: by name where it has names."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import IntArray
from brainlesslab.analysis.data.columns import plain_values
from brainlesslab.errors import DataError, listed

BY_POSITION = "or pass .to_numpy() if it is already in the order of the features."


def index_of(values: object) -> Any:
    """The index of a Series or DataFrame, else None; pandas is not imported for the question."""
    return getattr(values, "index", None) if hasattr(values, "iloc") else None


def shared_index(arguments: dict[str, object]) -> Any:
    """The one index of the pandas objects among `arguments`, for features that have none."""
    named = {name: i for name, each in arguments.items() if (i := index_of(each)) is not None}
    leader, index = next(iter(named.items()), ("", None))
    for name, other in named.items():
        if not other.equals(index):
            raise DataError(
                f"{leader} and {name} have different indexes, and the features have none to settle "
                f"the order. Give the features as a DataFrame, {BY_POSITION}"
            )
    return index


def in_order(name: str, values: Any, names: Any) -> Any:
    """`values` in the order of `names`, if it is a pandas object; anything else as it is."""
    if (index := index_of(values)) is None:
        return values
    own, counting = index.tolist(), list(range(len(index)))
    if names is None:
        if own != counting and set(own) == set(counting):
            raise DataError(
                f"{name} has a shuffled index, and there are no names to match it to. Call "
                f".sort_index() on it, {BY_POSITION}"
            )
        return values
    wanted = names.tolist()
    if own == wanted:
        return values
    place = {str(each): position for position, each in enumerate(own)}
    if unmatched := place.keys() ^ set(map(str, wanted)):
        if own == counting and all(isinstance(each, str) for each in wanted):
            return values  # pandas' default index names nothing
        raise DataError(
            f"{name} and the features must carry the same names, but only one of them has "
            f"{listed(sorted(unmatched))}. Select the same ones in both, {BY_POSITION}"
        )
    if not len(place) == len(own) == len(wanted):
        raise DataError(
            f"{name} cannot be matched to the features, since their names repeat and differ in "
            f"order. Make the names distinct, {BY_POSITION}"
        )
    return values.iloc[[place[str(each)] for each in wanted]]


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
