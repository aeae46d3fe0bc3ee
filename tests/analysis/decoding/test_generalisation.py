import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import BudgetError, DataError
from brainlesslab.analysis import Dataset, RidgeDecoder, cross_decode, cross_generalise

ROWS = np.arange(120)
CUE, CONTEXT = ROWS % 2 * 2 - 1, ROWS // 2 % 2 * 2 - 1
NOISE = np.random.default_rng(0).normal(size=(120, 6))


@pytest.mark.parametrize(("y", "model"), [(CUE, RidgeClassifier()), (NOISE[:, 0] ** 3, Ridge())])
def test_each_pair_matches_a_direct_fit_and_the_diagonal_is_cross_validated(y, model):
    place = np.array(list("cab"))[ROWS // 40]
    dataset = Dataset(NOISE + 0.3 * CUE[:, None], y, variables={"place": place})
    result = cross_generalise(dataset, "place", RidgeDecoder())
    assert result.conditions == ("a", "b", "c")
    for train, test in ["ab", "ac", "ca", "bc"]:
        a, b = dataset.rows(place == train), dataset.rows(place == test)
        fitted = make_pipeline(StandardScaler(), model).fit(a.features, a.labels)
        assert result.score(train, test) == pytest.approx(fitted.score(b.features, b.labels))
    assert result.score("c", "c") == pytest.approx(
        cross_decode(dataset.rows(ROWS[:40]), RidgeDecoder()).score
    )


def test_a_code_that_flips_is_below_chance_and_significant():
    dataset = Dataset(NOISE + 3 * (CUE * CONTEXT)[:, None], CUE)
    result = cross_generalise(dataset, CONTEXT, permutations=99)
    assert result.accuracy.tolist() == [[1, 0], [0, 1]]
    assert (result.p_values < 0.05).all()
    assert result.plot().images[0].get_array().tolist() == [[1, 0], [0, 1]]


def test_a_shifted_condition_without_the_code_passes_at_the_nominal_rate():
    rng, late = np.random.default_rng(0), ROWS >= 60
    structure = 6 * np.column_stack([CUE * ~late, late, late, late])
    datasets = (Dataset(rng.normal(structure), CUE, late) for _ in range(100))
    p = [cross_generalise(each, late, permutations=79).p_values[0, 1] for each in datasets]
    assert np.mean(np.array(p) <= 0.05) <= 0.08


def test_a_decoder_that_learnt_noise_does_not_transfer_to_a_strong_code():
    rng, late = np.random.default_rng(0), ROWS >= 60
    structure = 2 * np.outer(CUE * late, np.arange(10) == 0)
    datasets = (Dataset(rng.normal(structure), CUE, late) for _ in range(80))
    p = np.array(
        [
            cross_generalise(each, late, permutations=39, seed=seed).p_values[0, 1]
            for seed, each in enumerate(datasets)
        ]
    )
    assert binomtest(int((p <= 0.05).sum()), 80, 0.05, alternative="greater").pvalue > 0.02


def test_a_null_too_large_to_hold_is_refused():
    with pytest.raises(BudgetError, match="fewer permutations"):
        cross_generalise(Dataset(NOISE, CUE), ROWS // 30, permutations=10**7)


def test_overlapping_conditions_never_put_a_row_on_both_sides():
    conditions = {"early": ROWS < 110, "late": ROWS >= 10}
    result = cross_generalise(Dataset(NOISE, CUE), conditions, KNeighborsClassifier(1))
    assert (result.tested == 110).all()
    assert result.scores.max() < 0.7


@pytest.mark.parametrize("role", ["groups", "episodes"])
def test_a_subject_or_trial_seen_in_both_conditions_is_held_out(role):
    owner = ROWS // 2
    dataset = Dataset(NOISE[owner], owner % 2, **{role: owner})
    result = cross_generalise(dataset, ROWS % 2, KNeighborsClassifier(1))
    assert result.scores.max() < 0.7
    assert "were cross-validated" in repr(result)


def test_sessions_as_conditions_leave_only_the_diagonal_empty():
    result = cross_generalise(Dataset(NOISE, CUE, ROWS // 60), ROWS // 60, permutations=9)
    assert np.isnan(result.p_values).tolist() == [[True, False], [False, True]]
    assert "only one group" in repr(result)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (CUE, "has only the label"),
        (ROWS * 0, "1 distinct values"),
        (ROWS[:5], "conditions has shape"),
        ("contxt", "Did you mean 'context'"),
    ],
)
def test_unusable_conditions_are_refused(conditions, message):
    with pytest.raises(DataError, match=message):
        cross_generalise(Dataset(NOISE, CUE, variables={"context": CONTEXT}), conditions)


def test_objects_generalise_across_positions_in_inferotemporal_spikes(real_data):
    data = real_data("zhang_desimone_it")
    dataset = Dataset(data["counts"][:, :, 12:].sum(axis=2), data["object"], data["repetition"])
    ungrouped = Dataset(dataset.features, dataset.labels)
    result = cross_generalise(ungrouped, data["position"], RidgeDecoder())
    assert [round(result.score("lower", to) * 133) for to in ("middle", "upper")] == [81, 62]
    assert cross_generalise(dataset, data["position"]).score("lower", "middle") > 0.85


def test_bins_of_one_trial_do_not_leak_when_only_runs_are_named():
    rng, trial = np.random.default_rng(0), np.arange(480) // 4
    x = rng.normal(size=(120, 64))[trial] + 0.3 * rng.normal(size=(480, 64))
    labels = rng.permuted(np.tile([0, 1], (6, 10)), axis=1).ravel()[trial]
    result = cross_generalise(Dataset(x, labels, trial // 20), np.arange(480) % 4)
    assert result.scores.max() < 0.62


def test_unrelated_codes_do_not_pass_for_transfer():
    rng, late = np.random.default_rng(0), ROWS >= 60
    codes = 0.8 * CUE[:, None] * (late[:, None] == (np.arange(10) < 5))
    datasets = (Dataset(codes + rng.normal(size=codes.shape), CUE) for _ in range(30))
    p = [cross_generalise(each, late, permutations=39).p_values[0, 1] for each in datasets]
    assert np.sum(np.array(p) <= 0.05) <= 3
