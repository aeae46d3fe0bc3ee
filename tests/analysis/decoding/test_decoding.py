import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn import model_selection as splitters
from sklearn.linear_model import Ridge, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from brainlesslab import DataError, SpecError
from brainlesslab.analysis import Dataset, RidgeDecoder, TunedDecoder, cross_decode
from brainlesslab.analysis.decoding import cross_validation

ROWS = np.arange(60)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def noisy(labels, groups=None, count=8, signal=1.0, seed=0, **options):
    x = np.random.default_rng(seed).normal(size=(len(labels), count))
    x[:, 0] += signal * np.asarray(labels).reshape(len(labels), -1)[:, 0]
    return Dataset(x, labels, groups, **options)


@pytest.mark.parametrize(("classes", "count"), [(2, 8), (4, 8), (3, 300)])
def test_classes_are_decoded_as_scikit_learn_does(classes, count):
    y = np.minimum(ROWS % 5, classes - 1)
    dataset = noisy(y, ROWS // 15, count, kind="classes")
    arguments = {"groups": dataset.groups, "cv": splitters.LeaveOneGroupOut()}
    expected = splitters.cross_val_predict(
        scaled(RidgeClassifier()), dataset.features, y, **arguments
    )
    result = cross_decode(dataset, RidgeDecoder(), scoring="accuracy")
    np.testing.assert_array_equal(result.predictions, expected)
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(y, expected))
    np.testing.assert_allclose(result.fold_scores, (y == expected).reshape(4, 15).mean(axis=1))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, expected))
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y, expected))
    assert result.p_value is None


@pytest.mark.parametrize("shape", [(60,), (60, 3)])
def test_continuous_labels_are_decoded_as_scikit_learn_does(shape):
    y = np.random.default_rng(1).normal(1e4, 2, shape)
    dataset = noisy(y)
    expected = splitters.cross_val_predict(scaled(Ridge(7)), dataset.features, y)
    result = cross_decode(dataset, RidgeDecoder(7))
    np.testing.assert_allclose(result.predictions, expected)
    assert result.score == pytest.approx(metrics.r2_score(y, expected))
    assert result.fold_scores[0] == pytest.approx(metrics.r2_score(y[:12], expected[:12]))
    assert result.mse == pytest.approx(metrics.mean_squared_error(y, expected))
    pairs = zip(y.T.reshape(-1, 12), expected.T.reshape(-1, 12), strict=True)  # by fold and output
    assert result.r == pytest.approx(np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs]))
    with pytest.raises(DataError, match="Use score"):
        _ = result.accuracy


