import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from brainlesslab import DataError, SpecError
from brainlesslab.analysis import (
    Dataset,
    PatternModel,
    RidgeDecoder,
    TunedDecoder,
    cross_decode,
    run_global,
    run_regional,
    searchlight,
)


def by_fold(score, groups, truth, found):
    return np.mean([score(truth[groups == g], found[groups == g]) for g in np.unique(groups)])


def held_out(estimator, x, y, groups, method="predict"):
    params = {"groups": groups} if isinstance(estimator, TunedDecoder) else None
    cv = LeaveOneGroupOut()
    return cross_val_predict(estimator, x, y, groups=groups, cv=cv, method=method, params=params)


@pytest.mark.parametrize("classes", [2, 4])
def test_class_metrics_agree_with_scikit_learn(planted, classes):
    data = planted(classes=classes, signal=0.5)
    result = run_global(PatternModel(1, sparse=0.3), data.dataset, return_fits=True)
    p = held_out(PatternModel(1, sparse=0.3), data.x, data.y, data.groups, "predict_proba")
    assert result.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(data.y, p.argmax(axis=1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(data.y, p.argmax(axis=1)),
            "auc": by_fold(metrics.roc_auc_score, data.groups, np.eye(classes)[data.y], p),
            "logloss": metrics.log_loss(data.y, p),
            "rank_mean": 1,
            "n_selected": np.mean([fit.patterns_.any(axis=1).sum() for fit in result.fits]),
        }
    )


def test_continuous_metrics_are_by_column_and_against_the_training_mean(planted):
    data = planted(117)
    y = data.continuous
    result = run_global(PatternModel(2), Dataset(data.x, y, data.groups))
    guess = held_out(PatternModel(2), data.x, y, data.groups)
    baseline = np.array([y[data.groups != group].mean(axis=0) for group in data.groups])
    assert result.metrics == pytest.approx(
        {
            "r2": np.mean(1 - ((y - guess) ** 2).sum(axis=0) / ((y - baseline) ** 2).sum(axis=0)),
            "rmse": metrics.root_mean_squared_error(y, guess),
            "cor": by_fold(lambda a, b: pearsonr(a, b).statistic.mean(), data.groups, y, guess),
            "rank_mean": 2,
        }
    )
    assert result.ledger.to_frame()["baseline 1"].to_numpy() == pytest.approx(baseline[:, 1])


@pytest.mark.parametrize("target", ["y", "continuous"])
def test_rows_tested_twice_count_once(planted, target):
    data = planted(signal=0.5)
    kind = "classes" if target == "y" else "continuous"
    dataset = Dataset(data.x, getattr(data, target), data.groups, kind=kind)
    pairs = list(LeaveOneGroupOut().split(data.x, groups=data.groups))
    once, again = (
        run_global(PatternModel(2), dataset, cv=cv) for cv in (pairs, pairs[3:4] * 4 + pairs)
    )
    assert len(again.fold_ledger.row) == 120 + 4 * 24
    assert again.ledger.row.tolist() == list(range(120))
    for name in once.metrics.keys() - {"auc", "cor"}:  # those two are means over folds
        assert again.metrics[name] == pytest.approx(once.metrics[name])


def test_repeats_are_pooled_by_averaging_their_probabilities(planted):
    result = run_global(PatternModel(2), planted(signal=0.4).dataset, cv=LeavePGroupsOut(2))
    means = result.fold_ledger.to_frame().groupby("row").mean()[[f"p({k})" for k in range(4)]]
    np.testing.assert_allclose(result.ledger.scores, means)
    assert (result.ledger.prediction == means.to_numpy().argmax(axis=1)).all()


def test_tuning_gets_the_groups_and_the_refit_never_feeds_the_metrics(planted):
    data = planted()
    result = run_global(PatternModel(), data.dataset, return_fits=True, refit=True)
    train = data.groups != 0
    first = PatternModel().fit(data.x[train], data.y[train], data.groups[train])
    np.testing.assert_allclose(result.fits[0].losses_, first.losses_)
    whole = PatternModel().fit(data.x, data.y, data.groups)
    np.testing.assert_allclose(result.refit.patterns_, whole.patterns_)
    bare = run_global(PatternModel(), data.dataset, return_predictions=False, threads=1)
    assert bare.metrics == result.metrics
    assert (bare.ledger, bare.fits, bare.refit) == (None, None, None)


