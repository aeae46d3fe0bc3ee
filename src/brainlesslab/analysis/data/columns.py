"""Turning what a user passes into plain arrays, or saying why it cannot be done."""

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError


def real_array(name: str, values: ArrayLike) -> FloatArray:
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked values. Drop or fill them first.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"they are {array.dtype}")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a dense array of real numbers: {error}.") from None


def require_finite(name: str, values: FloatArray, columns: Array | None = None) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()) or not (bad := ~np.isfinite(values)).any():
            return
    first = np.unravel_index(bad.argmax(), bad.shape)
    place = f"at index {[int(each) for each in first]}"
    if columns is not None:
        place = f"in row {first[0]} (counting from 0), column {columns[first[1]]}"
    raise DataError(
        f"{name} must be finite, but has {np.count_nonzero(bad):,} NaN or infinite values, the "
        f"first {place}. Drop or fill them."
    )


def finite_array(name: str, values: ArrayLike) -> FloatArray:
    array = real_array(name, values)
    require_finite(name, array)
    return array


def plain_values(name: str, values: ArrayLike) -> Array:
    """A copy that holds numbers or text. An object that stands for nothing becomes NaN or ""."""
    array = np.array(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        blank = "" if any(isinstance(item, str) for item in items) else np.nan
        try:
            filled = np.array([blank if _is_nothing(item) else item for item in items])
            array = filled.reshape(array.shape)
        except ValueError:
            raise DataError(f"{name} has rows of different lengths. Give one value each.") from None
    return array.astype(str) if array.dtype.kind in "OS" else array


def _is_nothing(item: object) -> bool:
    return item is None or (not isinstance(item, str) and str(item) in ("nan", "<NA>", "NaT"))


def one_each(name: str, values: ArrayLike, length: int, of: str = "rows") -> Array:
    array = plain_values(name, values)
    if array.shape not in ((length,), (length, 1)):
        raise DataError(
            f"{name} has shape {array.shape}, but features has {length:,} {of}. The lengths must "
            "match: give one value for each."
        )
    return array.reshape(length)
