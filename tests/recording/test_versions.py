"""What every later release owes to the records that exist. The sample is never made again."""

import hashlib
import json
import shutil
from pathlib import Path

import msgpack
import numpy as np
import pytest
from recorded import SPLITS, block_path, contents

import brainlesslab as bl
from brainlesslab.audit.inspection import inspect_record
from brainlesslab.recording.manifest import SIMULATION_VERSION

SAMPLE = Path(__file__).with_name("sample-v1")
ACCURACIES = [1.0, 0.5, 0.625, 0.9375, 0.8125, 0.625]


def short_hash(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def test_a_version_1_record_opens_with_its_blocks_and_its_audit():
    record = bl.open_record(SAMPLE)
    assert not inspect_record(record).problems
    assert short_hash(contents(record.blocks)) == "97fafddc9ec48b09"
    [stored] = bl.load_audits(record)
    for audit in (stored, bl.decode(record, **SPLITS)):
        assert [result.accuracy for result in audit] == ACCURACIES
    assert "delay_end" in repr(stored)


def test_a_version_1_record_is_extended_only_by_the_same_simulation(tmp_path):
    record = bl.open_record(shutil.copytree(SAMPLE, tmp_path / "copy"))
    block_path(record.folder, 1).unlink()
    if SIMULATION_VERSION == 1:
        bl.execute(record.plan, bl.ExecutionSpec("trajectory"), record=record.folder)
        assert block_path(record.folder, 1).read_bytes() == block_path(SAMPLE, 1).read_bytes()
    else:
        with pytest.raises(bl.BrainlessError):
            bl.execute(record.plan, bl.ExecutionSpec("trajectory"), record=record.folder)


def test_the_reader_in_the_manual_reads_every_array_with_msgpack_and_numpy_alone():
    page = (Path(__file__).parents[2] / "docs" / "record-format.md").read_text(encoding="utf-8")
    code, namespace = page.split("```python\n")[1].split("```")[0], {}
    assert "brainlesslab" not in code
    exec(code, namespace)
    stored = namespace["read_file"](block_path(SAMPLE, 1))[1]
    assert stored == msgpack.unpackb(block_path(SAMPLE, 1).read_bytes())[1]
    assert len({array["packing"] for group in stored.values() for array in group.values()}) == 3
    for *_, group, name, dtype, shape, data in contents([bl.open_record(SAMPLE).block(1)]):
        array = namespace["unpack"](stored[group][name])
        assert (array.dtype.str, array.shape, array.tobytes()) == (dtype, shape, data)


def test_the_record_id_is_the_hash_that_the_manual_describes():
    manifest = json.loads((SAMPLE / "manifest.json").read_bytes())
    manifest["plan"]["evaluation"]["blocks"] = None
    parts = {key: manifest[key] for key in ("simulation_version", "recording", "plan", "targets")}
    text = json.dumps(parts, sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest() == manifest["record_id"]


# When one of these changes, raise SIMULATION_VERSION and add its hashes. Never edit an old one.
HASHES = {
    1: {
        ("sorn", "delayed_cue"): "ab6020a377151689",
        ("sorn", "delayed_xor"): "c48509bd2a524ccd",
        ("sorn", "context_integration"): "3ae4f3f08095e88e",
        ("sorn", "evidence_accumulation"): "5e712d1126fc32d1",
        ("sorn", "recall_interference"): "3b0c2e80bc6f94f2",
        ("sorn", "temporal_order"): "55703f76fe80a2cc",
        ("sorn", "reversal_adaptation"): "ba26f3217887913d",
        ("esn", "delayed_cue"): "4aeb09e6d7be8f39",
        ("falandays", "delayed_cue"): "dc10b511f2b4b7bd",
    }
}


def fingerprint(node, task):
    plan = bl.sweep(
        bl.CompositionSpec(node, task, 30),
        {"development_trials": [0, 2]} | ({"node.noise_sd": [0, 0.05]} if node == "sorn" else {}),
        evaluation=bl.EvaluationSpec(blocks=2, trials_per_block=3, root_seed=5),
    )
    result = bl.execute(bl.ablate(plan, ["shuffle_input"], tick=2), bl.ExecutionSpec("trajectory"))
    # The last digits of real-valued activity belong to the machine's maths library.
    rounded = [
        (np.rint(array * 1e4).astype("<i8").tobytes(), block.columns["world_seed"].tolist())
        for block in result.blocks
        for array in (block.traces["activity"], block.columns["native_score"])
    ]
    return hashlib.sha256(
        b"".join(data + repr(seeds).encode() for data, seeds in rounded)
    ).hexdigest()[:16]


@pytest.mark.parametrize(("node", "task"), HASHES[1])
def test_recordings_change_only_with_the_simulation_version(node, task):
    assert fingerprint(node, task) == HASHES[SIMULATION_VERSION][node, task]
