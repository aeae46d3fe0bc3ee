"""Compiled kernels on disk. Whatever goes wrong here costs a compilation, and nothing else.

Numba's own cache can run the wrong code: it looks only at a kernel's own file, and its index can
point at a data file of another version or processor. Here a file's name is a hash of all that decides
its content, and the file begins with a checksum of that name and that content.

Of Numba's internals this uses the two methods that a dispatcher calls on its cache, and the class
that turns a compiled function into data and back. That is why pyproject.toml caps its version.
"""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize, sigutils
from numba.core.runtime import rtsys

import brainlesslab
from brainlesslab._core.files import atomically, clear_partials

CHECKSUM_BYTES = 32
_SOURCES = sorted(Path(brainlesslab.__file__).parent.rglob("*.py"))


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The compiled forms of one of this package's functions."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            packer, path = self._place(signature, context.codegen())
            stored = path.read_bytes()
            if stored == _with_checksum(path, stored[CHECKSUM_BYTES:]):
                # Numba would first import all that it can compile, which takes longer than a small run.
                rtsys.initialize(context)
                arguments, compiled = pickle.loads(stored[CHECKSUM_BYTES:])
                if arguments == _arguments(signature):  # two types may be spelt alike
                    return packer.rebuild(context, compiled)
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            packer, path = self._place(signature, compiled.codegen)
            if not packer.check_cachable(compiled):
                return
            content = serialize.dumps((_arguments(signature), packer.reduce(compiled)))
            clear_partials(path.parent, path.name)
            with atomically(path) as file:
                file.write(_with_checksum(path, content))
            for other in path.parent.glob(f"{self._name}-*.kernel"):
                if _source_hash() not in other.name:
                    other.unlink()

    def _place(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        """Raises where no folder is writable, or the code in memory may not be the source's."""
        source = _source_hash()
        if any(brainlesslab._IMPORTED_AT < p.stat().st_mtime <= time.time() for p in _SOURCES):
            raise RuntimeError("the source has changed since it was imported")
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        target = _hash(repr((versions, codegen.magic_tuple(), _arguments(signature))).encode())
        packer = caching.CompileResultCacheImpl(self._function)
        folder = Path(packer.locator.get_cache_path())
        return packer, folder / f"{self._name}-{source}-{target}.kernel"


@cache
def _announce() -> None:
    with suppress(OSError):  # a closed pipe
        print("Compiling for this machine, once; it takes a few seconds.", file=sys.stderr)


def _arguments(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


@cache
def _source_hash() -> str:
    """Of the whole package, since a kernel takes parts and constants from other files."""
    return _hash(b"".join(path.read_bytes() for path in _SOURCES))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _with_checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest() + content
