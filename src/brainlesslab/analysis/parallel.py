"""Running independent jobs, with a bounded number in flight."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from brainlesslab import checks
from brainlesslab._core.blas import limit_this_thread, one_blas_thread

Job = TypeVar("Job")
Done = TypeVar("Done")
Mapper = Callable[[Executor, Callable[[Any], Any], Iterable[Any], int], Iterator[Any]]

MAX_THREADS = 1024
REMOTE_IN_FLIGHT = 64


def thread_count(threads: int | None) -> int:
    """`threads`, or for None every core that this process may use."""
    if threads is not None:
        return checks.whole("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_worker = threading.local()


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """Threads whose jobs stop at their next `checkpoint` once an error or Ctrl-C leaves the pool."""
    abandoned = threading.Event()

    def start() -> None:
        _worker.abandoned = abandoned
        limit_this_thread()

    with one_blas_thread(), ThreadPoolExecutor(threads, initializer=start) as pool:
        try:
            yield pool
        except BaseException:
            abandoned.set()
            raise


def checkpoint() -> None:
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def ordered_map(
    executor: Executor, work: Callable[[Job], Done], jobs: Iterable[Job], in_flight: int
) -> Iterator[Done]:
    """`work(job)` for each job in order, with at most `in_flight` submitted and not yet taken."""
    waiting = iter(jobs)
    futures: deque[Future[Done]] = deque()
    try:
        futures.extend(executor.submit(work, job) for job in islice(waiting, in_flight))
        while futures:
            done = futures.popleft().result()
            futures.extend(executor.submit(work, job) for job in islice(waiting, 1))
            yield done
    finally:
        for future in futures:
            future.cancel()


def finished_map(
    executor: Executor, work: Callable[[Job], Done], jobs: Iterable[Job], in_flight: int
) -> Iterator[Done]:
    """As `ordered_map`, but in the order of finishing, so that a slow job holds up no other."""
    waiting = iter(jobs)
    futures: set[Future[Done]] = set()
    try:
        futures.update(executor.submit(work, job) for job in islice(waiting, in_flight))
        while futures:
            finished = wait(futures, return_when=FIRST_COMPLETED).done
            # What has succeeded is handed over before a failure ends the rest.
            future = min(finished, key=lambda each: each.exception() is not None)
            futures.remove(future)
            yield future.result()
            del future, finished  # and with them the result, before another is made
            futures.update(executor.submit(work, job) for job in islice(waiting, 1))
    finally:
        for future in futures:
            future.cancel()


def checked_executor(executor: object) -> None:
    if not isinstance(executor, Executor | None):
        requirement = "a concurrent.futures.Executor (for Dask, client.get_executor())"
        raise checks.refusal("executor", executor, requirement)


def scheduled(
    work: Callable[[Job], Done],
    jobs: Iterable[Job],
    threads: int,
    executor: Executor | None = None,
    in_flight: int = REMOTE_IN_FLIGHT,
) -> Iterator[Done]:
    """`work(job)` for each job in order, on the caller's `executor` or else on `threads` threads."""
    checked_executor(executor)
    if executor is not None:
        at_once = checks.whole("in_flight", in_flight, 1)
        with one_blas_thread():  # a limit that the caller has set can be changed only from here
            yield from ordered_map(executor, partial(_remotely, work), jobs, at_once)
        return
    with thread_pool(threads) as pool:
        yield from ordered_map(pool, work, jobs, 2 * threads)


def _remotely(work: Callable[[Job], Done], job: Job) -> Done:
    with one_blas_thread():
        return work(job)
