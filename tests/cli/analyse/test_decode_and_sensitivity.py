import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import brainlesslab as bl
from brainlesslab.analysis import Dataset, anova_f, cross_decode

ROWS = np.arange(48)
X = np.random.default_rng(0).normal(size=(48, 12)) + np.outer(ROWS % 2, np.eye(12)[3] * 4)
CUE = np.array(["left", "right"])[ROWS % 2]


@pytest.fixture
def analyse(cli, tmp_path):
    frame = pd.DataFrame(X).add_prefix("u").assign(cue=CUE, run=ROWS // 16, side=ROWS // 2 % 2)
    frame.to_csv(tmp_path / "data.csv")

    def run(kind, *options):
        data = [tmp_path / "data.csv", "--label", "cue", "--group", "run", "--variables", "side"]
        return cli("analyse", kind, *data, *options)

    return run


def test_decode_prints_what_the_library_finds(analyse, tmp_path):
    status, out, err = analyse(
        "decode", "--permutations", 19, "--json", "--figure", tmp_path / "a.svg"
    )
    expected = cross_decode(Dataset(X, CUE, ROWS // 16), permutations=19)
    assert (status, json.loads(out)["decoding"]) == (0, [expected.summary()])
    assert "row index" in err
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_decode_generalises_across_a_column_with_any_named_estimator(analyse):
    out = analyse("decode", "--across", "side", "--estimator", "svm", "--json").out
    rows = json.loads(out)["generalisation"]
    assert [(row["train"], row["test"]) for row in rows] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    first = ROWS // 2 % 2 == 0
    svm, right = make_pipeline(StandardScaler(), LinearSVC()), []
    for run in range(3):
        train, test = first & (run != ROWS // 16), ~first & (run == ROWS // 16)
        right.extend(svm.fit(X[train], CUE[train]).predict(X[test]) == CUE[test])
    assert rows[1]["balanced_accuracy"] == pytest.approx(np.mean(right))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["tuned", "ridge", "lda", "svm", "logistic"])
def test_every_named_estimator_decodes_without_a_warning(analyse, name):
    out = analyse("decode", "--estimator", name, "--scoring", "auc", "--json").out
    assert json.loads(out)["decoding"][0]["auc"] > 0.7


def test_the_json_map_has_every_feature(analyse):
    rows = json.loads(analyse("sensitivity", "--json").out)["sensitivity"]
    np.testing.assert_allclose([row["value"] for row in rows], f_classif(X, CUE)[0])


@pytest.mark.parametrize(
    "options",
    [["weights", "--abs", "--across-splits"], ["pattern", "--estimator", "logistic"], ["noise"]],
)
def test_each_method_finds_the_planted_feature(analyse, options):
    out = analyse("sensitivity", "--top", 1, "--json", "--method", *options).out
    assert [row["feature"] for row in json.loads(out)["sensitivity"]] == ["u3"]


def test_one_well_chosen_unit_beats_a_random_one(analyse):
    first = json.loads(analyse("sensitivity", "--by-units", "--json").out)["units"][0]
    assert first["best"] > 0.9 > first["random"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decode", "--classes", "left"], "only one class"),
        (["decode", "--block", 1], "--block applies to a record"),
        (["decode", "--bins", "3"], "START:STOP"),
        (["decode", "--folds", 9], "cannot split"),
        (["sensitivity", "--method", "anov"], "Did you mean 'anova'"),
    ],
)
def test_refused_input_exits_with_two(analyse, arguments, message):
    status, out, err = analyse(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_a_record_is_analysed_block_by_block(cli, tmp_path):
    task = bl.TaskSpec("delayed_cue", {"delays": [1, 3]})
    composition = bl.CompositionSpec(bl.NodeSpec("sorn", {"noise_sd": 0.1}), task, count=30)
    evaluation = bl.EvaluationSpec(blocks=2, trials_per_block=60)
    result = bl.execute(bl.profile(composition, evaluation=evaluation), record=tmp_path / "run")
    blocks = [result.dataset("delay_end", block, label="delay") for block in range(2)]
    source = [tmp_path / "run", "--point", "delay_end", "--label", "delay", "--json"]

    rows = json.loads(cli("analyse", "decode", *source).out)["decoding"]
    assert [row["dataset"] for row in rows] == ["baseline block 0", "baseline block 1"]
    assert [row["accuracy"] for row in rows] == [cross_decode(block).accuracy for block in blocks]

    assert "Choose one with --block" in cli("analyse", "sensitivity", *source).err
    rows = json.loads(cli("analyse", "sensitivity", *source, "--block", 1).out)["sensitivity"]
    assert [float(row["value"]) for row in rows] == anova_f(blocks[1]).values.tolist()
    assert {row["type"] for row in rows} == {"E", "I"}


def test_dropped_rows_are_counted(analyse, tmp_path):
    with (tmp_path / "data.csv").open("a") as file:
        file.write("48," + "NA," * 12 + "left,0,0\n")
    _, out, err = analyse("sensitivity", "--json", "--drop-missing", "rows")
    assert "Dropped 1 of 49 rows" in err
    values = [row["value"] for row in json.loads(out)["sensitivity"]]
    np.testing.assert_allclose(values, f_classif(X, CUE)[0])


def test_an_svm_gives_the_same_fit_in_any_units_of_the_label(cli, tmp_path):
    def run(y, *arguments):
        np.savez(tmp_path / "data.npz", X=X, y=y)
        options = [tmp_path / "data.npz", "--label", "y", "--estimator", "svm", "--json"]
        return json.loads(cli("analyse", *arguments, *options).out)

    y = X[:, 3] + np.random.default_rng(1).normal(size=48) / 2
    scores = [
        run(each, "decode")["decoding"][0]["pooled_r2"]
        for each in (y, 100 * y + 500, np.column_stack([y, 100 * y]))
    ]
    assert scores[0] > 0.8
    assert scores == pytest.approx([scores[0]] * 3, abs=0.01)
    small, large = (
        np.array(
            [row["value"] for row in run(each, "sensitivity", "--method", "weights")["sensitivity"]]
        )
        for each in (y, 100 * y + 500)
    )
    np.testing.assert_allclose(large / 100, small, atol=0.01)
    assert small[3] == pytest.approx(X[:, 3].std(), rel=0.15)


@pytest.mark.parametrize("name", ["lda", "logistic"])
def test_a_classifier_is_refused_by_its_option_for_continuous_labels(cli, tmp_path, name):
    np.savez(tmp_path / "data.npz", X=X, y=X[:, 0])
    arguments = ["decode", tmp_path / "data.npz", "--label", "y", "--estimator", name]
    assert f"--estimator {name} needs classes" in cli("analyse", *arguments).err
