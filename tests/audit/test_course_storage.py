import attrs
import numpy as np
import pytest
from recorded import SPLITS, files, reseal, small_plan

import brainlesslab as bl
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.study import audits

SPEC = DecoderSpec(**SPLITS)
TASK = bl.TaskSpec("delayed_cue", {"cue_ticks": 2, "delays": [1, 3], "response_ticks": 2})


@pytest.fixture
def record(tmp_path):
    return bl.execute(small_plan(2, task=TASK), record=tmp_path / "record")


def assert_same(course, other):
    np.testing.assert_equal(*(attrs.asdict(each, recurse=False) for each in (course, other)))
    assert repr(course) == repr(other)


def test_courses_load_back_equal_and_replace_only_their_like(record):
    choices = [
        {"signal": "thresholds", "align": "response"},
        {"generalise": "mean", "label": "delay"},
        {"generalise": False, "permutations": 0},
    ]
    courses = [bl.decode_over_time(record, **SPLITS | each) for each in choices]
    for course in [*courses, courses[0]]:
        bl.save_audit(course, record.folder)
    for loaded, made in zip(bl.load_time_courses(record), courses[1:] + courses[:1], strict=True):
        assert_same(loaded, made)
    assert bl.load_audits(record) == []
    listed = bl.inspect_record(record).time_courses.columns
    assert listed["signal"] == ["activity", "activity", "thresholds"]


def test_a_course_of_another_run_is_refused(record):
    for other in (small_plan(2, root_seed=1, task=TASK), small_plan(3, task=TASK)):
        with pytest.raises(bl.DataError, match="was not decoded from"):
            bl.save_audit(bl.decode_over_time(bl.execute(other), **SPLITS), record)
    assert bl.load_time_courses(record) == []


def test_a_stored_course_is_reused_only_for_the_same_question(record, monkeypatch):
    made = []

    def counted(*arguments, **settings):
        made.append(1)
        return bl.decode_over_time(*arguments, **settings)

    monkeypatch.setattr(audits, "decode_over_time", counted)
    first, before = audits.course_of(record, SPEC, generalise="mean"), files(record.folder)
    assert_same(audits.course_of(record, SPEC, generalise="mean"), first)
    plain = bl.decode_over_time(record, generalise=False, **SPLITS)
    assert_same(audits.course_of(record, attrs.evolve(SPEC, signals=["weights"])), plain)
    audits.course_of(record, SPEC, signal="weights", store=False)
    assert (len(made), files(record.folder)) == (2, before)
    for other in ({"signal": "weights"}, {"align": "response"}, {"generalise": True}):
        audits.course_of(record, SPEC, **other)
    audits.course_of(record, attrs.evolve(SPEC, split_seed=1))
    audits.course_of(bl.execute(small_plan(3, task=TASK), record=record.folder), SPEC)
    assert len(made) == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "is damaged"),
        (lambda items: items[0].update(time_course_version=2), "time course version 2"),
        (lambda items: items[0].update(record_id="0"), "another record"),
        (lambda items: items[0].update(blocks=3), "its blocks and ticks"),
        (lambda items: items[1].pop("score"), "is damaged"),
    ],
)
def test_a_damaged_course_is_named_and_made_again(record, change, message):
    course = audits.course_of(record, SPEC)
    [path] = record.folder.glob("time_courses/*.msgpack")
    if change:
        reseal(path, change)
    else:
        path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(bl.RecordError, match=message):
        bl.load_time_courses(record)
    assert path.name in bl.inspect_record(record).problems[0]
    assert_same(audits.course_of(record, SPEC), course)
    assert not bl.inspect_record(record).problems
