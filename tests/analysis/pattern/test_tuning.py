import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.metrics import log_loss

from brainlesslab.analysis import Dataset, PatternModel, run_global


@pytest.mark.parametrize("seed", range(3))
def test_planted_sparse_smooth_patterns_are_recovered_with_their_rank(planted, seed):
    data = planted(300, 150, classes=6, signal=0.8, seed=seed)
    model = PatternModel(sparse="auto", signed_smooth="auto", graph=data.graph)
    model.fit(data.x, data.y, data.groups)
    plain = PatternModel(2).fit(data.x, data.y)
    found, truth = np.linalg.norm(model.patterns_, axis=1), data.patterns.max(axis=1)
    assert model.rank_ == 2
    assert found[truth > 0.5].all()
    assert (found[truth == 0] ** 2).sum() < 0.1 * (found**2).sum()
    error, unpenalised = (subspace_angles(m.patterns_, data.patterns).max() for m in (model, plain))
    assert error < unpenalised / 2


def test_smoothing_is_chosen_for_a_smooth_code_and_not_for_one_that_flips_sign(planted):
    data = planted(150, signal=0.7)
    model = PatternModel(2, signed_smooth="auto", graph=data.graph)
    assert model.fit(data.x, data.y, data.groups).signed_smooth_ > 0
    assert model.fit(data.x * (-1) ** np.arange(40), data.y, data.groups).signed_smooth_ == 0


@pytest.mark.parametrize("target", ["y", "continuous"])
def test_warm_started_losses_are_those_of_separate_fits_on_whole_groups(planted, target):
    data = planted()
    x, y, groups = data.x, getattr(data, target), 10 * (np.arange(120) // 15)
    weights = np.random.default_rng(0).uniform(0.5, 2, 120)
    options = {"max_rank": 2, "sparse": [0.1, 0.4], "signed_smooth": [2, 0], "graph": data.graph}
    model = PatternModel(**options).fit(x, y, groups, weights)

    def loss(rank, penalty, fold):
        held = groups // 10 % 5 == fold
        fit = PatternModel(rank, 2, *penalty, data.graph).fit(
            x[~held], y[~held], None, weights[~held]
        )
        if target == "y":
            return log_loss(y[held], fit.predict_proba(x[held]), sample_weight=weights[held])
        mean = np.average(y[~held], axis=0, weights=weights[~held])
        errors = [weights[held] @ (y[held] - guess) ** 2 for guess in (fit.predict(x[held]), mean)]
        return np.mean(errors[0] / errors[1])

    order = [(0.4, 0), (0.1, 0), (0.4, 2), (0.1, 2)]
    expected = np.mean([[[loss(r, p, f) for r in (1, 2)] for p in order] for f in range(5)], axis=0)
    np.testing.assert_allclose(model.losses_, expected, rtol=1e-3)
    penalty, rank = np.unravel_index(expected.argmin(), expected.shape)
    assert (model.rank_, (model.sparse_, model.signed_smooth_)) == (rank + 1, order[penalty])


def test_fixed_values_are_not_tuned_and_do_not_enlarge_the_grid(planted):
    data = planted()
    assert PatternModel(2, sparse=0.2).fit(data.x, data.y).losses_ is None
    model = PatternModel(2, sparse="auto", signed_smooth=3, graph=data.graph).fit(data.x, data.y)
    assert model.penalties_ == ((0.5, 3), (0.25, 3), (0.1, 3), (0.05, 3))


def test_a_tie_goes_to_the_least_smoothing(planted):
    model = PatternModel(2, signed_smooth=[4, 1], graph=np.zeros((40, 40)))
    assert model.fit(planted().x, planted().y).signed_smooth_ == 1


def test_labels_that_cycle_with_the_inner_folds_still_get_their_rank(planted):
    data = planted(200, classes=5, signal=1.5)
    assert PatternModel().fit(data.x, data.y).rank_ == 2


def test_without_a_usable_inner_fold_the_first_candidate_is_taken():
    model = PatternModel(sparse="auto").fit(np.eye(3), list("abc"))
    assert (model.rank_, model.sparse_, model.losses_) == (1, 0.5, None)


def test_tuning_on_pure_noise_stays_at_chance():
    rng, y = np.random.default_rng(0), np.arange(48) % 3
    runs = [
        run_global(
            PatternModel(sparse="auto"),
            Dataset(rng.normal(size=(48, 200)), y, np.arange(48) // 12, kind="classes"),
        ).metrics
        for _ in range(12)
    ]
    assert np.mean([run["accuracy"] for run in runs]) == pytest.approx(1 / 3, abs=0.06)
    assert np.mean([run["auc"] for run in runs]) == pytest.approx(0.5, abs=0.06)