def test_tuning_keeps_episodes_whole_where_there_are_no_groups(planted):
    data, episodes = planted(40), np.arange(40).repeat(3)
    dataset = Dataset(data.x[episodes], data.y[episodes], episodes=episodes, kind="classes")
    refit = run_global(PatternModel(), dataset, refit=True).refit
    expected = PatternModel().fit(dataset.features, dataset.labels, episodes)
    np.testing.assert_allclose(refit.losses_, expected.losses_)


def test_weights_shape_the_fit_but_every_tested_row_counts_once(planted):
    data = planted(signal=0.5)
    counts = np.random.default_rng(0).integers(0, 3, 120)
    dataset = Dataset(data.x, data.y, data.groups, kind="classes", variables={"w": counts})
    weighted = run_global(PatternModel(), dataset, weights="w")
    rows = np.arange(120)
    pairs = [(rows.repeat(counts * (data.groups != g)), rows[data.groups == g]) for g in range(5)]
    assert weighted.metrics == pytest.approx(run_global(PatternModel(), dataset, cv=pairs).metrics)


def test_an_external_test_set_replaces_the_folds_and_an_unseen_class_gets_zero(planted):
    data, other = planted(), planted(40, seed=1)
    train = data.dataset.rows(data.y != 1)
    with pytest.warns(UserWarning, match="10 tested rows count as errors"):
        result = run_global(PatternModel(2), train, test=other.dataset)
    expected = PatternModel(2).fit(train.features, train.labels).predict_proba(other.x)
    np.testing.assert_allclose(result.ledger.scores, np.insert(expected, 1, 0, axis=1))
    assert result.metrics["logloss"] > -np.log(1e-12) / 4
    with pytest.raises(DataError, match="same order"):
        run_global(PatternModel(), train, test=other.dataset.columns(slice(None, None, -1)))


def test_whole_numbers_declared_continuous_are_decoded_so_inside_a_pipeline(planted):
    data = planted(signal=2)
    dataset = Dataset(data.x, data.y, data.groups, kind="continuous")
    result = run_global(make_pipeline(StandardScaler(), PatternModel()), dataset)
    assert list(result.metrics) == ["r2", "rmse", "cor", "rank_mean"]
    assert result.metrics["r2"] > 0.5


def test_fractions_can_name_classes_and_cross_decode_agrees(planted):
    data = planted(signal=0.5)
    dataset = Dataset(data.x, data.y / 4, data.groups, kind="classes")
    found = run_global(PatternModel(2), dataset).ledger.prediction
    assert (4 * found == held_out(PatternModel(2), data.x, data.y, data.groups)).all()
    assert (found == cross_decode(dataset, PatternModel(2)).predictions).all()


def test_another_estimator_keeps_its_own_votes_and_its_search_gets_the_groups(planted):
    data, search = planted(signal=0.3), GridSearchCV(SVC(), {"C": [1]}, cv=LeaveOneGroupOut())
    result = run_global(search, data.dataset)
    assert (result.ledger.prediction == held_out(SVC(), data.x, data.y, data.groups)).all()
    assert list(result.metrics) == ["balanced_accuracy", "accuracy", "auc"]
    assert run_global(SVC(decision_function_shape="ovo"), data.dataset).metrics == result.metrics


def test_long_work_moves_to_processes_with_the_same_seeded_result(planted, monkeypatch):
    dataset, model = planted().dataset.columns(slice(6)), LinearSVC(dual=True, tol=1)
    expected = searchlight(model, dataset, 1, threads=1).map("auc")
    monkeypatch.setattr("brainlesslab._core.scheduler.LONG_WORK", 0)
    assert (searchlight(model, dataset, 1, threads=2).map("auc") == expected).all()


def test_a_region_repeats_everything_on_its_own_features_and_their_graph(planted):
    dataset, regions = (
        planted().dataset,
        {"gapped": [3, 4, 5, 8, 9, 21], "rest": np.arange(40) > 29},
    )
    model = PatternModel(sparse=[0.1, 0.3], signed_smooth=1)
    result = run_regional(model, dataset, regions, return_fits=True, refit=True)
    for number, (name, features) in enumerate(regions.items()):
        alone = run_global(model, dataset.columns(features), refit=True)
        assert {k: v[number] for k, v in result.metrics.items()} == pytest.approx(alone.metrics)
        np.testing.assert_allclose(result.ledgers[name].scores, alone.ledger.scores)
        np.testing.assert_allclose(result.refits[name].patterns_, alone.refit.patterns_)
        assert len(result.fits[name]) == 5


