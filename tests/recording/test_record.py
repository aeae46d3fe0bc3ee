import json
import os
import pickle
import shutil
import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded import SPLITS, block_path, contents, files, reseal, rewrite_manifest, small_plan

import brainlesslab as bl
from brainlesslab.protocol.specs import Absent
from brainlesslab.recording import manifest
from brainlesslab.recording.exports import export
from brainlesslab.tasks.probe.delayed_cue import DelayedCue


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return bl.execute(small_plan(), record=tmp_path_factory.mktemp("original")).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "record")


@pytest.fixture(scope="module")
def scratch(original, tmp_path_factory):
    return shutil.copytree(original, tmp_path_factory.mktemp("scratch") / "record")


@pytest.mark.parametrize("recording", ["summary", "probe_events", "trajectory"])
@pytest.mark.parametrize(
    ("node", "task"),
    [("sorn", "delayed_cue"), ("esn", "delayed_xor"), ("sorn", "reversal_adaptation")],
)
def test_a_record_holds_what_a_run_in_memory_does(tmp_path, recording, node, task):
    evaluation = bl.EvaluationSpec(blocks=2, trials_per_block=5)
    plan = bl.ablate(bl.CompositionSpec(node, task, 12), ["blind_input"], evaluation=evaluation)
    execution = bl.ExecutionSpec(recording)
    expected = bl.execute(plan, execution)
    bl.execute(plan, execution, record=tmp_path)
    opened = bl.open_record(tmp_path)
    assert (opened.plan, opened.targets, opened.recording) == (plan, expected.targets, recording)
    assert contents(opened.blocks) == contents(expected.blocks)
    assert repr(opened) == repr(expected)


def test_events_trials_and_audits_are_those_of_the_run_in_memory(original):
    opened, expected = bl.open_record(original), bl.execute(small_plan())
    assert list(opened.events) == list(expected.events)
    assert list(opened.probe_trials) == list(expected.probe_trials)
    assert bl.decode(opened.events, opened.probe_trials, **SPLITS) == bl.decode(expected, **SPLITS)


def test_an_opened_record_can_be_sent_to_another_process(original):
    opened = bl.open_record(original)
    assert contents(pickle.loads(pickle.dumps(opened)).blocks) == contents(opened.blocks)


def test_the_manifest_spells_out_defaults_and_versions(original):
    document = json.loads((original / "manifest.json").read_text())
    node = document["plan"]["targets"]["baseline"]["composition"]["node"]
    added_later = {"pools"}  # and so left out, at the value that gives the earlier behaviour
    assert node["parameters"].keys() | added_later == bl.NodeSpec("sorn").parameters.keys()
    assert document["software"][0]["numpy"] == np.__version__
    assert len(document["plan_hash"]) == 64


def test_the_usual_block_takes_under_200_kb(tmp_path):
    plan = small_plan(1, count=200)
    bl.execute(attrs.evolve(plan, evaluation=bl.EvaluationSpec(blocks=1)), record=tmp_path)
    assert block_path(tmp_path, 0).stat().st_size < 200_000


def test_target_names_never_become_paths(tmp_path):
    [target] = small_plan().targets.values()
    names = ["../../outside", "/absolute", "a\nb", "A", "a", "é" * 400]
    plan = bl.compare(dict.fromkeys(names, target), evaluation=small_plan(1).evaluation)
    bl.execute(plan, record=tmp_path / "deep" / "record")
    assert [block.target_id for block in bl.open_record(tmp_path / "deep/record").blocks] == names
    assert sum(name.startswith("deep/record/blocks/t") for name in files(tmp_path)) == 6
    assert len(files(tmp_path)) == 8


