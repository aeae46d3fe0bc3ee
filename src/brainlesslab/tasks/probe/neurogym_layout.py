"""What a NeuroGym environment's trials look like, and whether they can be run here.

An environment declares neither its periods, nor its labels, nor its longest trial, so they are read
from a survey of trials with fixed seeds.
"""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.errors import SpecError, unknown_name
from brainlesslab.tasks.probe.neurogym_environment import Environment, Trial, registered

SURVEYED_TRIALS = 2000
REPEATED_TRIALS = 200  # more than any environment's block of trials with one rule
MOST_VALUES = 2**22  # in one trial's observations
ANGLE = re.compile(r".*theta.*|(sample|test)\d?")  # NeuroGym's names for angles, in radians


class Layout(NamedTuple):
    horizon: int
    channel_names: tuple[str, ...]
    periods: tuple[str, ...]  # those that end after a tick of every trial, in order
    classes: tuple[int, ...]  # none for a continuous label
    component: int  # of the ground truth, which is the label
    label_variance: float
    variables: Mapping[str, np.dtype[Any]]

    @property
    def angles(self) -> list[str]:
        floats = (name for name, dtype in self.variables.items() if dtype.kind == "f")
        return list(filter(ANGLE.fullmatch, floats))


@lru_cache(maxsize=1024)
def layout_of(name: str, options_json: str) -> Layout:
    """Of the environment `name`, or SpecError with the reason why it cannot be run."""
    checks.choice("NeuroGym environment", name, registered())
    with checks.within(f"{name} cannot be run"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="gymnasium")  # about NeuroGym's own code
        try:
            return _surveyed(name, json.loads(options_json))
        except SpecError:
            raise
        except Exception as error:  # another package's code, given the user's options
            raise SpecError(
                f"with {options_json}, NeuroGym raised {type(error).__name__}: {error}. Check `dt` "
                "and `options` against the environment's arguments."
            ) from error


def _surveyed(name: str, options: Mapping[str, Any]) -> Layout:
    environment = Environment(name, options)
    if environment.acts_between_steps():
        raise SpecError(
            "its trials end when the agent acts, but stimuli here are fixed in advance."
        )
    _check_durations(environment)
    horizon = _horizon(Environment(name, options))
    trials = [_brief(environment.trial(seed)) for seed in range(SURVEYED_TRIALS)]
    _check_independence(Environment(name, options), environment)
    periods = dict.fromkeys(period for trial in trials for period in trial.ends)
    for period in options.get("timing", ()):
        if period not in periods:  # NeuroGym would ignore it
            raise SpecError(f"options.timing: {unknown_name('period', period, periods)}")
    truths = np.array([trial.truth for trial in trials]).reshape(len(trials), -1)
    component = _varying_component(truths)
    classes = _classes(truths[:, component], environment.cores[0].action_space)
    if min(trial.response_start for trial in trials) < 1:
        raise SpecError("some trials have no tick before their last period. Lengthen `timing`.")
    return Layout(
        max(horizon, *(len(trial.observations) for trial in trials)),
        environment.channel_names(),
        tuple(p for p in periods if all(trial.ends.get(p, 0) > 0 for trial in trials)),
        classes,
        component,
        float(truths[:, component].var(dtype=float)),
        _scalars(trials),
    )


def _brief(trial: Trial) -> Trial:
    """Without its observations' values, which a whole survey has no room for."""
    return trial._replace(observations=np.empty((len(trial.observations), 0)))


def _check_durations(environment: Environment) -> None:
    """NeuroGym rounds a period down to whole ticks, and so would drop a short stimulus unseen."""
    core = environment.cores[0]
    for period, duration in core.timing.items():
        if isinstance(duration, int | float) and duration < 0:
            raise checks.refusal(f"its period {period}", duration, "at least 0 ms")
        if isinstance(duration, int | float) and 0 < duration < core.dt:
            raise SpecError(
                f"its period {period} lasts {duration:g} ms, less than a tick of {core.dt:g} ms, so "
                "it would vanish. Lower `dt`, or change options.timing."
            )


def _horizon(environment: Environment) -> int:
    environment.lengthen()
    core = environment.cores[0]
    ticks = sum(each for each in core.timing.values() if isinstance(each, int | float)) / core.dt
    if ticks * core.observation_space.shape[0] > MOST_VALUES:
        raise SpecError(f"a trial would have {ticks:,.0f} ticks, which is too many. Raise `dt`.")
    # A few durations are drawn from lists that `timing` does not hold.
    return max(len(environment.trial(seed).observations) for seed in range(REPEATED_TRIALS))


def _check_independence(new: Environment, used: Environment) -> None:
    """The same seeds, in two orders and after two pasts."""
    seeds = range(REPEATED_TRIALS)

    def outcome(trial: Trial) -> int:
        return hash((trial.observations.tobytes(), trial.truth.tobytes()))

    forwards = [outcome(new.trial(seed)) for seed in seeds]
    if forwards[::-1] != [outcome(used.trial(seed)) for seed in reversed(seeds)]:
        raise SpecError(
            "a trial depends on those before it, but trials here are independent, each from its seed."
        )


def _varying_component(truths: Array) -> int:
    varying = np.flatnonzero((truths != truths[0]).any(axis=0))
    if len(varying) == 0:
        raise SpecError(
            "the ground truth of its last tick never varies, so the label would be constant."
        )
    if len(varying) > 1:
        raise SpecError(f"its ground truth is {len(varying)} numbers, but a label is one.")
    return int(varying[0])


def _classes(labels: Array, actions: Any) -> tuple[int, ...]:
    if labels.dtype.kind == "f":
        return ()
    if labels.max() >= actions.n:
        raise SpecError(
            f"its ground truth is not one of its {actions.n} actions, but a quantity that NeuroGym "
            "has cut to a whole number."
        )
    return tuple(np.unique(labels).tolist())


def _scalars(trials: Sequence[Trial]) -> dict[str, np.dtype[Any]]:
    """The type of each variable that is one number or word in every trial."""
    columns = {
        name: [trial.variables.get(name) for trial in trials] for name in trials[0].variables
    }
    return {
        name: np.array(column).dtype
        for name, column in columns.items()
        if all(map(np.isscalar, column))
    }
