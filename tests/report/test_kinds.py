"""Figures and reports for many classes, quantities and angles."""

import functools
import math

import numpy as np
import pytest
from builders import SMALL
from sklearn.metrics import confusion_matrix

import brainlesslab as bl
from brainlesslab.report import figures
from brainlesslab.report.methods import methods

ANGLES, CLASSES = "directions=0", "directions=3"


@functools.cache
def run(seed=0):
    task = bl.TaskSpec("delayed_direction", {"delays": [2], "cue_ticks": 2, "response_ticks": 2})
    network = bl.CompositionSpec(bl.NodeSpec("esn", {"noise_sd": 0.2}), task, 20)
    evaluation = bl.EvaluationSpec(2, 80, root_seed=seed)
    plan = bl.sweep(network, {"task.directions": [0, 3]}, evaluation=evaluation)
    return bl.execute(plan, bl.ExecutionSpec("trajectory"))


@functools.cache
def audit(**options):
    return bl.decode(run(), permutations=20, **SMALL, **options)


def held_out(audit, target_id):
    blocks, label = audit.blocks(target_id, "delay_end"), audit.settings.label
    truth = [
        run()
        .dataset("delay_end", each.block_id, target_id, label)
        .labels[each.evaluation_trial_ids]
        for each in blocks
    ]
    return np.concatenate(truth), np.concatenate([each.fitted.predictions for each in blocks])


def test_errors_are_those_of_every_blocks_evaluation_trials():
    shares = audit().plot_errors(run(), CLASSES).images[0].get_array()
    np.testing.assert_allclose(
        shares, confusion_matrix(*held_out(audit(), CLASSES), normalize="true")
    )
    truth, predicted = held_out(audit(), ANGLES)
    errors = np.angle(np.exp(1j * (predicted - truth)))
    dots = audit().plot_errors(run(), ANGLES).lines[0].get_data()
    np.testing.assert_allclose(np.radians(dots), [truth, errors])
    linear = audit(label="angle", kind="continuous")
    dots = linear.plot_errors(run(), ANGLES).lines[0].get_data()
    np.testing.assert_allclose(dots, held_out(linear, ANGLES))


@pytest.mark.parametrize("target_id", [ANGLES, CLASSES])
def test_errors_against_another_runs_labels_are_refused(target_id):
    with pytest.raises(bl.DataError, match="not decoded from this result"):
        audit().plot_errors(run(seed=1), target_id)


def test_unlike_metrics_are_named_and_never_joined():
    names = [f"{ANGLES} (mean cosine)", f"{CLASSES} (accuracy)"]
    for ax in (audit().plot("delay_end"), run().plot()):
        assert [text.get_text() for text in ax.get_yticklabels()] == names
    ax = audit().plot_curve(run().plan)
    curves = {line.get_label(): list(line.get_xdata()) for line in ax.lines}
    assert (curves["(mean cosine)"], curves["(accuracy)"]) == ([0], [3])
    assert ax.get_ylabel() == "score at delay_end"


def test_a_null_of_cosines_is_drawn_where_it_lies():
    ax, null = audit().plot_nulls(ANGLES), audit().blocks(ANGLES, "cue_end")[0].null_scores
    edges = ax.collections[0].get_segments()[0][:, 0]
    assert ax.get_xlim()[0] <= edges[0] <= null.min() < edges[1] + 1 / 32
    assert edges[-1] - 1 / 32 <= null.max() <= edges[-1]
    assert ax.get_xlabel() == "mean cosine"


def test_a_time_course_of_angles_has_room_below_zero():
    course = bl.decode_over_time(run(), ANGLES, permutations=0, generalise=True, **SMALL)
    assert course.plot().get_ylim()[0] < course.chance
    assert course.plot_generalisation().images[0].get_clim() == (-1, 1)


def test_a_graded_stimulus_is_drawn_in_shades():
    image = run().plot_trial(target_id=ANGLES).images[0]
    cue, angle = image.get_array()[:-1, 0], run().dataset("cue_end", 0, ANGLES).labels[0]
    expected = np.exp(2 * (np.cos(angle - np.arange(8) * math.tau / 8) - 1))
    np.testing.assert_allclose(cue, expected, rtol=1e-5)
    assert len(np.unique(image.to_rgba(cue), axis=0)) > 4


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            {"targets": (CLASSES,)},
            ["confusion matrix", "Accuracy at", "highest won"],
            "against angle",
        ),
        ({"targets": (ANGLES,)}, ["error against angle", "mean direction"], "ccurac"),
        ({"label": "angle", "kind": "continuous"}, ["against truth", "straight line"], "ccurac"),
    ],
)
def test_the_report_speaks_of_the_kind_that_was_decoded(options, said, unsaid, monkeypatch):
    monkeypatch.setattr(figures, "drawn", lambda caption, _: figures.Figure(caption, ""))
    result, own = run(), audit(**options)
    shown = [*figures.summary_figures(result, own), *figures.sections(result, own, [])]
    text = str(shown) + methods(result, own, "1", contrasts=True, courses=False)
    assert [phrase for phrase in said if phrase not in text] == []
    assert unsaid not in text
