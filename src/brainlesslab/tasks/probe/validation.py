"""Refusing a probe task's trials where running them would give a wrong score."""

import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.errors import SpecError, listed
from brainlesslab.tasks.probe.task import STANDARD_POINTS, ProbeTask, Trials, window


def checked_trials(task: ProbeTask, uniforms: FloatArray) -> Trials:
    trials = task.trials(uniforms)
    if fault := _fault(task, trials, len(uniforms)):
        raise SpecError(f"{type(task).__name__}.trials {fault}.")
    return trials


def _fault(task: ProbeTask, trials: Trials, count: int) -> str | None:
    if not isinstance(trials, Trials):
        return "must return a Trials, as `self.with_go(...)` does"
    shape = (count, task.horizon, len(task.channel_names))
    if np.shape(trials.stimuli) != shape:
        return f"gave stimuli {np.shape(trials.stimuli)}, not (trials, horizon, channels) = {shape}"
    if trials.stimuli.dtype.kind == "f" and not np.isfinite(trials.stimuli).all():
        return "gave stimuli that are not finite"
    columns = {"labels": trials.labels, **trials.times}
    for name, column in (*columns.items(), *trials.variables.items()):
        if getattr(column, "shape", None) != (count,):
            return f"must give {name} as an array with one value per trial"
    for name, column in trials.variables.items():
        if name == "label":
            return 'cannot name a variable "label", which is the correct answer. Rename it'
        if column.dtype.kind not in "biufU":
            return f"gave {name} as {column.dtype}, but a variable holds real numbers or str"
    if trials.labels.dtype.kind not in "biuf" or not np.isfinite(trials.labels).all():
        return "must give its labels as finite numbers"
    if task.label_kind == "classes" and not np.isin(trials.labels, task.classes).all():
        return (
            f"gave the labels {listed(np.unique(trials.labels))}, but a label is one of its classes, "
            f'{task.classes}. Set `classes`, or `label_kind` to "continuous" or "circular"'
        )
    cued, start, end = trials.cue_end, trials.response_start, trials.response_end
    longest = np.minimum(start + task.point_ticks("response"), shape[1])
    if ((cued < 1) | (cued > start) | (end <= start) | (end > longest)).any():
        return (
            f"must keep 1 <= cue_end <= response_start, and the {task.response_ticks} response "
            f"ticks from there within the horizon of {task.horizon}"
        )
    return _point_fault(task, trials)


def _point_fault(task: ProbeTask, trials: Trials) -> str | None:
    added = {
        name.removesuffix("_until") for name in trials.further_times if name.endswith("_until")
    }
    if (
        not set(task.point_names) - set(STANDARD_POINTS) <= added <= set(task.point_names)
        or task.answer_point not in task.point_names
    ):
        return (
            f"added the points {sorted(added)} by `with_point`, but its point_names are "
            f"{task.point_names}. Those list {task.answer_point}, and each added point under a new name"
        )
    for point in added:
        start, stop = window(trials.times, point)
        if ((start < 0) | (start >= stop) | (stop > trials.response_end)).any():
            return f"gave the point {point} ticks outside the trial, or none"
        if np.ptp(stop - start):
            return f"must give the point {point} as many ticks in every trial"
    return None
