"""Names for the types that every folder passes around."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Fold = tuple[IntArray, IntArray]  # training rows, test rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from pandas import DataFrame as DataFrame
else:  # stand-ins, so that a signature need not import Matplotlib or pandas
    Axes = type("Axes", (), {"__module__": "matplotlib.axes"})
    DataFrame = type("DataFrame", (), {"__module__": "pandas"})

KINDS = ("classes", "continuous", "circular")  # of label
