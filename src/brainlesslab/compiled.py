"""How kernels are compiled. Importing this loads Numba, so kernels are imported on first use."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: sums keep their order, so every processor gives the same bytes.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).digest()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache with two changes. They reach into it, so pyproject.toml caps its version."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba looks only at the kernel's own file, and would miss a part or constant from another.
        self._cache_file._source_stamp = _STAMP

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than a small run.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: F, **options: Any) -> F:
    """Compile `function` on first use, once per installation, and run it without the GIL."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # no folder can be written to, as on some clusters' nodes
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def summing_kernel(function: F) -> F:
    """A kernel that may reorder its sums. For analyses, which promise no identical bytes."""
    return kernel(function, fastmath={"reassoc", "contract"})


def part(function: F) -> F:
    """A piece of a kernel, compiled into its caller. It cannot allocate or return arrays.

    In return Numba counts no references in it, which would cost more than a small network's step.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(_nrt=False, **options, **_OPTIONS)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait. Numba sends this event only when its disk cache has missed."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("brainlesslab.") and not self.announced:
            self.announced = True
            print("Compiling for this machine, once; it takes a few seconds.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
