import errno
import os
import signal
import subprocess
import sys
import time
import tracemalloc

import attrs
import numpy as np
import pytest
from own_components import Brighter, Centring, Hebbian, HebbianNetwork
from recorded import SPLITS, block_path, files, small_plan, write_protocol

import brainlesslab as bl
from brainlesslab.recording import manifest
from brainlesslab.recording.locking import locked
from brainlesslab.study import execute as engine

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def simulated(monkeypatch):
    """The IDs of the blocks that have been simulated."""
    ids, run_block = [], engine.run_block

    def noting(block, work):
        ids.append(block.block_id)
        return run_block(block, work)

    monkeypatch.setattr(engine, "run_block", noting)
    return ids


def test_resuming_simulates_only_what_is_missing(tmp_path, simulated):
    bl.execute(small_plan(4), record=tmp_path)
    before = files(tmp_path)
    block_path(tmp_path, 2).unlink()
    (tmp_path / "blocks" / f".{'0' * 32}.partial").write_bytes(b"half")
    simulated.clear()
    bl.execute(small_plan(4), bl.ExecutionSpec(threads=1), record=tmp_path)
    assert simulated == [2]
    assert files(tmp_path) == before


def test_more_blocks_extend_a_record_and_fewer_leave_it_alone(tmp_path, simulated):
    def plan(blocks):
        return bl.ablate(small_plan(blocks), ["blind_input"])

    bl.execute(plan(4), record=tmp_path / "whole")
    bl.execute(plan(2), record=tmp_path / "grown")
    simulated.clear()
    bl.execute(plan(4), record=tmp_path / "grown")
    fewer = bl.execute(plan(1), record=tmp_path / "grown")
    assert sorted(simulated) == [2, 2, 3, 3]
    assert files(tmp_path / "grown") == files(tmp_path / "whole")
    assert [(b.target_id, b.block_id) for b in fewer.blocks] == [
        ("baseline", 0),
        ("blind_input", 0),
    ]


@pytest.mark.parametrize(("plan", "recording", "named"), [
    (small_plan(5, root_seed=1), "probe_events", "evaluation.root_seed is 0 there and 1 here"),
    (small_plan(noise_sd=0.06), "probe_events", "noise_sd is 0.05 there and 0.06 here"),
    (small_plan(count=21), "probe_events", "count is 20 there and 21 here"),
    (bl.ablate(small_plan(), ["blind_input"]), "probe_events", "the list of targets"),
    (small_plan(), "trajectory", "the recording mode"),
])  # fmt: skip
def test_another_run_is_refused_and_changes_nothing(tmp_path, plan, recording, named):
    bl.execute(small_plan(), record=tmp_path)
    before = files(tmp_path)
    with pytest.raises(bl.RecordError, match=named):
        bl.execute(plan, bl.ExecutionSpec(recording), record=tmp_path)
    assert files(tmp_path) == before


def test_another_simulation_version_is_refused(tmp_path, monkeypatch):
    bl.execute(small_plan(), record=tmp_path)
    monkeypatch.setattr(manifest, "SIMULATION_VERSION", manifest.SIMULATION_VERSION + 1)
    with pytest.raises(bl.RecordError, match="the simulation version"):
        bl.execute(small_plan(4), record=tmp_path)


def test_each_set_up_that_adds_blocks_is_noted(tmp_path, monkeypatch):
    bl.execute(small_plan(1), record=tmp_path)
    monkeypatch.setitem(manifest.software(), "numpy", "99")
    assert len(bl.execute(small_plan(1), record=tmp_path).manifest.software) == 1
    returned = bl.execute(small_plan(2), record=tmp_path)
    for record in (returned, bl.open_record(tmp_path)):
        assert [each["numpy"] == "99" for each in record.manifest.software] == [False, True]


@pytest.mark.parametrize("task", [Brighter, Centring])
def test_a_node_whose_code_has_changed_neither_extends_nor_reuses_a_record(
    tmp_path, monkeypatch, task
):
    def run(blocks):
        evaluation = bl.EvaluationSpec(blocks, 12, development_trials=1)
        plan = bl.profile(bl.CompositionSpec(Hebbian, task, 6), evaluation=evaluation)
        bl.execute(bl.ablate(plan, ["shuffle_input"], tick=2), record=tmp_path)

    run(1), run(2)
    block_path(tmp_path, 0).write_bytes(b"damaged")
    before, advance = files(tmp_path), HebbianNetwork.advance
    monkeypatch.setattr(HebbianNetwork, "advance", lambda *given: 0.99 * advance(*given))
    for blocks in 2, 3:
        with pytest.raises(bl.RecordError, match=r"block 1 .* comes out differently"):
            run(blocks)
    assert files(tmp_path) == before


