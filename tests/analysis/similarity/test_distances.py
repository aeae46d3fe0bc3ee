import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.covariance import ledoit_wolf

from brainlesslab.analysis import Dataset, condition_rdm, rdm
from brainlesslab.analysis.similarity.distances import METRICS, defining_variables
from brainlesslab.errors import BudgetError, DataError, SpecError

PLAIN = METRICS[:3]


def trials(rng, width, signal=1.0, conditions=3, runs=4, repeats=2):
    label = np.tile(np.arange(conditions), runs * repeats)
    run = np.repeat(np.arange(runs), conditions * repeats)
    noise = rng.normal(size=(len(label), width)) + rng.normal(size=(len(label), 1))
    return signal * rng.normal(size=(conditions, width))[label] + noise, label, run


@pytest.mark.parametrize("metric", PLAIN)
@given(
    seed=st.integers(0, 999), offset=st.sampled_from([0, 1e3]), scale=st.sampled_from([1e-12, 1])
)
def test_distances_equal_scipy_at_any_offset_and_scale(metric, seed, offset, scale):
    x = (np.random.default_rng(seed).normal(size=(9, 6)) + offset) * scale
    before = x.copy()
    floor = 0 if metric == "euclidean" else 1e-15  # SciPy's own error in 1 - cosine
    np.testing.assert_allclose(rdm(x, metric), squareform(pdist(x, metric)), 1e-9, floor)
    assert np.array_equal(x, before)


def test_near_neighbours_far_from_the_rest_keep_their_distances():
    rng = np.random.default_rng(0)
    x = np.repeat(1e6 * rng.normal(size=(3, 5)), 4, axis=0) + 1e-3 * rng.normal(size=(12, 5))
    x[7] = x[6]
    np.testing.assert_allclose(rdm(x, "euclidean"), squareform(pdist(x)), 1e-6)


@pytest.mark.parametrize("metric", PLAIN)
def test_equal_distances_tie_exactly_so_that_ranks_are_not_rounding_error(metric):
    one_hot = 0.3 * np.eye(7)[np.arange(21) % 7] + 0.1
    assert len(np.unique(rdm(one_hot, metric))) == 2


@pytest.mark.parametrize("metric", METRICS)
def test_conditions_arriving_as_c_a_b_give_the_same_distances_by_name(metric):
    x, label, run = trials(np.random.default_rng(1), 8)
    names = np.array(["a", "b", "c"])[label]
    order = np.argsort((label + 1) % 3, kind="stable")
    assert names[order][0] == "c"
    first = condition_rdm(Dataset(x, names, run), metric)
    second = condition_rdm(Dataset(x[order], names[order], run[order]), metric)
    assert first.conditions == second.conditions == ("a", "b", "c")
    np.testing.assert_allclose(first, second)
    np.testing.assert_allclose(rdm(x, metric, conditions=names, groups=run), first)


def test_conditions_are_the_combinations_of_variables():
    rng = np.random.default_rng(2)
    x, cue, context = rng.normal(size=(40, 5)), np.arange(40) % 2 + 1, np.arange(40) // 20 + 1
    variables = {"cue": cue, "context": context, "same": cue == context}
    dataset = Dataset(x, cue, variables=variables)
    assert defining_variables(dataset) == ["cue", "context"]
    result = condition_rdm(dataset, "euclidean", by=["cue", "context"])
    means = [x[(cue == a) & (context == b)].mean(axis=0) for a in (1, 2) for b in (1, 2)]
    assert "From 5 features" in repr(result)
    assert result.conditions[1] == "cue=1, context=2"
    np.testing.assert_allclose(result, squareform(pdist(means)))
    assert squareform(result.model("same").matrix).tolist() == [1, 1, 0, 0, 1, 1]
    with pytest.raises(DataError, match="one value in each condition"):
        condition_rdm(dataset).model("context")


def crossnobis_by_definition(x, label, run, noise):
    conditions = np.unique(label)
    distances = {pair: [] for pair in combinations(conditions, 2)}
    for held in np.unique(run):
        rest = run != held
        design = np.c_[label[rest, None] == conditions, run[rest, None] == np.unique(run)] * 1.0
        effects, _, rank, _ = np.linalg.lstsq(design, x[rest])
        residuals = x[rest] - design @ effects
        covariance = np.eye(x.shape[1])
        if noise == "full":
            covariance = ledoit_wolf(residuals / residuals.std(axis=0), assume_centered=True)[0]
        if noise != "identity":
            deviation = residuals.std(axis=0, ddof=rank)
            covariance = covariance * np.outer(deviation, deviation)
        for a, b in distances:
            within = {
                r: x[(run == r) & (label == a)].mean(0) - x[(run == r) & (label == b)].mean(0)
                for r in np.unique(run)
                if {a, b} <= set(label[run == r])
            }
            if held in within:
                tested = np.linalg.solve(covariance, within.pop(held))
                distances[a, b].append(np.mean(list(within.values()), axis=0) @ tested)
    return squareform([np.mean(each) for each in distances.values()]) / x.shape[1]


