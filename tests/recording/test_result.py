import numpy as np
import pytest

import brainlesslab as bl
from brainlesslab.recording import manifest

COMPOSITION = bl.CompositionSpec("sorn", bl.TaskSpec("delayed_cue", {"delays": [1, 2]}), count=20)
PLAN = bl.compare(
    {"fresh": COMPOSITION, "developed": bl.Target(COMPOSITION, development_trials=5)},
    evaluation=bl.EvaluationSpec(blocks=2, trials_per_block=8),
)


def test_network_is_the_one_that_the_block_started_from():
    result = bl.execute(PLAN)
    for block in bl.resolve(PLAN).blocks:
        network = result.network(block.block_id, block.target_id)
        assert np.array_equal(network.w_ee, block.network().w_ee)
    assert not np.array_equal(result.network(1, "fresh").w_ee, result.network(1, "developed").w_ee)
    with pytest.raises(bl.SpecError, match="block_id"):
        result.network(2, "fresh")


def test_network_is_refused_where_each_trial_had_its_own():
    evaluation = bl.EvaluationSpec(blocks=1, trials_per_block=2, construction_scope="trial")
    with pytest.raises(bl.DataError, match="own wiring"):
        bl.execute(bl.profile(COMPOSITION, evaluation=evaluation)).network(0)


def test_network_is_not_rebuilt_for_a_record_of_another_simulation_version(tmp_path, monkeypatch):
    bl.execute(PLAN, record=tmp_path)
    monkeypatch.setattr(manifest, "SIMULATION_VERSION", manifest.SIMULATION_VERSION + 1)
    with pytest.raises(bl.SpecError, match="cannot be run"):
        bl.open_record(tmp_path).network(0, "fresh")


def test_datasets_are_the_targets_blocks_in_order():
    result = bl.execute(PLAN, bl.ExecutionSpec("trajectory"))
    datasets = result.datasets("cue_end", "developed", label="delay")
    assert len(datasets) == 2
    for block_id, dataset in enumerate(datasets):
        assert np.array_equal(dataset.features, result.trajectory(block_id, "developed")[:, 7])
        assert np.array_equal(dataset.labels, dataset.variable("delay"))