def test_a_task_that_counts_in_numpy_numbers_is_recorded_and_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(Centring, "horizon", np.int64(5))
    monkeypatch.setattr(Centring, "score_range", tuple(np.array([0.0, 1.0])))
    for blocks in 1, 2:
        evaluation = bl.EvaluationSpec(blocks, 2)
        plan = bl.profile(bl.CompositionSpec(Hebbian, Centring, 4), evaluation=evaluation)
        bl.execute(plan, record=tmp_path)
    assert bl.open_record(tmp_path).target().horizon == 5


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "blocks/mine", "film.partial"])
def test_a_folder_that_holds_something_else_is_left_as_it_is(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(bl.RecordError):
            bl.execute(small_plan(), record=path)
    assert files(tmp_path) == {name: b"{}"}


def test_a_second_writer_is_refused_until_the_first_has_gone(tmp_path):
    with locked(tmp_path), pytest.raises(bl.RecordError, match="is writing to"):
        bl.execute(small_plan(), record=tmp_path)
    assert len(bl.execute(small_plan(), record=tmp_path).events) == 3 * 64 * 3


@posix
def test_a_disk_that_fills_loses_nothing(tmp_path):
    import resource

    bl.execute(small_plan(4), record=tmp_path / "whole")
    bl.execute(small_plan(2), record=(folder := tmp_path / "full"))
    kept, limits = files(folder / "blocks"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (block_path(folder, 0).stat().st_size - 200, limits[1])
    )
    try:
        with pytest.raises(OSError, match=r"b00000[23]\.msgpack") as failure:
            bl.execute(small_plan(4), record=folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    assert "Run again to resume" in failure.value.__notes__[0]
    assert files(folder / "blocks") == kept
    bl.execute(small_plan(4), record=folder)
    assert files(folder) == files(tmp_path / "whole")


def wait_for_blocks(folder, count, process):
    while len(list(folder.glob("blocks/*.msgpack"))) < count:
        assert process.poll() is None
        time.sleep(0.002)


@posix
def test_ctrl_c_then_a_kill_then_resuming_gives_the_files_of_an_unbroken_run(tmp_path):
    plan, folder = small_plan(150), tmp_path / "broken"
    bl.execute(plan, record=tmp_path / "whole")
    line = [sys.executable, "-m", "brainlesslab", "run", write_protocol(plan, tmp_path / "p.toml")]
    outcomes = []
    for stop in (signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen(
            [*line, "--out", folder],
            stderr=subprocess.PIPE,
            text=True,
            # A test runner in the background passes on its own deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process:
            wait_for_blocks(folder, len(files(folder / "blocks")) + 5, process)
            process.send_signal(stop)
            outcomes.append((process.wait(), process.stderr.read()))
    (interrupted, said), (killed, _) = outcomes
    assert (interrupted, killed) == (130, -signal.SIGKILL)
    assert "Run again to resume" in said
    assert "Traceback" not in said
    assert bl.open_record(folder).missing()
    bl.execute(plan, record=folder)
    assert files(folder) == files(tmp_path / "whole")


FORKING = """
import os, signal, sys
from pathlib import Path
from brainlesslab.recording.writer import locked

with locked(Path(sys.argv[1])):
    if os.fork():
        os.kill(os.getpid(), signal.SIGKILL)
    print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@posix
def test_a_forked_worker_that_outlives_a_killed_run_holds_no_lock(tmp_path):
    line = [sys.executable, "-c", FORKING, tmp_path]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        assert process.wait() == -signal.SIGKILL
        assert not bl.execute(small_plan(1), record=tmp_path).missing()


def test_a_recorded_run_and_its_audit_hold_only_the_blocks_in_flight(tmp_path):
    plan = small_plan(40, count=100, task=bl.TaskSpec("delayed_cue", {"delays": [40]}), noise_sd=0)
    execution = bl.ExecutionSpec("trajectory", threads=1, memory_budget_bytes=8 * 2**20)
    with pytest.raises(bl.BudgetError, match="record=DIR"):
        bl.execute(plan, execution)
    first = attrs.evolve(plan, evaluation=attrs.evolve(plan.evaluation, blocks=1))
    bl.decode(bl.execute(first, execution, record=tmp_path), **SPLITS)
    tracemalloc.start()
    record = bl.execute(plan, execution, record=tmp_path)
    bl.decode(record, threads=1, **SPLITS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * record.blocks[0].nbytes
