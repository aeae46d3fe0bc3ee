import copy
import pickle

import attrs
import numpy as np
import pytest
from own_components import Hebbian, HebbianNetwork
from scipy import sparse

import brainlesslab as bl
from brainlesslab.nodes import NODES, esn_kernel, falandays_kernel

INPUTS = np.ones((9, 3))


def pickled(value):
    return pickle.loads(pickle.dumps(value, protocol=4))


def every_way_to_a_network(node):
    simulation = bl.Simulation(node, channels=3, count=20)
    simulation.run(INPUTS)
    yield from (simulation.network, simulation.learned())
    for duplicate in bl.Simulation.copy, copy.deepcopy, pickled:
        yield duplicate(simulation).network
    for duplicate in copy.copy, copy.deepcopy, pickled:
        yield duplicate(simulation.network)
    for development in 0, 1:
        evaluation = bl.EvaluationSpec(1, 2, development_trials=development)
        plan = bl.profile(bl.CompositionSpec(node, "delayed_cue", 20), evaluation=evaluation)
        yield from (bl.resolve(plan).blocks[0].network(), bl.execute(plan).network(0))


@pytest.mark.parametrize("node", [*NODES, Hebbian])
def test_no_array_of_a_network_can_be_edited(node):
    for network in every_way_to_a_network(node):
        public = [getattr(network, name) for name in dir(network) if not name.startswith("_")]
        public += [part for value in public if isinstance(value, tuple) for part in value]
        arrays = [value for value in public if isinstance(value, np.ndarray)]
        assert len(arrays) >= 3
        for array in arrays:
            with pytest.raises(ValueError, match="read-only"):
                array[:] = 0


@pytest.mark.parametrize("node", NODES)
def test_neither_a_network_nor_its_arrays_can_be_replaced(node):
    simulation = bl.Simulation(node, channels=3, count=20)
    with pytest.raises(AttributeError):
        simulation.network.w_input = 0 * simulation.network.w_input
    for name in "network", "input_gain":
        with pytest.raises(AttributeError, match="Make a new Simulation"):
            setattr(simulation, name, getattr(simulation, name))


def test_sparse_and_nested_arrays_are_read_only_too():
    @attrs.frozen
    class Nested(Hebbian):
        def build(self, *given):
            network = Hebbian.build(self, *given)
            network.parts = {"links": [sparse.csr_array(network.w)]}
            return network

    with pytest.raises(ValueError, match="read-only"):
        bl.Simulation(Nested, channels=3, count=5).network.parts["links"][0][0, 1] = 0


def test_a_copy_made_while_building_can_still_be_edited():
    copy.deepcopy(HebbianNetwork(Hebbian(), *np.ones((3, 2, 2)))).w[:] = 0


@pytest.mark.parametrize("node", [*NODES, Hebbian])
def test_a_pickled_simulation_carries_on_alike(node):
    simulation = bl.Simulation(node, channels=3, count=20)
    simulation.run(INPUTS)
    np.testing.assert_array_equal(pickled(simulation).run(INPUTS), simulation.run(INPUTS))


@pytest.mark.parametrize(("node", "module"), [("esn", esn_kernel), ("falandays", falandays_kernel)])
def test_one_compiled_kernel_serves_every_network(node, module):
    for network in every_way_to_a_network(node):
        network.advance(network.start(1), INPUTS[None], np.empty((1, 9, 0), "f4"), bl.Learning())
    assert len({signature[:2] for signature in module.advance.dispatcher.signatures}) == 1
