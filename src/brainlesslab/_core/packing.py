"""Arrays as msgpack data, without loss: small integers in few bits, a constant column as one value."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.checksummed import Extent
from brainlesslab._core.types import Array
from brainlesslab.errors import DataError

PLAIN_TYPE = re.compile(r"[<>|][biufcSU][1-9]\d{0,3}")
MOST_PLANES = 16  # wider integers gain too little to be worth the time
PIECE_BYTES = 2**30  # msgpack's byte strings end at 4 GiB
MAX_EXPANSION = 1024  # packing gains 64 times at most, and a constant column rides on the seeds
FREE_BYTES = 2**24
SLAB_VALUES = 2**18  # packed, unpacked or copied at a time; a multiple of 8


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
            data = _planes(unsigned, _wrapped(low, flat.itemsize), bits)
            return head | {"packing": "planes", "offset": low, "data": data}
    raw = np.ascontiguousarray(flat).view(np.uint8).data
    pieces = [raw[start : start + PIECE_BYTES] for start in range(0, len(raw), PIECE_BYTES)]
    return head | {"packing": "raw", "data": pieces}


def _planes(unsigned: Array, offset: int, bits: int) -> list[memoryview]:
    planes = np.empty((bits, -(-len(unsigned) // 8)), np.uint8)
    for start in range(0, len(unsigned), SLAB_VALUES):
        slab = unsigned[start : start + SLAB_VALUES]
        excess = slab - offset if offset else slab
        for bit, plane in enumerate(planes[:, start // 8 : (start + SLAB_VALUES) // 8]):
            plane[:] = np.packbits(excess if bits == 1 else excess & (1 << bit))
    return [plane.data for plane in planes]


def _wrapped(number: int, itemsize: int) -> int:
    """`number` as unsigned arithmetic sees it, which cannot overflow."""
    return number % (1 << 8 * itemsize)


@attrs.frozen
class Packed:
    """What `pack` gave. Construction raises ValueError or TypeError unless it can be unpacked."""

    dtype: str
    shape: tuple[int, ...]
    packing: str
    data: tuple[bytes | Extent, ...] = attrs.field(repr=False)
    offset: int = 0

    def __attrs_post_init__(self) -> None:
        numbers = (*self.shape, self.offset)
        if not PLAIN_TYPE.fullmatch(self.dtype) or {type(n) for n in numbers} != {int}:
            raise ValueError("an array has an invalid type or shape")
        dtype, size = np.dtype(self.dtype), math.prod(self.shape)
        sizes = [len(piece) for piece in self.data if isinstance(piece, bytes | Extent)]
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
        size = math.prod(self.shape)
        if size <= SLAB_VALUES:
            flat = self.values(0, size)
        else:
            flat = np.empty(size, self.dtype)
            for start in range(0, size, SLAB_VALUES):
                stop = min(size, start + SLAB_VALUES)
                flat[start:stop] = self.values(start, stop)
        array = flat.reshape(self.shape)
        array.flags.writeable = False
        return array

    def values(self, start: int, stop: int) -> Array:
        """Some of the values, in C order, without unpacking the others."""
        dtype = np.dtype(self.dtype)
        if self.packing == "constant":
            return np.frombuffer(self.data[0][:], dtype).repeat(stop - start)
        if self.packing == "planes":
            native = self._from_planes(start, stop, dtype.itemsize).view(dtype.newbyteorder("="))
            return native.astype(dtype, copy=False)
        first, last, parts = start * dtype.itemsize, stop * dtype.itemsize, []
        for piece in self.data:
            if first < len(piece) and last > 0:
                parts.append(piece[max(first, 0) : last])
            first, last = first - len(piece), last - len(piece)
        return np.frombuffer(b"".join(parts), dtype)

    def _from_planes(self, start: int, stop: int, itemsize: int) -> Array:
        packed = (np.frombuffer(p[start // 8 : -(-stop // 8)], np.uint8) for p in self.data[::-1])
        planes = (np.unpackbits(each)[start % 8 : start % 8 + stop - start] for each in packed)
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
        self.packed = packed
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self.packed[name].unpacked()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.packed

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)


def as_stored(group: Mapping[str, Array]) -> Mapping[str, Array | Packed]:
    """A block's arrays as they lie, so that a large one can be read a part at a time."""
    return group.packed if isinstance(group, Unpacking) else group


def values(array: Array | Packed, start: int, stop: int) -> Array:
    """Some of an array's values, in C order."""
    return array.values(start, stop) if isinstance(array, Packed) else array.reshape(-1)[start:stop]


def slabs(array: Array | Packed) -> Iterator[Array]:
    """All of an array's values, in C order, a few at a time."""
    size = math.prod(array.shape)
    for start in range(0, size, SLAB_VALUES):
        yield values(array, start, min(size, start + SLAB_VALUES))


def room_for(file_bytes: int) -> int:
    """The most that a file of this size may unpack to."""
    return FREE_BYTES + MAX_EXPANSION * file_bytes
