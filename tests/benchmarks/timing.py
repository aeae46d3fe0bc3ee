"""Timing and memory measurement for the benchmarks, which are scripts: `python bench_audit.py`."""

import time
import tracemalloc

from brainlesslab.display.table import Table


def best_seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mib(job):
    """The most memory that Python and NumPy held for `job` at once."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def compare(case, ours, alternative=None, theirs=None, repeats=3):
    """A table row: our time and peak memory, beside the alternative's time in the same run."""
    peak = peak_mib(ours)  # also the warm-up
    row = {"case": case, "seconds": best_seconds(ours, repeats), "peak MiB": round(peak)}
    if theirs:
        row |= against(row["seconds"], alternative, best_seconds(theirs, repeats))
    return row


def against(seconds, alternative, their_seconds):
    ratio = f"{their_seconds / seconds:,.1f}x"
    return {"alternative": alternative, "its seconds": their_seconds, "ratio": ratio}


def show(title, rows):
    print(Table.of_rows(title, rows, title), end="\n\n", flush=True)
