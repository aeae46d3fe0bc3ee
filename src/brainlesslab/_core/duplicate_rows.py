"""Finding rows that are exactly alike."""

import numpy as np

from brainlesslab._core.types import Array, IntArray


def distinct_rows(*parts: Array) -> tuple[IntArray, IntArray]:
    """The first row of each kind, in order of their bytes, and each row's kind.

    Rows are of one kind if they have the same bytes in every one of `parts`.
    """
    rows = np.hstack(
        [np.ascontiguousarray(part).reshape(len(part), -1).view(np.uint8) for part in parts]
    )
    keys = rows.view(np.dtype((np.void, rows.shape[1]))).ravel()
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, kinds


def first_duplicates(*parts: Array) -> IntArray:
    """For each row, the index of the first one of its kind."""
    firsts, kinds = distinct_rows(*parts)
    return firsts[kinds]
