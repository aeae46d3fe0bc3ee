"""Many classes, quantities and angles, from the fit to the stored audit."""

import attrs
import numpy as np
import pytest
from builders import SMALL, by_hand
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.linear_model import Ridge

import brainlesslab as bl
from brainlesslab.audit.swaps import swap_sentences
from brainlesslab.tasks.probe.task import ProbeTask

SIZES = {"fit_trials": 160, "validation_trials": 80, "evaluation_trials": 160}
LAMBDAS = (0.01, 1.0, 100.0, 1000.0)
DRAWS = {
    "3 classes": ("classes", lambda rng, n: rng.integers(1, 4, n)),
    "8 classes": ("classes", lambda rng, n: rng.integers(1, 9, n)),
    "unequal classes": ("classes", lambda rng, n: rng.choice([1, 2, 3], n, p=[0.6, 0.25, 0.15])),
    "quantity": ("continuous", lambda rng, n: 50 + rng.gamma(2, 3, n)),
    "angle": ("circular", lambda rng, n: rng.uniform(-np.pi, np.pi, n)),
    "bunched angle": ("circular", lambda rng, n: rng.vonmises(3, 1.5, n)),
}


def targets_of(kind, labels):
    if kind == "classes":
        return np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)
    return np.c_[np.cos(labels), np.sin(labels)] if kind == "circular" else labels[:, None]


def tuned(name, width=40, seed=0):
    (kind, draw), rng = DRAWS[name], np.random.default_rng(seed)
    labels = draw(rng, 400)
    code = targets_of(kind, labels)
    signal = (code / code.std(axis=0)) @ rng.normal(size=(code.shape[1], width))
    return kind, 0.2 * signal + rng.normal(size=(400, width)), labels


def decode_one(kind, x, labels, **settings):
    settings = {"points": ["response"], "permutations": 0, "lambdas": LAMBDAS} | SIZES | settings
    return bl.decode(*by_hand({"response": x}, labels), kind=kind, **settings)[0]


def scikit_learn(kind, x, labels, fit, validation, evaluation):
    """The penalty, predictions, score and chance, from a Ridge for each penalty."""
    z, targets = (x - x[fit].mean(axis=0)) / x[fit].std(axis=0), targets_of(kind, labels)

    def answer(scores):
        if kind == "classes":
            return np.unique(labels)[scores.argmax(axis=1)]
        return np.arctan2(scores[:, 1], scores[:, 0]) if kind == "circular" else scores[:, 0]

    def score(answers, rows):
        truth = labels[rows]
        if kind == "continuous":
            return 1 - ((answers - truth) ** 2).sum() / ((labels[fit].mean() - truth) ** 2).sum()
        return np.cos(answers - truth).mean() if kind == "circular" else (answers == truth).mean()

    def predicted(alpha, rows):
        model = Ridge(alpha, solver="svd").fit(z[fit], targets[fit])
        return answer(model.predict(z[rows]).reshape(len(rows), -1))

    best = max(LAMBDAS, key=lambda alpha: score(predicted(alpha, validation), validation))
    constant = answer(targets[fit].mean(axis=0, keepdims=True))
    answers = predicted(best, evaluation)
    return best, answers, score(answers, evaluation), score(constant, evaluation)


@pytest.mark.parametrize("width", [40, 300])
@pytest.mark.parametrize("name", DRAWS)
def test_the_fit_equals_an_explicit_scikit_learn_loop(name, width):
    kind, x, labels = tuned(name, width)
    result = decode_one(kind, x, labels)
    rows = result.fit_trial_ids, result.validation_trial_ids, result.evaluation_trial_ids
    penalty, answers, score, chance = scikit_learn(kind, x, labels, *rows)
    assert result.fitted.regularisation == penalty
    errors = result.fitted.predictions - answers
    np.testing.assert_allclose(np.sin(errors / 2) if kind == "circular" else errors, 0, atol=1e-7)
    assert (result.score, result.chance) == pytest.approx((score, chance), abs=1e-9)
    assert result.score > result.chance + 0.1
    assert result.accuracy == (result.score if kind == "classes" else None)


