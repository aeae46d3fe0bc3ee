"""Files that show any later change, and whose long byte strings are never copied.

Such a file is one msgpack array. Its last item is the SHA-256 of every byte before that item.
"""

import hashlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import attrs
import msgpack

from brainlesslab.errors import RecordError

SEAL_BYTES = 34
READ_BYTES = 2**18
LONGEST_LIST = 2**12  # msgpack makes room for a list before it has seen the items
MOST_OPEN_FILES = 16
SMALL_FILE_BYTES = 2**21  # such a file is quickest packed, and read, in one piece

# From the msgpack specification: what the first byte of an item says.
LONG_BYTES, LONG_MARK = 2**16, b"\xc6"  # a byte string of this length or more; its length follows
MAP_MARKS, LIST_MARKS = {*range(0x80, 0x90), 0xDE, 0xDF}, {*range(0x90, 0xA0), 0xDC, 0xDD}

Piece = bytes | memoryview


def pieces(contents: Iterable[Any], count: int, *, in_pieces: bool = False) -> Iterator[Piece]:
    """The bytes of a file of `count` items. `in_pieces`, long strings are not copied."""
    packer, checksum = msgpack.Packer(), hashlib.sha256()
    head = packer.pack_array_header(count + 1)
    checksum.update(head)
    yield head
    for item in contents:
        for piece in _pieces(item, packer) if in_pieces else [packer.pack(item)]:
            checksum.update(piece)
            yield piece
    yield packer.pack(checksum.digest())


def _pieces(item: Any, packer: Any) -> Iterator[Piece]:
    if isinstance(item, dict):
        yield packer.pack_map_header(len(item))
        for key, value in item.items():
            yield packer.pack(key)
            yield from _pieces(value, packer)
    elif isinstance(item, list):
        yield packer.pack_array_header(len(item))
        for value in item:
            yield from _pieces(value, packer)
    elif isinstance(item, Piece) and len(item) >= LONG_BYTES:
        yield LONG_MARK + len(item).to_bytes(4)
        yield item
    else:
        yield packer.pack(item)


@contextmanager
def reading(path: Path, advice: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of the file is a RecordError that names it."""
    if not path.is_file():
        raise RecordError(f"{path} is missing. {advice}")
    try:
        yield
    except OSError as error:
        raise RecordError(f"{path} cannot be read: {error.strerror}.") from None
    except (
        *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
        *(StopIteration, msgpack.UnpackException),
    ) as error:
        cause = str(error).rstrip(".") if isinstance(error, ValueError) else ""
        raise RecordError(
            f"{path} is damaged: {cause or 'it is not laid out as expected'}. {advice}"
        ) from None


def items(path: Path, *, lazily: bool = False) -> Iterator[Any]:
    """The items of a file, one at a time, once its checksum has been found right.

    `lazily`, the long byte strings of a large file, after its first item, come as `Extent`s.
    """
    with path.open("rb") as file:
        size = _checked_size(file)
        unpacker = msgpack.Unpacker(
            file,
            read_size=min(size, READ_BYTES),
            max_buffer_size=size,
            max_array_len=LONGEST_LIST,
            use_list=False,
        )
        count = unpacker.read_array_header() - 1
        if not lazily or size <= SMALL_FILE_BYTES:
            yield from (unpacker.unpack() for _ in range(count))
            return
        yield unpacker.unpack()
        source = _CheckedFile(path, file)
        yield from _items_at(Extent(source, 0, size), unpacker.tell(), count - 1)[0]


def _checked_size(file: BinaryIO) -> int:
    size, checksum = os.fstat(file.fileno()).st_size, hashlib.sha256()
    for left in range(size - SEAL_BYTES, 0, -READ_BYTES):
        checksum.update(file.read(min(left, READ_BYTES)))
    if file.read(SEAL_BYTES) != msgpack.packb(checksum.digest()):
        raise ValueError("its checksum does not match, so it was cut short or altered")
    file.seek(0)
    return size


class _CheckedFile:
    """A file whose checksum was found right. Only the latest few that were read stay open."""

    _open: ClassVar[deque[weakref.ref["_CheckedFile"]]] = deque()
    _lock = threading.Lock()

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._identity = path, _identity(file)
        self._file: BinaryIO | None = None

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            try:
                file = self._file or self._reopened()
                if hasattr(os, "pread"):  # forked processes share a file's position
                    content = os.pread(file.fileno(), length, start)
                else:
                    file.seek(start)
                    content = file.read(length)
            except OSError as error:
                raise RecordError(f"{self._path} cannot be read: {error.strerror}.") from None
            if _identity(file) != self._identity:
                raise RecordError(f"{self._path} was changed while it was being read.")
        return content

    def _reopened(self) -> BinaryIO:
        if len(self._open) >= MOST_OPEN_FILES and (oldest := self._open.popleft()()):
            oldest._close()
        self._file = self._path.open("rb", buffering=0)
        self._open.append(weakref.ref(self))
        return self._file

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    __del__ = _close


def _identity(file: BinaryIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


@attrs.frozen
class Extent:
    """A byte string that stays on the disk until it is sliced. Another process gets its bytes."""

    file: _CheckedFile
    start: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(self.length)
        return self.file.read(self.start + start, max(0, stop - start))

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return bytes, (self[:],)


def _items_at(whole: Extent, at: int, count: int) -> tuple[tuple[Any, ...], int]:
    """`count` items from the offset `at`, and the offset of their end."""
    if count > LONGEST_LIST:
        raise ValueError("it holds a list that is too long")
    found: list[Any] = []
    for _ in range(count):
        window, unpacker = whole[at : at + LONG_BYTES + 8], msgpack.Unpacker()
        unpacker.feed(window)
        if window.startswith(LONG_MARK):
            found.append(Extent(whole.file, at + 5, int.from_bytes(window[1:5])))
            at += 5 + len(found[-1])
        elif window[0] in MAP_MARKS:
            pairs = unpacker.read_map_header()
            inner, at = _items_at(whole, at + unpacker.tell(), 2 * pairs)
            found.append(dict(zip(inner[::2], inner[1::2], strict=True)))
        elif window[0] in LIST_MARKS:
            length = unpacker.read_array_header()
            inner, at = _items_at(whole, at + unpacker.tell(), length)
            found.append(inner)
        else:
            found.append(unpacker.unpack())
            at += unpacker.tell()
    if at > len(whole):
        raise ValueError("it claims more data than it holds")
    return tuple(found), at
