import attrs
import numpy as np
import pytest
from builders import PROBE_TASKS, make_plan
from hypothesis import given
from hypothesis import strategies as st
from oracles import dense_sorn

import brainlesslab as bl
from brainlesslab.nodes.sorn import Sorn, SornNetwork
from brainlesslab.nodes.wiring import Synapses

EVERY_TICK = bl.ExecutionSpec("trajectory")


def assert_dense(plan, **frozen):
    """Returns each trial's final weights."""
    block, recorded = bl.resolve(plan).blocks[0], bl.execute(plan, EVERY_TICK).trajectory(0)
    node, trials, weights = block.target.composition.node.parameters, block.trials(), []
    for i, end in enumerate(trials.response_end):
        raster, w, _ = dense_sorn(
            block.network(i), node, trials.stimuli[i, :end], block.noise(i), **frozen
        )
        np.testing.assert_array_equal(recorded[i, :end], raster)
        assert not recorded[i, end:].any()
        weights.append(w)
    return np.array(weights)


@pytest.mark.parametrize("noise_sd", [0, 0.05])
@pytest.mark.parametrize("task", PROBE_TASKS)
def test_spikes_equal_the_dense_equations_on_every_task(task, noise_sd):
    assert_dense(make_plan(task, node={"noise_sd": noise_sd}, count=73, trials=11))


@given(
    st.fixed_dictionaries(
        {
            "inhibitory_ratio": st.sampled_from([0, 0.2, 0.5, 3]),
            "ee_in_degree": st.sampled_from([1, 2.5, 10, 100]),
            "input_fraction": st.sampled_from([0, 0.1, 0.6]),
            "threshold_e_max": st.sampled_from([0.1, 0.5, 1]),
            "threshold_i_max": st.sampled_from([0.3, 1, 2]),
            "eta_stdp": st.sampled_from([0, 0.001, 0.07, 0.31, 3.3]),
            "eta_ip": st.sampled_from([0, 0.001, 0.1]),
            "normalise": st.booleans(),
            "target_rate": st.sampled_from([0, 0.1, 0.5]),
            "noise_sd": st.sampled_from([0, 0.01, 0.5]),
            "inhibition": st.sampled_from(["delayed", "immediate"]),
        }
    ),
    st.sampled_from(list(PROBE_TASKS)),
    st.integers(1, 60),
    st.integers(0, 1000),
)
def test_spikes_equal_the_dense_equations_for_any_parameters(node, task, count, seed):
    assert_dense(make_plan(task, node=node, count=count, trials=9, root_seed=seed))


@pytest.mark.parametrize("eta", [0.6, 1.0, 50])
def test_large_rates_prune_synapses_and_empty_rows_as_the_equations_do(eta):
    plan = make_plan(node={"eta_stdp": eta, "ee_in_degree": 3, "noise_sd": 0.2}, count=50, trials=9)
    final = assert_dense(plan)
    assert (final > 0).sum(axis=(1, 2)).max() < np.count_nonzero(
        bl.resolve(plan).blocks[0].network().w_ee
    )
    assert (final.sum(axis=2) == 0).any()


def test_totals_that_would_overflow_in_a_long_trial_do_not():
    node = {"eta_stdp": 0.4, "noise_sd": 0.3, "eta_ip": 0.05, "target_rate": 0.4}
    assert_dense(make_plan(options={"delays": [400]}, node=node, count=20, trials=2))
    chain = Synapses(np.array([1]), np.array([0]), np.array([1.0]))
    net = hand_wired(chain, Sorn(eta_stdp=1000.0, eta_ip=0), units=2)
    pulses = np.resize([1.0, 0, 0, 0], 2000).reshape(
        1, -1, 1
    )  # the one synapse grows 1001-fold each time
    np.testing.assert_array_equal(step(net, pulses)[0, :, 1], np.resize([0, 1, 0, 0], 2000))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("ratio", [0, 0.2, 10])
def test_tiny_networks_and_networks_without_inhibition_work(count, ratio):
    assert_dense(make_plan(node={"inhibitory_ratio": ratio}, count=count, trials=3))


def hand_wired(synapses, node, units):
    none, first = np.zeros((units, 0)), np.eye(units, 1)
    return SornNetwork(
        synapses, none, none.T, first, np.eye(2, units), np.full(units, 0.5), np.zeros(0), node
    )


def step(net, inputs, state=None):
    noise = np.zeros((*inputs.shape[:2], 0), np.float32)
    return net.advance(
        net.start(len(inputs)) if state is None else state, inputs, noise, bl.Learning()
    )


