import json

import numpy as np
import pytest

from brainlesslab.analysis import Dataset, compare_scalings


def test_files_of_one_name_in_two_folders_are_two_datasets(cli, tmp_path):
    rng, datasets = np.random.default_rng(0), {}
    for folder in "ab":
        x, y, who = rng.normal(size=(30, 4)), rng.normal(size=30), np.arange(30) // 5
        y[0] = np.nan
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / "study.npz", X=x, pain=y, who=who)
        datasets[tmp_path / folder / "study.npz"] = Dataset(x, y, who)
    options = "--label", "pain", "--group", "who", "--json", "--figure", tmp_path / "mse.svg"
    document = json.loads(cli("analyse", "scalings", *datasets, *options).out)
    expected = compare_scalings(datasets).mse.ravel()
    assert [row["mse"] for row in document["scores"]] == pytest.approx(expected)
    assert {row["dropped"] for row in document["scores"]} == {1}
    assert len(document["r_tukey"]) == len(document["mse_rank_sums"]) == 6
    assert "Friedman" in (tmp_path / "mse.svg").read_text()
