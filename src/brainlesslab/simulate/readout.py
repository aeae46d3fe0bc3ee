"""From activity to an answer. This is apart from the network, and changes no spike."""

from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray


@attrs.frozen(eq=False)
class Readout:
    """Effectors are `(activity - centre) @ weights.T + offsets`, and the strongest is the answer.

    To NumPy it is its weights.

    Attributes
    ----------
    weights : ndarray, shape (effectors, count)
    centre : ndarray, shape (count,), or 0 for fixed pools
    offsets : ndarray, shape (effectors,), or 0 for fixed pools
    """

    weights: FloatArray
    centre: FloatArray | float = 0.0
    offsets: FloatArray | float = 0.0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.weights, dtype, copy=copy)

    def effectors(self, activity: Array) -> FloatArray:
        """(..., effectors). Not BLAS, whose rounding would depend on a trial's place in its batch."""
        centred = np.subtract(activity, self.centre, dtype=float)
        return np.asarray(np.einsum("...u,eu->...e", centred, self.weights) + self.offsets)
