import base64
import html
import re

import numpy as np
import pytest
from builders import SMALL, composition, make_plan

import brainlesslab as bl

SETTINGS = SMALL | {"permutations": 30}


def report(plan, path, recording="probe_events"):
    result = bl.execute(plan, bl.ExecutionSpec(recording))
    audit = None if recording == "summary" else bl.decode(result, **SETTINGS)
    return bl.write_report(result, path / "report.html", audit=audit).read_text()


def test_a_report_is_self_contained_and_says_what_was_run(tmp_path):
    plan = make_plan(node={"noise_sd": 0.03}, blocks=2, development_trials=7, root_seed=41)
    page = report(plan, tmp_path, "trajectory")
    headings = [
        "Findings",
        "Summary",
        "Over time",
        "Example trials",
        "Which units",
        "Nulls",
        "Methods",
        "Protocol",
    ]
    assert re.findall("<h2>(.*)</h2>", page) == headings
    assert [source[:10] for source in re.findall('(?:src|href)="(.*?)"', page)] == [
        "data:image"
    ] * 6
    for fact in (
        "noise_sd 0.03",
        "30 units",
        "7 unrecorded trials",
        "root seed 41",
        "30 shuffles",
        "32 for fitting",
    ):
        assert fact in page
    (tmp_path / "again.toml").write_text(
        html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])
    )
    again = bl.read_protocol(tmp_path / "again.toml")
    assert (again.plan, again.decoder.permutations, again.execution.recording) == (
        plan,
        30,
        "trajectory",
    )


def test_target_names_stay_text(tmp_path):
    names = ["<script>alert(1)</script>", r"=1+1 $\bad{$"]
    plan = bl.compare(dict.fromkeys(names, composition()), evaluation=bl.EvaluationSpec(2, 80))
    page = report(plan, tmp_path)
    images = [base64.b64decode(data).decode() for data in re.findall('base64,(.*?)"', page)]
    assert not any("<script" in text for text in [page, *images])
    assert "&lt;script&gt;alert(1)" in page
    assert "Differences in accuracy" in page
    assert names[1] in images[0]


def test_a_run_without_activity_reports_native_scores_only(tmp_path):
    plan = bl.sweep(composition(), {"count": [5, 9]}, evaluation=bl.EvaluationSpec(2, 5))
    page = report(plan, tmp_path, "summary")
    assert ("Native score by count" in page, "ridge" in page) == (True, False)


def test_an_audit_of_another_run_is_refused(tmp_path):
    other = bl.decode(bl.execute(make_plan(blocks=2)), **SETTINGS)
    with pytest.raises(bl.DataError, match="not of this result"):
        bl.write_report(bl.execute(make_plan()), tmp_path / "report.html", audit=other)


def line(ax, name):
    return next(each for each in ax.lines if each.get_label() == name)


def test_plots_draw_the_audits_own_numbers_on_labelled_axes():
    plan = bl.sweep(
        composition(node={"noise_sd": 0.05}),
        {"task.delays": [[4], [0]]},
        evaluation=bl.EvaluationSpec(3, 80),
    )
    result = bl.execute(plan, bl.ExecutionSpec("trajectory"))
    audit = bl.decode(result, **SETTINGS)
    rows = audit.summary().query("point == 'delay_end'")
    curve, dots = audit.plot_curve(plan), audit.plot("delay_end")
    np.testing.assert_allclose(
        line(curve, "mean, 95%").get_xydata(), np.c_[[0, 4], rows.accuracy[::-1]]
    )
    assert line(dots, "block").get_xdata().tolist() == [
        r.accuracy for r in audit if r.point == "delay_end"
    ]
    assert line(dots, "native").get_xdata().tolist() == rows.native_accuracy.tolist()
    nulls = audit.plot_nulls("delays=0")
    assert len(nulls.collections[0].get_paths()) == len(line(nulls, "observed").get_xdata()) == 9
    course = bl.decode_over_time(result, "delays=0", **SETTINGS)
    matrix = course.plot_generalisation()
    np.testing.assert_array_equal(matrix.images[0].get_array(), course.generalisation.mean(axis=0))
    replayed = bl.execute(plan).plot_trial(3, 1, "delays=4")
    np.testing.assert_array_equal(
        replayed.images[1].get_array().T, result.trajectory(1, "delays=4")[3]
    )
    drawn = [
        curve,
        dots,
        nulls,
        matrix,
        replayed,
        course.plot(),
        audit[0].plot(),
        result.plot(),
        result.plot_curve(),
    ]
    assert all(ax.get_xlabel() for ax in drawn)


def test_an_audit_of_a_run_with_the_same_names_is_refused(tmp_path):
    visible = bl.decode(bl.execute(make_plan()), **SETTINGS)
    hidden = bl.execute(make_plan(options={"cue_mode": "hidden"}))
    with pytest.raises(bl.DataError, match="was not decoded from"):
        bl.write_report(hidden, tmp_path / "report.html", audit=visible)


def test_the_example_trial_shows_the_input_as_received():
    ax = bl.execute(make_plan(interventions=[bl.Intervention("blind_input", 3)])).plot_trial()
    assert np.flatnonzero(ax.images[0].get_array().any(axis=0)).tolist() == [0, 1, 2]
