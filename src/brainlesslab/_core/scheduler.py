"""The one scheduler: independent jobs on threads, processes or a caller's executor."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

import attrs

from brainlesslab import checks
from brainlesslab._core.blas import limit_this_thread, one_blas_thread

Job = TypeVar("Job")
Done = TypeVar("Done")

MAX_THREADS = 1024
IN_FLIGHT = 64  # jobs on an executor at once
# Fits are weighed in values of data.
THREADED_FIT = 50_000  # a smaller fit mostly holds the interpreter's lock
FIT_OVERHEAD = 20_000  # what any fit costs besides its data
LONG_WORK = 5 * 10**7  # about five seconds, which repay starting processes

_worker = threading.local()


def thread_count(threads: int | None) -> int:
    """`threads`, or for None every core that this process may use."""
    if threads is not None:
        return checks.whole("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checkpoint() -> None:
    """Stop a long job here if an error or Ctrl-C has left its result unwanted."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


@attrs.frozen
class Workers:
    """Who does the work: `threads` of this process, or else an `executor`. No result depends on it."""

    threads: int = attrs.field(default=None, converter=thread_count)
    executor: Executor | None = None
    in_flight: int = IN_FLIGHT

    def __attrs_post_init__(self) -> None:
        checks.whole("in_flight", self.in_flight, 1)
        if not isinstance(self.executor, Executor | None):
            requirement = "a concurrent.futures.Executor (for Dask, client.get_executor())"
            raise checks.refusal("executor", self.executor, requirement)

    def map(
        self, work: Callable[[Job], Done], jobs: Iterable[Job], *, ordered: bool = True
    ) -> Generator[Done, None, None]:
        """`work(job)` for each job: in order, or else as they finish. BLAS is held to one thread."""
        with one_blas_thread():
            if self.executor is not None:
                yield from _bounded(
                    self.executor, partial(_remotely, work), jobs, self.in_flight, ordered
                )
            elif self.threads == 1:
                yield from map(work, jobs)
            else:
                abandoned = threading.Event()
                with ThreadPoolExecutor(self.threads, "brainlesslab", _start, (abandoned,)) as pool:
                    try:
                        yield from _bounded(pool, work, jobs, 2 * self.threads, ordered)
                    finally:
                        abandoned.set()

    def map_fits(
        self,
        work: Callable[[Job], Done],
        jobs: Iterable[Job],
        fits: int,
        values: int,
        thread_safe: bool,
    ) -> Iterator[Done]:
        """As `map`, for jobs that make `fits` fits in all, each to `values` values.

        Only our own solvers are `thread_safe`: liblinear, for one, shares its random state. Other long
        work goes to joblib's processes, which never import the user's script.
        """
        if thread_safe and values >= THREADED_FIT:
            return self.map(work, jobs)
        if self.threads == 1 or fits * (values + FIT_OVERHEAD) < LONG_WORK:
            return map(work, jobs)
        from sklearn.utils.parallel import Parallel, delayed

        done: Iterator[Done] = Parallel(self.threads, return_as="generator")(
            map(delayed(work), jobs)
        )
        return done


def _start(abandoned: threading.Event) -> None:
    _worker.abandoned = abandoned
    limit_this_thread()


def _remotely(work: Callable[[Job], Done], job: Job) -> Done:
    with one_blas_thread():
        return work(job)


def _bounded(
    executor: Executor, work: Callable[[Job], Done], jobs: Iterable[Job], most: int, ordered: bool
) -> Iterator[Done]:
    """At most `most` jobs are submitted and not yet taken."""
    waiting = (executor.submit(work, job) for job in jobs)
    running: list[Future[Done]] = []
    try:
        running.extend(islice(waiting, most))
        while running:
            yield running.pop(0 if ordered else _first_finished(running)).result()
            running.extend(islice(waiting, 1))
    finally:
        for future in running:
            future.cancel()


def _first_finished(running: list[Future[Done]]) -> int:
    """What has succeeded is handed over before a failure ends the rest."""
    finished = futures.wait(running, return_when=futures.FIRST_COMPLETED).done
    return running.index(min(finished, key=lambda future: future.exception() is not None))