@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("noise", ["full", "diagonal", "identity"])
def test_crossnobis_equals_its_definition_when_a_run_lacks_a_condition(width, noise):
    x, label, run = trials(np.random.default_rng(3), width)
    keep = ((run != 0) | (label != 1)) & (np.arange(len(x)) % 7 != 6)
    x, label, run = (x * np.arange(1, width + 1))[keep], label[keep], run[keep]
    ours = rdm(x, "crossnobis", conditions=label, groups=run, noise=noise)
    np.testing.assert_allclose(ours, crossnobis_by_definition(x, label, run, noise), 1e-8)


@pytest.mark.parametrize("noise", ["full", "diagonal", "identity"])
@given(seed=st.integers(0, 999), dropped=st.sets(st.integers(0, 19), max_size=3))
def test_a_run_s_baseline_never_enters_crossnobis(noise, seed, dropped):
    rng = np.random.default_rng(seed)
    x, label, run = (
        np.delete(a, list(dropped), 0) for a in trials(rng, 6, 1, 4, runs=5, repeats=1)
    )
    shifted = x + 1000 * rng.normal(size=(5, 6))[run]
    plain, moved = (
        rdm(each, "crossnobis", conditions=label, groups=run, noise=noise) for each in (x, shifted)
    )
    np.testing.assert_allclose(moved, plain, atol=1e-7)


@pytest.mark.parametrize("grouped", [True, False])
def test_crossnobis_of_wide_noise_averages_zero(grouped):
    rng, means = np.random.default_rng(4), []
    for _ in range(60):
        x, label, run = trials(rng, 100, signal=0, repeats=1)
        means.append(rdm(x, "crossnobis", conditions=label, groups=run if grouped else None).mean())
    assert abs(np.mean(means)) < 3 * np.std(means) / np.sqrt(60)


def test_crossnobis_keeps_an_episode_in_one_fold():
    rng, episode = np.random.default_rng(5), np.repeat(np.arange(12), 10)
    x = rng.normal(size=(12, 2000))[episode]
    dataset = Dataset(x, episode % 2, episodes=episode)
    assert abs(condition_rdm(dataset, "crossnobis", noise="identity").matrix[0, 1]) < 0.05


@pytest.mark.parametrize("width", [4, 40])
def test_crossnobis_ignores_a_constant_feature_but_not_a_noiseless_one(width):
    x, label, run = trials(np.random.default_rng(6), width)

    def summed(features):
        return rdm(features, "crossnobis", conditions=label, groups=run) * features.shape[1]

    np.testing.assert_allclose(summed(np.c_[x, np.full(len(x), 14.62)]), summed(x))
    assert 10 < (summed(np.c_[x, 10.1 * label]) - summed(x))[0, 1] < 1000


def test_crossnobis_builds_no_features_by_features_matrix():
    x, label, run = trials(np.random.default_rng(7), 10_000)
    tracemalloc.start()
    rdm(x, "crossnobis", conditions=label, groups=run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * x.nbytes


def test_a_condition_without_variance_is_refused_by_name():
    x = np.array([[1, 2, 4], [14.62] * 3, [3, 1, 2]])
    with pytest.raises(DataError, match=r"no variance.*'blank'"):
        condition_rdm(Dataset(x, ["face", "blank", "house"]))


EYE = np.eye(4)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"features": [[1, 2], [np.nan, 1]]}, DataError, r"NaN.*at index \[1, 0\]"),
        ({"features": [1, 2, 3]}, DataError, "must be .stimuli, features."),
        ({"features": [[1, 2], [1]]}, DataError, "array of real numbers"),
        ({"features": [[1, 2], [0, 0]], "metric": "cosine"}, DataError, "only zeros: row 1"),
        ({"features": np.ones((10_001, 2))}, BudgetError, "limit of 10,000"),
        ({"metric": "euclid"}, SpecError, "Did you mean 'euclidean'"),
        ({"metric": "crossnobis"}, SpecError, "Pass conditions"),
        ({"conditions": [0, 1]}, DataError, "lengths must match"),
        ({"conditions": [1] * 4}, DataError, "at least 2"),
        ({"conditions": [0, 1, None, 1]}, DataError, "missing"),
        ({"metric": "crossnobis", "conditions": list("aaab")}, DataError, "'b' has a single"),
        ({"metric": "crossnobis", "conditions": list("abab")}, DataError, 'noise="identity"'),
        (
            {"metric": "crossnobis", "conditions": list("abab"), "groups": [0] * 4},
            DataError,
            "single trial, episode or group",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        rdm(**{"features": EYE} | arguments)


def test_crossnobis_refuses_conditions_that_never_share_a_group():
    with pytest.raises(DataError, match="'a' and 'c' occur together in fewer than 2"):
        rdm(np.eye(8), "crossnobis", conditions=list("ababcdcd"), groups=np.arange(8) // 2)


def test_long_condition_names_do_not_overlap_on_the_figure():
    names = [f"object=guitar {row:02}, position=middle" for row in range(21)]
    ax = condition_rdm(Dataset(np.random.default_rng(0).normal(size=(21, 5)), names)).plot()
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == 21
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
