import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from brainlesslab import BudgetError, DataError, SpecError
from brainlesslab.analysis import PatternModel

NOISES = ["diag_lowrank", "diag", "identity"]


def dense_noise(x, y, kind):
    """Psi from a full-rank pilot, written out with every matrix dense."""
    (n, p), classes = x.shape, len(np.unique(y))
    residuals = x - np.array([x[y == label].mean(axis=0) for label in y])
    dof = n - classes
    v = (residuals**2).sum(axis=0) / dof
    d = 0.9 * v + 0.1 * np.median(v)
    if kind != "diag_lowrank":
        return np.diag(d) if kind == "diag" else np.eye(p)
    e, w = np.linalg.eigh(residuals.T @ residuals / dof / np.sqrt(np.outer(d, d)))
    kept = (e > (1 + np.sqrt(p / dof)) ** 2) & (np.arange(p) >= p - 10)
    u = np.sqrt(d)[:, None] * w[:, kept] * np.sqrt(e[kept] - 1)
    assert kept.any()
    return np.diag(np.maximum(d - (u**2).sum(axis=1), 0.1 * d)) + u @ u.T


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("shape", [(61, 30), (41, 90), (150, 120), (110, 150)])
@pytest.mark.parametrize("scale", [False, True])
def test_probabilities_are_bayes_rule_with_the_dense_covariance(planted, noise, shape, scale):
    data, new = planted(*shape), planted(20, shape[1], seed=1).x
    spread = data.x.std(axis=0) if scale else np.ones(shape[1])
    covariance = dense_noise(data.x / spread, data.y, noise) * np.outer(spread, spread)
    odds = np.column_stack(
        [
            multivariate_normal(data.x[data.y == k].mean(axis=0), covariance).logpdf(new)
            + np.log(np.mean(data.y == k))
            for k in range(4)
        ]
    )
    expected = np.exp(odds - odds.max(axis=1, keepdims=True))
    found = PatternModel(3, noise=noise, scale=scale).fit(data.x, data.y).predict_proba(new)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)


def test_identity_noise_at_full_rank_is_the_nearest_centroid(planted):
    data, new = planted(), planted(seed=1).x
    found = PatternModel(3, noise="identity", scale=False).fit(data.x, data.y).predict(new)
    assert (found == NearestCentroid().fit(data.x, data.y).predict(new)).all()


def test_full_rank_encoding_is_least_squares_and_decoding_its_gaussian_inverse(planted):
    data = planted()
    x, y = data.x, data.continuous
    model = PatternModel(2, noise="identity", scale=False).fit(x, y)
    forward = LinearRegression().fit(y, x)
    np.testing.assert_allclose(model.encode(y), forward.predict(y), atol=1e-10)
    prior, mixing = np.cov(y.T, ddof=0), forward.coef_
    gain = prior @ mixing.T @ np.linalg.inv(mixing @ prior @ mixing.T + np.eye(40))
    np.testing.assert_allclose(model.predict(x), y.mean(axis=0) + (x - x.mean(axis=0)) @ gain.T)


@pytest.mark.parametrize("scale", [False, True])
def test_encoding_a_class_gives_its_mean_and_scores_rebuild_it(planted, scale):
    data = planted()
    model = PatternModel(3, scale=scale).fit(data.x, np.array(list("cabd"))[data.y])
    encoded = model.encode(["c", "b"])
    np.testing.assert_allclose(encoded, [data.x[data.y == k].mean(axis=0) for k in (0, 2)])
    rebuilt = data.x.mean(axis=0) + model.component_scores(encoded) @ model.patterns_.T
    np.testing.assert_allclose(rebuilt, encoded)
    with pytest.raises(DataError, match="unknown class 'e'"):
        model.encode(["e"])


