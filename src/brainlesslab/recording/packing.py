"""Arrays as msgpack data, without loss: small integers in few bits, a constant column as one value."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array
from brainlesslab.errors import DataError

PLAIN_TYPE = re.compile(r"[<>|][biufcSU][1-9]\d{0,3}")
MOST_PLANES = 16  # wider integers gain too little to be worth the time
PIECE_BYTES = 2**30  # msgpack's byte strings end at 4 GiB
MAX_EXPANSION = 1024  # packing gains 64 times at most, and a constant column rides on the seeds
FREE_BYTES = 2**24


def pack(array: Array, *, constants: bool = True) -> dict[str, Any]:
    """Without `constants` every value takes at least a bit, as a file with no seeds in it needs."""
    if not PLAIN_TYPE.fullmatch(array.dtype.str):
        raise DataError(f"a record holds numbers and text, not an array of type {array.dtype}.")
    head = {"dtype": array.dtype.str, "shape": array.shape}
    flat = array.reshape(-1)
    is_column = constants and array.ndim == 1 and flat.size
    if is_column and flat.tobytes() == flat[:1].tobytes() * flat.size:
        return head | {"packing": "constant", "data": [flat[:1].tobytes()]}
    if flat.size and array.dtype.kind in "biu" and array.dtype.isnative:
        unsigned, low = flat.view(f"u{flat.itemsize}"), int(flat.min())
        bits = max(1, (int(flat.max()) - low).bit_length())
        if bits <= MOST_PLANES and bits < 8 * flat.itemsize:
            excess = unsigned - _wrapped(low, flat.itemsize) if low else unsigned
            planes = [excess] if bits == 1 else (excess & (1 << bit) for bit in range(bits))
            data = [np.packbits(plane).tobytes() for plane in planes]
            return head | {"packing": "planes", "offset": low, "data": data}
    raw = flat.tobytes()
    pieces = [raw[start : start + PIECE_BYTES] for start in range(0, len(raw), PIECE_BYTES)]
    return head | {"packing": "raw", "data": pieces}


def _wrapped(number: int, itemsize: int) -> int:
    """`number` as unsigned arithmetic sees it, which cannot overflow."""
    return number % (1 << 8 * itemsize)


@attrs.frozen
class Packed:
    """What `pack` gave. Construction raises ValueError or TypeError unless it can be unpacked."""

    dtype: str
    shape: tuple[int, ...]
    packing: str
    data: tuple[bytes, ...] = attrs.field(repr=False)
    offset: int = 0

    def __attrs_post_init__(self) -> None:
        numbers = (*self.shape, self.offset)
        if not PLAIN_TYPE.fullmatch(self.dtype) or {type(n) for n in numbers} != {int}:
            raise ValueError("an array has an invalid type or shape")
        dtype, size = np.dtype(self.dtype), math.prod(self.shape)
        sizes = [len(piece) for piece in self.data if isinstance(piece, bytes)]
        fits = {
            "raw": sum(sizes) == self.nbytes,
            "constant": sizes == [dtype.itemsize] and len(self.shape) == 1,
            "planes": dtype.kind in "biu"
            and set(sizes) == {-(-size // 8)}
            and len(sizes) <= 8 * dtype.itemsize,
        }
        if not fits.get(self.packing) or len(sizes) != len(self.data):
            raise ValueError("an array's data does not match its shape")
        if not size or min(numbers[:-1], default=0) < 0 or len(self.shape) > 32:
            # This holds nothing, and NumPy refuses a shape that it cannot have.
            np.empty(self.shape, dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def unpacked(self) -> Array:
        dtype, size = np.dtype(self.dtype), math.prod(self.shape)
        if self.packing == "planes":
            flat = self._from_planes(size, dtype.itemsize).view(dtype.newbyteorder("="))
            flat = flat.astype(dtype, copy=False)
        else:
            flat = np.frombuffer(b"".join(self.data), dtype)
        array = (flat.repeat(size) if self.packing == "constant" else flat).reshape(self.shape)
        array.flags.writeable = False
        return array

    def _from_planes(self, size: int, itemsize: int) -> Array:
        planes = (np.unpackbits(np.frombuffer(p, np.uint8), count=size) for p in self.data[::-1])
        unsigned = next(planes).astype(f"u{itemsize}", copy=False)
        for plane in planes:
            unsigned += unsigned
            unsigned += plane
        if self.offset:
            unsigned += _wrapped(self.offset, itemsize)
        return unsigned


class Unpacking(Mapping[str, Array]):
    """Arrays that stay packed until they are read, so that an audit never pays for a raster."""

    def __init__(self, packed: Mapping[str, Packed]) -> None:
        self._packed = packed
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self._packed[name].unpacked()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


def room_for(file_bytes: int) -> int:
    """The most that a file of this size may unpack to."""
    return FREE_BYTES + MAX_EXPANSION * file_bytes
