import random
import tracemalloc

import attrs
import numpy as np
import pytest
from builders import POINTS, SMALL, by_hand, coins, make_plan
from hypothesis import given
from hypothesis import strategies as st
from oracles import ridge_loop

import brainlesslab as bl
from brainlesslab.audit.fit import draw_rounds
from brainlesslab.audit.observed import split_block

ONE = {"points": ["response"], "permutations": 20}


def decode_one(x, labels, **settings):
    [result] = bl.decode(*by_hand({"response": x}, labels), **ONE | settings)
    return result


def ids(result):
    return result.fit_trial_ids, result.validation_trial_ids, result.evaluation_trial_ids


def data(shape, trials, seed=0):
    rng, labels = np.random.default_rng(seed), coins(trials, seed)
    x = {
        "tall": lambda: rng.normal(size=(trials, 20)),
        "wide": lambda: rng.normal(size=(trials, 500)),
        "low rank": lambda: rng.normal(size=(trials, 3)) @ rng.normal(size=(3, 60)),
        "spikes": lambda: np.tile(rng.random((trials, 15)) < 0.2, 2) * 1.0,
    }[shape]()
    x[:, :5] += 0.4 * labels[:, None]
    x[:, 7] = 14.62
    return x, labels


@pytest.mark.parametrize("shape", ["tall", "wide", "low rank", "spikes"])
@pytest.mark.parametrize("fit", [20, 500])
def test_the_fit_equals_an_explicit_scikit_learn_loop(shape, fit):
    x, labels = data(shape, fit + 100)
    result = decode_one(x, labels, fit_trials=fit, validation_trials=40, evaluation_trials=60)
    penalty, weights, intercept, accuracies, predictions = ridge_loop(x, labels, *ids(result))
    fitted, truth = result.fitted, labels[result.evaluation_trial_ids]
    assert (fitted.regularisation, fitted.validation_accuracies.tolist()) == (penalty, accuracies)
    np.testing.assert_allclose(fitted.weights, weights, atol=1e-7 * np.abs(weights).max())
    assert fitted.intercept == pytest.approx(intercept, abs=1e-9)
    np.testing.assert_array_equal(fitted.predictions, predictions)
    assert (fitted.centre[7], fitted.scale[7], fitted.weights[7]) == (14.62, 1, 0)
    assert result.accuracy == (predictions == truth).mean()
    assert result.balanced_accuracy == pytest.approx(
        np.mean([(predictions[truth == k] == k).mean() for k in (1, 2)])
    )
    scores = (
        x[result.evaluation_trial_ids] - fitted.centre
    ) / fitted.scale @ fitted.weights + fitted.intercept
    np.testing.assert_array_equal(np.where(scores >= -1e-9, 1, 2), fitted.predictions)


@pytest.mark.parametrize("two_patterns", [False, True])
def test_both_nulls_equal_the_loop_on_shuffled_labels(two_patterns):
    x, labels = data("tall", 80)
    x = x[labels] if two_patterns else x
    audit = bl.decode(*by_hand({"response": x}, labels), **ONE, **SMALL)
    result = audit[0]
    rounds = draw_rounds(split_block(labels, "mine", 0, audit.settings), 0, audit.settings, 7)
    for number in range(20):
        shuffled = 1 + rounds.labellings(np.array([1 + number]))[0, 0]
        for rows in ids(result):
            assert sorted(shuffled[rows]) == sorted(labels[rows])
        predictions, tested = ridge_loop(x, shuffled, *ids(result))[-1], result.evaluation_trial_ids
        assert result.permutation_accuracies[number] == (predictions == labels[tested]).mean()
        assert result.null_accuracies[number] == (predictions == shuffled[tested]).mean()
    assert result.p_value == (1 + (result.null_accuracies >= result.accuracy).sum()) / 21
    assert result.permutation_accuracy == result.permutation_accuracies.mean()


def test_evaluation_trials_never_reach_the_fit():
    x, labels = data("tall", 80)
    before = decode_one(x, labels, **SMALL)
    x[before.evaluation_trial_ids] *= -50
    labels[before.evaluation_trial_ids] = 3 - labels[before.evaluation_trial_ids]
    after = decode_one(x, labels, **SMALL).fitted
    assert attrs.evolve(after, predictions=before.fitted.predictions) == before.fitted


@given(
    st.sampled_from(["tall", "wide", "spikes"]),
    st.sampled_from([(1e-12, 0), (1, 1e6), (1e150, 0)]),
    st.integers(0, 50),
)
def test_units_and_offsets_change_no_prediction(shape, change, seed):
    x, labels = data(shape, 80, seed)
    plain, changed = (decode_one(each, labels, **SMALL) for each in (x, x * change[0] + change[1]))
    np.testing.assert_array_equal(plain.fitted.predictions, changed.fitted.predictions)


def test_ties_choose_the_smaller_penalty_in_any_order_and_a_zero_score_is_left():
    labels = coins(80)
    assert (
        decode_one(
            labels[:, None] * 1.0, labels, lambdas=[100, 1, 0.01], **SMALL
        ).fitted.regularisation
        == 0.01
    )
    split = ids(decode_one(np.ones((80, 2)), labels, **SMALL))
    labels[split[0]] = coins(32)
    constant = decode_one(np.full((80, 2), 0.1), labels, **SMALL)
    assert (constant.fitted.intercept, set(constant.fitted.predictions), constant.p_value) == (
        0,
        {1},
        1,
    )
    assert constant.accuracy == constant.constant_accuracy


