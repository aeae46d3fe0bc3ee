"""Which signals a network has, and reading and writing them with their shapes checked."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from brainlesslab._core.types import Array
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import ACTIVITY, Network

USUAL = (ACTIVITY, "activations", "thresholds", "weights")


def readable(network: Network, asked: Iterable[str] = ()) -> dict[str, int]:
    """The width of each signal that `network.read` gives, of the usual ones and those `asked` for."""
    state, widths = network.start(1), {}
    for name in (*USUAL, *asked, *(state if isinstance(state, Mapping) else ())):
        with suppress(LookupError, AttributeError, ValueError, NotImplementedError):
            if (values := network.read(state, name)) is not None:
                widths[name] = np.size(values)
    return widths


def read(network: Network, state: Any, signal: str, trials: int) -> Array:
    """It may be a view of the state, so use or copy it before the next step."""
    try:
        values = np.asarray(network.read(state, signal))
    except (LookupError, AttributeError) as error:
        raise SpecError(
            f"{type(network).__name__}.read could not give {signal!r} ({error!r}). Keep it in the "
            "state under that name, or define `read` and `write` for it."
        ) from error
    if values.ndim != 2 or len(values) != trials or values.dtype.kind not in "biuf":
        raise SpecError(
            f"{type(network).__name__}.read gave {signal!r} as {values.dtype} of the shape "
            f"{values.shape}, but it must be numbers of the shape ({trials}, features)."
        )
    return values
