"""The pattern model's options, checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.pattern.noise import MAX_NOISE_RANK, NOISE_TYPES
from brainlesslab.errors import DataError, SpecError

SPARSE_PATH = (0.5, 0.25, 0.1, 0.05)
SMOOTH_PATH = (0.0, 1.0, 4.0, 16.0)
MAX_SMOOTH = 10_000


class Penalty(NamedTuple):
    sparse: float
    smooth: float


@attrs.frozen
class Settings:
    rank: int | None  # None: tuned
    max_rank: int
    penalties: tuple[Penalty, ...]  # in order of preference: least smooth, then most sparse
    noise: str
    noise_rank: int | str
    scale: bool
    seed: int

    @property
    def penalised(self) -> bool:
        return any(map(any, self.penalties))

    @property
    def smoothed(self) -> bool:
        return any(penalty.smooth for penalty in self.penalties)


def checked_settings(options: Mapping[str, Any]) -> Settings:
    """From the parameters of a `PatternModel`."""
    if any(_candidates("support_smooth", options["support_smooth"], SMOOTH_PATH)):
        raise SpecError(
            "support_smooth is not implemented. It would smooth where a pattern lies and let its "
            "sign flip between neighbours; signed_smooth pulls neighbours to the same signed value, "
            "which is a different assumption and so no substitute. Leave support_smooth out."
        )
    sparse = _candidates("sparse", options["sparse"], SPARSE_PATH)
    if sparse[-1] >= 1:
        raise checks.refusal("sparse", sparse[-1], "below 1, the penalty that empties the model")
    smooth = _candidates("signed_smooth", options["signed_smooth"], SMOOTH_PATH)
    if smooth[-1] > MAX_SMOOTH:
        raise checks.refusal("signed_smooth", smooth[-1], f"at most {MAX_SMOOTH:,}")
    rank = _whole_or_auto("rank", options["rank"], 1)
    noise_rank = _whole_or_auto("noise_rank", options["noise_rank"], 0, MAX_NOISE_RANK)
    seed = options["random_state"]
    return Settings(
        rank=rank,
        max_rank=max(checks.whole("max_rank", options["max_rank"], 1), rank or 1),
        penalties=tuple(Penalty(a, b) for b in smooth for a in reversed(sparse)),
        noise=checks.choice("noise", options["noise"], NOISE_TYPES),
        noise_rank="auto" if noise_rank is None else noise_rank,
        scale=checks.flag("scale", options["scale"]),
        seed=0 if seed is None else checks.whole("random_state", seed, 0, 2**32 - 1),
    )


def _whole_or_auto(name: str, value: object, *bounds: int) -> int | None:
    if not isinstance(value, str):
        return checks.whole(name, value, *bounds)
    if value != "auto":
        raise checks.refusal(name, value, '"auto" or a whole number')
    return None


def _candidates(name: str, value: object, path: tuple[float, ...]) -> list[float]:
    """A penalty's distinct values, ascending."""
    if value is None:
        return [0.0]
    if isinstance(value, str):
        if value != "auto":
            raise checks.refusal(name, value, '"auto", a number or a list of numbers')
        return sorted(path)
    if isinstance(value, list | tuple | range | np.ndarray):
        return sorted(set(checks.several(name, value, checks.real, 0)))
    return [checks.real(name, value, 0)]


def checked_weights(name: str, weights: Any, rows: int) -> FloatArray:
    """One finite, non-negative weight for each row."""
    if weights is None:
        return np.ones(rows)
    try:
        values = np.asarray(weights, dtype=float)
    except ValueError as error:
        raise DataError(f"{name} must be numbers: {error}.") from None
    if values.shape != (rows,):
        raise DataError(
            f"{name} has shape {values.shape}, but must be ({rows},): one for each row."
        )
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise DataError(
            f"{name} is {values[bad[0]]} in row {bad[0]}, but must be finite and not negative."
        )
    if not values.any():
        raise DataError(f"{name} is zero in every row, but at least one weight must be positive.")
    return values
