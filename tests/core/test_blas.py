import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from brainlesslab._core import blas

OVERLAPPING = """
from concurrent.futures import ThreadPoolExecutor
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
import brainlesslab as bl

node, task = bl.NodeSpec("esn", {"noise_sd": 0.01}), bl.TaskSpec("delayed_cue", {"delays": [2]})
plan = bl.profile(bl.CompositionSpec(node, task, 300), evaluation=bl.EvaluationSpec(blocks=5))
result = bl.execute(plan)

def limits():
    return [library["num_threads"] for library in threadpool_info()]

def check(callers):
    serial, before = bl.decode(result, permutations=10, threads=1), limits()
    with ThreadPoolExecutor(2) as pool:
        assert bl.decode(result, permutations=10, executor=pool) == serial
        assert limits() == before
        assert all(pool.map(lambda _: bl.decode(result, permutations=10) == serial, range(callers)))
    assert limits() == before

check(callers=3)
with threadpool_limits(2):  # which threadpoolctl lets no other thread change
    check(callers=0)
"""


def test_an_executor_gives_the_serial_audit_and_leaves_blas_as_it_was():
    subprocess.run([sys.executable, "-c", OVERLAPPING], check=True)


class ProcessWide:
    num_threads = 4

    def set_num_threads(self, threads):
        self.num_threads = threads


class PerThread(threading.local, ProcessWide):
    pass


def test_limits_that_overlap_hold_until_the_last_one_ends(monkeypatch):
    shared, own = ProcessWide(), PerThread()
    monkeypatch.setattr(blas, "_libraries", lambda _: [shared, own])
    first, second = blas.one_blas_thread(), blas.one_blas_thread()

    def limits():
        return shared.num_threads, own.num_threads

    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert (limits(), other.submit(limits).result()) == ((1, 4), (1, 1))
        other.submit(second.__exit__, None, None, None).result()
        assert (limits(), other.submit(limits).result()) == ((4, 4), (4, 4))
