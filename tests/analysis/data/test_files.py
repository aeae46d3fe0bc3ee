import zipfile

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from brainlesslab import BrainlessError, BudgetError, DataError
from brainlesslab.analysis import load_dataset
from brainlesslab.analysis.data import files

CLEAN = "cue,run,u1,u2\nNA,1,1.5,-2\nleft,1,0.25,3\nNA,2,4.5,7\nleft,2,1000,0\n"
FEATURES = [[1.5, -2], [0.25, 3], [4.5, 7], [1000, 0]]


@pytest.fixture
def load(tmp_path):
    def run(text, saved_as="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(saved_as))
        return load_dataset(tmp_path / "data.csv", **{"label": "cue", "group": "run"} | options)

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , "), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("cue,run", '" Cue ",RUN'), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("Session 4\n\n" + CLEAN, {"skip_rows": 2}),
        (CLEAN, {"saved_as": "utf-16", "encoding": "utf-16"}),
        (CLEAN, {"features": "*"}),
        (CLEAN.replace("u2", "u2,,"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", " "), {}),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}),
        ('"Session 4,\nmonkey B"\n' + CLEAN, {"skip_rows": 2}),
        ('A 24" screen\n"left\n' + CLEAN, {"skip_rows": 2}),
        (CLEAN.replace("left,1", "left,1.0"), {}),
    ],
)
def test_a_table_saved_another_way_gives_the_same_dataset(load, text, options):
    dataset = load(text, **options)
    assert dataset.features.tolist() == FEATURES
    assert dataset.labels.tolist() == ["NA", "left"] * 2
    assert (dataset.groups.tolist(), dataset.feature_ids.tolist()) == ([1, 1, 2, 2], ["u1", "u2"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), {}, "line 2.*'1,5'.*--decimal"),
        (CLEAN.replace(",", ";"), {"decimal": ","}, "line 2.*'1.5'"),
        ("Session 4\n\n" + CLEAN, {}, "line 1 is a title.*--skip-rows"),
        (CLEAN.replace("0.25", ""), {}, "line 3.*column 'u1', has no value.*--drop-missing"),
        (CLEAN.replace("\nleft,2,1000", "\n\nleft,2,lost"), {}, "line 6.*'lost'.*--variables"),
        (CLEAN.replace("1000", "inf"), {}, "line 5.*not a finite number"),
        (CLEAN.replace("1000", "1,000"), {}, "line 5 has a value in column 5"),
        (CLEAN.replace("1000", "1,000,000"), {}, "do not fit its header"),
        (CLEAN.replace("1.5", "0,0,1"), {}, "do not fit its header"),
        (CLEAN.replace("left,1", "left,"), {}, "line 3.*column 'run', has no value"),
        (CLEAN.replace("left,1", "left,n/a"), {}, "line 3.*column 'run', has no value"),
        (CLEAN.replace("u2", "u1"), {}, "names u1 more than once"),
        (CLEAN.replace("left,1", "Left,1"), {}, "differ only in letter case"),
        (CLEAN.replace(",1,", ",s,").replace(",2,", ",S,"), {}, "'run', 's', 'S' differ only"),
        (CLEAN + "Total,6,1006.25,8\n", {}, "line 6 is the only one labelled 'Total'"),
        (CLEAN, {"group": None}, r"run has no role.*--features 'u\*'"),
        (CLEAN.replace("u1,u2", "a,b"), {}, "a, b have no role.*--features 'a,b'"),
        (CLEAN.replace("u2", "user"), {}, r"user has no role.*'u\[-0-9\]\*'"),
        (CLEAN.replace("u2", "onset2"), {}, "onset2 has no role"),
        (CLEAN.replace("left", '"left'), {}, "quote on line 3.*rows below"),
        (CLEAN.replace("left,2", '"left,2'), {}, "quote on line 5.*never closes"),
        (CLEAN.replace("NA,1", '"N\nA",1').replace("4.5", "x"), {}, "line 5.*'x'"),
        ("cue,run,0,1\na,1,5,6\ncue,run,0,1\nb,2,7,8\n", {}, "line 3.*repeats the header"),
        ("cue,run,u1\n0,1,5\n1,1,6\n?,2,7\n", {}, "mostly numbers, but line 4"),
        ("cue,run,u1\n1.1,1,5\n1.10,1,6\n", {}, "as names and as numbers.*--kind"),
        (CLEAN, {"features": ["u1", "run"]}, "run cannot be a feature"),
        (CLEAN, {"label": "cues"}, "Did you mean 'cue'"),
        (CLEAN, {"classes": ["lift"]}, "Did you mean 'left'"),
        (CLEAN, {"saved_as": "utf-16"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "encoding is .*'klingon'"),
        ("cue,run,u1\n" + "0.5,1,2\n" * 6 + "3,6,12\n", {}, "line 8.*total of the others"),
        ("", {}, "is empty"),
        ("cue,run,u1\n", {}, "no rows"),
        ("cue,run\nx,1\n", {}, "no feature columns"),
        ("cue;run;u1\n1,5;1;2\n2,5;1;3\n", {}, "'1,5'.*--decimal"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(load, text, options, message):
    with pytest.raises(BrainlessError, match=message):
        load(text, **options)


@pytest.mark.parametrize("name", ["", "Unnamed: 0"])
def test_a_row_index_is_announced_and_never_a_feature(load, name):
    header, *lines = CLEAN.splitlines()
    text = "\n".join([f"{name},{header}", *(f"{i},{line}" for i, line in enumerate(lines * 2))])
    with pytest.warns(UserWarning, match="row index"):
        assert load(text).features.tolist() == FEATURES * 2


def test_other_columns_become_variables(load):
    assert load(CLEAN, features=["u1"]).variable("u2").tolist() == [-2, 3, 7, 0]
    assert load(CLEAN, variables="u1").feature_ids.tolist() == ["u2"]


def test_padded_numbers_stay_text(load):
    assert load("cue,run,u1\n01,1,5\n1,1,6\n").classes.tolist() == ["01", "1"]


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "#N/A"])
@pytest.mark.parametrize("kind", [None, "classes", "continuous"])
def test_a_placeholder_among_numeric_labels_is_missing(load, mark, kind):
    dataset = load(f"cue,run,u1\n0,1,5\n{mark},1,6\n1,2,3\n", kind=kind)
    np.testing.assert_array_equal(dataset.labels, [0, np.nan, 1])


def test_n_a_is_no_class_among_words_either(load):
    assert load(CLEAN.replace("left,2", "n/a,2"), kind="classes").classes.tolist() == ["NA", "left"]


def test_names_that_are_equal_only_as_numbers_stay_apart(load):
    text = "cue,run,day,pen,u1\n1.1,1.1,2.1,1_1,5\n1.10,1.10,2.10,11,6\n"
    dataset = load(text, kind="classes", features="u1")
    assert dataset.labels.tolist() == dataset.groups.tolist() == ["1.1", "1.10"]
    assert dataset.variable("day").tolist() == ["2.1", "2.10"]
    assert dataset.variable("pen").tolist() == ["1_1", "11"]


@pytest.mark.parametrize("end", ["", "\n", ",,,\n"])
def test_a_boolean_column_is_a_feature_however_the_file_ends(load, end):
    dataset = load("cue,run,u1,u2\na,1,True,2\nb,1,FALSE,3\n" + end)
    assert dataset.features.tolist() == [[1, 2], [0, 3]]


@settings(max_examples=25, deadline=None)
@given(st.floats(-1e300, 1e300), st.sampled_from(".,"))
@example(1.234567890123e-19, ".")
def test_every_digit_is_kept(tmp_path_factory, value, decimal):
    path = tmp_path_factory.getbasetemp() / "digits.csv"
    for written in (repr(value), np.format_float_positional(value, trim="0")):
        cell = written.replace(".", decimal)
        path.write_text(f"y;u1\n{cell};{cell}\n")
        dataset = load_dataset(path, label="y", kind="continuous", decimal=decimal)
        assert dataset.features[0, 0] == dataset.labels[0] == value


def test_rows_or_features_with_missing_cells_are_dropped_and_counted(load):
    text = CLEAN.replace("0.25", "") + "n/a,2,8,9\nleft,2,NA,1\n"
    with pytest.warns(UserWarning, match="Dropped 4 of 7 rows"):
        dataset = load(text + "left,,5,5\n", drop_missing="rows")
    assert dataset.features.tolist() == [FEATURES[0], *FEATURES[2:]]
    assert dataset.groups.tolist() == [1, 2, 2]
    with pytest.warns(UserWarning, match="Dropped 1 of 2 features for missing values: u1"):
        assert load(text, drop_missing="features").features.ravel().tolist() == [-2, 3, 7, 0, 9, 1]
    with pytest.raises(DataError, match="holds 'O'"):
        load(text.replace("1000", "O"), drop_missing="rows")


def test_several_label_columns_make_one_outcome(load):
    dataset = load(CLEAN, label=["u1", "u2"], group="cue", features="run")
    assert (dataset.kind, dataset.labels.tolist()) == ("continuous", FEATURES)


@pytest.fixture
def archive(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "data.npz", **{"y": [0, 0, 2, 0, 1, 1]} | arrays)
        return tmp_path / "data.npz"

    return save


def test_an_archive_gives_its_arrays_by_name_and_episodes_precede_the_choice_of_classes(archive):
    counts = np.full((6, 2, 5), 200, dtype=np.uint8)
    path = archive(counts=counts, ijk=np.eye(2), unit_types=["E", "I"], side=list("abcdef"))
    dataset = load_dataset(
        path, label="y", bins=slice(2, 5), coordinates="ijk", episodes="stretches", classes=["0", 1]
    )
    assert dataset.features.tolist() == [[600, 600]] * 5
    assert dataset.episodes.tolist() == [0, 0, 2, 3, 3]
    assert "".join([*dataset.variable("side"), *dataset.unit_types]) == "abdefEI"
    assert dataset.coordinates.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.array([{}] * 6)}, "pickled objects"),
        ({"p": np.eye(6), "q": np.eye(6)}, r"--features.*p \(6, 6\), q"),
        ({"X": np.zeros((6, 2, 5))}, "--bins 0:5"),
    ],
)
def test_an_unusable_archive_is_refused(archive, arrays, message):
    with pytest.raises(DataError, match=message):
        load_dataset(archive(**arrays), label="y", kind="classes")


