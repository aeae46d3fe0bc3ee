"""Files that appear whole or not at all, and that show any later change.

A sealed file is one msgpack array. Its last item is the SHA-256 of every byte before that item.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from brainlesslab.errors import RecordError

SEAL_BYTES = 34
READ_BYTES = 2**18
LONGEST_LIST = 2**12  # msgpack makes room for a list before it has seen the items


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once all of it is on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise


def is_partial(name: str) -> bool:
    """Whether `atomically` left this file when it was killed."""
    return re.fullmatch(r"\.[0-9a-f]{32}\.partial", name) is not None


def write(path: Path, pieces: Iterable[bytes]) -> None:
    with atomically(path) as file:
        file.writelines(pieces)


def sync_names(folder: Path) -> None:
    """Put the folder's list of files on the disk. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sealed(items: Iterable[Any], count: int) -> Iterator[bytes]:
    """The bytes of a sealed file of `count` items."""
    packer, checksum = msgpack.Packer(), hashlib.sha256()
    head = packer.pack_array_header(count + 1)
    checksum.update(head)
    yield head
    for item in items:
        piece = packer.pack(item)
        checksum.update(piece)
        yield piece
    yield packer.pack(checksum.digest())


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


def unsealed(path: Path) -> Iterator[Any]:
    """The items of a sealed file, one at a time, once its checksum has been found right."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        checksum = hashlib.sha256()
        for left in range(size - SEAL_BYTES, 0, -READ_BYTES):
            checksum.update(file.read(min(left, READ_BYTES)))
        if file.read(SEAL_BYTES) != msgpack.packb(checksum.digest()):
            raise ValueError("its checksum does not match, so it was cut short or altered")
        file.seek(0)
        unpacker = msgpack.Unpacker(
            file,
            read_size=min(size, READ_BYTES),
            max_buffer_size=size,
            max_array_len=LONGEST_LIST,
            use_list=False,
        )
        for _ in range(unpacker.read_array_header() - 1):
            yield unpacker.unpack()
