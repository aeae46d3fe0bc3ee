"""Holding BLAS to one thread. Its threads would compete with ours, and change the order of sums.

Some libraries have a limit for each thread, and others one for the process. The latter is lifted only
when the last holder leaves, since limits that overlap would otherwise undo each other.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import attrs
from threadpoolctl import ThreadpoolController

Limits = list[tuple[Any, int]]  # libraries, each with a number of threads


@attrs.define
class _Process:
    holders: int = 0
    lock: Any = attrs.Factory(threading.Lock)
    restore: Limits = attrs.Factory(list)

    def forget_holders(self) -> None:
        """A forked child has none of its parent's other threads."""
        self.holders, self.lock = 0, threading.Lock()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.forget_holders)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the calling thread's BLAS and OpenMP. Any number of threads may be inside at once."""
    with _process.lock:
        before = _unlimited()
        _set_from_another_thread([(library, 1) for library, _ in before])
        _process.restore += [(library, n) for library, n in before if library.num_threads == 1]
        _process.holders += 1
        own = limit_this_thread()
    try:
        yield
    finally:
        with _process.lock:
            _set(own)
            _process.holders = max(0, _process.holders - 1)
            if not _process.holders:
                _set_from_another_thread(_process.restore)
                _process.restore.clear()


def limit_this_thread() -> Limits:
    """For a thread that lives inside another's `one_blas_thread`. Returns the limits that it had."""
    before = _unlimited()
    _set([(library, 1) for library, _ in before])
    return before


def _unlimited() -> Limits:
    libraries = _libraries(len(sys.modules))
    return [(library, n) for library in libraries if (n := library.num_threads) not in (1, None)]


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> Any:
    """The search takes milliseconds, and only an import can change what it finds."""
    return ThreadpoolController().lib_controllers


def _set(limits: Limits) -> None:
    for library, threads in limits:
        library.set_num_threads(threads)


def _set_from_another_thread(limits: Limits) -> None:
    """This reaches just the process-wide limits, and leaves no living thread as their owner."""
    if limits:
        thread = threading.Thread(target=_set, args=(limits,))
        thread.start()
        thread.join()
