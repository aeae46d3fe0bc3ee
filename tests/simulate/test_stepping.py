import numpy as np
import pytest
from own_components import Hebbian

import brainlesslab as bl

NODES = [bl.NodeSpec(kind, {"noise_sd": 0.1}) for kind in ("sorn", "esn", Hebbian)] + ["falandays"]
INPUTS = np.random.default_rng(0).integers(2, size=(30, 3))


@pytest.mark.parametrize("node", NODES)
def test_stepping_by_hand_repeats_the_first_block_of_a_run(node):
    composition = bl.CompositionSpec(node, "evidence_accumulation", 30, input_gain=2)
    target = bl.Target(composition, interventions=[bl.Intervention("freeze_weights", 12)])
    plan = bl.profile(target, evaluation=bl.EvaluationSpec(1, 3, root_seed=7))
    stimuli = bl.resolve(plan).blocks[0].trials().stimuli
    simulation = bl.Simulation(node, channels=3, count=30, seed=7, trials=3, input_gain=2)
    early = [simulation.step(stimuli[:, tick])[:, None] for tick in range(12)]
    simulation.freeze(thresholds=False)
    activity = np.concatenate([*early, simulation.run(stimuli[:, 12:])], axis=1)
    recorded = bl.execute(plan, bl.ExecutionSpec("trajectory")).trajectory(0)
    np.testing.assert_array_equal(activity, recorded, strict=True)
    assert simulation.tick == 40


@pytest.mark.parametrize("node", NODES)
def test_a_copy_goes_its_own_way_and_reset_forgets_everything(node):
    simulation = bl.Simulation(node, channels=3, count=30)
    first = simulation.run(INPUTS)
    twin, other = simulation.copy(), simulation.copy()
    other.freeze()
    other.run(1 - INPUTS)
    np.testing.assert_array_equal(simulation.run(INPUTS), twin.run(INPUTS))
    other.reset()
    np.testing.assert_array_equal(other.run(INPUTS), first)
    np.testing.assert_allclose(other.effectors(first), first @ other.network.readout.T, atol=1e-15)


def test_what_was_learned_is_a_snapshot():
    simulation = bl.Simulation(Hebbian, channels=3, count=5)
    simulation.run(INPUTS)
    learned = simulation.learned()
    weights = learned.w.copy()
    simulation.run(INPUTS)
    assert (learned.w == weights).all() and (simulation.learned().w != weights).any()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (INPUTS.T, r"shape \(3, 30\), but must have \(ticks, 3\)"),
        (INPUTS[0], "must have"),
        (INPUTS[:0], "must have"),
        ([[1, 0, 0], [1]], "ragged"),
        ([[1, 0, np.nan]], "finite"),
        ([["a", "b", "c"]], "finite real"),
    ],
)
def test_bad_inputs_are_refused_before_any_step(inputs, message):
    simulation = bl.Simulation("sorn", channels=3)
    with pytest.raises(bl.DataError, match=message):
        simulation.run(inputs)
    assert simulation.tick == 0


def test_a_network_too_large_is_refused_before_it_is_built():
    with pytest.raises(bl.BudgetError, match=r"the limit is 8\.0 GiB"):
        bl.Simulation("falandays", channels=3, count=10**6)
