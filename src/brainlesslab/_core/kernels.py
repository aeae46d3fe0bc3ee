"""How kernels are compiled. Numba is loaded only when one is first called."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from brainlesslab.errors import SpecError

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()


class Kernel:
    """A function that Numba compiles on first use, without the GIL.

    There is no fastmath unless asked for: sums keep their order, so every processor gives the same
    bytes. This package's kernels are kept on disk. Others compile in each process, because nothing
    tells which files their parts and constants came from.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options = function, options
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self.dispatcher)(*arguments)

    @property
    def dispatcher(self) -> Any:
        require_compiler()
        import numba

        from brainlesslab._core.kernel_cache import KernelCache

        with _lock:
            if self._dispatcher is None:
                dispatcher = numba.njit(nogil=True, error_model="numpy", **self._options)(
                    self._function
                )
                if (
                    self._function.__module__.startswith("brainlesslab.")
                    and "_nrt" not in self._options
                ):
                    dispatcher._cache = KernelCache(self._function)
                self._dispatcher = dispatcher
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.dispatcher._numba_type_


def kernel(function: F) -> F:
    """Compile `function` on first use."""
    return cast(F, Kernel(function))


def summing_kernel(function: F) -> F:
    """A kernel that may reorder its sums. For analyses, which promise no identical bytes."""
    return cast(F, Kernel(function, fastmath={"reassoc", "contract"}))


def part(function: F) -> F:
    """A piece of a kernel, compiled into its caller. It cannot allocate or return arrays.

    In return Numba counts no references in it, which would cost more than a small network's step.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, Kernel(function, _nrt=False, **options))


def require_compiler() -> None:
    if os.environ.get("NUMBA_DISABLE_JIT", "0").strip() not in ("", "0"):
        raise SpecError(
            "NUMBA_DISABLE_JIT is set, but the kernels use vector types that exist only in compiled "
            "code. Unset it."
        )
