import json

import pytest

import brainlesslab as bl
from brainlesslab.analysis import compare_models, compare_scalings, condition_rdm


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The folder and result of a run with two targets, "small" and "large", of three blocks."""
    task = bl.TaskSpec("context_integration")
    targets = {
        name: bl.CompositionSpec(bl.NodeSpec("sorn", {"noise_sd": 0.1}), task, count=count)
        for name, count in {"small": 20, "large": 40}.items()
    }
    plan = bl.compare(targets, evaluation=bl.EvaluationSpec(blocks=3, trials_per_block=96))
    folder = tmp_path_factory.mktemp("repeats") / "record"
    return folder, bl.execute(plan, record=folder)


def test_a_record_s_blocks_are_subjects_and_its_task_variables_the_conditions(cli, recorded):
    folder, result = recorded
    options = "--target large --metric crossnobis --model context --permutations 99 --json"
    [row] = json.loads(cli("analyse", "rsa", folder, *options.split()).out)["models"]
    design = ["context", "stream_1", "stream_2"]
    rdms = [
        condition_rdm(result.dataset("response", b, "large"), "crossnobis", by=design)
        for b in range(3)
    ]
    expected = compare_models(rdms, {"context": rdms[0].model("context")}, permutations=99)
    assert row["score"] == pytest.approx(expected.scores[0])
    assert row["ceiling_upper"] == pytest.approx(expected.ceiling.upper)


def test_a_record_s_blocks_are_the_datasets_of_a_comparison_of_rescalings(cli, recorded):
    folder, result = recorded
    options = "--target small --point cue_end --label context --json"
    scores = json.loads(cli("analyse", "scalings", folder, *options.split()).out)["scores"]
    blocks = {b: result.dataset("cue_end", b, "small", label="context") for b in range(3)}
    assert [row["mse"] for row in scores] == compare_scalings(blocks).mse.ravel().tolist()


@pytest.mark.parametrize("kind", ["rsa", "scalings"])
def test_blocks_of_different_targets_are_not_pooled(cli, recorded, kind):
    outcome = cli("analyse", kind, recorded[0])
    assert outcome.status == 2
    assert "--target: small, large" in outcome.err
