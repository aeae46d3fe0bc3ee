import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_components import Centring

import brainlesslab as bl
from brainlesslab.protocol.stored import stored_form


def plan_of(task, warmup, controller="network"):
    target = bl.Target(bl.CompositionSpec("falandays", task, 30), controller)
    return bl.profile(target, evaluation=bl.EvaluationSpec(1, 3, warmup=warmup))


def block_of(kind, ticks, warmup, controller="network"):
    plan = plan_of(bl.TaskSpec(kind, {"ticks": ticks}), warmup, controller)
    return bl.execute(plan, bl.ExecutionSpec("trajectory")).block(0)


@given(st.integers(0, 59))
def test_tracking_scores_the_ticks_after_the_warmup_and_runs_the_same(warmup):
    block, whole = block_of("tracking", 60, warmup), block_of("tracking", 60, 0)
    np.testing.assert_array_equal(block.traces["activity"], whole.traces["activity"])
    cosines = np.cos(np.radians(whole.traces["stimulus"] - whole.traces["heading"]))
    np.testing.assert_allclose(block.columns["native_score"], cosines[:, warmup:].mean(axis=1))
    random = block_of("tracking", 60, warmup, "random")
    np.testing.assert_array_equal(block.columns["chance"], random.columns["native_score"])


@pytest.mark.parametrize("warmup", [175, 176, 199, 200, 1000])  # around the first hit and miss
def test_pong_counts_what_a_trial_as_short_as_the_warmup_does_not(warmup):
    block, whole = block_of("pong", 2000, warmup), block_of("pong", 2000, 0)
    early = block_of("pong", warmup, 0)
    np.testing.assert_array_equal(block.traces["ball_y"], whole.traces["ball_y"])
    hits, misses = (whole.variables[name] - early.variables[name] for name in ("hits", "misses"))
    np.testing.assert_array_equal(block.variables["misses"], misses)
    np.testing.assert_allclose(block.columns["native_score"], hits / (hits + misses))


def test_a_warmup_that_ends_before_the_scored_ticks_leaves_wall_as_it_is():
    scores = [block_of("wall", 300, warmup).columns["native_score"] for warmup in (0, 100)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("task", "warmup", "allowed"),
    [
        ("tracking", 2000, "at most 1,999"),
        ("pong", 7200, "at most 7,199"),
        ("wall", 801, "at most 800"),
        ("reversal_adaptation", 1, "no"),
        ("delayed_cue", 1, "no"),
        (Centring, 1, "no"),
    ],
)
def test_a_warmup_that_the_score_could_not_honour_is_refused(task, warmup, allowed):
    with pytest.raises(bl.SpecError, match=f"warmup is {warmup:,}.* can leave {allowed} ticks"):
        bl.resolve(plan_of(task, warmup))


def test_a_record_keeps_its_warmup_and_does_not_resume_with_another(tmp_path):
    task = bl.TaskSpec("tracking", {"ticks": 20})
    assert "warmup" not in stored_form(plan_of(task, 0))["evaluation"]
    bl.execute(plan_of(task, 5), record=tmp_path / "record")
    assert bl.open_record(tmp_path / "record").plan == plan_of(task, 5)
    with pytest.raises(bl.RecordError, match="warmup is 5 there and 0 here"):
        bl.execute(plan_of(task, 0), record=tmp_path / "record")
