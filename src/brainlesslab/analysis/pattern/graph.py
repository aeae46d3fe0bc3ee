"""Which features are neighbours: for smoothing patterns, and for searchlights."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import square_in_order
from brainlesslab.analysis.pattern.spectra import spectral_norm
from brainlesslab.errors import BudgetError, DataError

MAX_MEMBERS = 200_000_000  # features, summed over the neighbourhoods of one searchlight
CENTRES = 1024  # neighbourhoods found at a time


def undirected(adjacency: Any, features: int | Array) -> Any:
    """A sparse, symmetric, Boolean graph: a non-zero entry in either direction joins two features.

    `features` holds their ids, to which a DataFrame is matched, or just says how many there are.
    """
    ids = np.arange(features) if isinstance(features, int) else features
    adjacency, count = square_in_order("graph", adjacency, ids), len(ids)
    try:
        graph = sparse.csr_array(adjacency if sparse.issparse(adjacency) else np.asarray(adjacency))
    except (TypeError, ValueError) as error:
        raise DataError(f"graph must be a matrix of numbers: {error}") from error
    if graph.shape != (count, count) or not np.isfinite(graph.data).all():
        raise DataError(
            f"graph has shape {graph.shape}, but must be a finite {count} by {count} "
            "adjacency matrix, with a row and a column for each feature."
        )
    joined = graph != 0
    upper = sparse.triu(joined + joined.T, 1, format="csr")
    return sparse.csr_array(upper + upper.T)


def _rounding(coordinates: FloatArray, distance: Any) -> Any:
    """How far single precision, in which images hold their geometry, may have moved a distance.

    The error follows the size of the coordinates, not of the distance. The cap keeps exact
    coordinates apart, however far from the origin they lie.
    """
    error = 4 * float(np.finfo(np.float32).eps) * np.abs(coordinates).max()
    return np.clip(error, 1e-5 * distance, 1e-3 * distance)


def spatial_graph(coordinates: FloatArray) -> Any:
    """Joins voxels that share a face or, off a grid, each feature to its two nearest per axis."""
    count, tree = len(coordinates), KDTree(coordinates)
    gaps = np.diff(np.sort(coordinates, axis=0), axis=0)
    places = np.unique(coordinates, axis=0)
    typical = np.median(KDTree(places).query(places, [2])[0])
    gaps[gaps <= _rounding(coordinates, typical)] = np.inf
    spacing = gaps.min(axis=0, initial=np.inf)  # infinite along a flat axis, which then drops out
    pairs = KDTree(coordinates / spacing).query_pairs(1.01, p=1, output_type="ndarray")
    if len(np.unique(pairs)) < count / 2:
        last = min(2 * np.isfinite(spacing).sum() + 1, count)
        reach = tree.query(coordinates, [last])[0][:, 0]
        # Equally near features all count, or rounding would choose among them.
        found = tree.query_ball_point(coordinates, reach + _rounding(coordinates, reach))
        pairs = np.array([(i, j) for i, near in enumerate(found) for j in near])
    return undirected(sparse.coo_array((np.ones(len(pairs)), pairs.T), (count, count)), count)


@attrs.frozen(eq=False)
class Laplacian:
    """L = degree - adjacency, of an undirected graph."""

    graph: Any

    def among(self, kept: BoolArray) -> "Laplacian":
        return self if kept.all() else Laplacian(self.graph[kept][:, kept])

    @cached_property
    def edges(self) -> Array:
        """(edges, 2), unsigned so that compiled loops need not allow for negative indices."""
        return np.column_stack(sparse.triu(self.graph).nonzero()).astype(np.uint32)

    @cached_property
    def degrees(self) -> FloatArray:
        return np.asarray(self.graph.sum(axis=1), dtype=float)

    @cached_property
    def norm(self) -> float:
        return spectral_norm(sparse.diags_array(self.degrees) - self.graph)


def within_distance(coordinates: FloatArray, radius: float) -> list[IntArray]:
    """For each feature, those no further than `radius` from it."""
    tree = KDTree(coordinates)
    reach = radius + _rounding(coordinates, radius)  # so that every voxel on the surface is in
    found: list[IntArray] = []
    for start in range(0, len(coordinates), CENTRES):
        centres = coordinates[start : start + CENTRES]
        _check_size(tree.query_ball_point(centres, reach, return_length=True), len(coordinates))
        found += map(np.array, tree.query_ball_point(centres, reach, return_sorted=True))
    return found


def within_steps(graph: Any, steps: int) -> list[IntArray]:
    """For each feature, those that `steps` edges or fewer lead to."""
    count = graph.shape[0]
    itself = sparse.eye_array(count, dtype=bool, format="csr")
    found: list[IntArray] = []
    for start in range(0, count, CENTRES):
        reached = itself[start : start + CENTRES]
        for _ in range(steps):
            before, reached = reached.nnz, reached + reached @ graph
            _check_size(np.diff(reached.indptr), count)
            if reached.nnz == before:
                break
        reached.sort_indices()
        found += np.split(reached.indices.astype(np.int64), reached.indptr[1:-1])
    return found


def _check_size(sizes: IntArray, count: int) -> None:
    if sizes.mean() * count > MAX_MEMBERS:
        raise BudgetError(
            f"{count:,} neighbourhoods of about {sizes.mean():,.0f} features are past the limit of "
            f"{MAX_MEMBERS:,} in all. Use a smaller radius."
        )
