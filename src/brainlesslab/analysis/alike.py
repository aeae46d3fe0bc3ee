"""Finding rows that are exactly alike."""

import numpy as np

from brainlesslab.analysis.arrays import Array, IntArray


def first_alike(*parts: Array) -> IntArray:
    """For each row, the index of the first row with the same bytes in every one of `parts`."""
    rows = np.hstack(
        [np.ascontiguousarray(part).reshape(len(part), -1).view(np.uint8) for part in parts]
    )
    keys = rows.view(np.dtype((np.void, rows.shape[1]))).ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]
