import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from recorded import SPLITS, block_path, contents, files, small_plan, write_protocol

import brainlesslab as bl
from brainlesslab.recording import manifest
from brainlesslab.study import cluster
from brainlesslab.study import execute as engine

HOST = "127.0.0.1"


def assert_same_as_threads(executor, folder):
    plan = bl.ablate(small_plan(), ["shuffle_input"])
    expected = bl.execute(plan, record=folder / "threads")
    in_memory = bl.execute(plan, executor=executor)
    assert contents(in_memory.blocks) == contents(expected.blocks)
    assert not in_memory.blocks[0].totals["response"].flags.writeable
    recorded = bl.execute(plan, record=folder / "executor", executor=executor)
    assert files(folder / "executor") == files(folder / "threads")
    assert bl.decode(recorded, executor=executor, **SPLITS) == bl.decode(expected, **SPLITS)


def test_a_process_pool_records_and_decodes_as_threads_do(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same_as_threads(pool, tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_dask_records_as_threads_do_even_when_a_worker_is_killed(tmp_path, cli):
    from distributed import Client, LocalCluster

    settings = {"host": HOST, "protocol": "tcp", "dashboard_address": None, "n_workers": 0}
    # The scheduler serves HTTP even with no dashboard, so that too is kept to loopback.
    own = {"dashboard": False, "dashboard_address": f"{HOST}:0"}
    with LocalCluster(**settings, scheduler_kwargs=own) as local, Client(local) as client:
        (elsewhere := tmp_path / "workers").mkdir()
        line = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        line += ["--host", HOST, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        line += ["--dashboard-address", f"{HOST}:0"]
        workers = [subprocess.Popen(line, cwd=elsewhere, stderr=subprocess.DEVNULL) for _ in "ab"]
        try:
            client.wait_for_workers(2, timeout=60)
            assert_same_as_threads(client.get_executor(), tmp_path)
            plan, folder = small_plan(40), tmp_path / "killed"
            bl.execute(plan, record=tmp_path / "whole")
            written = []
            killer = threading.Thread(target=kill_midway, args=(workers[0], folder, written))
            killer.start()
            path, address = write_protocol(plan, tmp_path / "p.toml"), local.scheduler_address
            outcome = cli("run", path, "--out", folder, "--scheduler", address, "--no-report")
            killer.join()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert outcome.status == 0
    assert 0 < written[0] < 40
    assert files(folder / "blocks") == files(tmp_path / "whole" / "blocks")
    assert outcome.out == cli("run", path).out


def kill_midway(worker, folder, written):
    deadline = time.monotonic() + 60
    while not list(folder.glob("blocks/*.msgpack")) and time.monotonic() < deadline:
        time.sleep(0.001)
    worker.send_signal(signal.SIGKILL)
    written.append(len(list(folder.glob("blocks/*.msgpack"))))


class Counting(ThreadPoolExecutor):
    """Notes the most jobs that were ever submitted and not yet taken."""

    held = most = 0

    def submit(self, *job):
        future = super().submit(*job)
        self.held += 1
        self.most = max(self.most, self.held)
        result = future.result

        def taken():
            self.held -= 1
            return result()

        future.result = taken
        return future


@pytest.mark.parametrize("recorded", [False, True])
def test_only_so_many_blocks_are_in_flight(tmp_path, recorded):
    with Counting(2) as pool:
        bl.execute(
            small_plan(12), executor=pool, in_flight=3, record=tmp_path if recorded else None
        )
    assert pool.most == 3


def test_the_budget_bounds_the_blocks_in_flight_too(tmp_path):
    plan = small_plan(24, count=100, task=bl.TaskSpec("delayed_cue", {"delays": [40]}), noise_sd=0)
    execution = bl.ExecutionSpec("trajectory", 1, 6 * 2**20)
    with Counting(2) as pool:
        record = bl.execute(plan, execution, executor=pool, record=tmp_path)
    assert 1 < pool.most <= 6 * 2**20 / record.blocks[0].nbytes


def test_a_slow_block_does_not_keep_later_ones_off_the_disk(tmp_path, monkeypatch):
    run_block = engine.run_block

    def first_waits_for_last(block, work):
        deadline = time.monotonic() + 20
        while block.block_id == 0 and not block_path(tmp_path, 5).exists():
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return run_block(block, work)

    monkeypatch.setattr(engine, "run_block", first_waits_for_last)
    assert not bl.execute(small_plan(6), bl.ExecutionSpec(threads=2), record=tmp_path).missing()


def test_a_worker_that_would_give_other_spikes_is_refused(tmp_path, monkeypatch):
    class Upgraded(ThreadPoolExecutor):
        def submit(self, *job):
            monkeypatch.setattr(manifest, "SIMULATION_VERSION", 99)
            return super().submit(*job)

    with (
        Upgraded(1) as pool,
        pytest.raises(bl.RecordError, match="worker has simulation version 99"),
    ):
        bl.execute(small_plan(), executor=pool, record=tmp_path)
    assert not files(tmp_path / "blocks")


def test_something_that_is_no_executor_is_refused():
    with pytest.raises(bl.SpecError, match=r"client\.get_executor"):
        bl.execute(small_plan(), executor="tcp://somewhere")


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(bl.SpecError, match="`cluster` extra"), cluster.cluster(f"tcp://{HOST}:1"):
        pass


class Foreign:
    """Comes from a package that no worker has."""

    def __reduce__(self):
        return __import__, ("no_such_package",)


def test_a_worker_that_lacks_a_package_names_it():
    from distributed import LocalCluster

    here = {"host": HOST, "protocol": "tcp://", "dashboard_address": None}
    status = {"dashboard": False, "dashboard_address": f"{HOST}:0"}
    with (
        LocalCluster(n_workers=1, processes=False, scheduler_kwargs=status, **here) as local,
        pytest.raises(bl.SpecError, match=r"a worker cannot run .* 'no_such_package'"),
        cluster.cluster(local.scheduler_address) as executor,
    ):
        executor.submit(repr, Foreign()).result(timeout=20)


LOSING_THE_SCHEDULER = f"""
import json, subprocess, sys, time
from pathlib import Path
from brainlesslab.study.cluster import cluster

line = [sys.executable, "-m", "dask", "scheduler", "--host={HOST}", "--port=0", "--no-dashboard"]
line += ["--scheduler-file=at", "--dashboard-address={HOST}:0"]
with subprocess.Popen(line, stderr=subprocess.DEVNULL) as scheduler:
    try:
        while "}}" not in (Path("at").read_text() if Path("at").exists() else ""):
            time.sleep(0.05)
        with cluster(json.loads(Path("at").read_text())["address"]) as executor:
            scheduler.kill()
            for _ in range(2):
                executor.submit(int).result()
    except ConnectionError as error:
        print(error)
    finally:
        scheduler.kill()
"""


def test_a_lost_scheduler_is_one_sentence(tmp_path):
    line = [sys.executable, "-c", LOSING_THE_SCHEDULER]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert "its scheduler went away" in done.stdout
    assert "Traceback" not in done.stderr
