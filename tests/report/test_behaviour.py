import attrs
import numpy as np
import pytest
from own_components import Centring

import brainlesslab as bl
from brainlesslab.report.closed_loop import plot_behaviour


def result_of(task, name="baseline", trials=2):
    targets = {name: bl.CompositionSpec("esn", task, 20)}
    plan = bl.compare(targets, evaluation=bl.EvaluationSpec(1, trials))
    return bl.execute(plan, bl.ExecutionSpec("trajectory"))


@pytest.mark.parametrize(
    ("task", "line", "course"),
    [
        ("tracking", "heading", "heading"),
        ("pong", "paddle", "paddle"),
        ("reversal_adaptation", "answered", "rule_followed"),
        (Centring, "position", "position"),
    ],
)
def test_the_figure_shows_the_recorded_first_trial(task, line, course):
    result = result_of(task, r"$\unknown$")
    ax = plot_behaviour(result)
    lines = {each.get_label(): each.get_ydata() for each in ax.lines}
    drawn, block = ~np.isnan(lines[line]), result.block(0)
    assert drawn.mean() > 0.95
    np.testing.assert_array_equal(lines[line][drawn], block.traces[course][0, drawn])
    assert f"score {block.columns['native_score'][0]:.2f}" in ax.get_title()
    assert ax.get_title().startswith(r"\$")
    if task == "pong":
        assert len(lines["hit"]) == block.variables["hits"][0]


def test_a_task_without_courses_is_drawn_as_its_score_beside_chance():
    @attrs.frozen
    class Bare(Centring):
        def play(self, uniforms, respond):
            return {"score": Centring.play(self, uniforms, respond)["score"]}

    result = result_of(Bare)
    expected = [result.block(0).columns[name][0] for name in ("chance", "native_score")]
    assert [bar.get_width() for bar in plot_behaviour(result).patches] == expected


def test_a_probe_task_has_no_behaviour_to_draw():
    with pytest.raises(bl.DataError, match="delayed_cue is a probe task"):
        plot_behaviour(result_of("delayed_cue"))


def test_a_warmup_reaches_the_figure_and_the_methods(tmp_path):
    composition = bl.CompositionSpec("esn", bl.TaskSpec("tracking", {"ticks": 60}), 20)
    result = bl.execute(bl.profile(composition, evaluation=bl.EvaluationSpec(1, 1, warmup=30)))
    assert plot_behaviour(result) is not None
    bl.write_report(result, tmp_path / "report.html")
    assert "first 30 ticks of each trial" in (tmp_path / "report.html").read_text()
