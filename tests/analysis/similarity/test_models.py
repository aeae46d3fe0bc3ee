from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from brainlesslab.analysis import compare_models, noise_ceiling, rsa, rsa_interval, rsa_test
from brainlesslab.analysis.similarity.matrices import RDM
from brainlesslab.analysis.similarity.scores import METHODS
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
    result = compare_models(data["human_it"].astype(float).mean(axis=1), chosen, **QUICK)
    ceiling = result.ceiling.lower, result.ceiling.upper, result.ceiling.split_half
    assert ceiling == pytest.approx((0.372313, 0.665721, 0.429001), abs=1e-6)
    assert result.scores == pytest.approx([0.386220, 0.296324, 0.026514], abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_nulls_and_resamples_are_means_over_subjects_of_the_same_draws(method):
    result = compare_models(SUBJECTS, MODELS, method=method, **QUICK)
    for i, model in enumerate(MODELS.values()):
        nulls = [rsa_test(own, model, 200, method=method).null for own in SUBJECTS]
        samples = [rsa_interval(own, model, 200, method=method).samples for own in SUBJECTS]
        np.testing.assert_allclose(result.null[:, i], np.mean(nulls, axis=0), atol=1e-12)
        np.testing.assert_allclose(result.samples[:, i], np.mean(samples, axis=0), atol=1e-12)
    [row] = result.differences().rows()
    paired = np.percentile(result.samples @ [1, -1], [2.5, 97.5])
    assert [row["low"], row["high"]] == pytest.approx(paired)


def test_score_chance_and_ceiling_are_printed_and_drawn_together():
    result = compare_models(SUBJECTS, MODELS, **QUICK)
    true, other = result.tables()[0].rows()
    assert true["chance_95"] < true["ceiling_lower"] < true["score"] < true["ceiling_upper"]
    assert true["p_holm"] == 2 / 201 < other["p_value"]
    ax = result.plot()
    ax.figure.canvas.draw()
    assert ax.patches[0].get_y() == result.ceiling.lower
    assert result.plot_null("true").lines[0].get_xdata()[0] == true["score"]


def test_one_subject_is_told_that_it_has_no_ceiling():
    assert "no noise ceiling" in repr(compare_models(SUBJECTS[:1], MODELS, **QUICK))


def test_intervals_over_subjects_are_those_of_a_paired_t_test():
    result = compare_models(SUBJECTS, MODELS, over="subjects", **QUICK)
    [row] = result.differences().rows()
    expected = stats.ttest_rel(*result.subject_scores.T).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(tuple(expected))


def test_the_baseline_is_given_in_order_by_name_or_as_an_rdm():
    names = [f"s{i}" for i in range(12)]
    subjects = [RDM(own, names) for own in SUBJECTS]
    by_name = dict(zip(names[1:] + names[:1], np.roll(CATEGORY, -1), strict=True))
    model = pdist(CATEGORY[:, None])
    expected = np.mean([stats.spearmanr(own, model).statistic for own in SUBJECTS])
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