def test_regions_can_be_named_feature_by_feature(planted):
    result = run_regional(None, planted().dataset, ["a"] * 28 + [None, ""] + ["b"] * 10)
    assert result.to_frame()["features"].tolist() == [28, 10]
    assert np.flatnonzero(np.isnan(result.map())).tolist() == [28, 29]
    assert not result.ledgers


def test_a_failing_region_gives_an_error_record_and_the_others_go_on(planted):
    class Fussy(GaussianNB):
        def fit(self, X, y):
            if X.shape[1] == 2:
                raise ValueError("two is\ntoo few")
            return super().fit(X, y)

    data = planted()
    dataset = Dataset(data.x * (np.arange(40) > 0), data.y, data.groups, kind="classes")
    result = run_regional(Fussy(), dataset, {"silent": [0], "pair": [1, 2], "good": range(5, 25)})
    assert result.errors["pair"] == "Fussy could not be fitted: two is too few"
    assert "constant" in result.errors["silent"]
    assert np.isnan(result.metrics["accuracy"]).tolist() == [True, True, False]
    assert "two is too few" in repr(result)
    with pytest.raises(DataError, match="every region failed"):
        run_regional(Fussy(), dataset, {"pair": [1, 2]})


def standardised(estimator):
    return make_pipeline(StandardScaler(), estimator)


@pytest.mark.parametrize(
    ("model", "oracle", "classes"),
    [
        (None, TunedDecoder(), 4),
        (None, TunedDecoder(), 2),
        (RidgeDecoder(30), standardised(RidgeClassifier(30)), 2),
        (RidgeDecoder(0), standardised(RidgeClassifier(1e-9)), 2),
        (RidgeClassifier(50), None, 3),
        (RidgeClassifier(fit_intercept=False), None, 3),
        (make_pipeline(SelectKBest(k=1), RidgeClassifier()), None, 3),
        (None, TunedDecoder("continuous"), None),
        (standardised(Ridge(20)), None, None),
        (LinearRegression(), None, None),
    ],
)
def test_a_searchlight_equals_refitting_scikit_learn_in_each_sphere(
    planted, model, oracle, classes
):
    data = planted(classes=classes or 4)
    x, y = data.x[:, :8] * np.arange(1, 9) + 5, data.y if classes else data.continuous
    if model is None:
        x[data.groups != 2, 3] = 14.62  # constant in one fold's training rows
    kind = "classes" if classes else "continuous"
    dataset = Dataset(x, y, data.groups, kind=kind, coordinates=np.arange(8))
    result = searchlight(model, dataset, 1, return_predictions=True)
    for centre in (0, 3, 7):
        arguments = (oracle or model, x[:, max(centre - 1, 0) : centre + 2], y, data.groups)
        np.testing.assert_allclose(result.ledgers[centre].prediction, held_out(*arguments))
        if classes:
            truth = y if classes == 2 else np.eye(classes)[y]
            scores = held_out(*arguments, "decision_function")
            if classes > 2:
                rivals = [np.delete(scores, k, axis=1).max(axis=1) for k in range(classes)]
                scores = scores - np.column_stack(rivals)
            expected = by_fold(metrics.roc_auc_score, data.groups, truth, scores)
            assert result.metrics["auc"][centre] == pytest.approx(expected)


@pytest.mark.parametrize(
    "model", [RidgeDecoder(), RidgeClassifier(3), standardised(RidgeClassifier())]
)
def test_a_ridge_searchlight_never_fits_sphere_by_sphere(planted, monkeypatch, model):
    for kind in (RidgeDecoder, RidgeClassifier):
        monkeypatch.setattr(kind, "fit", lambda *_: pytest.fail("a sphere was fitted alone"))
    assert not searchlight(model, planted().dataset, 1).errors


def test_a_searchlight_over_many_batches_and_threads_finds_the_planted_bumps(planted):
    dataset = planted(features=600, signal=1.5).dataset
    one, three = (searchlight(None, dataset, 2, threads=count).map() for count in (1, 3))
    assert (one == three).all()
    assert min(one[7], one[22]) > 0.45
    assert one[40:].mean() == pytest.approx(0.25, abs=0.02)
    assert one[555] == run_global(None, dataset.columns(slice(553, 558))).metrics["accuracy"]