def test_vectors_saved_by_matlab_are_read(archive):
    path = archive(y=[[0, 1, 0]], run=[[1, 1, 2]], onset=[[5], [6], [7]], rates=np.eye(3))
    dataset = load_dataset(path, label="y", group="run")
    assert (dataset.labels.tolist(), dataset.groups.tolist()) == ([0, 1, 0], [1, 1, 2])
    assert dataset.variable("onset").tolist() == [5, 6, 7]


def test_damaged_absent_and_oversized_files_are_refused(archive, monkeypatch):
    path = archive(X=np.eye(6))
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    with pytest.raises(BudgetError, match="the limit is"):
        load_dataset(path, label="y")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="not a sound"):
        load_dataset(path, label="y")
    with pytest.raises(DataError, match="there is no file"):
        load_dataset(path.with_name("other.csv"), label="y")


def test_an_archive_that_claims_more_than_memory_holds_is_refused(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**8)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(BudgetError, match="damaged, or too large"):
        load_dataset(tmp_path / "a.npz", label="y")


def test_the_label_is_also_a_variable_under_its_own_name(load, tmp_path):
    assert load(CLEAN, label="CUE").variables["cue"].tolist() == ["NA", "left", "NA", "left"]
    np.savez(tmp_path / "data.npz", X=FEATURES, cue=[[1], [2], [1], [2]])
    from_arrays = load_dataset(tmp_path / "data.npz", label="cue")
    assert from_arrays.variables["cue"].tolist() == [1, 2, 1, 2]
