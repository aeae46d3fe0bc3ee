import json
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import option, real
from brainlesslab.errors import SpecError
from brainlesslab.tasks.base import Policy, TrialBytes
from brainlesslab.tasks.probe.neurogym_environment import INSTALL, Environment
from brainlesslab.tasks.probe.neurogym_layout import Layout, layout_of
from brainlesslab.tasks.probe.policies import from_rules
from brainlesslab.tasks.probe.task import ProbeTask, Trials

SEEDS = 2**32  # that NeuroGym's generators take
ANY_LENGTH = 2**40  # ticks; a mean over unequal lengths needs the widest totals
# `list` and `new` describe this environment without loading NeuroGym.
DEFAULT = "DelayMatchSample-v0"
DEFAULT_PERIODS = ("fixation", "sample", "delay", "test", "decision")


def _environment_name(name: str, value: object) -> str:
    if ":" in (given := checks.text(name, value)):
        raise SpecError(
            f"{name} is {given!r}, a module path, but a protocol may not choose code to import. "
            'Give a name from NeuroGym\'s own registry, such as "DelayMatchSample-v0".'
        )
    return given


def _plain_table(name: str, value: object) -> dict[str, Any]:
    """A copy as plain data, in one order."""
    if "dt" in (given := checks.table(name, value)):
        raise SpecError(f"{name} holds dt, which is a setting of its own. Move it beside `name`.")
    try:
        text = json.dumps(given, sort_keys=True, allow_nan=False, default=lambda x: x.tolist())
    except (AttributeError, TypeError, ValueError):
        raise checks.refusal(name, value, "a table of numbers, strings, lists and tables") from None
    return dict(json.loads(text))


def _release(name: str, value: object) -> str:
    """The installed one. A record holds it, and so is read, not rerun, where that is missing."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        installed = version("neurogym")
    except PackageNotFoundError:
        installed = ""
    if value not in ("", installed):
        found = f'{installed} is. Set it to "" to use that.' if installed else f"none is. {INSTALL}"
        raise SpecError(f"{name} is {value!r}, but that NeuroGym is not installed; {found}")
    return installed


def _without_response_ticks(_: type, fields: list[Any]) -> list[Any]:
    """The environment's last period is the response, so that setting would do nothing."""
    return [field for field in fields if field.name != "response_ticks"]


@attrs.frozen(kw_only=True, field_transformer=_without_response_ticks)
class NeuroGym(ProbeTask):
    """Trials of a NeuroGym environment, labelled by the ground truth of their last tick.

    The channels are its observation. The end of each period is a point, such as `sample_end`, and
    `response` is the mean over the last period. The trial's scalars are variables.

    Examples
    --------
    >>> TaskSpec("neurogym", {"name": "GoNogo-v0", "options": {"timing": {"delay": 200}}})
    """

    kind = "neurogym"
    has_go = False
    response_ticks = 0  # of a go signal

    name: str = option(DEFAULT, "from NeuroGym's registry", _environment_name)
    dt: float = option(0.0, "milliseconds per tick; 0 for the environment's own", real, 0)
    options: Mapping[str, Any] = option({}, "the environment's other arguments", _plain_table)
    release: str = option("", 'of NeuroGym; "" for whichever is installed', _release)

    def __hash__(self) -> int:
        return hash((self.name, self.dt))

    @property
    def _arguments(self) -> str:
        dt = int(self.dt) if self.dt.is_integer() else self.dt
        return json.dumps({**self.options, "dt": dt} if dt else self.options)

    @property
    def _layout(self) -> Layout:
        return layout_of(self.name, self._arguments)

    @property
    def channel_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._layout.channel_names

    @property
    def point_names(self) -> tuple[str, ...]:  # type: ignore[override]
        is_default = self.name == DEFAULT and not self.options
        periods = DEFAULT_PERIODS if is_default else self._layout.periods
        return *(f"{period}_end" for period in periods), "response"

    @property
    def classes(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._layout.classes

    @property
    def label_kind(self) -> str:  # type: ignore[override]
        return "classes" if self.classes else "continuous"

    @property
    def variable_kinds(self) -> Mapping[str, str]:  # type: ignore[override]
        return dict.fromkeys(self._layout.angles, "circular")

    @property
    def needs_training(self) -> bool:
        """Even two actions are no left and right, and need not be equally likely."""
        return True

    @property
    def horizon(self) -> int:
        return self._layout.horizon

    @property
    def draws(self) -> int:
        return 1

    @property
    def trial_bytes(self) -> TrialBytes:
        variables = sum(dtype.itemsize for dtype in self._layout.variables.values())
        times = 16 * len(self._layout.periods)
        return TrialBytes(4 * super().trial_bytes.stimuli, variables + times)  # float32 stimuli

    def point_ticks(self, point: str) -> int:
        return ANY_LENGTH if point == "response" else 1

    def trials(self, uniforms: FloatArray) -> Trials:
        layout, environment = self._layout, Environment(self.name, json.loads(self._arguments))
        stimuli = np.zeros((len(uniforms), layout.horizon, len(layout.channel_names)), np.float32)
        drawn = [environment.trial(int(uniform * SEEDS)) for uniform in uniforms[:, 0].tolist()]
        end = np.array([len(trial.observations) for trial in drawn], np.int64)
        if (end > layout.horizon).any():
            raise SpecError(
                f"{self.name} drew a trial of {end.max()} ticks, but its timing seemed to allow only "
                f"{layout.horizon}. Give its periods fixed durations in options.timing."
            )
        for row, trial in zip(stimuli, drawn, strict=True):
            row[: len(trial.observations)] = trial.observations
        truths = np.array([trial.truth for trial in drawn])
        labels = truths if truths.ndim == 1 else truths[:, layout.component].astype(float)
        variables = {
            name: _column([trial.variables[name] for trial in drawn], dtype)
            for name, dtype in layout.variables.items()
        }
        start = np.array([trial.response_start for trial in drawn], np.int64)
        trials = Trials(stimuli, labels, start, start, end, variables)
        for period in layout.periods:
            trials = trials.with_point(f"{period}_end", [trial.ends[period] for trial in drawn])
        return trials

    def score(self, answers: Array, labels: Array) -> FloatArray:
        if self.classes:
            return super().score(answers, labels)
        # The survey has the variance, which would otherwise be drawn again for every block.
        return np.asarray(1 - (answers - labels) ** 2 / self._layout.label_variance)

    def policies(self) -> Mapping[str, Policy]:
        return from_rules({}, "classes", 2) if self.name == DEFAULT else super().policies()


def _column(values: list[Any], dtype: np.dtype[Any]) -> Array:
    """In the survey's type, so that blocks agree, unless that would lose something."""
    column = np.array(values)
    return column.astype(np.promote_types(column.dtype, dtype))
