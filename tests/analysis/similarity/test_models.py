from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from brainlesslab.analysis import compare_models, noise_ceiling, rsa, rsa_interval, rsa_test
from brainlesslab.analysis.similarity.inference import estimate
from brainlesslab.analysis.similarity.matrices import RDM
from brainlesslab.analysis.similarity.scores import METHODS, correlations
from brainlesslab.errors import DataError

RNG = np.random.default_rng(0)
CATEGORY = np.arange(12) % 2
TRUTH = RNG.normal(size=(12, 5)) + CATEGORY[:, None]
SUBJECTS = np.array([pdist(TRUTH + 0.5 * RNG.normal(size=TRUTH.shape)) for _ in range(5)])
MODELS = {"true": pdist(TRUTH), "$other^$": pdist(RNG.normal(size=(12, 5)))}
QUICK = {"permutations": 200, "resamples": 200}


@pytest.mark.parametrize("method", METHODS)
def test_the_ceiling_equals_its_definition(method):
    ranked = (stats.zscore if method == "pearson" else stats.rankdata)(SUBJECTS, axis=1)
    others = [np.delete(ranked, i, axis=0).mean(axis=0) for i in range(5)]
    halves = [np.isin(range(5), half) for half in combinations(range(5), 2)]
    ceiling = noise_ceiling(SUBJECTS, method=method)
    assert [ceiling.lower, ceiling.upper, ceiling.split_half] == pytest.approx(
        [
            np.mean([rsa(*pair, method) for pair in zip(SUBJECTS, others, strict=True)]),
            np.mean([rsa(own, ranked.mean(axis=0), method) for own in SUBJECTS]),
            np.mean([rsa(SUBJECTS[h].mean(0), SUBJECTS[~h].mean(0), method) for h in halves]),
        ]
    )


def test_many_subjects_are_split_at_random_into_equal_halves():
    rng = np.random.default_rng(1)
    subjects = rng.normal(size=4950) + np.sqrt(15) * rng.normal(size=(30, 4950))
    assert noise_ceiling(subjects, method="pearson").split_half == pytest.approx(0.5, abs=0.02)


