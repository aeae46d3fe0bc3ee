"""Figures of a result."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, Axes
from brainlesslab.display import scores
from brainlesslab.display.plots import COLOURS, GREY, axes, label
from brainlesslab.display.scores import Estimate
from brainlesslab.errors import DataError, RecordError, unknown_name
from brainlesslab.protocol.frozen import spelt
from brainlesslab.protocol.plan import BASELINE, Plan, as_number
from brainlesslab.simulate.batch import routing_of
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.tasks.probe.task import ProbeTask

if TYPE_CHECKING:
    from brainlesslab.recording.result import Result

MOST_TICKS = 2000  # of an example trial
MOST_NAMED_CHANNELS = 10


def native_estimates(result: Result) -> tuple[dict[str, Estimate], dict[str, dict[str, Any]]]:
    rows = {row["target_id"]: row for row in result.tables()[0].rows()}
    for name, row in rows.items():
        row["metric"] = result.target(name).metric
    blocks = {name: [block["score"] for block in result.block_scores[name]] for name in rows}
    return {name: estimate(blocks[name], row) for name, row in rows.items()}, rows


def native_measure(rows: Mapping[str, Mapping[str, Any]]) -> str:
    metrics = {row["metric"] for row in rows.values()}
    is_named = metrics in ({"r2"}, {"cosine"})
    return f"native score ({scores.measure_of(metrics)})" if is_named else "native score"


def estimate(blocks: Sequence[float], row: Mapping[str, Any]) -> Estimate:
    return Estimate(blocks, *np.array([row["low"], row["high"]], dtype=float))


def plot_native(result: Result, ax: Axes | None) -> Axes:
    estimates, rows = native_estimates(result)
    chance = np.array([row["chance"] for row in rows.values()], dtype=float)
    tags = scores.metric_tags({name: row["metric"] for name, row in rows.items()})
    named = {name + tags[name]: each for name, each in estimates.items()}
    return scores.dot_plot(named, {"chance": chance}, native_measure(rows), ax)


def plot_native_curve(result: Result, axis: str | None, ax: Axes | None) -> Axes:
    estimates, rows = native_estimates(result)
    return plot_along(result.plan, axis, {"": estimates}, rows, native_measure(rows), ax)


def part_of(plan: Plan, target_ids: Sequence[str]) -> Plan:
    """The plan with only those targets."""
    if unknown := [name for name in target_ids if name not in plan.targets]:
        raise DataError(unknown_name("target", unknown[0], plan.targets))
    return Plan({name: plan.targets[name] for name in target_ids}, plan.evaluation)


def plot_along(
    plan: Plan,
    axis: str | None,
    series: Mapping[str, Mapping[str, Estimate]],
    rows: Mapping[str, Mapping[str, Any]],
    measure: str,
    ax: Axes | None,
    styles: Mapping[str, int] | None = None,
) -> Axes:
    """Targets along a swept setting: a curve for each series and combination of other settings.

    A series, such as one signal's scores, holds an estimate by target. No curve joins two metrics.
    """
    swept, differences = plan.curve_axes(), plan.differences()
    if not swept:
        raise DataError(
            "a curve needs a sweep over a numeric setting, and these targets have none."
        )
    axis = checks.choice("axis", swept[0] if axis is None else axis, swept)
    values = differences.pop(axis)
    places = {name: as_number(value) or 0 for name, value in values.items()}
    members: dict[str, list[str]] = {}
    tags = scores.metric_tags({name: rows[name]["metric"] for name in plan.targets})
    for name in plan.targets:
        on_axis = f"{axis.split('.')[-1]}={spelt(values[name])}"
        parts = [part for part in name.split(",") if part != on_axis]
        if on_axis not in name.split(","):  # named by the user, so its settings place it
            parts = [f"{k.split('.')[-1]}={spelt(each[name])}" for k, each in differences.items()]
        members.setdefault((", ".join(parts) + tags[name]).strip(), []).append(name)
    if len(members) > 1:
        members = {group or BASELINE: names for group, names in members.items()}
    curves, numbers = {}, []
    for (title, estimates), (k, group) in product(series.items(), enumerate(members)):
        if curve := {places[name]: estimates[name] for name in members[group] if name in estimates}:
            key = ", ".join(filter(None, [title, group])) or scores.mean_label(curve.values())
            curves[key] = curve
            numbers += [styles[title] * len(members) + k] if styles else []
    ax = scores.curve_plot(curves, axis.split(".")[-1], measure, ax, numbers)
    x = sorted(set(places.values()))

    def along(column: str, names: Iterable[str]) -> Array:
        found = {places[name]: rows[name].get(column) for name in names}
        return np.array([found.get(at) for at in x], dtype=float)

    chances, ceilings = (
        np.unique([along(column, names) for names in members.values()], axis=0)
        for column in ("chance", "ceiling")
    )
    scores.reference_lines(ax, x, chances, *ceilings)
    scores.legend_below(ax, 3 if max(map(len, curves)) < 22 else 2)
    return ax


def plot_trial(
    result: Result, trial_id: int, block_id: int, target_id: str | None, ax: Axes | None
) -> Axes:
    target = result.target(target_id)
    block, planned = result.block(block_id, target.id), block_plan(result.plan, target.id, block_id)
    ids = np.array([checks.whole("trial_id", trial_id, 0, block.trials - 1)])
    if not target.points:
        raise DataError(f"{target.task} is closed-loop, so it has no stimulus fixed in advance.")
    task = cast(ProbeTask, planned.target.task)
    start, end = (int(block.columns[name][trial_id]) for name in ("response_start", "response_end"))
    stimulus = task.trials(planned.uniforms(ids)).stimuli[:, : min(end, MOST_TICKS)]
    if result.recording == "trajectory":
        activity = block.trace("activity", trial_id, 0, stimulus.shape[1])
    else:
        [activity] = planned.batch(planned.network(trial_id), ids).advance(stimulus)
        recorded = block.columns["activity"][trial_id]
        first, last = (int(ticks[trial_id]) for ticks in block.window(task.answer_point))
        if last <= MOST_TICKS and not np.isclose(
            np.abs(activity[first:last].mean(0)).mean(), recorded
        ):
            raise RecordError(
                "this installation does not reproduce the recorded trial, so it is not drawn."
            )
    done = planned.cohort().timed(planned.checked_verbs(), ids)
    received = [
        routing_of([each for each in done if each.tick <= tick < each.until]).received(
            stimulus[:, [tick]]
        )[0, 0]
        for tick in range(stimulus.shape[1])
    ]
    ax = _raster(np.array(received), activity, task.channel_names, ax)
    for tick in (block.columns["cue_end"][trial_id], start):
        if tick <= len(activity):
            ax.axvline(tick, color=GREY, linewidth=0.7, linestyle="--")
    for each in done:
        if each.tick < len(activity) and each.verb.lasts:
            until = min(each.until, len(activity))
            ax.axvspan(each.tick, until, color=COLOURS[1], alpha=0.15, linewidth=0)
        elif each.tick < len(activity):
            ax.axvline(each.tick, color=COLOURS[1], linewidth=1.5)
    return ax


def _raster(
    stimulus: Array, activity: Array, channel_names: Sequence[str], ax: Axes | None
) -> Axes:
    """The input channels above the units, on one time axis."""
    from matplotlib.colors import LinearSegmentedColormap

    ax = axes(ax, (5.6, 4.2))
    (ticks, count), channels = activity.shape, len(channel_names)
    band = 0.07 * count * min(1, MOST_NAMED_CHANNELS / channels)
    gap = 0.035 * count
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    strongest, negative = max(1, np.abs(stimulus).max()), bool((stimulus < 0).any())
    shades = [COLOURS[4]] * negative + ["#F4F4F4", COLOURS[0]]
    inputs = ax.imshow(
        stimulus.T,
        cmap=LinearSegmentedColormap.from_list("input", shades),
        vmin=-strongest * negative,
        vmax=strongest,
        extent=(0, ticks, -gap, -gap - channels * band),
        **style,
    )
    largest, signed = np.abs(activity).max() or 1, bool((activity < 0).any())
    colours: dict[str, Any] = {
        "cmap": "RdBu_r" if signed else "Greys",
        "vmin": -largest * signed,
        "vmax": largest,
    }
    image = ax.imshow(activity.T, extent=(0, ticks, count, 0), **colours, **style)
    is_graded = not np.isin(stimulus, (0, 1)).all()
    bars = [(inputs, "input")] * is_graded + [(image, "activity")] * (activity.dtype.kind == "f")
    for shown, name in bars:
        bar = ax.inset_axes((1.03, 0.55 * (name == "input"), 0.03, 0.42))
        ax.figure.colorbar(shown, cax=bar, label=name)
    units = np.unique(np.linspace(0, count - 1, 5).round())
    named = np.arange(channels)[:: -math.ceil(channels / MOST_NAMED_CHANNELS)][::-1]
    places = [*((named + 0.5 - channels) * band - gap), *(units + 0.5)]
    names = [*(label(channel_names[k]) for k in named), *(f"{unit:g}" for unit in units)]
    ax.set_yticks(places, names)
    ax.set(xlabel="tick", ylabel="unit, and input channel", ylim=(count, -gap - channels * band))
    return ax
