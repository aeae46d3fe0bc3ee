"""Large blocks are written and read in parts, and resident memory stays inside the budgets."""

import pickle
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest
from recorded import block_path, contents, files

import brainlesslab as bl
from brainlesslab._core import checksummed, packing

MIB = 2**20


def trajectory_plan(node, count, trials=64):
    composition = bl.CompositionSpec(node, bl.TaskSpec("delayed_cue", {"delays": [3, 40]}), count)
    return bl.profile(composition, evaluation=bl.EvaluationSpec(1, trials))


@pytest.mark.parametrize(("node", "count"), [("esn", 131), ("sorn", 203)])
def test_a_block_in_parts_has_the_same_bytes_and_values(node, count, tmp_path, monkeypatch):
    plan, execution = trajectory_plan(node, count), bl.ExecutionSpec("trajectory")
    monkeypatch.setattr(checksummed, "SMALL_FILE_BYTES", 2**40)
    whole = bl.execute(plan, execution, record=tmp_path / "whole")
    expected, trace = contents(whole.blocks), whole.trajectory(0)
    bl.export(whole, tmp_path / "whole.npz")

    monkeypatch.setattr(checksummed, "SMALL_FILE_BYTES", 0)
    for module in (packing, bl.recording.exports):
        monkeypatch.setattr(module, "SLAB_VALUES", 1000)
    parts = bl.execute(plan, execution, record=tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    stored = block_path(parts.folder, 0).read_bytes()
    assert msgpack.packb(msgpack.unpackb(stored)) == stored
    bl.export(parts, tmp_path / "parts.npz")
    with np.load(tmp_path / "whole.npz") as one, np.load(tmp_path / "parts.npz") as other:
        assert all(one[name].tobytes() == other[name].tobytes() for name in one)

    block = parts.block(0)
    assert isinstance(block.traces.packed["activity"].data[0], checksummed.Extent)
    assert contents([pickle.loads(pickle.dumps(block))]) == expected
    for trial, start, stop in [(0, 0, 1), (7, 3, 30), (63, 50, 99)]:
        assert np.array_equal(block.trace("activity", trial, start, stop), trace[trial, start:stop])
    block_path(parts.folder, 0).write_bytes(stored[:1000])
    with pytest.raises(bl.RecordError, match="was changed"):
        block.traces["activity"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_many_blocks_hold_few_files_open(tmp_path, monkeypatch):
    monkeypatch.setattr(checksummed, "SMALL_FILE_BYTES", 0)
    record = bl.execute(trajectory_plan("esn", 131), record=tmp_path)
    before = len(list(Path("/proc/self/fd").iterdir()))
    blocks = [record.block(0) for _ in range(60)]
    assert len({block.totals["response"].tobytes() for block in blocks}) == 1
    assert len(list(Path("/proc/self/fd").iterdir())) <= before + checksummed.MOST_OPEN_FILES


MEASURE = r"""
import ctypes, re, sys
from pathlib import Path
import numpy as np
import brainlesslab as bl

def resident(key):
    return 1024 * int(re.search(key + r":\s+(\d+)", Path("/proc/self/status").read_text())[1])

def growth(job):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident("VmRSS")
    job()
    return resident("VmHWM") - before
"""
STUDY = """
def study(folder, count, delay, budget):
    task = bl.TaskSpec("delayed_cue", {"delays": [delay]})
    plan = bl.profile(bl.CompositionSpec(sys.argv[1], task, count), evaluation=bl.EvaluationSpec(2))
    execution = bl.ExecutionSpec("trajectory", memory_budget_bytes=budget)
    audit = lambda: bl.decode(bl.open_record(folder), permutations=0)
    return [
        bl.resolve(plan, execution, streamed=True).cost.peak_bytes,
        growth(lambda: bl.execute(plan, execution, record=folder)),
        growth(lambda: bl.save_audit(audit(), folder)),
        growth(lambda: bl.inspect_record(folder).tables()),
        growth(lambda: bl.export(folder, folder + ".npz")),
        growth(lambda: bl.write_report(folder)),
    ]

study("start-up", 20, 1, 2**29)
print(*study("measured", int(sys.argv[2]), int(sys.argv[3]), 80 * 2**20))
"""
LONG_DATA = """
node, task = bl.NodeSpec("esn", {"noise_sd": 0.1}), bl.TaskSpec("delayed_cue", {"delays": [0]})
for trials in (100, 2000, 6400):
    plan = bl.profile(bl.CompositionSpec(node, task, 450), evaluation=bl.EvaluationSpec(1, trials))
    result = bl.execute(plan)
    print(growth(lambda: bl.decode(result, splits="proportional", points=["response"])))
"""


def measured(script, folder, *arguments):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    line = [sys.executable, "-c", MEASURE + script, *map(str, arguments)]
    return [int(word) / MIB for word in subprocess.check_output(line, cwd=folder).split()]


@pytest.mark.parametrize("size", [("esn", 100, 84), ("sorn", 600, 84), ("falandays", 300, 184)])
def test_resident_memory_stays_inside_the_budget(size, tmp_path):
    """A block takes about half of the budget, so two copies of it would not fit."""
    predicted, execute, *reading, report = measured(STUDY, tmp_path, *size)
    assert execute < predicted + 4
    assert max(execute, report) < 80
    assert max(reading) < 32


def test_long_data_decodes_inside_the_default_budget(tmp_path):
    assert max(measured(LONG_DATA, tmp_path)) < 32


def test_the_longest_ordinary_trajectory_passes_under_the_defaults():
    composition = bl.CompositionSpec("esn", bl.TaskSpec("delayed_cue", {"delays": [160]}), 200)
    resolved = bl.resolve(bl.profile(composition), bl.ExecutionSpec("trajectory"), streamed=True)
    assert resolved.cost.peak_bytes < 512 * MIB
