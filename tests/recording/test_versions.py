"""What every later release owes to the records that exist. The samples are never made again."""

import hashlib
import json
import shutil
from pathlib import Path

import attrs
import msgpack
import numpy as np
import pytest
from recorded import SPLITS, block_path, contents, files, reseal
from recording.samples.write_samples import content_hash
from recording.samples.write_samples import plan as sample_plan

import brainlesslab as bl
from brainlesslab.recording.manifest import SIMULATION_VERSION
from brainlesslab.study.inspection import inspect_record

SAMPLES = Path(__file__).with_name("samples")
SAMPLE = SAMPLES / "v1-first"
CONTENT = {
    "v1-probe-summary": "1ac17af242f0bfa0",
    "v1-probe-probe_events": "825e80e1165322d8",
    "v1-probe-trajectory": "3ae13ea719778b7c",
    "v1-closed_loop-summary": "5e67c8c762837b9f",
    "v1-closed_loop-probe_events": "5e67c8c762837b9f",
    "v1-closed_loop-trajectory": "ea739a3a10118c37",
}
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


@pytest.mark.parametrize("name", CONTENT)
def test_every_sample_opens_whole(name, tmp_path):
    record = bl.open_record(SAMPLES / name)
    assert not inspect_record(record).problems
    assert content_hash(record) == CONTENT[name]
    assert record.plan == sample_plan(name.split("-")[1])
    assert bl.export(record, tmp_path / "all.csv").stat().st_size
    audits = bl.load_audits(record)
    assert len(audits) == (name in ("v1-probe-probe_events", "v1-probe-trajectory"))
    for stored in audits:
        again = bl.decode(record, **attrs.asdict(stored.settings))
        assert stored.to_frame().equals(again.to_frame())
        for old, new in zip(stored, again, strict=True):
            assert np.array_equal(old.null_totals, new.null_totals)
            assert np.allclose(old.fitted.weights, new.fitted.weights, atol=1e-9)


@pytest.mark.parametrize("name", CONTENT)
def test_every_sample_resumes_and_extends_with_the_bytes_of_a_new_run(name, tmp_path):
    record = bl.open_record(shutil.copytree(SAMPLES / name, tmp_path / "old"))
    block_path(record.folder, 0).unlink()
    plan = attrs.evolve(record.plan, evaluation=attrs.evolve(record.plan.evaluation, blocks=2))
    for folder in ("old", "new"):
        bl.execute(plan, bl.ExecutionSpec(record.recording), record=tmp_path / folder)
    extended = files(record.folder / "blocks")
    assert extended == files(tmp_path / "new" / "blocks")
    assert extended.items() > files(SAMPLES / name / "blocks").items()


def test_an_audit_is_written_with_the_keys_of_its_version(tmp_path):
    record = bl.open_record(shutil.copytree(SAMPLE, tmp_path / "copy"))
    [old] = record.folder.glob("audits/*.msgpack")
    old_head, old_result, *_ = msgpack.unpackb(old.read_bytes())
    path = bl.save_audit(bl.load_audits(record)[0], record)
    head, result, *_ = msgpack.unpackb(path.read_bytes())
    assert (head["audit_version"], head["settings"], result) == (
        2,
        old_head["settings"],
        old_result
        | dict.fromkeys(["native_z", "wider_grid_accuracy", "shared_wiring", "synapses_kept"]),
    )
    reseal(path, lambda items: items[0].update(audit_version=3))
    with pytest.raises(bl.RecordError, match=r"audit version 3, .* Upgrade"):
        bl.load_audits(record)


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
