"""The one way in which files are written: whole or not at all, and over nothing that was not meant."""

import errno
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import attrs

from brainlesslab import checks
from brainlesslab.errors import SpecError

# What cluster file systems answer where they lack a call. 524 is the Linux kernel's own ENOTSUPP.
UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, 524)


def path_named(name: str, value: Any, of: str = "a file") -> Path:
    """The argument `name` as a path."""
    if not isinstance(value, str | PathLike) or value == "":
        raise checks.refusal(name, value, f"the path of {of}")
    return Path(value).expanduser()


@attrs.frozen
class Output:
    """A file that a user asked for. Construction refuses it, so that no work is done in vain.

    What is there already is replaced only with `overwrite`, or if `is_ours` says so of it.
    """

    path: Path
    overwrite: bool = False
    is_ours: Callable[[Path], bool] = lambda _: False

    def __attrs_post_init__(self) -> None:
        checks.flag("overwrite", self.overwrite)
        self._require_free()

    def _require_free(self) -> None:
        path = self.path
        if not path.exists():
            return
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise SpecError(f"{path} is {kind}. Give the name of a file.")
        if not (self.overwrite or self.is_ours(path)):
            raise SpecError(
                f"{path} exists. Choose another name, or pass --overwrite (overwrite=True)."
            )
        if not os.access(path, os.W_OK):
            raise SpecError(f"{path} is read-only. Choose another name.")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file to write to. Any missing folders are made, and a link keeps its target."""
        target = Path(os.path.realpath(self.path))
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_partials(target.parent, target.name)
        with atomically(target) as file:
            yield file
            self._require_free()  # something else may have taken the name by now


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name and mode of `path` only once all of it is on the disk."""
    partial = path.with_name(f".{_tag(path.name)}{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # there is no such file yet, or modes mean nothing here
                shutil.copymode(path, partial)
            _claim(file)
            yield file
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise


def clear_partials(folder: Path, name: str | None = None) -> None:
    """Remove what killed writers left in `folder`: those of the file `name`, or of any file."""
    tag = "[0-9a-f]{16}" if name is None else _tag(name)
    for path in folder.glob(".*.partial"):
        if re.fullmatch(rf"\.{tag}[0-9a-f]{{16}}\.partial", path.name):
            with suppress(OSError):
                with path.open("rb") as file:
                    is_abandoned = _claim(file)
                if is_abandoned:
                    path.unlink()  # which Windows refuses while its writer lives


def _claim(file: BinaryIO) -> bool:
    """Lock `file` for as long as it is open, where that can be done. False if another has."""
    with suppress(ImportError, OSError):
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def sync_names(folder: Path) -> None:
    """Put the folder's list of files on the disk. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise


def _tag(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