def test_ninety_per_cent_on_a_ninety_ten_split_reads_as_chance():
    rng = np.random.default_rng(0)
    audit = bl.decode(*by_hand(rng.normal(size=(640, 5)), 1 + (rng.random(640) < 0.1)))
    row = audit.summary().iloc[0]
    assert row.accuracy == pytest.approx(row.chance, abs=0.01) == pytest.approx(0.9, abs=0.03)
    assert (row.significant_blocks, round(audit[0].balanced_accuracy, 1)) == (0, 0.5)


def test_on_pure_noise_five_per_cent_of_tests_pass_also_over_points():
    rng, events, trials = np.random.default_rng(0), [], []
    for block in range(300):
        more = by_hand(
            {point: rng.normal(size=(100, 3)) for point in POINTS}, coins(100, block), block
        )
        events, trials = events + more[0], trials + more[1]
    frame = bl.decode(
        events, trials, fit_trials=20, validation_trials=16, evaluation_trials=64, permutations=99
    ).to_frame()
    assert 0.025 < (frame.p_value <= 0.05).mean() < 0.06
    assert 0.015 < (frame.groupby("block_id").corrected_p_value.min() <= 0.05).mean() < 0.07
    assert frame.p_value.min() == 0.01


def test_a_perfect_decoder_of_two_patterns_gets_the_smallest_p_although_the_control_is_often_perfect():
    audit = bl.decode(bl.execute(make_plan(options={"delays": [32]}, count=32, trials=640)))
    cue_end = audit[0]
    assert (cue_end.accuracy, cue_end.p_value) == (1, 1 / 1001)
    assert (cue_end.distinct_patterns, cue_end.seen_fraction) == (2, 1)
    assert (cue_end.permutation_accuracies == 1).mean() > 0.1
    assert "smallest possible p is 0.001" in " ".join(repr(audit).split())


def test_results_loose_objects_and_any_order_give_the_same_audit():
    result = bl.execute(make_plan("delayed_xor", node={"noise_sd": 0.05}, blocks=2))
    events, trials = list(result.events), list(result.probe_trials)
    random.Random(0).shuffle(events)
    random.Random(0).shuffle(trials)
    for label in (None, "first_cue"):
        audit = bl.decode(result.events, result.probe_trials, label=label, **SMALL)
        assert audit == bl.decode(iter(events), iter(trials), label=label, threads=1, **SMALL)
    assert (audit[0].accuracy > 0.9, audit[0].ceiling_accuracy, audit[0].native_accuracy) == (
        True,
        None,
        None,
    )


def test_points_share_a_split_that_reference_scores_use_too():
    result = bl.execute(make_plan(node={"noise_sd": 0.05}, blocks=2))
    audit = bl.decode(result, **SMALL)
    assert sorted(np.concatenate(ids(audit[0]))) == list(range(80))
    assert [tuple(each.fit_trial_ids) == tuple(audit[0].fit_trial_ids) for each in audit] == [
        True
    ] * 3 + [False] * 3
    fit, _, tested = ids(audit[0])
    labels = np.array([event.label for event in result.events[:240:3]])
    assert audit[0].native_accuracy == np.mean(
        [result.probe_trials[i].native_score for i in tested]
    )
    assert (
        audit[0].constant_accuracy
        == (labels[tested] == (1 if (labels[fit] == 1).mean() >= 0.5 else 2)).mean()
    )
    rows = [tuple(event.features) for event in result.events[1:240:3]]
    assert audit[1].distinct_patterns == len(set(rows))
    assert audit[1].seen_fraction == np.mean([rows[i] in {rows[j] for j in fit} for i in tested])


@pytest.mark.parametrize(
    ("features", "rounds", "mib"), [(10_000, 10_000, 32), (300, 1000, 12), (200, 3000, 8)]
)
def test_measured_memory_stays_within_the_budget_which_changes_no_result(features, rounds, mib):
    x = np.random.default_rng(0).normal(size=(640, features))
    first, second = (by_hand({"response": x}, coins(640, block), block) for block in (0, 1))
    events, trials, settings = (
        first[0] + second[0],
        first[1] + second[1],
        ONE | {"permutations": rounds},
    )
    tracemalloc.start()
    audit = bl.decode(events, trials, **settings, threads=2, memory_budget_bytes=mib * 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mib * 2**20
    assert audit[0] == bl.decode(*first, **settings, memory_budget_bytes=2**30)[0]


def test_a_budget_too_small_names_the_one_that_works():
    given = by_hand(*data("tall", 80))
    with pytest.raises(bl.BudgetError) as refusal:
        bl.decode(*given, **SMALL, memory_budget_bytes=1000)
    needed = int(str(refusal.value).split()[-1].rstrip("."))
    assert bl.decode(*given, **SMALL, memory_budget_bytes=needed) == bl.decode(*given, **SMALL)
