import tracemalloc

import numpy as np
import pytest
from builders import SMALL, make_plan
from oracles import ridge_loop

import brainlesslab as bl

NOISY = {"noise_sd": 0.05}


def record(*args, **named):
    return bl.execute(make_plan(*args, **named), bl.ExecutionSpec("trajectory"))


@pytest.mark.parametrize("label", [None, "first_cue"])
def test_it_equals_decode_at_the_points_ticks(label):
    result = record("delayed_xor", {"gap": 20}, NOISY, blocks=2)
    course = bl.decode_over_time(result, label=label, permutations=50, **SMALL)
    audit = bl.decode(result, label=label, permutations=50, **SMALL)
    assert course.accuracy.shape == course.p_values.shape == (2, 44)
    for point, tick in (("cue_end", 7), ("delay_end", 35)):
        blocks = audit.blocks("baseline", point)
        assert course.accuracy[:, tick].tolist() == [block.accuracy for block in blocks]
        assert (course.p_values[:, tick] >= [block.p_value for block in blocks]).all()
    np.testing.assert_array_equal(course.generalisation.diagonal(axis1=1, axis2=2), course.accuracy)
    np.testing.assert_array_equal(course.ceiling, [np.nan] * 44 if label else [0.5] * 28 + [1] * 16)


def test_mixed_delays_use_only_the_ticks_that_every_trial_has():
    result = record(node=NOISY)
    audit = bl.decode(result, **SMALL)
    from_start = bl.decode_over_time(result, permutations=0, **SMALL)
    from_response = bl.decode_over_time(result, align="response", permutations=0, **SMALL)
    assert (from_start.ticks.tolist(), from_response.ticks.tolist()) == (
        list(range(18)),
        list(range(-10, 8)),
    )
    assert (from_start.accuracy[0, 7], from_response.accuracy[0, 9]) == (
        audit[0].accuracy,
        audit[1].accuracy,
    )


def test_generalisation_equals_scikit_learn_trained_at_one_tick_and_tested_at_another():
    result = record(options={"delays": [20]}, node=NOISY)
    matrix = bl.decode_over_time(result, permutations=0, **SMALL).generalisation[0]
    split, labels = bl.decode(result, **SMALL)[0], result.blocks[0].columns["label"]
    activity, tested = result.trajectory(0).astype(float), split.evaluation_trial_ids
    for train, test in [(3, 6), (6, 3), (9, 30), (34, 2)]:
        x = activity[:, train].copy()
        x[tested] = activity[tested, test]
        predictions = ridge_loop(
            x, labels, split.fit_trial_ids, split.validation_trial_ids, tested
        )[-1]
        assert matrix[train, test] == (predictions == labels[tested]).mean()


def test_the_diagonal_is_the_time_course_while_activity_underflows():
    node = bl.NodeSpec("esn", {"leak": 1, "spectral_radius": 0.01, "input_fraction": 1})
    composition = bl.CompositionSpec(node, bl.TaskSpec("delayed_cue", {"delays": [170]}), 10)
    plan = bl.profile(composition, evaluation=bl.EvaluationSpec(1, 80))
    result = bl.execute(plan, bl.ExecutionSpec("trajectory"))
    course = bl.decode_over_time(result, permutations=0, **SMALL)
    assert course.accuracy[0, 150] == 1 > course.accuracy[0, 177]
    np.testing.assert_array_equal(course.generalisation[0].diagonal(), course.accuracy[0])


def test_family_wise_error_over_ticks_is_five_per_cent():
    options = {"cue_mode": "hidden", "delays": [2], "cue_ticks": 2, "response_ticks": 2}
    result = record(options=options, node={"noise_sd": 0.5}, count=5, blocks=300, trials=120)
    splits = {"fit_trials": 24, "validation_trials": 16, "evaluation_trials": 80}
    course = bl.decode_over_time(result, generalise=False, permutations=99, threads=1, **splits)
    assert 0.02 < (course.p_values.min(axis=1) <= 0.05).mean() < 0.075


def test_it_stays_within_the_memory_budget():
    result = record(
        options={"delays": [0], "cue_ticks": 2, "response_ticks": 1},
        node=NOISY,
        count=1500,
        trials=640,
    )
    tracemalloc.start()
    bl.decode_over_time(result, memory_budget_bytes=13 * 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 13 * 2**20


def test_it_refuses_unknown_settings():
    with pytest.raises(bl.SpecError, match="Did you mean 'permutations'"):
        bl.decode_over_time(record(), permutation=5)


def test_the_mean_matrix_and_a_small_budget_change_no_number(tmp_path):
    plan = make_plan(node={"noise_sd": 0.05}, blocks=3)
    result = bl.execute(plan, bl.ExecutionSpec("trajectory"), record=tmp_path)
    settings = SMALL | {"permutations": 0, "align": "response"}
    each = bl.decode_over_time(result, **settings)
    mean = bl.decode_over_time(result, generalise="mean", memory_budget_bytes=250_000, **settings)
    assert np.array_equal(mean.accuracy, each.accuracy)
    assert np.allclose(mean.generalisation, each.generalisation.mean(axis=0, keepdims=True))