def test_a_noise_channel_has_a_large_filter_and_no_pattern():
    rng = np.random.default_rng(0)
    y, noise = np.arange(2000) % 2, rng.normal(size=(2000, 1))
    x = noise + 0.3 * rng.normal(size=(2000, 2)) + np.outer(y, [1, 0])
    model = PatternModel().fit(x, y)
    assert abs(model.patterns_[1, 0]) < 0.1 * model.patterns_[0, 0]
    # Of two features' correlation r, one shared component of eigenvalue 1 + r keeps r / 2.
    assert model.filters_[1, 0] / model.filters_[0, 0] == pytest.approx(-0.5 / 1.09, abs=0.03)
    assert model.score(x, y) > PatternModel(noise="diag").fit(x, y).score(x, y) + 0.05


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("target", ["y", "continuous"])
@pytest.mark.parametrize("penalty", [{}, {"sparse": [0.1, 0.3], "signed_smooth": [0, 1]}])
def test_integer_weights_replicate_rows_and_zero_weights_drop_them(planted, noise, target, penalty):
    data = planted(60)
    y, weights = getattr(data, target), np.random.default_rng(1).integers(0, 4, 60)
    options = {"noise": noise, "graph": data.graph, "scale": noise == "diag", **penalty}
    weighted = PatternModel(**options).fit(data.x, y, data.groups, weights)
    rows = np.arange(60).repeat(weights)
    repeated = PatternModel(**options).fit(data.x[rows], y[rows], data.groups[rows])
    np.testing.assert_allclose(weighted.losses_, repeated.losses_, rtol=1e-5)
    np.testing.assert_allclose(weighted.patterns_, repeated.patterns_, atol=1e-7)
    np.testing.assert_allclose(weighted.filters_, repeated.filters_, atol=1e-7)


def test_a_class_of_weight_zero_is_as_if_absent_without_groups_too(planted):
    data = planted()
    kept = data.y != 1
    x = np.where(kept[:, None], data.x, np.nan)
    weighted = PatternModel().fit(x, data.y, sample_weight=kept)
    dropped = PatternModel().fit(data.x[kept], data.y[kept])
    np.testing.assert_allclose(weighted.losses_, dropped.losses_)
    np.testing.assert_allclose(weighted.predict_proba(data.x), dropped.predict_proba(data.x))


@given(
    factor=st.sampled_from([1e-12, 1, 1e9]),
    offset=st.sampled_from([0, 1e6]),
    seed=st.integers(0, 99),
)
def test_units_offsets_and_order_of_features_change_nothing(planted, factor, offset, seed):
    data, order = planted(40, seed=seed), np.random.default_rng(seed).permutation(40)
    options = {"rank": 2, "sparse": 0.2, "signed_smooth": 1}
    plain = PatternModel(**options, graph=data.graph).fit(data.x, data.y)
    x = (data.x[:, order] + offset) * factor
    moved = PatternModel(**options, graph=data.graph.toarray()[order][:, order]).fit(x, data.y)
    np.testing.assert_allclose(moved.predict_proba(x), plain.predict_proba(data.x), atol=1e-6)


@given(seed=st.integers(0, 99), target=st.sampled_from(["y", "continuous"]))
def test_each_feature_may_have_its_own_unit_and_its_pattern_is_in_it(planted, seed, target):
    data, units = planted(40, seed=seed), 10 ** np.random.default_rng(seed).uniform(-12, 6, 40)
    y = getattr(data, target)
    plain, mixed = (PatternModel().fit(x, y) for x in (data.x, data.x * units))
    np.testing.assert_allclose(mixed.predict(data.x * units), plain.predict(data.x), atol=1e-9)
    np.testing.assert_allclose(mixed.patterns_ / units[:, None], plain.patterns_, atol=1e-9)


def test_rounding_error_in_a_constant_is_not_scaled_up_into_a_feature(planted):
    data = planted()
    x = np.column_stack([data.x, np.where(data.y == 0, 0.1 + 0.2, 0.3)])
    assert not PatternModel().fit(x, data.y).filters_[-1].any()


def test_a_target_in_tiny_units_is_decoded_as_well_as_the_others(planted):
    data, units = planted(), np.array([1e-9, 1e3])
    plain = PatternModel(2).fit(data.x, data.continuous).predict(data.x)
    mixed = PatternModel(2).fit(data.x, data.continuous * units).predict(data.x)
    np.testing.assert_allclose(mixed / units, plain)


def test_constant_and_non_finite_features_are_left_out_with_their_edges(planted):
    data = planted()
    x = data.x.copy()
    x[:, 5], x[3, 9], x[0, 11] = 14.62, np.nan, np.inf
    kept = ~np.isin(np.arange(40), [5, 9, 11])
    whole = PatternModel(2, signed_smooth=1, graph=data.graph).fit(x, data.y)
    part = PatternModel(2, signed_smooth=1, graph=data.graph.toarray()[kept][:, kept])
    part.fit(x[:, kept], data.y)
    assert not whole.patterns_[~kept].any()
    np.testing.assert_allclose(whole.predict_proba(x), part.predict_proba(x[:, kept]))
    with pytest.raises(DataError, match="NaN or infinite"):
        part.predict(x[:, :37])


