import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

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

    temperatures = np.geomspace(1, 10, 500)

    def loss(rank, penalty, fold):
        held = groups // 10 % 5 == fold
        shares = weights[held] / weights[held].sum()
        fit = PatternModel(rank, 2, *penalty, data.graph).fit(
            x[~held], y[~held], None, weights[~held]
        )
        if target == "y":
            tempered = softmax(np.log(fit.predict_proba(x[held])) / temperatures[:, None, None], 2)
            return -np.log(tempered[:, np.arange(held.sum()), y[held]]) @ shares
        mean = np.average(y[~held], axis=0, weights=weights[~held])
        errors = [weights[held] @ (y[held] - guess) ** 2 for guess in (fit.predict(x[held]), mean)]
        return [np.mean(errors[0] / errors[1])]

    order = [(0.4, 0), (0.1, 0), (0.4, 2), (0.1, 2)]
    curves = np.mean([[[loss(r, p, f) for r in (1, 2)] for p in order] for f in range(5)], axis=0)
    expected = curves.min(axis=2)
    np.testing.assert_allclose(model.losses_, expected, rtol=1e-3)
    penalty, rank = np.unravel_index(expected.argmin(), expected.shape)
    assert (model.rank_, (model.sparse_, model.signed_smooth_)) == (rank + 1, order[penalty])
    best = temperatures[curves[penalty, rank].argmin()]
    assert model.temperature_ == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("classes", [2, 4])
def test_tuned_probabilities_are_as_confident_as_they_are_right(planted, classes):
    data = planted(2100, 300, classes, signal=0.5)
    x, y, new, truth = data.x[:100], data.y[:100], data.x[100:], data.y[100:]
    model = PatternModel().fit(x, y)
    tuned, raw = model.predict_proba(new), PatternModel(model.rank_).fit(x, y).predict_proba(new)
    np.testing.assert_allclose(tuned, softmax(np.log(raw) / model.temperature_, axis=1))
    assert (tuned.argmax(axis=1) == model.predict(new)).all()
    assert tuned.max(axis=1).mean() == pytest.approx(model.score(new, truth), abs=0.1)
    assert raw.max(axis=1).mean() > model.score(new, truth) + 0.15
    assert log_loss(truth, tuned) < np.log(classes)


def test_a_few_rows_that_are_all_right_do_not_sharpen_the_probabilities(planted):
    data = planted(20, classes=2, signal=3)
    assert PatternModel().fit(data.x, data.y).temperature_ == 1


def test_a_shuffling_splitter_takes_the_seed_unless_it_has_its_own(planted):
    data, unseeded = planted(), KFold(3, shuffle=True)

    def losses(cv, **options):
        return PatternModel(cv=cv, **options).fit(data.x, data.y).losses_.tolist()

    zero, seven = (losses(KFold(3, shuffle=True, random_state=seed)) for seed in (0, 7))
    assert losses(unseeded) == zero != seven == losses(unseeded, random_state=7)
    own = KFold(3, shuffle=True, random_state=np.random.RandomState(7))
    assert losses(own) == losses(own, random_state=1) == seven
    dataset = Dataset(data.x, data.y, kind="classes")
    run = run_global(PatternModel(cv=unseeded), dataset, seed=7, refit=True)
    np.testing.assert_allclose(run.refit.losses_, seven)
    assert unseeded.random_state is None


def test_a_number_of_inner_folds_keeps_the_groups_whole(planted):
    data = planted()
    masks = [(data.groups % 2 != k, data.groups % 2 == k) for k in (0, 1)]
    found, expected = (PatternModel(cv=cv).fit(data.x, data.y, data.groups) for cv in (2, masks))
    np.testing.assert_allclose(found.losses_, expected.losses_)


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
