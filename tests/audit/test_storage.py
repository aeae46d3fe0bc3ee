import shutil

import attrs
import pytest
from recorded import SPLITS, files, reseal, small_plan

import brainlesslab as bl


@pytest.fixture
def record(tmp_path):
    return bl.execute(bl.ablate(small_plan(2), ["blind_input"]), record=tmp_path / "record")


@pytest.mark.parametrize(
    "settings",
    [{}, {"label": "delay"}, {"permutations": 0}, {"points": ["response"], "lambdas": [3]}],
)
def test_an_audit_loads_back_equal(record, settings):
    audit = bl.decode(record, **SPLITS | settings)
    bl.save_audit(audit, record)
    [loaded] = bl.load_audits(record.folder)
    assert loaded == audit
    assert repr(loaded) == repr(audit)
    assert loaded.to_frame().equals(audit.to_frame())


def test_a_null_that_never_varies_loads_back(record):
    audit = bl.decode(record, **SPLITS)
    flat = audit[0].null_totals[:1].repeat(20_000_000)
    audit = attrs.evolve(audit, results=(attrs.evolve(audit[0], null_totals=flat),))
    bl.save_audit(audit, record)
    assert bl.load_audits(record) == [audit]


def test_other_settings_or_blocks_never_replace_an_audit_and_the_latest_comes_last(record):
    fewer = bl.execute(bl.ablate(small_plan(1), ["blind_input"]), record=record.folder)
    first = bl.decode(record, **SPLITS)
    others = [bl.decode(record, **SPLITS, split_seed=1), bl.decode(fewer, **SPLITS)]
    for audit in (first, *others):
        bl.save_audit(audit, record)
    assert bl.load_audits(record) == [first, *others]
    bl.save_audit(first, record)
    assert bl.load_audits(record) == [*others, first]


@pytest.mark.parametrize(
    "plan", [small_plan(2, root_seed=1), small_plan(3), small_plan(2, count=9)]
)
def test_the_audit_of_another_run_is_not_stored(record, plan):
    before = files(record.folder)
    with pytest.raises(bl.DataError, match="was not decoded from"):
        bl.save_audit(bl.decode(bl.execute(plan), **SPLITS), record)
    assert files(record.folder) == before


def test_silence_does_not_make_the_audit_of_another_run_fit(tmp_path):
    def silent(root_seed, **where):
        composition = bl.CompositionSpec("esn", "delayed_cue", 4, input_gain=0)
        evaluation = bl.EvaluationSpec(3, 64, root_seed=root_seed)
        return bl.execute(bl.profile(composition, evaluation=evaluation), **where)

    with pytest.raises(bl.DataError, match="was not decoded from"):
        bl.save_audit(bl.decode(silent(1), **SPLITS), silent(0, record=tmp_path))


def test_a_result_in_memory_has_nowhere_to_store_an_audit():
    result = bl.execute(small_plan(1))
    with pytest.raises(bl.RecordError, match="only in memory"):
        bl.save_audit(bl.decode(result, **SPLITS), result)


def test_a_damaged_or_foreign_audit_is_named(record, tmp_path):
    path = bl.save_audit(bl.decode(record, **SPLITS), record)
    other = bl.execute(small_plan(1), record=tmp_path / "other")
    shutil.copytree(path.parent, other.folder / "audits")
    with pytest.raises(bl.RecordError, match=f"{path.name} belongs to another record"):
        bl.load_audits(other)
    reseal(
        path,
        lambda items: items[1]["null_correct"].update(
            shape=[2**40], packing="constant", data=[b"0"]
        ),
    )
    with pytest.raises(bl.RecordError, match=f"{path.name} is damaged: it claims more data"):
        bl.load_audits(record)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(bl.RecordError, match=f"{path.name} is damaged: its checksum"):
        bl.load_audits(record)
