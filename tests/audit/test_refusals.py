import attrs
import numpy as np
import pandas as pd
import pytest
from builders import SMALL, by_hand, coins, make_plan

import brainlesslab as bl

TRIAL = 'trial 5 in block 0 of "mine"'


@pytest.fixture
def given():
    return by_hand(np.random.default_rng(0).normal(size=(80, 3)), coins(80))


def refused(events, trials, **settings):
    with pytest.raises(bl.DataError) as refusal:
        bl.decode(events, trials, **SMALL | settings)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features": [0, np.nan, 0]}, "must be finite"),
        ({"features": [0, 0, np.inf]}, "must be finite"),
        ({"features": [0, 0]}, "but 3 feature_ids"),
        ({"feature_ids": [0, 2, 1]}, "feature_ids"),
        ({"entity_id": "v2"}, "entity_id"),
        ({"label": 7}, "different labels"),
        ({"point": "cue_end"}, "two cue_end events"),
        ({"point": "other"}, "delay_end event is missing"),
        ({"task": "other"}, "task"),
    ],
)
def test_a_bad_event_is_refused_by_block_and_trial(given, change, cause):
    events, trials = given
    events[16] = attrs.evolve(events[16], **change)
    message = refused(events, trials)
    assert TRIAL in message
    assert cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"wiring_id": "other"}, "wiring_id"),
        ({"node_signature": "other"}, "node_signature"),
        ({"interface_signature": "other"}, "interface_signature"),
        ({"world_seed": 2}, "repeats the world_seed"),
        ({"native_score": float("nan")}, "incomplete"),
        ({"native_score": None}, "incomplete"),
        ({"reset": "none"}, "reset"),
        ({"construction_scope": "trial"}, "construction_scope"),
        ({"ceilings": {"response": 75}}, "ceiling"),
        ({"trial_id": 500}, "no ProbeTrial"),
    ],
)
def test_a_bad_trial_is_refused_by_block_and_trial(given, change, cause):
    events, trials = given
    trials[5] = attrs.evolve(trials[5], **change)
    message = refused(events, trials)
    assert TRIAL in message
    assert cause in message


def test_wrong_counts_duplicates_and_classes_are_refused(given):
    events, trials = given
    assert "79 trials, but the splits need 80 (32 + 16 + 32)" in refused(events[:-3], trials[:-1])
    assert "listed twice" in refused(events, [*trials, trials[5]])
    assert "no trials" in refused([], [])
    assert "must hold ProbeTrials" in refused(trials, events)
    x = np.zeros((80, 1))
    assert "at least two classes" in refused(*by_hand(x, np.ones(80, dtype=int)))


def test_a_world_seed_repeated_in_another_block_is_refused_but_not_in_another_target(given):
    def copied(**change):
        return [own + [attrs.evolve(item, **change) for item in own] for own in given]

    assert 'trial 0 in block 1 of "mine" repeats' in refused(*copied(block_id=1))
    assert len(bl.decode(*copied(target_id="other"), **SMALL)) == 6


@pytest.mark.parametrize("task", ["pong", "tracking", "reversal_adaptation"])
def test_closed_loop_tasks_are_refused_by_name(given, task):
    assert f"{task}, a closed-loop task" in refused(
        *([attrs.evolve(i, task=task) for i in own] for own in given)
    )


def test_a_run_that_cannot_be_decoded_says_why():
    def message(plan, **settings):
        result = bl.execute(plan)
        return refused(result.events, result.probe_trials, **settings)

    assert 'construction_scope "evaluation"' in message(make_plan(construction_scope="evaluation"))
    assert "Did you mean 'cue'" in message(make_plan(), label="cues")
    assert "Did you mean 'cue_end'" in message(make_plan(), points=["cueend"])
    assert "two classes" in message(make_plan(options={"delays": [1]}), label="delay")


@pytest.mark.parametrize("value", [None, float("nan"), pd.NA, pd.Timestamp(0), (1, 2)])
def test_a_label_that_is_not_a_number_or_text_is_refused(given, value):
    events, trials = given
    trials = [
        attrs.evolve(t, variables={"v": value if t.trial_id == 5 else t.trial_id % 2})
        for t in trials
    ]
    assert TRIAL in refused(events, trials, label="v")
    events[15] = attrs.evolve(events[15], label=value)
    assert TRIAL in refused(events, trials)


def test_blocks_of_a_target_must_share_their_two_classes():
    events, trials = [], []
    for block, names in enumerate(["ab", "bc"]):
        more = by_hand(np.zeros((80, 1)), coins(80), block)
        events += more[0]
        trials += [attrs.evolve(t, variables={"v": names[t.trial_id % 2]}) for t in more[1]]
    assert "different classes: ('a', 'b'), ('b', 'c')" in refused(events, trials, label="v")
