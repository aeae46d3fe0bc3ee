"""A task and a verb from outside the package go through execute, records and decode."""

import attrs
import numpy as np
import pytest
from own_components import Brighter
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import brainlesslab as bl

NODE = bl.NodeSpec("esn", {"noise_sd": 0.01})
EVERY_TICK = bl.ExecutionSpec("trajectory")


@attrs.frozen(kw_only=True)
class Glimpse(Brighter):
    kind = "glimpse"
    point_names = ("early", *Brighter.point_names)

    def trials(self, uniforms):
        return super().trials(uniforms).with_point("early", tick=4, ticks=2)


@attrs.frozen(kw_only=True)
class Lopsided(Brighter):
    kind = "lopsided"

    def trials(self, uniforms):
        return attrs.evolve(super().trials(uniforms), labels=np.where(uniforms[:, 0] < 0.9, 1, 2))


@attrs.frozen
class Dim(bl.Verb):
    kind = "dim"
    by: float = 0.5

    def inputs(self, routing, drawn):
        return routing._replace(gain=routing.gain * self.by)


def plan_of(task, blocks=2, gain=1.0, **target):
    composition = bl.CompositionSpec(NODE, task, 16, gain)
    return bl.compare(
        {"mine": bl.Target(composition, **target)}, evaluation=bl.EvaluationSpec(blocks)
    )


def test_a_fourth_point_is_recorded_stored_and_decoded(tmp_path):
    ticks = bl.execute(plan_of(Glimpse), EVERY_TICK).trajectory(0)
    bl.execute(plan_of(Glimpse), record=tmp_path / "record")
    record = bl.open_record(tmp_path / "record")
    np.testing.assert_allclose(record.dataset("early", 0).features, ticks[:, 2:4].mean(axis=1))
    audit = bl.decode(record, permutations=20)
    assert audit.settings.points == ("early", "cue_end", "delay_end", "response")
    assert min(each.accuracy for each in audit if each.point == "early") > 0.9
    bl.save_audit(audit, record)
    assert bl.load_audits(record)[0].to_frame().equals(audit.to_frame())
    assert "early" in bl.write_report(record).read_text()
    assert {event.point for event in record.events[:4]} == set(Glimpse.point_names)


def test_a_new_verb_is_one_class(tmp_path):
    plan = plan_of("delayed_cue", interventions=[bl.Intervention(Dim(by=0.25))])
    bl.execute(plan, record=tmp_path / "record")
    record, same = (
        bl.open_record(tmp_path / "record"),
        bl.execute(plan_of("delayed_cue", gain=0.25)),
    )
    assert (record.dataset("response", 0).features == same.dataset("response", 0).features).all()
    found, expected = (bl.decode(each, permutations=0) for each in (record, same))
    assert [each.accuracy for each in found] == [each.accuracy for each in expected]


def test_native_chance_is_the_tasks_own():
    chances = [bl.execute(plan_of(task)).summary().chance[0] for task in (Lopsided, Brighter)]
    assert chances == [pytest.approx(0.9, abs=0.03), 0.5]


def test_an_audit_and_a_time_course_share_one_interval():
    result = bl.execute(plan_of("evidence_accumulation", 8, controller="first"), EVERY_TICK)
    audit = bl.decode(result, points=["cue_end"], permutations=0)
    course = bl.decode_over_time(result, permutations=0, generalise=False).to_frame()
    tick = (
        result.plan.targets["mine"]
        .task.trials(np.zeros((1, result.plan.targets["mine"].task.draws)))
        .cue_end[0]
    )
    [row], expected = course[course.tick == tick].itertuples(), audit.summary()
    assert (row.low, row.high) == pytest.approx((expected.low[0], expected.high[0]))


def test_a_variable_with_three_classes_is_audited_as_scikit_learn_would():
    result = bl.execute(plan_of(bl.TaskSpec("delayed_cue", {"delays": [0, 1, 3]})))
    found = bl.decode(result, label="delay", points=["delay_end"], lambdas=[1], permutations=9)[0]
    dataset = result.dataset("delay_end", 0, label="delay")
    model = make_pipeline(StandardScaler(), RidgeClassifier(1))
    model.fit(dataset.features[found.fit_trial_ids], dataset.labels[found.fit_trial_ids])
    assert (
        found.fitted.predictions == model.predict(dataset.features[found.evaluation_trial_ids])
    ).all()
    assert found.classes == (0, 1, 3)
    assert found.null_accuracies.mean() == pytest.approx(1 / 3, abs=0.05)
