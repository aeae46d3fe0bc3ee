"""The default decoder, against explicit refits and against scikit-learn's tuned estimators."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from sklearn import config_context, linear_model
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import RFECV
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import brainlesslab as bl
from brainlesslab import analysis
from brainlesslab.analysis import Dataset, TunedDecoder, cross_decode
from brainlesslab.analysis.decoding.tuning import PENALTIES

ROWS = np.arange(48)


def planted(features, classes, seed=0):
    rng, y = np.random.default_rng(seed), np.minimum(ROWS % 4, classes - 1)
    return rng.normal(size=(48, features)) + 2 * rng.normal(size=(classes, features))[
        y
    ] / features**0.5, y


@pytest.mark.parametrize("features", [4, 70])
@pytest.mark.parametrize("groups", [None, ROWS // 3, np.repeat([7, 1, 4, 2], [1, 5, 21, 21])])
def test_the_penalty_is_the_best_by_explicit_refits(features, groups):
    x, y = planted(features, 3)
    z, owner = stats.zscore(x), ROWS if groups is None else groups
    penalties, errors = PENALTIES * 48 * features / min(features, 47), []
    for penalty in penalties:
        errors.append(0)
        for out in owner == np.unique(owner)[:, None]:
            a, b = z[~out] - z[~out].mean(axis=0), z[out] - z[~out].mean(axis=0)
            weights = np.linalg.solve(a.T @ a + penalty * np.eye(features), a.T @ y[~out])
            errors[-1] += ((y[out] - y[~out].mean() - b @ weights) ** 2).sum()
    ours = TunedDecoder("continuous").fit(x, y, groups)
    assert ours.penalty_ == pytest.approx(penalties[np.argmin(errors)])
    np.testing.assert_allclose(
        ours.predict(x), linear_model.Ridge(ours.penalty_).fit(z, y).predict(z), atol=1e-8
    )


@pytest.mark.parametrize(("features", "classes"), [(5, 2), (5, 3), (70, 4)])
def test_class_weights_are_those_of_a_shrunken_discriminant(features, classes):
    x, y = planted(features, classes)
    ours, z = TunedDecoder().fit(x, y), stats.zscore(x)
    means = np.array([z[y == k].mean(axis=0) for k in range(classes)])
    within = (z - means[y]).T @ (z - means[y]) + ours.penalty_ * np.eye(features)
    expected = np.linalg.solve(within, means.T).T
    expected = np.diff(expected, axis=0) if classes == 2 else expected
    np.testing.assert_allclose(ours.coef_ * ours.scale_, expected, rtol=1e-6)


@given(st.integers(1, 60), st.integers(2, 4), st.sampled_from([(1e-9, 0), (-50, 1e4)]))
def test_predictions_ignore_the_units_of_features(features, classes, change):
    x, y = planted(features, classes)
    moved = x * change[0] + change[1]
    assert (
        TunedDecoder().fit(x, y).predict(x) == TunedDecoder().fit(moved, y).predict(moved)
    ).all()


def test_a_rare_class_is_found_among_many_features():
    rng, rare = np.random.default_rng(0), np.arange(200) % 10 == 0
    dataset = Dataset(rng.normal(size=(200, 1000)) + 0.25 * rare[:, None], rare)
    assert cross_decode(dataset).score > 0.9 > cross_decode(dataset, analysis.RidgeDecoder()).score


@pytest.mark.parametrize("classes", [2, 3, None])
def test_shuffles_by_unit_equal_refits(classes):
    rng, episode = np.random.default_rng(0), ROWS // 4
    labels = rng.normal(size=12) if classes is None else np.arange(12) % classes
    kind = "classes" if classes else "continuous"
    x = rng.normal(size=(48, 9)) + labels[episode, None]
    dataset = Dataset(x, labels[episode], ROWS // 16, episodes=episode, kind=kind)
    fast, plain = (
        cross_decode(dataset, e, permutations=12) for e in (None, make_pipeline(TunedDecoder()))
    )
    np.testing.assert_allclose([fast.score, *fast.null], [plain.score, *plain.null])


@pytest.mark.parametrize(("case", "best"), [("summed", 0.932), ("middle", 0.955), ("bins", 0.927)])
def test_spikes_decode_about_as_well_as_with_the_best_alternative(real_data, case, best):
    data = real_data("zhang_desimone_it")
    counts = data["counts"][:, :, 12:]
    x = counts[:, :, :6].reshape(399, -1) if case == "bins" else counts.sum(axis=2)
    keep = (data["position"] == "middle") | (case != "middle")
    assert (
        cross_decode(Dataset(x, data["object"], data["repetition"]).rows(keep)).score > best - 0.02
    )


def test_haxby_decodes_about_as_well_as_with_shrinkage_lda(real_data):
    data = real_data("haxby2001_slice")
    x = stats.zscore(signal.detrend(data["X"].reshape(12, -1, 530).astype(float), axis=1), axis=1)
    dataset = Dataset(x.reshape(-1, 530), data["labels"], data["runs"])
    assert cross_decode(dataset.rows(data["labels"] != "rest")).score > 0.729 - 0.02


def test_a_nearly_noiseless_reservoir_needs_and_gets_a_small_penalty():
    composition = bl.CompositionSpec(bl.NodeSpec("esn", {"noise_sd": 0.001}), "context_integration")
    result = bl.execute(bl.profile(composition, evaluation=bl.EvaluationSpec(1)))
    assert cross_decode(result.dataset("response", 0)).score > 0.997 - 0.02


@pytest.mark.parametrize(("scoring", "chance"), [("auc", 0.5), ("r", 0)])
def test_scores_that_rank_or_correlate_are_at_chance_on_noise(scoring, chance):
    rng, groups, scores = np.random.default_rng(0), ROWS // 12, []
    for _ in range(60):
        y = rng.normal(size=48) + groups % 2
        dataset = Dataset(rng.normal(size=(48, 3)), y > 0.5 if scoring == "auc" else y, groups)
        scores.append(cross_decode(dataset, scoring=scoring).score)
    assert np.mean(scores) == pytest.approx(chance, abs=0.05)


def test_folds_too_small_for_a_correlation_leave_it_empty_and_say_why():
    x, _ = planted(3, 2)
    result = cross_decode(Dataset(x, x[:, 0], ROWS // 2))
    assert np.isnan(result.r)
    assert "no fold tests three rows" in repr(result)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        RFECV(linear_model.RidgeClassifier(), step=2, cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), linear_model.RidgeClassifierCV([1, 9], cv=GroupKFold(2))),
        analysis.select_features(analysis.across_splits(analysis.anova_f), k=3),
        make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=5)),
    ],
)
def test_groups_reach_whatever_asks_for_them(model, routing):
    x, y = planted(4, 2)
    dataset = Dataset(x + 5 * y[:, None], y, ROWS // 12)
    with config_context(enable_metadata_routing=routing):
        assert cross_decode(dataset, model).score > 0.7


def test_selection_takes_groups_under_the_users_own_routing():
    x, y = planted(4, 2)
    model, groups = analysis.select_features(k=3), ROWS // 12
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, x, y, cv=GroupKFold(4), params={"groups": groups})
    assert scores.mean() == pytest.approx(cross_decode(Dataset(x, y, groups), model).accuracy)


def test_the_seed_reaches_outer_and_inner_splitters():
    dataset, cv = Dataset(*planted(30, 2)), StratifiedKFold(3, shuffle=True)
    search = GridSearchCV(linear_model.RidgeClassifier(), {"alpha": [1, 1e3]}, cv=cv)
    first, again, other = (
        analysis.run_global(search, dataset, cv=cv, seed=seed, return_fits=True)
        for seed in (0, 0, 1)
    )
    assert (first.fold_ledger.row == again.fold_ledger.row).all()
    assert (first.fold_ledger.row != other.fold_ledger.row).any()
    assert [fit.best_score_ for fit in first.fits] == [fit.best_score_ for fit in again.fits]
    assert cv.random_state is None
