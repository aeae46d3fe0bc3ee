"""Running fits side by side, in whichever way gains time."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from brainlesslab.analysis.parallel import scheduled

Job = TypeVar("Job")
Done = TypeVar("Done")

THREADED = 50_000  # values in one fit, from which threads gain time
LONG = 5.0  # seconds of work that repay starting processes


def side_by_side(
    work: Callable[[Job], Done], jobs: Iterable[Job], count: int, workers: int, threaded: bool
) -> Iterator[Done]:
    """`work` for each of `count` jobs, in order.

    `threaded` is for our own solvers on large arrays. Small fits hold the interpreter's lock, and
    liblinear shares one random state between threads, so other work runs in this thread, and moves
    to processes once it proves to be long. joblib's never import the user's script, which therefore
    needs no `__main__` guard.
    """
    if threaded:
        yield from scheduled(work, jobs, workers)
        return
    waiting, quickest = iter(jobs), float("inf")
    for finished, job in enumerate(waiting, 1):
        start = time.perf_counter()
        done = work(job)
        quickest = min(quickest, time.perf_counter() - start)
        yield done
        known = finished > 1 or quickest > LONG  # the first may have had to import or compile
        if workers > 1 and known and count - finished > 1 and quickest * (count - finished) > LONG:
            from sklearn.utils.parallel import Parallel, delayed

            pool = Parallel(workers, return_as="generator")
            yield from pool(map(delayed(work), waiting))
