"""How kernels are compiled. Importing this loads Numba, so kernels are imported on first use."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: sums keep their order, so every processor gives the same bytes.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).digest()


def kernel(function: F) -> F:
    """Compile `function` on first use, once per installation, and run it without the GIL."""
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to, as on some clusters' nodes
        return cast(F, numba.njit(**_OPTIONS)(function))
    # Numba looks only at the kernel's own file, and would miss a part or constant from another.
    dispatcher._cache._cache_file._source_stamp = _STAMP
    return cast(F, dispatcher)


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
