"""Refusing a probe task's trials where running them would give a wrong score."""

import numpy as np

from brainlesslab.errors import SpecError
from brainlesslab.tasks.probe import LEFT, RIGHT, ProbeTask, Trials


def check_trials(task: ProbeTask, trials: Trials, count: int) -> None:
    if fault := _fault(task, trials, count):
        raise SpecError(f"{type(task).__name__}.trials {fault}.")


def _fault(task: ProbeTask, trials: Trials, count: int) -> str | None:
    if not isinstance(trials, Trials):
        return "must return a Trials, as `self.with_go(...)` does"
    shape = (count, task.horizon, len(task.channel_names))
    if np.shape(trials.stimuli) != shape:
        return f"gave stimuli {np.shape(trials.stimuli)}, not (trials, horizon, channels) = {shape}"
    if trials.stimuli.dtype.kind == "f" and not np.isfinite(trials.stimuli).all():
        return "gave stimuli that are not finite"
    cued, start, end = trials.cue_end, trials.response_start, trials.response_end
    columns = {
        "labels": trials.labels,
        "cue_end": cued,
        "response_start": start,
        "response_end": end,
    }
    for name, column in (*columns.items(), *trials.variables.items()):
        if getattr(column, "shape", None) != (count,):
            return f"must give {name} as an array with one value per trial"
    for name, column in trials.variables.items():
        if name == "label":
            return 'cannot name a variable "label", which is the correct answer. Rename it'
        if column.dtype.kind not in "biufU":
            return f"gave {name} as {column.dtype}, but a variable holds real numbers or str"
    if ((trials.labels != LEFT) & (trials.labels != RIGHT)).any():
        found = np.unique(trials.labels).tolist()[:4]
        return f"gave the labels {found}, but a label is {LEFT} for left or {RIGHT} for right"
    if (
        (cued < 1) | (cued > start) | (end != start + task.response_ticks) | (end > shape[1])
    ).any():
        return (
            f"must keep 1 <= cue_end <= response_start, and the {task.response_ticks} response "
            f"ticks from there within the horizon of {task.horizon}"
        )
    return None
