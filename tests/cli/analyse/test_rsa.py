import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

IMAGE = np.tile(np.arange(6), 4)
QUICK = ("--permutations", 99, "--resamples", 50)


@pytest.fixture
def rdms(tmp_path, monkeypatch):
    """Writes two subjects' files, one with both, and ready RDMs. Returns the subjects' RDMs."""
    monkeypatch.chdir(tmp_path)
    rng, frames, triangles = np.random.default_rng(0), {}, []
    for name in ("ann", "bo"):
        x = rng.normal(size=(24, 5)) + np.outer(IMAGE // 3, [3, 0, -3, 0, 0])
        triangles.append(pdist([x[i::6].mean(axis=0) for i in range(6)], "correlation"))
        frame = pd.DataFrame(x).add_prefix("v").assign(image=IMAGE, Animate=IMAGE // 3)
        frames[name] = frame.sample(frac=1, random_state=len(name))
        frames[name].to_csv(f"{name}.csv", index=False)
    pd.concat(f.assign(who=name) for name, f in frames.items()).to_csv("both.csv", index=False)
    np.savez("ready.npz", brain=triangles, animate=pdist(np.arange(6)[:, None] // 3))
    return triangles


@pytest.mark.parametrize(
    "arguments",
    [
        "ann.csv bo.csv --label image --model animate",
        "both.csv --subject who --by image,animate --model animate",
        "ann.csv bo.csv --label image --variables animate --model ready.npz:animate",
        "ready.npz --rdms --features brain --model ready.npz:animate",
    ],
)
def test_every_way_in_gives_the_mean_of_the_subjects_scores(cli, rdms, arguments):
    outcome = cli("analyse", "rsa", *arguments.split(), *QUICK, "--json")
    [row] = json.loads(outcome.out)["models"]
    model = pdist(np.arange(6)[:, None] // 3)
    untied = stats.rankdata(model).std() / np.arange(15).std()
    spearman = np.mean([stats.spearmanr(r, model)[0] for r in rdms])
    assert row["score"] == pytest.approx(untied * spearman)
    assert row["ceiling_lower"] == pytest.approx(stats.spearmanr(*rdms)[0])


def test_without_a_model_it_gives_the_mean_rdm_and_draws_it(cli, rdms, tmp_path):
    arguments = "ann.csv bo.csv --label image --features v* --json --figure rdm.svg"
    pairs = json.loads(cli("analyse", "rsa", *arguments.split()).out)["rdm"]
    assert [pair["distance"] for pair in pairs] == pytest.approx(np.mean(rdms, axis=0))
    assert "correlation distance" in (tmp_path / "rdm.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ann.csv", "--rdms"),
        ("ann.csv ./ann.csv --label image", "given twice"),
        ("ann.csv --label image --model animal", "Did you mean 'Animate'"),
        ("both.csv --label image --features v* --model who", "one value in each condition"),
        ("ready.npz --rdms --model animate", "as a file"),
        ("ready.npz --rdms --label image", "applies to trials"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(cli, rdms, arguments, message):
    outcome = cli("analyse", "rsa", *arguments.split())
    assert outcome.status == 2
    assert message in outcome.err