def test_human_it_gives_the_ceiling_and_mean_scores_of_other_software(real_data):
    data = real_data("kriegeskorte92_rdms")
    models = dict(zip(data["model_names"], data["models"], strict=True))
    chosen = {name: models[name] for name in ("animacy", "monkeyIT", "V1")}
    subjects = data["human_it"].astype(float).mean(axis=1)
    default = compare_models(subjects, chosen, **QUICK)
    assert default.scores == pytest.approx([0.334462, 0.296324, 0.026514], abs=1e-6)
    result = compare_models(subjects, chosen, method="spearman", permutations=1)
    assert result.standard_errors == pytest.approx([0.077, 0.056, 0.062], abs=0.003)
    ceiling = result.ceiling.lower, result.ceiling.upper, result.ceiling.split_half
    assert ceiling == pytest.approx((0.372313, 0.665721, 0.429001), abs=1e-6)
    assert result.scores == pytest.approx([0.386220, 0.296324, 0.026514], abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_nulls_and_resamples_are_means_over_subjects_of_the_same_draws(method):
    result = compare_models(SUBJECTS, MODELS, method=method, over="stimuli", **QUICK)
    for i, model in enumerate(MODELS.values()):
        nulls = [rsa_test(own, model, 200, method=method).null for own in SUBJECTS]
        samples = [rsa_interval(own, model, 200, method=method).samples for own in SUBJECTS]
        np.testing.assert_allclose(result.null[:, i], np.mean(nulls, axis=0), atol=1e-12)
        np.testing.assert_allclose(result.samples[:, i], np.mean(samples, axis=0), atol=1e-12)
    [row] = result.differences().rows()
    null = stats.t(11, scale=np.std(result.samples @ [1, -1], ddof=1) * np.sqrt(12 / 11))
    assert row["high"] == pytest.approx(row["difference"] + null.ppf(0.975))
    assert row["p_value"] == pytest.approx(2 * null.sf(row["difference"]))
    assert result.p_values[0] == 1 / 201


def test_the_two_factor_error_equals_that_from_every_draw_of_the_subjects():
    result = compare_models(SUBJECTS[:4], MODELS, **QUICK)
    draws = np.array(list(product(range(4), repeat=4)))
    subjects = result.subject_scores[draws].mean(axis=1).var(axis=0)
    stimuli = result.samples.var(axis=0)
    both = result.resampled[:, draws].mean(axis=2).var(axis=(0, 1))
    alone = np.array([4 / 3 * subjects, 12 / 11 * stimuli])
    corrected = alone.sum(axis=0) - 4 / 3 * 12 / 11 * (both - subjects - stimuli)
    expected = np.maximum(np.minimum(corrected, both), alone.max(axis=0))
    assert result.standard_errors**2 == pytest.approx(expected, rel=0.01)


def two_equal_codes(rng, subjects, stimuli):
    """Subjects who each weigh the codes a and b in their own way, and never use c."""
    codes = dict(zip("abc", rng.normal(size=(3, stimuli, 3)), strict=True))
    rdms = [
        pdist(np.c_[u * codes["a"], v * codes["b"], rng.normal(size=(stimuli, 6))])
        for u, v in rng.lognormal(sigma=0.5, size=(subjects, 2))
    ]
    return rdms, {name: pdist(code) for name, code in codes.items()}


def test_the_default_holds_its_error_rates_for_new_subjects_and_stimuli():
    rng, rows = np.random.default_rng(2), []
    for seed in range(200):
        world = two_equal_codes(rng, 4, 24)
        result = compare_models(*world, permutations=1, resamples=50, seed=seed, threads=1)
        (a, _, c), (a_b, *_) = (table.rows() for table in result.tables())
        rows.append((a["score"], a["low"], a["high"], c["p_value"], a_b["p_value"]))
    score, low, high, unused, equal = np.transpose(rows)
    assert np.mean((low < score.mean()) & (score.mean() < high)) >= 0.93
    assert np.mean(unused <= 0.05) <= 0.05
    assert 0.005 <= np.mean(equal <= 0.05) <= 0.07


def test_five_percent_of_noise_passes_over_subjects_in_a_design_of_eight_conditions():
    rng, model = np.random.default_rng(3), pdist(np.arange(8)[:, None] % 2)
    rdms = [pdist(rng.normal(size=(8, 5))) for _ in range(3000)]
    scores = correlations(np.array(rdms), model[None], "rho_a").reshape(-1, 6)
    p = np.array([estimate(each, None, 8, "subjects").p_value(sides=1) for each in scores])
    assert 0.01 < np.mean(p <= 0.05) < 0.07


def test_subjects_who_all_score_alike_give_the_sign_test_and_no_interval():
    models = {"a": [1, 2, 3], "copy": [1, 2, 3]}
    result = compare_models([[1, 2, 3], [2, 4, 7]], models, over="subjects", **QUICK)
    row = result.tables()[0].rows()[0]
    assert (row["p_value"], row["low"]) == (0.25, None)
    assert result.differences().rows()[0]["p_value"] == 1


def test_score_chance_and_ceiling_are_printed_and_drawn_together():
    result = compare_models(SUBJECTS, MODELS, **QUICK)
    true, other = result.tables()[0].rows()
    assert true["chance_95"] < true["ceiling_lower"] < true["score"] < true["ceiling_upper"]
    assert true["p_holm"] == 2 * true["p_value"] < 0.05 < other["p_value"]
    ax = result.plot()
    ax.figure.canvas.draw()
    assert ax.patches[0].get_y() == result.ceiling.lower
    assert result.plot_null("true").lines[0].get_xdata()[0] == true["score"]


def test_one_subject_is_told_that_it_has_no_ceiling():
    assert "no noise ceiling" in repr(compare_models(SUBJECTS[:1], MODELS, **QUICK))


def test_intervals_over_subjects_are_those_of_a_paired_t_test():
    result = compare_models(SUBJECTS, MODELS, over="subjects", **QUICK)
    [row] = result.differences().rows()
    paired = stats.ttest_rel(*result.subject_scores.T)
    expected = *paired.confidence_interval(), paired.pvalue
    assert (row["low"], row["high"], row["p_holm"]) == pytest.approx(expected)
    above = stats.ttest_1samp(result.subject_scores, 0, alternative="greater")
    assert result.p_values == pytest.approx(above.pvalue)


def test_the_baseline_is_given_in_order_by_name_or_as_an_rdm():
    names = [f"s{i:02}" for i in range(12)]
    subjects = [RDM(own, names) for own in SUBJECTS]
    by_name = dict(zip(names[1:] + names[:1], np.roll(CATEGORY, -1), strict=True))
    model = pdist(CATEGORY[:, None])
    expected = np.mean([rsa(own, model, "rho_a") for own in SUBJECTS])
    for baseline in (CATEGORY, by_name, pd.Series(by_name), model, squareform(model)):
        result = compare_models(subjects, {"true": MODELS["true"]}, baseline=baseline, **QUICK)
        assert (result.models[1], result.scores[1]) == ("baseline", pytest.approx(expected))


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        (SUBJECTS[:1], "at least 2 subjects"),
        (squareform(np.arange(15)), "not a single RDM"),
        ([], "empty"),
        ({"ann": SUBJECTS[0], "bo": np.arange(6)}, "subject 'bo' has 4"),
        ([RDM([1, 2, 3], "abc"), RDM([1, 2, 3], "cab"), [1, 2, 3]], "order of subject 2"),
    ],
)
def test_bad_subjects_are_refused(subjects, message):
    with pytest.raises(DataError, match=message):
        noise_ceiling(subjects)


def test_a_baseline_by_name_follows_subjects_in_any_order_and_one_in_order_must_be_clear():
    names, order = np.array([f"img{i}" for i in range(12)]), np.arange(12)[::-1]
    frames = [pd.DataFrame(squareform(own), names, names) for own in SUBJECTS[:2]]
    expected = compare_models(SUBJECTS[:2], {}, baseline=CATEGORY, **QUICK).scores
    mixed, series = [frames[0], frames[1].iloc[order, order]], pd.Series(CATEGORY, names)
    assert compare_models(
        mixed, {}, baseline=series.sort_values(), **QUICK
    ).scores == pytest.approx(expected)
    for baseline, message in [
        (CATEGORY, "give baseline by name"),
        (pd.concat([series, series[:1]]), "twice: img0"),
        (series.replace(0, np.nan), "missing"),
    ]:
        with pytest.raises(DataError, match=message):
            compare_models(frames, {}, baseline=baseline, **QUICK)
