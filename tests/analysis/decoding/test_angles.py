"""Circular labels, in every analysis that takes a dataset."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import brainlesslab as bl
from brainlesslab import analysis
from brainlesslab.analysis import Dataset, RidgeDecoder, TunedDecoder, anova_f, cross_decode
from brainlesslab.analysis.decoding.tuning import PENALTIES

ROWS = np.arange(48)
RUNS = ROWS // 12


def vectors(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def planted(seed=0):
    """The angles cluster, so their cosine and sine have unlike spreads."""
    rng = np.random.default_rng(seed)
    angles = rng.vonmises(0, 1.5, 48)
    return vectors(angles) @ rng.normal(size=(2, 9)) + rng.normal(size=(48, 9)), angles


X, ANGLES = planted()
DATASET = Dataset(X, ANGLES, RUNS, kind="circular")


def cosines(predicted, angles):
    return np.cos(np.arctan2(predicted[:, 1], predicted[:, 0]) - angles)


def test_the_default_decoder_equals_a_nested_scikit_learn_loop():
    found, expected, chance = cross_decode(DATASET), np.empty((48, 2)), np.empty((48, 2))
    for test in np.arange(4)[:, None] == RUNS:
        scaler = StandardScaler().fit(X[~test])
        z, y, runs = scaler.transform(X[~test]), vectors(ANGLES[~test]), RUNS[~test]
        errors = [
            sum(
                ((Ridge(penalty).fit(z[~out], y[~out]).predict(z[out]) - y[out]) ** 2).sum()
                for out in runs == np.unique(runs)[:, None]
            )
            for penalty in PENALTIES * 36
        ]
        best = PENALTIES[np.argmin(errors)] * 36
        ours = TunedDecoder("circular").fit(X[~test], ANGLES[~test], runs)
        expected[test] = Ridge(best).fit(z, y).predict(scaler.transform(X[test]))
        chance[test] = y.mean(axis=0)
        assert ours.penalty_ == pytest.approx(best)
        np.testing.assert_allclose(ours.predict(X[test]), found.predictions[test])
        assert ours.score(X[test], ANGLES[test]) == pytest.approx(found.fold_scores[RUNS[test][0]])
    np.testing.assert_allclose(np.arctan2(*expected.T[::-1]) % math.tau, found.predictions)
    assert found.summary()["cosine"] == pytest.approx(cosines(expected, ANGLES).mean())
    assert found.chance == pytest.approx(cosines(chance, ANGLES).mean())


SCALED_RIDGE = make_pipeline(StandardScaler(), Ridge(3))
SELECTING = make_pipeline(SelectKBest(f_regression, k=4), Ridge())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (RidgeDecoder(3), SCALED_RIDGE),
        (make_pipeline(RidgeDecoder(3)), SCALED_RIDGE),
        (MultiOutputRegressor(RidgeDecoder(3)), SCALED_RIDGE),
        (analysis.select_features(estimator=SVR(), k=9), SVR()),
        (SVR(), SVR()),
        (SELECTING, SELECTING),
    ],
)
def test_any_regressor_is_fitted_to_the_cosine_and_the_sine(ours, theirs):
    expected = np.empty((48, 2))
    for test in np.arange(4)[:, None] == RUNS:
        for k, y in enumerate(vectors(ANGLES[~test]).T):
            expected[test, k] = theirs.fit(X[~test], y).predict(X[test])
    np.testing.assert_allclose(cosines(expected, cross_decode(DATASET, ours).predictions), 1)


@settings(max_examples=8)
@given(st.floats(-6, 6), st.integers(0, 50), st.sampled_from(["runs", "independent", "drift"]))
def test_rotating_every_angle_changes_nothing(turn, seed, design):
    x, angles = planted(seed)
    angles = np.cumsum(angles / 3) % math.tau if design == "drift" else angles
    options = {"episodes": design} if design == "independent" else {"groups": ROWS // 16}

    def numbers(angles):
        dataset = Dataset(x, angles, kind="circular", **options)
        found = cross_decode(dataset, permutations=9)
        transfer = analysis.cross_generalise(dataset, ROWS % 2, permutations=3)
        units = analysis.accuracy_by_units(dataset, [2], repeats=0)
        maps = anova_f(dataset), analysis.linear_weights(dataset).strength
        parts = found.score, found.chance, found.null, transfer.scores, transfer.training_null
        return np.concatenate([np.ravel(each) for each in (*parts, units.best, *maps)])

    np.testing.assert_allclose(numbers(angles + turn), numbers(angles), atol=1e-7)


def test_fast_shuffles_equal_refits():
    dataset = Dataset(X, ANGLES[ROWS // 4], RUNS, episodes=ROWS // 4, kind="circular")
    fast, plain = (
        cross_decode(dataset, e, permutations=12) for e in (None, make_pipeline(TunedDecoder()))
    )
    np.testing.assert_allclose([fast.score, *fast.null], [plain.score, *plain.null])


@pytest.mark.parametrize("drifts", [False, True])
def test_noise_passes_at_about_the_nominal_rate(drifts):
    rng, passed = np.random.default_rng(0), 0
    for seed in range(100):
        x, angles = rng.normal(size=(48, 4)), rng.vonmises(0, 1, 48)
        if drifts:
            x, angles = x.cumsum(axis=0), (angles / 3).cumsum() % math.tau
        dataset = Dataset(x, angles, ROWS // 24, kind="circular")
        passed += cross_decode(dataset, RidgeDecoder(), permutations=19, seed=seed).p_value <= 0.05
    assert passed <= stats.binom.ppf(0.99, 100, 0.05)


def test_shifted_angles_are_compared_at_the_true_labels_spread():
    angles = (ANGLES / 3).cumsum() % math.tau
    dataset = Dataset(X, angles, RUNS, kind="circular")
    cosine, explained = (
        cross_decode(dataset, scoring=name, permutations=30) for name in ("cosine", "explained")
    )
    assert "shifted" in str(cosine)
    expected = 1 - (1 - np.array([cosine.score, *cosine.null])) / stats.circvar(angles)
    np.testing.assert_allclose([explained.score, *explained.null], expected)
    cosine, explained = (
        analysis.cross_generalise(dataset, ROWS % 2, scoring=name, permutations=9)
        for name in ("cosine", "explained")
    )
    np.testing.assert_array_equal(cosine.p_values, explained.p_values)


def test_a_code_that_turns_half_way_transfers_at_minus_one():
    side = ROWS % 2
    dataset = Dataset(vectors(ANGLES + math.pi * side), ANGLES, kind="circular")
    transfer = analysis.cross_generalise(dataset, side, LinearRegression(fit_intercept=False))
    np.testing.assert_allclose(transfer.scores, [[1, -1], [-1, 1]])
    assert transfer.plot().images[0].get_clim() == (-1, 1)


def test_f_is_that_of_a_regression_on_the_cosine_and_sine():
    share = np.array([LinearRegression().fit(v := vectors(ANGLES), x).score(v, x) for x in X.T])
    np.testing.assert_allclose(anova_f(DATASET), share / (1 - share) * 45 / 2)
    two = Dataset(X, ROWS % 2 * math.pi, kind="circular")
    np.testing.assert_allclose(anova_f(two), stats.f_oneway(X[::2], X[1::2]).statistic)


def test_maps_find_the_tuned_features():
    x = np.column_stack([vectors(ANGLES), np.random.default_rng(0).normal(size=(48, 3))])
    dataset = Dataset(x, ANGLES, RUNS, kind="circular")
    assert analysis.activation_pattern(dataset).outputs == ("cosine", "sine")
    for sensitivity in (analysis.linear_weights, analysis.noise_perturbation):
        assert set(sensitivity(dataset).ranking[:2]) == {0, 1}
    with pytest.raises(bl.DataError, match="cosine and sine"):
        analysis.linear_weights(dataset, Ridge().fit(x, ANGLES))


@pytest.mark.parametrize("degrees", [ROWS % 8 * 45, ROWS % 5 * 5 - 10, 88 + ROWS % 3])
def test_degrees_are_refused(degrees):
    with pytest.raises(bl.DataError, match=r"np\.radians"):
        Dataset(X, degrees, kind="circular")
    with pytest.raises(bl.DataError, match=r"np\.radians"):
        TunedDecoder("circular").fit(X, degrees)


def test_an_angle_is_one_label_however_it_is_written():
    with pytest.raises(bl.DataError, match="only one value"):
        cross_decode(Dataset(X, np.where(ROWS % 2, math.pi, -math.pi), kind="circular"))


@pytest.mark.parametrize(
    "run",
    [
        lambda dataset: analysis.run_global(Ridge(), dataset),
        lambda dataset: analysis.compare_scalings([dataset]),
        lambda dataset: cross_decode(dataset, analysis.PatternModel()),
    ],
)
def test_other_analyses_refuse_angles(run):
    with pytest.raises(bl.DataError, match="cannot take circular labels"):
        run(DATASET)


def test_the_plot_shows_each_error_in_degrees():
    found = cross_decode(DATASET)
    angles, errors = np.radians(found.plot().lines[0].get_data())
    np.testing.assert_allclose(angles, ANGLES % math.tau)
    np.testing.assert_allclose((angles + errors) % math.tau, found.predictions)
    assert np.abs(errors).max() <= math.pi


def test_the_command_line_reads_angles(cli, tmp_path):
    frame = pd.DataFrame(X).add_prefix("u").assign(angle=ANGLES, run=RUNS)
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    command = [
        "analyse",
        "decode",
        path,
        "--label",
        "angle",
        "--group",
        "run",
        "--kind",
        "circular",
    ]
    [row] = json.loads(cli(*command, "--json").out)["decoding"]
    assert row["cosine"] == pytest.approx(cross_decode(DATASET).score)
    [row] = json.loads(cli(*command, "--json", "--estimator", "svm").out)["decoding"]
    assert row["cosine"] > row["chance"]