@pytest.mark.parametrize("name", DRAWS)
def test_one_test_in_twenty_passes_on_noise(name):
    (kind, draw), rng = DRAWS[name], np.random.default_rng(1)
    noise = {f"point {k}": rng.normal(size=(200, 30)) for k in range(80)}
    settings = {"points": list(noise), "permutations": 39, "splits": "proportional"}
    audit = bl.decode(*by_hand(noise, draw(rng, 200)), kind=kind, lambdas=[0.01, 1], **settings)
    p_values = np.array([result.p_value for result in audit])
    assert (p_values <= 0.05).sum() <= binom.ppf(0.99, 80, 0.05)
    assert 0.42 < p_values.mean() < 0.66  # tied accuracies count against the result


@given(st.floats(-9, 9))
def test_rotating_every_angle_changes_no_score(turn):
    kind, x, angles = tuned("bunched angle", 6)
    before, after = (
        decode_one(kind, x[:80], each[:80], permutations=9, **SMALL)
        for each in (angles, angles + turn)
    )
    for name in ("score", "chance", "null_scores", "permutation_scores"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-9)


@attrs.frozen(kw_only=True)
class Weigh(ProbeTask):
    """Report a weight, which is shown beside an angle and a colour that do not matter."""

    kind = "weigh"
    label_kind = "continuous"
    variable_kinds = {"tilt": "circular"}  # noqa: RUF012
    channel_names = ("weight", "cos", "sin", "go")
    draws = 3
    horizon = 10

    def trials(self, uniforms):
        weight, tilt = uniforms[:, 0], 2 * np.pi * uniforms[:, 1]
        stimuli = self.blank(len(uniforms)).astype(float)
        stimuli[:, :2, :3] = np.c_[weight, np.cos(tilt), np.sin(tilt)][:, None]
        colour = (3 * uniforms[:, 2]).astype(int)
        return self.with_go(stimuli, 70 + 10 * weight, 2, 2, tilt=tilt, colour=colour)


def plan_of(task, blocks=2, trials=160, **named):
    composition = bl.CompositionSpec("esn", task, 30, **named)
    return bl.ablate(composition, ["blind_input"], evaluation=bl.EvaluationSpec(blocks, trials))


def direction(**options):
    return bl.TaskSpec("delayed_direction", {"delays": [1], "cue_ticks": 3} | options)


QUICK = {"splits": "proportional", "permutations": 30}


@pytest.mark.parametrize(
    ("task", "metric", "chance"),
    [
        (direction(directions=3), "accuracy", 1 / 3),
        (direction(directions=0), "cosine", 0),
        (Weigh(), "r2", 0),
    ],
)
def test_each_kind_is_answered_audited_contrasted_and_stored(task, metric, chance, tmp_path):
    record = bl.execute(plan_of(task), record=tmp_path / "run")
    seeing, blind = record.tables()[0].rows()
    assert seeing["score"] > 0.9
    assert seeing["chance"] == pytest.approx(chance)
    assert blind["low"] <= blind["score"] <= min(blind["high"], chance + 0.12)

    audit = bl.decode(record, **QUICK)
    summary = audit.summary().set_index(["target_id", "point"])
    assert set(summary.metric) == {metric}
    assert summary.score["baseline"].min() > 0.9
    assert summary.low["baseline"].max() < summary.score["baseline"].min()
    found = {(each.target_id, each.kind) for each in audit.findings()}
    assert ("baseline", "decodable") in found
    assert not found & {("blind_input", "decodable"), ("blind_input", "leak"), ("baseline", "leak")}
    difference = audit.contrast("blind_input", "baseline").difference
    np.testing.assert_allclose(difference, summary.score["blind_input"] - summary.score["baseline"])

    course = bl.decode_over_time(record, "baseline", **QUICK)
    at_cue_end = [r.score for r in audit if (r.target_id, r.point) == ("baseline", "cue_end")]
    tick = record.block(0).columns["cue_end"][0] - 1
    np.testing.assert_allclose(course.score[:, tick], at_cue_end, atol=1e-9)
    np.testing.assert_allclose(course.generalisation[:, tick, tick], at_cue_end, atol=1e-9)

    bl.save_audit(audit, record)
    bl.save_audit(course, record)
    assert bl.load_audits(record.folder) == [audit]
    [stored] = bl.load_time_courses(record.folder)
    assert (stored.metric, stored.score.tolist()) == (metric, course.score.tolist())


