import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as splitters

from brainlesslab import DataError, SpecError
from brainlesslab.analysis import Dataset
from brainlesslab.analysis.decoding.folds import folds

X, ROWS = np.zeros((60, 1)), np.arange(60)


@pytest.mark.parametrize(
    ("labels", "groups", "splitter"),
    [
        (ROWS % 2, ROWS // 10, splitters.LeaveOneGroupOut()),
        (ROWS // 6 % 2, ROWS // 6, splitters.StratifiedGroupKFold(5)),
        (ROWS // 10 % 2, ROWS // 10, splitters.StratifiedGroupKFold(3)),
        (ROWS // 30, None, splitters.StratifiedKFold(5)),
        (ROWS / 7, None, splitters.KFold(5)),
    ],
)
def test_default_folds_suit_the_design(labels, groups, splitter):
    np.testing.assert_equal(
        folds(Dataset(X, labels, groups)), list(splitter.split(X, labels, groups))
    )


@given(st.integers(2, 7), st.booleans(), st.sampled_from([None, 2, 3]))
def test_each_row_is_tested_once_and_no_episode_is_cut(length, continuous, cv):
    episodes = ROWS // length
    labels, kind = (episodes / 3, "continuous") if continuous else (episodes % 2, "classes")
    made = folds(Dataset(X, labels, episodes=episodes, kind=kind), cv)
    assert sorted(np.concatenate([test for _, test in made])) == ROWS.tolist()
    assert not any(set(episodes[train]) & set(episodes[test]) for train, test in made)


@pytest.mark.parametrize(
    ("dataset", "cv", "message"),
    [
        (Dataset(X, ROWS % 2, ROWS % 3), splitters.KFold(), "group 0 on both sides"),
        (Dataset(X, ROWS // 5 % 2, episodes=ROWS // 5), splitters.KFold(), "episode 2 on both"),
        (Dataset(X, ROWS % 2), [(ROWS, ROWS[:5])], "row 0 on both sides"),
        (Dataset(X, ROWS % 2), [(ROWS[5:], [60])], "positions among 60"),
        (Dataset(X, ROWS % 2), splitters.GroupKFold(), "GroupKFold cannot split"),
        (Dataset(X, ROWS * 0), None, "only one class"),
        (Dataset(X, ROWS % 2, ROWS * 0), None, "only one group"),
        (Dataset(X, ROWS < 5, ROWS // 10), None, "no training row of class True"),
        (Dataset(X, ROWS % 2), 1, "cv is 1"),
        (Dataset(X, ROWS % 2), "loo", "cv is .*'loo'"),
        (X, None, "must be a Dataset"),
    ],
)
def test_leaks_and_impossible_splits_are_refused(dataset, cv, message):
    with pytest.raises((DataError, SpecError), match=message):
        folds(dataset, cv)
