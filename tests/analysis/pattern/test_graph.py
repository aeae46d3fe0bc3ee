import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from brainlesslab import BudgetError, DataError
from brainlesslab.analysis.pattern.graph import (
    spatial_graph,
    undirected,
    within_distance,
    within_steps,
)

VOXELS = np.argwhere(np.random.default_rng(0).random((5, 4, 3)) < 0.8).astype(float)


@pytest.mark.parametrize("size", [1, [3.1, 3.75, 8]])
def test_voxels_that_share_a_face_are_joined_whatever_their_size(size):
    found = spatial_graph((VOXELS * size - 40.3).astype(np.float32).astype(float))
    assert (found.toarray() == (cdist(VOXELS, VOXELS, "cityblock") == 1)).all()


@given(size=st.floats(0.2, 4), origin=st.floats(-250, 250), steps=st.integers(1, 3))
def test_single_precision_leaves_spheres_and_graphs_whole(size, origin, steps):
    places = (np.float32(VOXELS) * np.float32(size) + np.float32(origin)).astype(float)
    expected = cdist(VOXELS, VOXELS, "sqeuclidean")
    for found, row in zip(within_distance(places, steps * size), expected, strict=True):
        assert found.tolist() == np.flatnonzero(row <= steps**2).tolist()
    assert (spatial_graph(places).toarray() == (expected == 1)).all()


def test_voxels_of_one_plane_may_differ_in_their_last_digit():
    places = np.float32(VOXELS * 0.8 - 96.5)
    places[::2] = np.nextafter(places[::2], np.float32(0))
    assert (spatial_graph(places.astype(float)).toarray() == (cdist(VOXELS, VOXELS) == 1)).all()


def test_rounding_does_not_choose_among_equally_near_electrodes():
    hexagons = np.argwhere(np.ones((6, 6))) @ [[1, 0], [0.5, 0.75**0.5]]
    turned = np.float32(hexagons @ [[0.8, 0.6], [-0.6, 0.8]] + 90).astype(float)
    inner = np.isclose(cdist(hexagons, hexagons), 1)[[14, 15, 20, 21]]
    assert (spatial_graph(turned).toarray()[[14, 15, 20, 21]] == inner).all()


def test_exact_coordinates_far_from_the_origin_stay_apart():
    places = 1e7 + np.arange(5.0)[:, None]
    assert within_distance(places, 1)[2].tolist() == [1, 2, 3]
    assert spatial_graph(places).nnz == 8


def test_scattered_electrodes_are_joined_to_their_four_nearest():
    places = np.random.default_rng(0).random((30, 2))
    nearest = cdist(places, places).argsort(axis=1).argsort(axis=1) <= 4
    assert (spatial_graph(places).toarray() == (nearest | nearest.T) ^ np.eye(30, dtype=bool)).all()


def test_a_single_feature_has_no_edges():
    assert spatial_graph(np.zeros((1, 3))).nnz == 0


def test_a_sphere_includes_its_surface_despite_rounding():
    expected = cdist(VOXELS, VOXELS, "sqeuclidean") <= 4
    for found, row in zip(within_distance(VOXELS * 0.1, 0.2), expected, strict=True):
        assert found.tolist() == np.flatnonzero(row).tolist()


@given(seed=st.integers(0, 999), steps=st.sampled_from([0, 1, 2, 10**9]))
def test_steps_follow_signed_one_way_wiring_in_both_directions(seed, steps):
    rng = np.random.default_rng(seed)
    wiring = (rng.random((15, 15)) < 0.1) * rng.choice([-1, 1], (15, 15))
    expected = shortest_path(wiring != 0, directed=False) <= steps
    for found, row in zip(within_steps(undirected(wiring, 15), steps), expected, strict=True):
        assert found.tolist() == np.flatnonzero(row).tolist()


@pytest.mark.parametrize("graph", [sparse.eye_array(3), np.full((4, 4), np.nan), "grid"])
def test_a_graph_that_does_not_fit_is_refused(graph):
    with pytest.raises(DataError, match="graph"):
        undirected(graph, 4)


def test_a_radius_that_takes_in_everything_is_refused_on_large_data():
    with pytest.raises(BudgetError, match="smaller radius"):
        within_distance(np.arange(20_000.0)[:, None], 1e6)
