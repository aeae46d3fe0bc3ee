"""Turning what a user passes into plain arrays, or saying why it cannot be done."""

import math
import re

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, BoolArray, FloatArray
from brainlesslab.errors import DataError

NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
TRUTH = {"false": "0", "true": "1"}
NO_NAME = ("", "n/a", "N/A", "#N/A", "<NA>", "NaN")
# These mark a gap among numbers only: as a name, NA may be noradrenaline and nan a syllable.
NO_NUMBER = (*NO_NAME, "NA", "na", "nan", "NAN", "NULL", "null")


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


def require_finite(
    name: str, values: FloatArray, columns: Array | None = None, fix: str = "Drop or fill them."
) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()) or not (bad := ~np.isfinite(values)).any():
            return
    first = np.unravel_index(bad.argmax(), bad.shape)
    place = f"at index {[int(each) for each in first]}"
    if columns is not None:
        place = f"in row {first[0]} (counting from 0), column {columns[first[1]]}"
    raise DataError(
        f"{name} must be finite, but has {np.count_nonzero(bad):,} NaN or infinite values, the "
        f"first {place}. {fix}"
    )


def finite_array(name: str, values: ArrayLike) -> FloatArray:
    array = real_array(name, values)
    require_finite(name, array)
    return array


def radians(values: FloatArray) -> FloatArray:
    """Angles from 0 to 2 pi. Any that exceed one turn are refused, since degrees would look so."""
    known = values[~np.isnan(values)]
    turn = math.tau + 0.02  # which allows for rounding, as of 2 pi to 6.3
    if known.size and (np.ptp(known) > turn or np.abs(known).max() > 2 * turn):
        raise DataError(
            f"the circular labels run from {known.min():g} to {known.max():g}, but must be radians "
            "within one turn, such as 0 to 2 pi or -pi to pi. Convert degrees with "
            "np.radians(labels), or wrap radians with labels % (2 * np.pi)."
        )
    return values % math.tau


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


def without_placeholders(values: Array) -> Array:
    """`values` with "" for each text, such as "n/a", that stands for a missing value."""
    if values.dtype.kind != "U":
        return values
    distinct = set(values.ravel().tolist())
    rest = distinct.difference(NO_NUMBER)
    numeric = all(NUMBER.fullmatch(x.replace(",", ".")) or x.casefold() in TRUTH for x in rest)
    marks = distinct.intersection(NO_NUMBER if numeric else NO_NAME)
    return np.where(np.isin(values, list(marks)), "", values) if marks else values


def is_missing(values: Array) -> BoolArray:
    absent = values == "" if values.dtype.kind == "U" else values != values
    return np.asarray(absent.reshape(len(values), -1).any(axis=1))


def one_each(name: str, values: ArrayLike, length: int, of: str = "rows") -> Array:
    array = plain_values(name, values)
    if array.shape not in ((length,), (length, 1), (1, length)):
        raise DataError(
            f"{name} has shape {array.shape}, but features has {length:,} {of}. The lengths must "
            "match: give one value for each."
        )
    return array.reshape(length)