def test_a_pulse_runs_along_a_chain_from_sender_to_receiver():
    net = hand_wired(Synapses(np.array([1, 2]), np.array([0, 1]), np.ones(2)), Sorn(), units=3)
    np.testing.assert_array_equal(net.w_ee, [[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    np.testing.assert_array_equal(step(net, np.eye(4, 1)[None])[0], np.eye(4, 3))


@pytest.mark.parametrize("off", ["eta_stdp", "eta_ip", "normalise"])
def test_each_rule_switches_off_alone(off):
    plan = make_plan(node={off: False if off == "normalise" else 0}, development_trials=5)
    block = bl.resolve(plan).blocks[0]
    after = block.network()
    before = bl.resolve(attrs.evolve(plan, evaluation=bl.EvaluationSpec(1, 80))).blocks[0].network()
    assert np.allclose(after.w_ee, before.w_ee, rtol=0, atol=1e-15) == (off == "eta_stdp")
    assert np.array_equal(after.threshold_e, before.threshold_e) == (off == "eta_ip")
    assert np.allclose(after.w_ee.sum(axis=1), 1) == (off != "normalise")


def test_development_is_the_dense_equations_over_back_to_back_trials():
    from brainlesslab.protocol import seeds

    node = {"eta_stdp": 0.02, "eta_ip": 0.01}
    fresh = bl.resolve(make_plan(node=node)).blocks[0]
    developed = make_plan(node=node, development_trials=12, trials=9)
    rng = seeds.generator(0, seeds.Stream.DEVELOPMENT, 0, 0)
    rng.bit_generator.random_raw(1)  # the noise seed
    trials = fresh.target.task.trials(rng.random((12, fresh.target.task.draws)))
    stream = np.vstack(
        [s[:end] for s, end in zip(trials.stimuli, trials.response_end, strict=True)]
    )
    _, w, thresholds = dense_sorn(fresh.network(), fresh.target.composition.node.parameters, stream)
    net = bl.resolve(developed).blocks[0].network()
    np.testing.assert_allclose(net.w_ee, w, atol=1e-12)
    np.testing.assert_allclose(net.threshold_e, thresholds, atol=1e-12)
    assert np.count_nonzero(net.w_ee) < np.count_nonzero(fresh.network().w_ee)
    assert_dense(developed)
    assert (
        bl.execute(developed).probe_trials[0].wiring_id
        != bl.execute(make_plan(node=node)).probe_trials[0].wiring_id
    )


@pytest.mark.parametrize(
    ("verb", "frozen"),
    [
        ("freeze_weights", {"freeze_weights": 6}),
        ("freeze_thresholds", {"freeze_thresholds": 6}),
        ("freeze_plasticity", {"freeze_weights": 6, "freeze_thresholds": 6}),
    ],
)
def test_freezing_acts_from_its_tick(verb, frozen):
    node = {"eta_stdp": 0.05, "eta_ip": 0.05, "noise_sd": 0.02}
    plan = make_plan(node=node, trials=5, interventions=[bl.Intervention(verb, 6)])
    assert_dense(plan, **frozen)
    with pytest.raises(AssertionError):
        assert_dense(plan)


def test_wiring_follows_its_parameters():
    net = Sorn().build(1000, 7, np.random.default_rng(0))
    w = net.w_ee
    assert (w.shape, net.w_ei.shape, net.w_ie.shape) == ((833, 833), (833, 167), (167, 833))
    for matrix in (w, net.w_ei, net.w_ie):
        np.testing.assert_allclose(matrix.sum(axis=1), 1)
    assert not w.diagonal().any()
    assert (w > 0).sum(axis=1).mean() == pytest.approx(10, abs=0.35)
    assert (w > 0).sum(axis=0).var() == pytest.approx(10, abs=1.5)
    assert net.w_input.sum(axis=0).tolist() == [42] * 7
    assert net.w_input.sum(axis=1).max() == 1
    assert (net.readout > 0).sum(axis=1).tolist() == [42, 42]
    assert (net.readout > 0).sum(axis=0).max() == 1
    assert 0.49 < net.threshold_e.max() < 0.5


def test_input_pools_overlap_evenly_once_units_run_out():
    net = Sorn(inhibitory_ratio=0, input_fraction=0.4).build(10, 7, np.random.default_rng(0))
    assert net.w_input.sum(axis=0).tolist() == [4] * 7
    assert set(net.w_input.sum(axis=1)) == {2, 3}


def test_a_lone_unit_has_no_synapse_and_serves_both_effectors():
    net = Sorn().build(1, 3, np.random.default_rng(0))
    assert (net.w_ee.tolist(), net.readout.tolist()) == ([[0]], [[1], [1]])


def test_independent_pools_overlap_by_chance_and_give_each_driven_unit_a_total_of_1():
    rng = np.random.default_rng(0)
    networks = [Sorn(pools="independent").build(200, 62, rng) for _ in range(100)]
    inputs = np.array([network.w_input for network in networks])
    assert ((inputs > 0).sum(axis=1) == 8).all()
    totals = inputs.sum(axis=2)
    np.testing.assert_allclose(totals[totals > 0], 1)
    assert np.mean(totals == 0) == pytest.approx((1 - 8 / 167) ** 62, abs=0.005)
    shared = [np.count_nonzero(network.readout.prod(axis=0)) for network in networks]
    assert np.mean(shared) == pytest.approx(8 * 8 / 167, abs=0.18)


def test_independent_pools_follow_the_dense_equations():
    assert_dense(make_plan(node={"pools": "independent", "input_fraction": 0.4}))