def test_a_record_stays_open_when_the_working_folder_changes(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    opened = bl.open_record(folder.name)
    monkeypatch.chdir(folder)
    assert opened.block(2).block_id == 2


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


def from_another_record(path):
    other = bl.execute(small_plan(root_seed=1), record=path.parents[2] / "other").folder
    shutil.copy(other / "blocks" / path.name, path)


DAMAGE = {
    "truncated": (truncate, "checksum"),
    "emptied": (lambda path: path.write_bytes(b""), "checksum"),
    "flipped": (flip, "checksum"),
    "missing": (lambda path: path.unlink(), "missing"),
    "foreign": (from_another_record, "another record"),
    "misplaced": (lambda path: shutil.copy(block_path(path.parents[1], 0), path), "holds block 0"),
    "newer": (
        lambda path: reseal(path, lambda items: items[0].update(format_version=2)),
        "Upgrade",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_resuming_repairs_it(folder, original, kind):
    damage, cause = DAMAGE[kind]
    damage(path := block_path(folder, 1))
    damaged = [path.read_bytes()] if path.exists() else []
    opened = bl.open_record(folder)
    assert opened.block(0).block_id == 0
    for read in (lambda: opened.block(1), opened.summary, lambda: bl.decode(opened, **SPLITS)):
        with pytest.raises(bl.RecordError, match=cause) as refusal:
            read()
        assert str(path) in str(refusal.value)
    bl.execute(small_plan(), record=folder)
    assert files(folder / "blocks") == files(original / "blocks")
    assert list(files(folder / "damaged").values()) == damaged


def test_an_incomplete_record_says_which_blocks_it_lacks(tmp_path):
    opened = bl.execute(small_plan(7), record=tmp_path)
    for block_id in (1, 3, 4, 5):
        block_path(tmp_path, block_id).unlink()
    with pytest.raises(bl.RecordError, match='lacks 4 of its 7 blocks: 1, 3-5 of "baseline"'):
        bl.decode(opened, **SPLITS)
    assert "1, 3-5" in repr(opened)
    assert "1, 3-5" in opened._repr_html_()


def test_a_newer_or_edited_manifest_is_refused_by_name(folder):
    path = folder / "manifest.json"
    text = path.read_text()
    path.write_text(text.replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(bl.RecordError, match=r"manifest.json has format version 2.*Upgrade"):
        bl.open_record(folder)
    path.write_text(text.replace('"blocks": 3', '"blocks": 2'))
    with pytest.raises(bl.RecordError, match=r"manifest.json is damaged: its checksum"):
        bl.open_record(folder)


def test_what_is_not_a_record_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "absent", tmp_path / "file"):
        with pytest.raises(bl.RecordError, match="is not a record"):
            bl.open_record(path)
    for value in (3, "", True):
        with pytest.raises(bl.SpecError, match="path of a folder"):
            bl.execute(small_plan(), record=value)


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_block_that_is_no_plain_file_is_not_opened(folder):
    block_path(folder, 0).unlink()
    os.mkfifo(block_path(folder, 0))
    with pytest.raises(bl.RecordError, match="missing"):
        bl.open_record(folder).block(0)


@settings(max_examples=150)
@given(st.sampled_from(["manifest.json", "blocks/t0000-b000001.msgpack"]), st.data())
def test_no_changed_bit_or_cut_alters_what_is_read(original, scratch, name, data):
    whole = (original / name).read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    flipped = whole[:at] + bytes([whole[at] ^ 1 << data.draw(st.integers(0, 7))]) + whole[at + 1 :]
    (scratch / name).write_bytes(data.draw(st.sampled_from([flipped, whole[:at]])))
    try:
        with pytest.raises(bl.RecordError, match=name):
            bl.open_record(scratch).block(1)
    finally:
        (scratch / name).write_bytes(whole)


ODD = st.sampled_from(
    [None, True, -1, 0, 2**31, 2**62, 1.5, "", "../x", "<f8", "|O8", "planes", "constant", [], {},
     [2**40], [2**31, 2**31], [0, 2**63], [-1, -64], [[]], {"kind": "os.system"}]
)  # fmt: skip


def replace_somewhere(data):
    def replace(tree):
        while True:
            key = data.draw(
                st.sampled_from(list(tree if isinstance(tree, dict) else range(len(tree))))
            )
            if (
                not isinstance(tree[key], dict | list)
                or not tree[key]
                or data.draw(st.integers(0, 9)) > 8
            ):
                tree[key] = data.draw(ODD)
                return
            tree = tree[key]

    return replace


@settings(max_examples=200)
@given(st.booleans(), st.data())
def test_nonsense_under_a_right_checksum_is_refused_or_read_in_little_memory(
    original, scratch, in_manifest, data
):
    name = "manifest.json" if in_manifest else "blocks/t0000-b000001.msgpack"
    if in_manifest:
        rewrite_manifest(scratch, replace_somewhere(data))
    else:
        reseal(
            scratch / name,
            lambda items: replace_somewhere(data)(items[data.draw(st.integers(0, 1))]),
        )
    tracemalloc.start()
    try:
        contents([bl.open_record(scratch).block(1)])
    except bl.RecordError as error:
        assert str(scratch) in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        shutil.copy(original / name, scratch / name)
    assert peak < 2**23


def test_a_constant_column_cannot_claim_the_whole_memory(folder):
    reseal(
        block_path(folder, 0), lambda items: items[1]["ceilings"]["response"].update(shape=[2**40])
    )
    with pytest.raises(bl.RecordError, match="claims more data"):
        bl.open_record(folder).block(0)


def test_a_manifest_cannot_claim_endless_blocks(folder):
    rewrite_manifest(folder, lambda document: document["plan"]["evaluation"].update(blocks=10**14))
    with pytest.raises(bl.RecordError, match="number of blocks"):
        bl.open_record(folder)


@attrs.frozen(kw_only=True)
class OwnTask(DelayedCue):
    kind = "os.system"


def test_a_record_of_a_task_that_is_not_installed_opens_decodes_and_exports(tmp_path):
    plan = small_plan(2, task=bl.TaskSpec(OwnTask, {"delays": [2]}))
    expected = bl.decode(bl.execute(plan, record=tmp_path), **SPLITS)
    opened = bl.open_record(tmp_path)
    assert opened.plan == plan
    assert opened.plan.targets["baseline"].composition.task.definition == Absent("os.system")
    assert bl.decode(opened, **SPLITS) == expected
    assert np.load(export(opened, tmp_path / "x.npz"))["t0_label"].shape == (2, 64)


def test_a_record_of_another_simulation_version_is_read_but_its_wiring_is_not_rebuilt(
    original, monkeypatch
):
    assert bl.open_record(original).dataset("response", 0).adjacency is not None
    monkeypatch.setattr(manifest, "SIMULATION_VERSION", manifest.SIMULATION_VERSION + 1)
    assert bl.open_record(original).dataset("response", 0).adjacency is None


def test_a_name_that_leads_to_no_file_is_a_missing_block(tmp_path):
    bl.execute(small_plan(2), record=tmp_path)
    block_path(tmp_path, 1).unlink()
    block_path(tmp_path, 1).mkdir()
    assert "lacks 1 of its 2 blocks" in bl.inspect_record(tmp_path).problems[0]
    assert not bl.inspect_record(bl.execute(small_plan(2), record=tmp_path)).problems