def test_wiring_gives_neighbourhoods_and_the_graph_for_smoothing(planted, capsys):
    data, model = planted(), PatternModel(1, signed_smooth=1)
    spatial = data.dataset.columns(slice(4, 10))
    wired = Dataset(
        spatial.features, data.y, data.groups, kind="classes", adjacency=-0.3 * np.eye(6, k=1)
    )
    expected = searchlight(model, spatial, 2).map("logloss")
    np.testing.assert_allclose(searchlight(model, wired, 2, progress=True).map("logloss"), expected)
    assert "100%" in capsys.readouterr().err
    assert searchlight(None, spatial, 1, graph=np.ones((6, 6))).regions[0].tolist() == [*range(6)]
    with pytest.raises(SpecError, match="whole number of edges"):
        searchlight(model, wired, 1.5)


def test_plots_draw_the_map(planted):
    dataset = planted(signal=2).dataset
    whole, local = run_global(PatternModel(2), dataset), searchlight(None, dataset, 1)
    assert abs(whole.strength.argmax() - 7) <= 2 or abs(whole.strength.argmax() - 22) <= 2
    np.testing.assert_allclose(whole.plot().lines[1].get_ydata(), whole.strength)
    np.testing.assert_allclose(local.plot("auc").lines[1].get_ydata(), local.metrics["auc"])
    assert len(local.to_frame()) == 40
    assert "The best 10 of 40 centres" in repr(local)


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        (lambda d: run_regional(PatternModel(sparse=2), d, {"a": [0]}), SpecError, "below 1"),
        (lambda d: run_regional(None, d, {"a": [40]}), DataError, "region 'a'"),
        (lambda d: run_regional(None, d, [[0, 1], [2]]), SpecError, "a name for each"),
        (lambda d: run_global(d, d), SpecError, "scikit-learn estimator"),
        (lambda d: run_global(Ridge(), d), SpecError, "not a classifier"),
        (lambda d: run_global(None, d, weights=np.ones(120)), SpecError, "no observation weights"),
        (lambda d: searchlight(None, d, -1), SpecError, "radius"),
        (
            lambda d: searchlight(None, Dataset(d.features, d.labels > 1), 1),
            DataError,
            "neighbours",
        ),
    ],
)
def test_bad_runs_are_refused_with_the_reason(planted, run, error, message):
    with pytest.raises(error, match=message):
        run(planted().dataset)


def test_the_haxby_slice_gives_its_reference_counts(real_data):
    data = real_data("haxby2001_slice")
    x, runs, shown = data["X"].astype(float), data["runs"], data["labels"] != "rest"
    for run in range(12):
        x[runs == run] = StandardScaler().fit_transform(x[runs == run])
    dataset = Dataset(x, data["labels"], runs).rows(shown)
    plain = run_global(PatternModel(7, noise="identity", scale=False), dataset).ledger
    expected = held_out(NearestCentroid(), dataset.features, dataset.labels, dataset.groups)
    assert (plain.prediction == expected).all()
    assert (plain.prediction == plain.truth).sum() == 368
    for sparse, right in [(None, 509), (0.25, 582)]:
        model = PatternModel(7, sparse=sparse, scale=False)
        assert run_global(model, dataset).metrics["accuracy"] == right / 864
    default = run_global(PatternModel(), dataset).metrics
    assert default["accuracy"] > 0.56
    assert default["logloss"] < np.log(8)


@pytest.mark.parametrize("cv", [None, LeavePGroupsOut(2)])
def test_a_rare_class_is_predicted_as_well_as_bayes_rule_with_equal_priors(cv):
    rows = np.arange(400)
    y = rows % 10 == 0
    x = np.random.default_rng(0).normal(size=(400, 3)) + np.outer(y, [1.5, 0, 0])
    result = run_global(PatternModel(), Dataset(x, y, rows // 100), cv=cv)
    best = metrics.balanced_accuracy_score(y, x[:, 0] > 0.75)
    assert result.metrics["balanced_accuracy"] == pytest.approx(best, abs=0.04)
    assert result.ledger.scores[:, 1].mean() == pytest.approx(0.1, abs=0.03)