def test_without_a_varying_feature_it_predicts_the_class_frequencies():
    with pytest.warns(UserWarning, match="No feature"):
        model = PatternModel(sparse="auto").fit(np.ones((8, 3)), list("abbbabbb"))
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 3))), [[0.25, 0.75]])


@pytest.mark.parametrize("features", [1, 5, 200])
@pytest.mark.parametrize("sparse", [None, "auto"])
def test_noise_free_trials_are_classified_perfectly(features, sparse):
    y = np.arange(120) % 3
    x = np.random.default_rng(0).normal(size=(3, features))[y]
    assert PatternModel(sparse=sparse).fit(x, y).score(x, y) == 1


def test_a_fixed_rank_is_capped_by_the_targets_but_not_by_max_rank(planted):
    data = planted(classes=12)
    assert PatternModel(10).fit(data.x, data.y).patterns_.shape == (40, 10)
    assert PatternModel(50).fit(data.x, data.y).rank_ == 11
    assert PatternModel(max_rank=3).fit(data.x, data.y).losses_.shape == (1, 3)


@pytest.mark.parametrize("rank", [0, 3])
def test_the_noise_rank_can_be_fixed(planted, rank):
    data = planted()
    assert PatternModel(1, noise_rank=rank).fit(data.x, data.y).noise_rank_ == rank


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support_smooth": 1}, "not implemented.*different assumption"),
        ({"support_smooth": "auto"}, "not implemented"),
        ({"sparse": -0.1}, "at least 0"),
        ({"sparse": [0.5, 1]}, "below 1"),
        ({"sparse": "Auto"}, '"auto", a number'),
        ({"signed_smooth": 1}, "neighbours"),
        ({"rank": 0}, "rank is 0"),
        ({"noise": "diagonal"}, "Did you mean 'diag'"),
    ],
)
def test_bad_options_are_refused_with_the_reason(planted, options, message):
    with pytest.raises(SpecError, match=message):
        PatternModel(**options).fit(planted().x, planted().y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sample_weight": np.full(120, 1 / 120)}, "Weights count rows"),
        ({"sample_weight": -np.ones(120)}, "not negative"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": [None] + [1] * 119}, "groups is missing"),
        ({"y": np.ones(120)}, "one class"),
    ],
)
def test_bad_data_are_refused_with_the_reason(planted, changes, message):
    with pytest.raises(DataError, match=message):
        PatternModel().fit(**{"X": planted().x, "y": planted().y} | changes)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_thousands_of_classes_are_refused_before_they_are_spelt_out():
    with pytest.raises(BudgetError, match="continuous"):
        PatternModel().fit(np.zeros((5000, 1)), np.arange(5000))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{}, {"kind": "classes"}, {"kind": "continuous"}, {"kind": "classes", "sparse": 0.1}]
)
def test_it_passes_the_estimator_checks(options):
    results = check_estimator(PatternModel(**options), on_fail=None)
    assert len(results) > 40
    assert not [each["check_name"] for each in results if each["status"] == "failed"]


def test_it_works_in_a_pipeline(planted):
    data, pipeline = planted(signal=2), make_pipeline(StandardScaler(), PatternModel())
    for y, scoring in [(data.y, "roc_auc_ovr"), (data.y, None), (data.continuous, "r2")]:
        scores = cross_val_score(
            pipeline, data.x, y, groups=data.groups, cv=GroupKFold(3), scoring=scoring
        )
        assert scores.mean() > 0.8


def test_metadata_routing_brings_the_groups_through_a_search_and_a_pipeline(planted):
    data, pipeline = planted(), make_pipeline(StandardScaler(), PatternModel())
    search = GridSearchCV(pipeline, {"patternmodel__max_rank": [3]}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(data.x, data.y, groups=data.groups)
    assert search.best_score_ > 0.5
    expected = PatternModel().fit(data.x, data.y, data.groups).losses_
    np.testing.assert_allclose(search.best_estimator_[-1].losses_, expected)
