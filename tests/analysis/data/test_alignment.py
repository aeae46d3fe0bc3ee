"""Shuffled pandas objects must give what plain arrays in the right order give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brainlesslab import DataError, analysis
from brainlesslab.analysis import Dataset, PatternModel, RidgeDecoder, TunedDecoder
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.sensitivity.selector import FeatureSelector

ROWS, UNITS = np.arange(48), list("fedcba")
Y, RUNS, SIDE = ROWS % 2, ROWS // 12, ROWS // 2 % 2
X = np.random.default_rng(0).normal(size=(48, 6)) + np.outer(Y, [2, 1, 0, 0, 0, 0])
FRAME = pd.DataFrame(X, [f"trial {row}" for row in ROWS], UNITS)
DATASET = Dataset(FRAME, Y, RUNS)
CHAIN = np.eye(6, k=1)


def by_row(values, seed=0):
    return pd.Series(values, FRAME.index).sample(frac=1, random_state=seed)


def by_unit(values):
    return pd.Series(values, UNITS).sample(frac=1, random_state=0)


def test_conditions_and_their_masks():
    expected = analysis.cross_generalise(DATASET, SIDE).scores
    for conditions in by_row(SIDE), {0: by_row(SIDE == 0), 1: by_row(SIDE == 1, 1)}:
        assert np.array_equal(analysis.cross_generalise(DATASET, conditions).scores, expected)


def test_training_and_test_masks():
    [(train, test)] = folds(DATASET, [(by_row(RUNS < 3), by_row(RUNS == 3, 1))])
    assert (train.tolist(), test.tolist()) == (list(range(36)), list(range(36, 48)))


def test_regions_and_their_masks():
    atlas = np.array(list("ppqqqq"))
    expected = analysis.run_regional(None, DATASET, atlas).metrics
    for regions in by_unit(atlas), {name: by_unit(atlas == name) for name in "pq"}:
        np.testing.assert_equal(analysis.run_regional(None, DATASET, regions).metrics, expected)


def test_a_searchlight_s_graph():
    graph = pd.DataFrame(CHAIN, UNITS, UNITS).iloc[[2, 0, 4, 1, 5, 3], ::-1]
    found, expected = (analysis.searchlight(None, DATASET, 1, graph=g) for g in (graph, CHAIN))
    np.testing.assert_equal(found.metrics, expected.metrics)


@settings(max_examples=15, deadline=None)
@given(st.permutations(range(6)), st.sampled_from([["index"], ["columns"], ["index", "columns"]]))
def test_an_adjacency_may_be_named_on_either_side(order, sides):
    names = dict.fromkeys(sides, np.array(UNITS)[order])
    graph = pd.DataFrame(CHAIN[np.ix_(order, order)], **names)
    assert np.array_equal(Dataset(FRAME, Y, adjacency=graph).adjacency, CHAIN)


def test_a_run_s_weights():
    model, weights = PatternModel(1), ROWS % 5
    found, expected = (
        analysis.run_global(model, DATASET, weights=each) for each in (by_row(weights), weights)
    )
    assert found.metrics == expected.metrics


def test_an_rdm_s_conditions_and_groups():
    frame = FRAME.set_axis(pd.MultiIndex.from_product([["E", "I"], [1, 2, 3]]), axis=1)
    found = analysis.rdm(frame, "crossnobis", conditions=by_row(ROWS % 3), groups=by_row(RUNS, 1))
    assert np.allclose(found, analysis.rdm(X, "crossnobis", conditions=ROWS % 3, groups=RUNS))


@pytest.mark.parametrize(("decoder", "more"), [(TunedDecoder, [RUNS]), (RidgeDecoder, [])])
def test_a_decoder_s_fit_and_score(decoder, more):
    plain = decoder().fit(X, Y, *more)
    named = decoder().fit(FRAME, by_row(Y, 1), *map(by_row, more))
    np.testing.assert_allclose(named.coef_, plain.coef_)
    assert named.score(FRAME, by_row(Y), by_row(ROWS, 2)) == plain.score(X, Y, ROWS)


def test_a_selector_s_labels_and_the_scores_of_its_sensitivity():
    assert FeatureSelector(k=2).fit(FRAME, by_row(Y)).get_support(indices=True).tolist() == [0, 1]
    scores = analysis.across_splits(lambda _: by_unit(range(6)))(DATASET)
    assert scores.values.tolist() == list(range(6))


@pytest.mark.parametrize(
    "use",
    [
        lambda frame, series: Dataset(frame, series),
        lambda frame, series: Dataset(frame, Y).rows(series),
        lambda frame, series: TunedDecoder().fit(frame, series),
        lambda frame, series: analysis.rdm(frame, conditions=series),
        lambda frame, series: analysis.cka(frame, series.to_frame()),
    ],
)
def test_one_rule_holds_everywhere(use):
    use(FRAME, pd.Series(Y))
    with pytest.raises(DataError, match="only one of them has: 'other', 'trial 0'"):
        use(FRAME, by_row(Y).rename({"trial 0": "other"}))
    with pytest.raises(DataError, match="uses a name twice: trial 0"):
        use(FRAME.rename({"trial 1": "trial 0"}), by_row(Y).rename({"trial 1": "trial 0"}))
    with pytest.raises(DataError, match="only one of them has"):
        use(FRAME.set_axis(ROWS[::-1] / 1), pd.Series(Y))


def test_shuffled_numbers_are_refused_where_the_rows_have_no_names():
    with pytest.raises(DataError, match="weights has a shuffled index"):
        analysis.run_global(PatternModel(), Dataset(X, Y), weights=pd.Series(ROWS, 99 - ROWS))
