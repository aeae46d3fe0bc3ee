"""Random connections and pools of units."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray


class Links(NamedTuple):
    """A sparse matrix by rows. Indices are unsigned, which spares kernels a test at every access."""

    rows: Array  # row i has the entries rows[i] to rows[i + 1]
    columns: Array
    weights: FloatArray

    @classmethod
    def of(cls, receivers: IntArray, senders: IntArray, weights: FloatArray, units: int) -> "Links":
        """From entries in order of receiver."""
        return cls(offsets(receivers, units).astype(np.uint64), senders.astype(np.uint32), weights)

    @classmethod
    def of_dense(cls, matrix: FloatArray) -> "Links":
        receivers, senders = np.nonzero(matrix)
        return cls.of(receivers, senders, matrix[receivers, senders].astype(float), len(matrix))

    def sparse(self) -> Any:
        """As a square SciPy matrix."""
        from scipy import sparse

        entries = self.weights.copy(), self.columns.astype(np.int64), self.rows.astype(np.int64)
        return sparse.csr_array(entries, (len(self.rows) - 1,) * 2)

    def dense(self) -> FloatArray:
        """As a square array."""
        units = len(self.rows) - 1
        matrix = np.zeros((units, units))
        matrix[np.arange(units).repeat(np.diff(self.rows).astype(int)), self.columns] = self.weights
        return matrix


def random_links(
    units: int, probability: float, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Receivers and senders, each ordered pair of distinct units linked with `probability`.

    Drawing the gaps between links costs time and memory in the links, not in the pairs.
    """
    pairs = units * (units - 1)
    runs, reached = [np.empty(0, dtype=np.int64)], -1
    while probability > 0 and reached < pairs - 1:
        gaps = rng.geometric(probability, int(1.1 * probability * (pairs - reached)) + 16)
        runs.append(reached + np.minimum(gaps, pairs + 1).cumsum())
        reached = runs[-1][-1]
    links = np.concatenate(runs)
    receivers, others = np.divmod(links[links < pairs], max(units - 1, 1))
    return receivers, others + (others >= receivers)


def pools(units: int, count: int, size: int, rng: np.random.Generator) -> FloatArray:
    """Membership (count, units) of pools that are disjoint while units last, then overlap evenly."""
    dealt = np.resize(rng.permutation(units), (count, size))
    members = np.zeros((count, units))
    np.put_along_axis(members, dealt, 1, axis=1)
    return members


def independent_pools(units: int, count: int, size: int, rng: np.random.Generator) -> FloatArray:
    """Membership (count, units) of pools that are each drawn afresh, and so may overlap."""
    return rng.permuted(np.tile(np.arange(units) < size, (count, 1)), axis=1).astype(float)


def normalised_rows(rows: int, columns: int, rng: np.random.Generator) -> FloatArray:
    weights = 1 - rng.random((rows, columns))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def offsets(owners: IntArray, units: int) -> IntArray:
    """Where each unit's run begins, and the last ends, once `owners` is sorted."""
    return np.concatenate([[0], np.bincount(owners, minlength=units).cumsum()])


class Synapses(NamedTuple):
    """The entries of W_EE, in order of receiver."""

    receivers: IntArray
    senders: IntArray
    weights: FloatArray


@attrs.frozen(eq=False, repr=False, slots=False)
class SornWiring:
    """A SORN's arrays. Matrices are [receiver, sender]."""

    synapses: Synapses
    w_ei: FloatArray
    w_ie: FloatArray
    w_input: FloatArray
    readout: FloatArray
    threshold_e: FloatArray
    threshold_i: FloatArray
