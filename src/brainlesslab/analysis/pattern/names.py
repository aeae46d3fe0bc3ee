"""Matching pandas objects to the rows, features or targets that they name."""

from typing import Any

import numpy as np

from brainlesslab.errors import DataError, listed


def is_pandas(values: Any) -> bool:
    return hasattr(values, "iloc")


def in_order(name: str, values: Any, axis: int, wanted: Any, of: str) -> Any:
    """`values`, with a pandas object's `axis` put in the order of the names `wanted`."""
    if wanted is None or not is_pandas(values) or axis >= values.ndim:
        return values
    if values.axes[axis].equals(wanted):
        return values
    # As text, because a table read from a file has numbers down its side and text along its top.
    own, names = ([str(each) for each in side] for side in (values.axes[axis], wanted))
    if own == names:
        return values
    place = {each: position for position, each in enumerate(own)}
    if len(place) == len(own) and sorted(own) == sorted(names):
        return values.take([place[each] for each in names], axis=axis)
    unmatched = sorted(set(own) ^ set(names))
    reason = f"only one has {listed(unmatched)}" if unmatched else "some names repeat"
    raise DataError(
        f"the {('index', 'columns')[axis]} of {name} cannot be matched to {of}: {reason}. Name "
        f"them alike, or pass {name}.to_numpy() if it is already in the same order."
    )


def same_rows(**given: Any) -> list[Any]:
    """The arguments, each pandas object among them in the row order of the first."""
    first = next((name for name, values in given.items() if is_pandas(values)), "")
    index = given[first].index if first else None
    return [in_order(name, each, 0, index, f"that of {first}") for name, each in given.items()]


def by_feature(graph: Any, ids: Any) -> Any:
    """A DataFrame's rows and columns in the order of the features' `ids`, unless it names none."""
    if is_pandas(graph) and not all(np.array_equal(axis, range(len(ids))) for axis in graph.axes):
        for axis in (0, 1):
            graph = in_order("graph", graph, axis, ids, "the features")
    return graph
