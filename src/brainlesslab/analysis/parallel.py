"""Running independent jobs in order, with a bounded number in flight."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from brainlesslab import checks

Job = TypeVar("Job")
Done = TypeVar("Done")

MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """`threads`, or for None every core that this process may use."""
    if threads is not None:
        return checks.whole("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """Threads with BLAS held to one thread, so that they neither compete nor change a sum's order."""
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        yield pool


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
