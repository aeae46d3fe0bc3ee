"""Drawing seeded trials from a NeuroGym environment. Only this file imports NeuroGym."""

import math
import pkgutil
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.errors import SpecError

INSTALL = "In the brainlesslab checkout, run: pip install '.[neurogym]'"


class Trial(NamedTuple):
    observations: Array  # (ticks, channels)
    truth: Any  # of the last tick
    starts: dict[str, int]  # of each period, in ticks
    ends: dict[str, int]
    variables: dict[str, Any]

    @property
    def response_start(self) -> int:
        """Where the last period that has any ticks begins."""
        ticks = len(self.observations)
        return max(self.starts[p] for p, end in self.ends.items() if self.starts[p] < end == ticks)


def registered() -> Mapping[str, str]:
    """NeuroGym's own environments. Gymnasium's `make` would import whatever module a name gave."""
    try:
        from neurogym.envs.registration import ALL_EXTENDED_ENVS
    except ImportError as error:
        raise SpecError(f"the task neurogym cannot import NeuroGym ({error}). {INSTALL}") from None
    return dict(sorted(ALL_EXTENDED_ENVS.items()))


class Environment:
    """One instance of an environment. It holds the latest trial, so threads cannot share it."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        makers = registered()
        maker = makers[checks.choice("NeuroGym environment", name, makers)]
        self.made = pkgutil.resolve_name(maker)(**options)
        # Some alternate between variants. A trial here has no forerunner, so its seed chooses one.
        self.variants = vars(self.made).get("envs", [self.made])
        self.cores = [variant.unwrapped for variant in self.variants]

    def trial(self, seed: int) -> Trial:
        """What `env.seed(seed)` and `env.new_trial()` give."""
        variant = seed % len(self.variants)
        core = self.cores[variant]
        # `env.seed` builds new generators, which takes longer than most trials do.
        for owner in core, *core.timing.values():
            if hasattr(owner, "rng"):
                owner.rng.seed(seed)
        core.start_ind, core.end_ind = {}, {}  # or periods would linger from earlier trials
        drawn = dict(self.variants[variant].new_trial() or {}, seed=seed)
        if not hasattr(core, "gt"):
            raise SpecError("it has no ground truth, so its trials have no label.")
        if len(self.variants) > 1:
            drawn["variant"] = variant
        return Trial(core.ob, core.gt[-1], core.start_ind, core.end_ind, drawn)

    def acts_between_steps(self) -> bool:
        """Whether a wrapper makes it what it is only in `step`, which is never called here."""
        from neurogym.core import TrialEnv, TrialWrapper

        return not isinstance(self.made, TrialEnv | TrialWrapper)

    def channel_names(self) -> tuple[str, ...]:
        space = self.cores[0].observation_space
        names = [f"channel {index}" for index in range(space.shape[0])]
        for name, where in (getattr(space, "name", None) or {}).items():
            indices = np.atleast_1d(where).tolist()
            for place, index in enumerate(indices):
                names[index] = name if len(indices) == 1 else f"{name} {place}"
        return tuple(names)

    def lengthen(self) -> None:
        """From now on, give each period of random duration the longest that it can have."""
        for core in self.cores:
            own, core.rng = core.rng, SimpleNamespace(uniform=_just_below, choice=max)
            core.timing = {period: _longest(core, period) for period in core.timing}
            core.rng = own


def _just_below(low: float, high: float) -> float:
    return max(low, math.nextafter(high, 0))


def _longest(core: Any, period: str) -> Any:
    """A period's timing at its upper end, given that `core.rng` draws only upper ends."""
    timing = core.timing[period]
    match timing:
        case ["until", _]:
            return timing
        case ["truncated_exponential", [_, low, high]]:
            return _just_below(low, high)
        case ["truncated_exponential", _]:
            raise SpecError(f"its period {period} has no longest duration. Give [mean, min, max].")
        case object(vmin=low, vmax=high):
            return _just_below(low, high)
    return float(core.sample_time(period))
