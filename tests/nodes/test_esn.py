import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl
from brainlesslab.nodes.spectrum import spectral_radius
from brainlesslab.nodes.wiring import Links

EVERY_TICK = bl.ExecutionSpec(recording="trajectory")


def plan_of(count, trials=11, **parameters):
    task = bl.TaskSpec("evidence_accumulation")
    composition = bl.CompositionSpec(bl.NodeSpec("esn", parameters), task, count, input_gain=1.5)
    return bl.profile(composition, evaluation=bl.EvaluationSpec(1, trials))


@pytest.mark.parametrize("count", [1, 2, 3, 67])
@pytest.mark.parametrize("parameters", [{}, {"leak": 1, "noise_sd": 0.3, "input_fraction": 1}])
def test_activity_equals_the_dense_equations(count, parameters):
    plan = plan_of(count, **parameters)
    block = bl.resolve(plan).blocks[0]
    net, node, recorded = (
        block.network(),
        block.target.node,
        bl.execute(plan, EVERY_TICK).trajectory(0),
    )
    for trial, stimulus in enumerate(block.trials().stimuli):
        r, w = np.zeros(count), net.w
        noise = (
            node.noise_sd * block.noise(trial).astype(float)
            if node.noise_sd
            else 0 * stimulus[:, 0]
        )
        for u, z, found in zip(stimulus, noise, recorded[trial], strict=True):
            r = (1 - node.leak) * r + node.leak * np.tanh(w @ r + net.w_input @ (1.5 * u) + z)
            assert abs(found - r).max() < 1e-13


@given(st.integers(2, 90), st.floats(2, 30), st.floats(0.1, 3), st.integers(0, 1000))
def test_the_spectral_radius_is_the_one_asked_for(count, in_degree, radius, seed):
    node = bl.NodeSpec("esn", {"in_degree": in_degree, "spectral_radius": radius})
    w = bl.Simulation(node, channels=1, count=count, seed=seed).network.w
    assert abs(np.linalg.eigvals(w)).max() == pytest.approx(radius, rel=1e-9)
    assert not w.diagonal().any()


@pytest.mark.parametrize(
    ("matrix", "radius"),
    [
        (np.eye(30, k=1), 0),  # a chain
        (0.7 * np.roll(np.eye(30), 1, axis=0), 0.7),  # a ring, whose eigenvalues all tie
        (np.pad([[0, 2.0], [-2, 0]], (0, 28)), 2),  # rank 2, with imaginary eigenvalues
        (np.full((30, 30), 0.1), 3),
    ],
)
def test_the_spectral_radius_of_awkward_matrices(matrix, radius):
    assert spectral_radius(Links.of_dense(matrix)) == pytest.approx(radius, rel=1e-9)


def test_real_valued_activity_reaches_events_datasets_and_the_audit():
    result = bl.execute(plan_of(40, trials=640), EVERY_TICK)
    dataset = result.dataset("response", 0)
    expected = result.trajectory(0)[:, 32:].mean(axis=1)
    assert expected.min() < 0 < expected.max() < 1
    np.testing.assert_allclose(result.events[2].features, expected[0], atol=1e-15)
    assert dataset.adjacency.shape == (40, 40)
    audit = bl.decode(result, points=["delay_end"], permutations=20)
    assert audit.to_frame().accuracy.item() > 0.8


def test_freezing_and_development_change_nothing_in_a_fixed_network():
    composition = plan_of(20).targets["baseline"].composition
    targets = {
        "baseline": composition,
        "frozen": bl.Target(composition, interventions=["freeze_plasticity"]),
        "developed": bl.Target(composition, development_trials=2),
    }
    result = bl.execute(bl.compare(targets, evaluation=bl.EvaluationSpec(1, 3)), EVERY_TICK)
    for name in "frozen", "developed":
        np.testing.assert_array_equal(result.trajectory(0, name), result.trajectory(0))