def test_copied_events_keep_their_kind():
    result = bl.execute(plan_of(direction(directions=0), 1))
    copied = bl.decode(list(result.events), list(result.probe_trials), **QUICK)
    assert copied.to_frame().equals(bl.decode(result, **QUICK).to_frame())


def test_a_swap_is_not_said_to_be_followed_by_a_quantity():
    composition = bl.CompositionSpec("esn", Weigh(), 30)
    swap = bl.Intervention("swap", "delay_end", signal="activity")
    result = bl.execute(bl.ablate(composition, [swap], evaluation=bl.EvaluationSpec(8, 80)))
    assert result.summary().score.tolist() == pytest.approx([1, -1], abs=0.2)
    [sentence] = swap_sentences(result)
    assert sentence.startswith('Swapping activity lowers the score in "swap activity@delay_end" (-')


def test_eight_directions_can_be_seen_to_follow_a_swap():
    swap = bl.Intervention("swap", "delay_end", signal="activity")
    composition = bl.CompositionSpec("esn", direction(), 30)
    result = bl.execute(bl.ablate(composition, [swap], evaluation=bl.EvaluationSpec(8, 80)))
    assert swap_sentences(result)[0].startswith("The answer follows the swapped activity")


def test_scores_in_different_units_are_named_and_never_subtracted():
    composition = bl.CompositionSpec("esn", direction(), 30)
    plan = bl.sweep(composition, {"directions": [2, 0]}, evaluation=bl.EvaluationSpec(2, 20))
    result = bl.execute(plan)
    assert result.summary().metric.tolist() == ["accuracy", "cosine"]
    assert result.summary().score.min() > 0.99
    with pytest.raises(bl.SpecError, match="different units"):
        result.contrast(*plan.targets)


def test_fixed_pools_cannot_be_asked_of_a_task_that_needs_training():
    with pytest.raises(bl.SpecError, match="fixed pools cannot answer"):
        bl.sweep(bl.CompositionSpec("esn", direction()), {"readout.trials": [0, 100]})


def test_any_variable_can_be_the_label():
    result = bl.execute(plan_of(Weigh(), 1))
    tilt, colour = (
        bl.decode(result, label=name, targets=["baseline"], **QUICK)[0]
        for name in ("tilt", "colour")
    )
    assert (tilt.metric, tilt.native_score, tilt.ceiling) == ("cosine", None, None)
    assert tilt.score > 0.9
    assert (colour.metric, colour.classes) == ("accuracy", (0, 1, 2))
    assert colour.p_value > 0.05


def test_a_split_that_lacks_a_class_names_it():
    labels = np.r_[np.resize([1, 2], 79), 3]
    with pytest.raises(bl.DataError, match='trials of block 0 of "mine" have no label 3'):
        decode_one("classes", np.eye(80), labels, **SMALL)


@pytest.mark.parametrize("kind", ["classes", "continuous", "circular"])
def test_a_constant_label_is_refused(kind):
    with pytest.raises(bl.DataError, match="all have the label 2"):
        decode_one(kind, np.eye(80), np.full(80, 2), **SMALL)


def test_every_blocks_training_trials_are_checked_before_any_is_run():
    def resolved(blocks):
        return bl.resolve(plan_of(direction(), blocks, readout=bl.TrainedReadout(48)))

    resolved(1)
    with pytest.raises(bl.DataError, match=r"block [1-9]\d*: the 32 trials .* have no label"):
        resolved(100)
