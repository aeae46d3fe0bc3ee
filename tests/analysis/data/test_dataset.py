import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from brainlesslab import BudgetError, DataError, SpecError
from brainlesslab.analysis import Dataset, cross_decode

X = np.arange(24.0).reshape(6, 4)
Y = list("aabbab")


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (Y, "classes"),
        ([1, 2] * 3, "classes"),
        ([True, False] * 3, "classes"),
        ([0.5, 1, 2, 3, 4, 5], "continuous"),
        (X[:, :2], "continuous"),
        (pd.Series(Y, dtype="category"), "classes"),
        (pd.DataFrame({"y": Y}), "classes"),
    ],
)
def test_kind_follows_the_labels_where_they_settle_it(labels, kind):
    assert Dataset(X, labels).kind == kind


def test_whole_numbers_need_a_kind_and_are_never_collapsed():
    with pytest.raises(DataError, match='kind="classes" or kind="continuous"'):
        Dataset(X, [0, 1, 2, 3, 0, 1])
    assert Dataset(X, [0, 1, 2, 3, 0, 1], kind="classes").classes.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": np.where(X == 9, np.nan, X)}, "NaN or infinite.*row 2.*column 1"),
        ({"features": X[0]}, r"must be \(rows, features\)"),
        ({"features": X * 1j}, "real numbers"),
        ({"features": [["a"]] * 6}, "real numbers"),
        ({"features": sparse.csr_array(X)}, "dense array"),
        ({"features": np.ma.masked_equal(X, 3)}, "masked"),
        ({"labels": Y[:5]}, r"labels has shape \(5,\).*6 rows"),
        ({"labels": [[1, 2], [3]] * 3}, "different lengths"),
        ({"kind": "continuous"}, "continuous labels must be"),
        ({"kind": "class"}, "Did you mean 'classes'"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": [1, 1, None, 2, 2, 2]}, "groups is missing in rows 2"),
        ({"episodes": [0, 0, 0, 1, 2, 3]}, "episode 0 has more than one label"),
        ({"episodes": [0, 0, 1, 1, 2, 3], "groups": [0, 0, 0, 1, 1, 1]}, "more than one group"),
        ({"coordinates": np.zeros((3, 2))}, "coordinates has shape"),
        ({"adjacency": np.eye(3)}, "adjacency has shape"),
        ({"variables": {"cue": [1]}}, "variable 'cue' has shape"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises((DataError, SpecError), match=message):
        Dataset(**{"features": X, "labels": Y} | changes)


@pytest.mark.parametrize("labels", [[0.5, None, 2, 3, 4, 5], ["a", np.nan, "NA", "a", "nan", "a"]])
def test_missing_labels_can_be_held_but_not_decoded(labels):
    dataset = Dataset(X, labels)
    assert np.flatnonzero(dataset.missing).tolist() == [1]
    with pytest.raises(DataError, match="1 of 6 labels are missing"):
        cross_decode(dataset)


def test_stretches_are_found_within_each_group():
    episodes = Dataset(X, list("aaaabb"), [0, 1, 0, 1, 0, 1], episodes="stretches").episodes
    assert episodes.tolist() == [0, 2, 0, 2, 1, 3]


def test_episode_names_may_restart_in_each_group():
    dataset = Dataset(X, list("aabbba"), [0, 0, 0, 1, 1, 1], episodes=[1, 1, 2, 1, 1, 2])
    assert dataset.episodes.tolist() == [0, 0, 1, 2, 2, 3]


@pytest.mark.parametrize("matrix", [np.asarray, sparse.coo_array])
def test_subsets_carry_what_belongs_to_their_rows_and_columns(matrix):
    dataset = Dataset(
        pd.DataFrame(X, columns=list("wxyz")),
        Y,
        np.arange(6),
        coordinates=X[:4],
        adjacency=matrix(X[:4]),
        unit_types=list("EEEI"),
        variables={"cue": np.arange(6) * 2},
    )
    part = pickle.loads(pickle.dumps(dataset.rows(dataset.labels == "b").columns([3, 0])))
    assert part.features.tolist() == [[11, 8], [15, 12], [23, 20]]
    assert (part.groups.tolist(), part.variable("cue").tolist()) == ([2, 3, 5], [4, 6, 10])
    assert (part.feature_ids.tolist(), part.unit_types.tolist()) == (["z", "w"], ["I", "E"])
    assert part.coordinates[:, 0].tolist() == [12, 0]
    assert part.adjacency[0, 1] == 12
    assert part.classes.tolist() == ["b"]


@pytest.mark.parametrize("index", [[9], [True], np.zeros(6, dtype=bool), "a"])
def test_a_bad_subset_is_refused(index):
    with pytest.raises(DataError, match="rows"):
        Dataset(X, Y).rows(index)


def test_a_label_with_thousands_of_classes_is_refused_before_any_allocation():
    with pytest.raises(BudgetError, match="5,000 classes"):
        cross_decode(Dataset(np.zeros((10_000, 1)), np.arange(10_000) // 2, kind="classes"))


def test_a_few_repeated_fractions_need_a_kind():
    with pytest.raises(DataError, match=r"few repeated numbers \(0.0, 22.5, 45.0\)"):
        Dataset(X, [0, 22.5, 45] * 2)


def test_a_placeholder_among_numerals_is_missing():
    assert Dataset(X, [0, 1, "NA", 0, "n/a", 1]).classes.tolist() == ["0", "1"]


def test_row_vectors_and_a_frame_of_variables_are_accepted():
    dataset = Dataset(X, [Y], np.arange(6)[None], variables=pd.DataFrame({"side": range(6)}))
    assert dataset.labels.tolist() == Y
    assert dataset.groups.tolist() == dataset.variable("side").tolist() == list(range(6))


@given(st.lists(st.booleans(), min_size=6, max_size=6).filter(any), st.sampled_from([int, float]))
def test_zeros_and_ones_are_a_mask(mask, dtype):
    assert Dataset(X, Y).rows(np.array(mask, dtype)).features.tolist() == X[mask].tolist()


def test_a_mask_of_the_wrong_length_is_not_taken_for_positions():
    with pytest.raises(DataError, match="looks like a mask"):
        Dataset(X, Y).columns([1, 0, 1, 1, 0])
    assert Dataset(X[:, :2], Y).columns([1, 0]).feature_ids.tolist() == [1, 0]


@settings(max_examples=15, deadline=None)
@given(st.permutations(range(6)), st.permutations(range(4)))
def test_pandas_objects_are_matched_by_name(rows, columns):
    frame = pd.DataFrame(X, columns=list("wxyz"))
    trials = pd.DataFrame({"y": Y, "run": [0, 0, 1, 1, 2, 2], "n": range(6)}).iloc[rows]
    units = pd.DataFrame({"type": list("EEEI"), "depth": range(4)}, list("wxyz")).iloc[columns]
    dataset = Dataset(
        frame,
        trials["y"],
        trials["run"],
        episodes=trials["n"],
        variables=trials[["n"]],
        unit_types=units["type"],
        coordinates=units[["depth"]],
        adjacency=frame[:4].set_axis(list("wxyz")).iloc[columns, ::-1],
    )
    assert (dataset.labels.tolist(), dataset.groups.tolist()) == (Y, [0, 0, 1, 1, 2, 2])
    assert dataset.variable("n").tolist() == dataset.episodes.tolist() == list(range(6))
    assert dataset.coordinates.ravel().tolist() == [0, 1, 2, 3]
    assert dataset.adjacency.tolist() == X[:4].tolist()
    part = dataset.rows(trials["n"] > 3).columns(units["type"] == "I")
    assert (part.features.tolist(), part.unit_types.tolist()) == ([[19], [23]], ["I"])


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (pd.DataFrame(X, range(1, 7)), pd.Series(Y), "only one of them has: '0', '6'"),
        (pd.DataFrame(X, [0, 1, 2] * 2), pd.Series(Y, [2, 1, 0] * 2), "uses a name twice"),
        (X, pd.Series(Y)[::-1], "order of features is unknown"),
    ],
)
def test_names_that_cannot_be_matched_are_refused(features, labels, message):
    with pytest.raises(DataError, match=message):
        Dataset(features, labels, pd.Series(range(6)))


def test_a_shuffled_mask_is_refused_where_the_rows_have_no_names():
    with pytest.raises(DataError, match="shuffled index"):
        Dataset(X, Y).rows(pd.Series(X[:, 0] > 5)[::-1])


def test_dropping_unlabelled_rows_does_not_join_two_stretches():
    with pytest.warns(UserWarning, match="Dropped 1 of 6 rows"):
        dataset = Dataset(X, [0, 0, None, 0, 1, 1], episodes="stretches", drop_missing="rows")
    assert dataset.episodes.tolist() == [0, 0, 2, 3, 3]
    assert str(dataset.classes) == "[0 1]"
