import json

import numpy as np
import pandas as pd
import pytest

from brainlesslab.analysis import Dataset, PatternModel, run_global, searchlight

RNG = np.random.default_rng(0)
LABELS, RUNS = np.tile(["face", "house", "cat"], 20), np.arange(60) // 15
X = RNG.normal(size=(60, 6)) + np.outer(LABELS == "face", [0, 0, 3, 0, 0, 0])
PLACES, WEIGHTS = np.argwhere(np.ones((2, 3))), RNG.integers(1, 4, 60)
DATASET = Dataset(X, LABELS, RUNS, coordinates=PLACES)


@pytest.fixture
def pattern(cli, tmp_path):
    """Runs the command on the data above, saved in a file with the given suffix."""
    np.savez(tmp_path / "data.npz", X=X, label=LABELS, run=RUNS, ijk=PLACES)
    table = pd.DataFrame(X, columns=["a1", "a2", "b1", "b2", "b3", "c"])
    table.assign(label=LABELS, run=RUNS, w=WEIGHTS).to_csv(tmp_path / "data.csv", index=False)

    def run(suffix, *options):
        own = (
            ["--features", "X", "--coordinates", "ijk"]
            if suffix == "npz"
            else ["--features", "a*,b*,c"]
        )
        path = tmp_path / f"data.{suffix}"
        return cli("analyse", "pattern", path, "--label", "label", "--group", "run", *own, *options)

    return run


def test_json_holds_the_metrics_of_the_same_call_in_python(pattern):
    found = json.loads(
        pattern("npz", "--sparse", "0.1,0.5", "--signed-smooth", "auto", "--json").out
    )
    expected = run_global(PatternModel(sparse=[0.1, 0.5], signed_smooth="auto"), DATASET)
    assert found["metrics"] == [expected.metrics]
    assert [row["feature"] for row in found["features"]] == np.argsort(-expected.strength).tolist()


@pytest.mark.parametrize(("flag", "scale"), [("--scale", True), ("--no-scale", False)])
def test_scaling_can_be_turned_off(pattern, flag, scale):
    found = json.loads(pattern("npz", flag, "--json").out)
    assert found["metrics"] == [run_global(PatternModel(scale=scale), DATASET).metrics]


def test_a_column_of_weights_is_not_a_feature(pattern):
    found = json.loads(pattern("csv", "--weights", "w", "--rank", "1", "--json").out)
    expected = run_global(PatternModel(1), DATASET, weights=WEIGHTS)
    assert found["metrics"][0] == pytest.approx(expected.metrics)


def test_a_searchlight_lists_every_centre_and_draws_its_map(pattern, tmp_path):
    done = pattern("npz", "--radius", "1", "--ridge", "--json", "--figure", tmp_path / "map.png")
    found = [row["accuracy"] for row in json.loads(done.out)["centres"]]
    assert found == searchlight(None, DATASET, 1).map("accuracy").tolist()
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_regions_are_named_by_their_features(pattern):
    rows = json.loads(pattern("csv", "--region", "A=a*, c", "--region", "B=b?", "--json").out)[
        "regions"
    ]
    assert [(row["region"], row["features"]) for row in rows] == [("A", 3), ("B", 3)]
    assert rows[1]["auc"] > rows[0]["auc"] + 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rank", "1.5"], "whole number"),
        (["--sparse", "lots"], '"auto", a number'),
        (["--radius", "1"], "--coordinates"),
        (["--signed-smooth", "1"], "neighbours"),
        (["--ridge", "--rank", "2"], "--rank sets the pattern model"),
        (["--ridge", "--no-scale"], "--no-scale sets the pattern model"),
        (["--region", "A=zz"], "unknown feature 'zz'"),
        (["--region", "A"], "NAME=IDS"),
        (["--by-type"], "needs a record"),
        (["--by-type", "--radius", "1"], "Give one"),
    ],
)
def test_bad_options_exit_with_2_and_the_reason(pattern, options, message):
    done = pattern("csv", *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
