"""How kernels are compiled. Importing this loads Numba, so kernels are imported on first use."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from brainlesslab._core.kernel_cache import KernelCache
from brainlesslab.errors import SpecError

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: sums keep their order, so every processor gives the same bytes.
_OPTIONS = {"nogil": True, "error_model": "numpy"}

if numba.config.DISABLE_JIT:
    raise SpecError(
        "NUMBA_DISABLE_JIT is set, but the kernels use vector types that exist only in compiled "
        "code. Unset it."
    )


def kernel(function: F, **options: Any) -> F:
    """Compile `function` on first use, and run it without the GIL.

    This package's kernels are kept on disk. Others compile in each process, because nothing tells
    which files their parts and constants came from.
    """
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    if _is_ours(function):
        dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def _is_ours(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith("brainlesslab.")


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
        if _is_ours(compilation.data["dispatcher"].py_func) and not self.announced:
            self.announced = True
            with suppress(OSError):  # a closed pipe
                print("Compiling for this machine, once; it takes a few seconds.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
