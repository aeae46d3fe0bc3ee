import numpy as np
import pytest

import brainlesslab as bl
from brainlesslab.nodes.base import Learning
from brainlesslab.nodes.falandays import Falandays, FalandaysNetwork
from brainlesslab.nodes.wiring import Links


def dense(net, stimulus, freeze_weights=np.inf, freeze_thresholds=np.inf):
    """The raster, weights and targets, straight from the equations."""
    node, w, targets = net.node, net.w, net.targets
    linked, (a, p), raster = w != 0, np.zeros((2, len(w))), []
    for tick, u in enumerate(stimulus):
        a = (1 - node.leak) * a + net.w_input @ u + w @ p
        spike = (a >= 2 * targets) * 1.0
        a = a - 2 * targets * spike
        error, heard = a - targets, linked * p
        if tick < freeze_weights:
            w = w - node.eta_weight * heard * (error / np.maximum(heard.sum(axis=1), 1))[:, None]
        if tick < freeze_thresholds:
            targets = np.maximum(node.target_min, targets + node.eta_target * error)
        p = spike
        raster.append(spike)
    return np.array(raster), w, targets


@pytest.mark.parametrize(
    ("count", "parameters", "frozen"),
    [
        *((count, {"link_probability": 1}, {}) for count in (1, 2, 3)),
        (90, {}, {}),
        (90, {"weight_init": "mixed", "leak": 0.1, "target_min": 0.7, "eta_target": 0.1}, {}),
        (90, {"eta_weight": 0}, {}),
        (90, {"eta_target": 0}, {}),
        (90, {}, {"freeze_weights": 7}),
        (90, {"eta_target": 0.2}, {"freeze_thresholds": 5}),
    ],
)
def test_spikes_equal_the_dense_equations(count, parameters, frozen):
    composition = bl.CompositionSpec(
        bl.NodeSpec("falandays", parameters), "context_integration", count
    )
    target = bl.Target(composition, interventions=[bl.Intervention(*v) for v in frozen.items()])
    plan = bl.profile(target, evaluation=bl.EvaluationSpec(1, 11))
    block = bl.resolve(plan).blocks[0]
    net = block.network()
    recorded = bl.execute(plan, bl.ExecutionSpec(recording="trajectory")).trajectory(0)
    assert recorded.any()
    for stimulus, raster in zip(block.trials().stimuli, recorded, strict=True):
        np.testing.assert_array_equal(raster, dense(net, stimulus, **frozen)[0])


def test_what_is_learned_equals_the_dense_equations():
    simulation = bl.Simulation("falandays", channels=5, count=60)
    stimulus = np.random.default_rng(0).random((80, 5))
    simulation.run(stimulus)
    _, w, targets = dense(simulation.network, stimulus)
    assert targets.max() > 1 and not np.allclose(w, simulation.network.w)
    np.testing.assert_allclose(simulation.learned().w, w, atol=1e-9)
    np.testing.assert_allclose(simulation.learned().targets, targets, atol=1e-9)


def test_a_chain_worked_by_hand():
    links, w_input = Links.of_dense(2.5 * np.eye(3, k=-1)), np.array([[2.0], [0], [0]])
    net = FalandaysNetwork(links, w_input, np.eye(2, 3), Falandays(), np.ones(3))
    state, pulse = net.start(1), np.array([[[1.0], [0], [0]]])
    raster = net.advance(state, pulse, np.empty((1, 3, 0), np.float32), Learning())
    np.testing.assert_array_equal(raster[0], np.eye(3))
    # Each receiver kept 2.5 - 2 after its spike, which is 0.5 below its target.
    np.testing.assert_array_equal(net.learned(state).w, 3 * np.eye(3, k=-1))


def test_the_wiring_has_the_stated_distributions():
    net = bl.Simulation("falandays", channels=50, count=400).network
    weights = net.w[net.w != 0]
    assert not net.w.diagonal().any() and set(np.unique(net.w_input)) == {0, 1.875}
    assert [(net.w != 0).mean(), (net.w_input != 0).mean()] == pytest.approx([0.1, 0.1], abs=0.006)
    assert [weights.mean(), weights.std()] == pytest.approx([1.875, 0.1], abs=0.003)
    np.testing.assert_allclose(net.readout.sum(axis=1), 1)
    node = bl.NodeSpec("falandays", {"weight_init": "mixed"})
    mixed = bl.Simulation(node, channels=50, count=400).network.links.weights
    low = mixed < -0.65
    found = low.mean(), mixed[low].mean(), mixed[low].std(), mixed[~low].mean(), mixed[~low].std()
    assert found == pytest.approx((0.25, -1, 0.1, 0, 0.2), abs=0.012)


@pytest.mark.parametrize("task", ["tracking", "delayed_cue"])
def test_a_state_that_overflows_is_refused_and_not_read_as_silence(task):
    node = bl.NodeSpec("falandays", {"eta_weight": 10**6, "eta_target": 10**6})
    plan = bl.profile(bl.CompositionSpec(node, task, 60), evaluation=bl.EvaluationSpec(1, 8))
    with pytest.raises(bl.DataError, match="diverged"):
        bl.execute(plan)