@pytest.mark.parametrize(
    "dataset",
    [
        noisy(ROWS % 3, ROWS // 20, kind="classes"),
        noisy(ROWS // 4 % 3, ROWS // 24, 90, episodes=ROWS // 4, kind="classes"),
        noisy(ROWS // 10 % 2, ROWS // 10),
        noisy(np.sin(ROWS**2), ROWS // 20, 2),
    ],
)
def test_shared_factorisations_give_the_null_of_refitting(dataset):
    model = make_pipeline(TunedDecoder())
    ours, refitted = (cross_decode(dataset, each, permutations=8) for each in (None, model))
    np.testing.assert_allclose(ours.null, refitted.null)
    assert ours.null.std() > 0
    assert ours.score == pytest.approx(cross_decode(dataset).score)


def test_threads_and_batches_change_nothing(monkeypatch):
    dataset = noisy(ROWS % 2, ROWS // 20)
    expected = cross_decode(dataset, permutations=50)
    monkeypatch.setattr(cross_validation, "BATCH", 200)
    np.testing.assert_array_equal(
        cross_decode(dataset, permutations=50, threads=2).null, expected.null
    )
    assert (cross_decode(dataset, permutations=50, seed=1).null != expected.null).any()
    monkeypatch.setattr("brainlesslab.analysis.stats.label_null.HELD", 600)
    in_chunks = cross_decode(dataset, permutations=50)
    np.testing.assert_array_equal(in_chunks.predictions, expected.predictions)
    assert (len(in_chunks.null), in_chunks.p_value) == (50, expected.p_value)


def test_a_random_estimator_is_seeded_and_left_unfitted():
    dataset, model = noisy(ROWS % 2 + 0.5, signal=0.2), SGDClassifier()
    first, second = (cross_decode(dataset, model).predictions for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert set(first) == {0.5, 1.5}
    assert not hasattr(model, "coef_")


def test_a_parameter_search_receives_the_groups():
    search = splitters.GridSearchCV(RidgeClassifier(), {"alpha": [1]}, cv=splitters.GroupKFold(2))
    assert cross_decode(noisy(ROWS % 2, ROWS // 20, signal=9), search).accuracy == 1


def test_ninety_per_cent_on_a_ninety_ten_split_reads_as_chance():
    result = cross_decode(Dataset(np.ones((60, 3)), ROWS % 10 == 0), permutations=20)
    assert (result.accuracy, result.chance, result.balanced_accuracy) == (0.9, 0.5, 0.5)
    assert result.p_value == 1


def test_p_is_never_zero_and_the_table_shows_its_floor():
    [row] = cross_decode(noisy(ROWS % 2, signal=9), permutations=99).to_frame().to_dict("records")
    assert row["p_value"] == row["smallest_p"] == 0.01
    assert row["null_mean"] == pytest.approx(0.5, abs=0.05)


def test_rows_tested_twice_or_never_are_listed_with_their_folds():
    result = cross_decode(
        noisy(ROWS % 2), cv=[(ROWS[10:], [3, 1]), (ROWS[20:], [1, 2])], scoring="accuracy"
    )
    assert (result.rows.tolist(), result.folds.tolist()) == ([1, 1, 2, 3], [0, 1, 1, 0])
    assert result.chance == 0.75


@given(st.permutations(ROWS.tolist()))
def test_the_order_of_rows_does_not_matter_with_groups(order):
    dataset = noisy(ROWS % 3, ROWS // 20, kind="classes")
    moved = cross_decode(dataset.rows(order)).predictions
    np.testing.assert_array_equal(moved, cross_decode(dataset).predictions[order])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": Ridge()}, "not a classifier"),
        ({"estimator": LinearSVC}, "a scikit-learn estimator"),
        ({"estimator": LinearSVC(C=-1)}, "LinearSVC could not be fitted"),
        ({"estimator": RidgeDecoder(-1)}, "penalty is -1"),
        ({"permutations": 10**9}, "permutations is"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((SpecError, DataError), match=message):
        cross_decode(noisy(ROWS % 2), **options)


def test_wide_data_needs_less_memory_than_its_own_size():
    dataset = noisy(ROWS % 2, ROWS // 30, 20_000)
    tracemalloc.start()
    cross_decode(dataset, permutations=100, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dataset.features.nbytes / 2


def test_the_figure_shows_the_confusion_counts_and_the_null():
    result = cross_decode(Dataset(noisy(ROWS % 2).features, ["$x^$", "b"] * 30), permutations=20)
    ax = result.plot()
    assert [int(text.get_text()) for text in ax.texts] == result.confusion.ravel().tolist()
    assert ax.figure.axes[1].lines[0].get_xdata()[0] == result.score
    assert ax.get_xticklabels()[0].get_text() == r"\$x^\$"


def haxby(real_data, classes, run_z=False):
    data = real_data("haxby2001_slice")
    x, runs = data["X"].astype(float), data["runs"]
    if run_z:
        x = np.concatenate([StandardScaler().fit_transform(x[runs == run]) for run in range(12)])
    keep = np.isin(data["labels"], classes) if classes else data["labels"] != "rest"
    return Dataset(x, data["labels"], runs, episodes="stretches").rows(keep)


@pytest.mark.parametrize(
    ("classes", "run_z", "correct"),
    [(["face", "house"], False, 196), (["face", "house"], True, 202), (None, False, 392)],
)
def test_haxby_counts_match_scikit_learn(real_data, classes, run_z, correct):
    assert (
        cross_decode(haxby(real_data, classes, run_z), RidgeDecoder()).confusion.trace() == correct
    )


@pytest.mark.parametrize(
    ("classes", "run_z", "correct"),
    [(["face", "house"], False, 211), (["face", "house"], True, 207)],
)
def test_an_svm_on_haxby_matches_scikit_learn(real_data, classes, run_z, correct):
    result = cross_decode(haxby(real_data, classes, run_z), scaled(LinearSVC()))
    assert result.confusion.trace() == pytest.approx(correct, abs=2)


def test_ignoring_the_haxby_runs_inflates_the_score_and_is_refused(real_data):
    dataset = haxby(real_data, None)
    shuffled = splitters.StratifiedKFold(shuffle=True, random_state=0)
    ungrouped = Dataset(dataset.features, dataset.labels)
    assert cross_decode(ungrouped, RidgeDecoder(), cv=shuffled).accuracy == pytest.approx(
        0.736, abs=5e-4
    )
    with pytest.raises(DataError, match="on both sides"):
        cross_decode(dataset, cv=shuffled)


def test_objects_are_decoded_from_inferotemporal_spikes(real_data):
    data = real_data("zhang_desimone_it")
    dataset = Dataset(data["counts"][:, :, 12:].sum(axis=2), data["object"], data["repetition"])
    assert cross_decode(dataset, RidgeDecoder()).confusion.trace() == 360


@pytest.mark.parametrize("classes", [3, 5])
def test_ordered_classes_that_are_all_told_apart_have_an_auc_of_one(classes):
    y = np.arange(20 * classes) % classes
    x = np.random.default_rng(0).normal(size=(len(y), 10)) + 3 * y[:, None]
    result = cross_decode(Dataset(x, y, kind="classes"), scoring="auc", permutations=9)
    assert result.accuracy == result.score == 1


def test_constant_answers_have_a_matthews_correlation_of_zero():
    dataset = Dataset(np.ones((40, 2)), np.arange(40) % 4 == 0)
    result = cross_decode(dataset, RidgeDecoder(), scoring="matthews", permutations=9)
    assert (result.score, result.p_value) == (0, 1)
    assert not result.null.any()


def test_a_constant_output_is_named():
    with pytest.raises(DataError, match=r"output 1 of the labels .* is 7 in every row"):
        cross_decode(Dataset(np.eye(9), np.column_stack([np.linspace(0, 1, 9), np.full(9, 7)])))
