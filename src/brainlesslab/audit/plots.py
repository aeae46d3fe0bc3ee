"""Figures of an audit and of a time course."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab._core.types import Array, Axes, FloatArray
from brainlesslab.analysis.decoding.validated import kind_scored_by
from brainlesslab.audit.inference import column, summary_row
from brainlesslab.audit.results import DecoderResult, reading_name
from brainlesslab.audit.swaps import swaps
from brainlesslab.display import predictions, scores
from brainlesslab.display.plots import COLOURS, GREY, axes, heatmap, label, two_panels
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.points import Point
from brainlesslab.recording.plots import (
    estimate,
    native_estimates,
    native_measure,
    part_of,
    plot_along,
)

if TYPE_CHECKING:
    from brainlesslab.audit.audit import Audit
    from brainlesslab.audit.time_course import TimeCourse
    from brainlesslab.recording.result import Result

MOST_BLOCKS = 32  # whose nulls share a figure
INTACT = "intact"
BLACK = -1  # among the styles of curves


def leading_point(audit: Audit) -> Point:
    """Memory is the usual question, so this is the end of the delay if that was decoded."""
    points = audit.settings.points
    return "delay_end" if "delay_end" in points else points[-1]


def metrics_of(audit: Audit) -> dict[str, str]:
    """By target."""
    return {each.target_id: each.metric for each in audit}


def _limits(lowest: float, chances: Iterable[float]) -> tuple[float, float]:
    """From below chance to a perfect score, so that noise is not magnified to fill the figure."""
    return min(lowest, min(chances) - 0.1), 1.02


def _measure(metrics: Iterable[str], signals: Sequence[str], point: Point | None = None) -> str:
    """Activity goes without saying, and several signals are named beside their data."""
    source = f" from {signals[0]}" if len(signals) == 1 and signals[0] != ACTIVITY else ""
    return scores.measure_of(metrics) + source + (f" at {point}" if point else "")


def _signals(audit: Audit, signal: str | None) -> Sequence[str]:
    return audit.settings.signals if signal is None else [signal]


def plot_summary(audit: Audit, point: Point | None, signal: str | None, ax: Axes | None) -> Axes:
    signals, points = _signals(audit, signal), [point] if point else audit.settings.points
    shows_target = bool(len(audit.target_ids) > 1 or (point and len(signals) == 1))
    metrics = metrics_of(audit)
    estimates, rows, tags = {}, [], scores.metric_tags(metrics)
    for target_id, at, read in product(audit.target_ids, points, signals):
        blocks = audit.blocks(target_id, at, read)
        rows.append(summary_row(blocks))
        subject = ", ".join([target_id] * shows_target + [read] * (len(signals) > 1))
        name = " at ".join(filter(None, [subject, None if point else str(at)]))
        name += tags[target_id]
        estimates[name] = estimate([block.score for block in blocks], rows[-1])
    names = {"chance": "chance", "ceiling": "ceiling", "native": "native_score"}
    references = {
        name: np.array([row[key] for row in rows], dtype=float) for name, key in names.items()
    }
    ax = scores.dot_plot(estimates, references, _measure(metrics.values(), signals, point), ax)
    ax.set_xlim(_limits(ax.get_xlim()[0], references["chance"]))
    return ax


def plot_curve(
    audit: Audit,
    plan: Plan,
    axis: str | None,
    point: Point,
    signal: str | None,
    ax: Axes | None,
    styles: Mapping[str, int] | None = None,
) -> Axes:
    signals = _signals(audit, signal)
    plan = part_of(
        plan, [name for name in plan.targets if name in audit.target_ids] or audit.target_ids
    )
    series: dict[str, dict[str, scores.Estimate]] = {}
    rows = {}  # only for the metric, chance and the ceiling, which the signals share
    for read, name in product(signals, plan.targets):
        blocks = audit.blocks(name, point, read)
        rows[name] = summary_row(blocks)
        own = series.setdefault(read if styles or len(signals) > 1 else "", {})
        own[name] = estimate([block.score for block in blocks], rows[name])
    measure = _measure((row["metric"] for row in rows.values()), signals, point)
    ax = plot_along(plan, axis, series, rows, measure, ax, styles)
    ax.set_ylim(_limits(ax.get_ylim()[0], (row["chance"] for row in rows.values())))
    return ax


def swapped_twins(audit: Audit, plan: Plan) -> list[str]:
    """The decoded targets that are the intact twin of some swap."""
    twins = {twin for own in swaps(plan).values() for twin in own}
    return [name for name in audit.target_ids if name in twins]


def plot_memory(
    audit: Audit, result: Result, axis: str | None, point: Point, panels: Sequence[Axes] | None
) -> tuple[Axes, Axes]:
    if not (twins := swapped_twins(audit, result.plan)):
        raise DataError(
            "this figure needs a decoded target, and others that differ from it only in a swap. "
            'Add them with ablate(plan, [Intervention("swap", "delay_end", signal=...)]).'
        )
    intact, (estimates, rows) = part_of(result.plan, twins), native_estimates(result)
    swapped, native = swaps(result.plan), native_measure({twin: rows[twin] for twin in twins})
    series = {INTACT: {twin: estimates[twin] for twin in twins}} | {
        f"{signal} swapped": {twin: estimates[own[twin]] for twin in twins if twin in own}
        for signal, own in swapped.items()
    }
    if axis is not None or intact.curve_axes():
        left, right = two_panels(panels, 4.3)
        signals = dict.fromkeys([*audit.settings.signals, *swapped])
        styles = {name: k for k, each in enumerate(signals) for name in (each, f"{each} swapped")}
        plot_curve(audit, intact, axis, point, None, left, styles)
        plot_along(intact, axis, series, rows, native, right, styles | {INTACT: BLACK})
        lowest = min(0, left.dataLim.ymin, right.dataLim.ymin)
        for ax in (left, right):
            ax.set_ylim(lowest - 0.03, 1.05)
    else:
        shown = [(twin, name) for twin in twins for name in series if twin in series[name]]
        left, right = two_panels(panels, 1.9 + 0.3 * len(shown))
        only_twins = tuple(each for each in audit if each.target_id in twins)
        plot_summary(attrs.evolve(audit, results=only_twins), point, None, left)
        tags = scores.metric_tags({twin: rows[twin]["metric"] for twin in twins})
        dots = {
            f"{twin}, " * (len(twins) > 1) + name + tags[twin]: series[name][twin]
            for twin, name in shown
        }
        chance = [rows[twin]["chance"] for twin, _ in shown]
        scores.dot_plot(dots, {"chance": chance}, native, right)
    left.set_title("What decodes", loc="left")
    right.set_title("What the answer follows", loc="left")
    return left, right


def plot_errors(
    audit: Audit, result: Result, target_id: str, point: Point, signal: str | None, ax: Axes | None
) -> Axes:
    blocks = audit.blocks(target_id, point, signal)
    first = blocks[0]
    truth = np.concatenate([_tested_labels(each, result, audit.settings.label) for each in blocks])
    predicted = np.concatenate([each.fitted.predictions for each in blocks])
    ax = predictions.plot(kind_scored_by(first.metric), truth, predicted, ax)
    score, chance = (column(blocks, name).mean() for name in ("score", "chance"))
    title = f"{scores.MEASURES[first.metric]} {score:.3f}, chance {chance:.3f}"
    subject = f"{audit.settings.label or 'the answer'} {reading_name(first.point, first.signal)}"
    ax.set_title(f"{label(subject)}\n{title}", fontsize="medium")
    return ax


def _tested_labels(block: DecoderResult, result: Result, variable: str | None) -> Array:
    """An audit keeps only its predictions, so the labels must prove to be those that it scored."""
    labels = result.block(block.block_id, block.target_id).labels(variable)
    if block.was_scored_on(labels):
        return np.asarray(labels[block.evaluation_trial_ids])
    raise DataError(
        f'the audit\'s block {block.block_id} of "{block.target_id}" was not decoded from this '
        "result. Pass the run that the audit was made from."
    )


def _null_histogram(block: DecoderResult) -> tuple[Array, FloatArray]:
    """Counts, and the edges of their bins."""
    trials, totals = len(block.evaluation_trial_ids), block.null_totals.astype(float)
    # Whole trials per bin, or the bars of an accuracy would form a comb.
    width = np.ceil(max(trials, np.ptp(totals)) / 128)
    bins = ((totals + 0.5) // width).astype(int)
    counts = np.bincount(bins - bins.min())
    return counts, ((np.arange(len(counts) + 1) + bins.min()) * width - 0.5) / trials


def plot_nulls(audit: Audit, target_id: str, ax: Axes | None) -> Axes:
    """A line for each point, signal and block: the null's histogram, and the observed score."""
    from matplotlib.collections import LineCollection

    if not audit.settings.permutations:
        raise DataError("this audit shuffled no labels, so it has no null to draw.")
    signals, readings = audit.settings.signals, audit.settings.readings
    names = [f"{label(signal)}\n" * (len(signals) > 1) + label(point) for point, signal in readings]
    groups = [audit.blocks(target_id, *each)[:MOST_BLOCKS] for each in readings]
    shown = len(groups[0])
    ax = axes(ax, (5.6, 1.3 + 0.11 * len(groups) * (shown + 2)))
    outlines, lines = [], []
    for number, blocks in enumerate(groups):
        for line, block in enumerate(blocks, start=number * (shown + 2)):
            counts, edges = _null_histogram(block)
            heights = np.concatenate([[0], counts.repeat(2), [0]]) / counts.max()
            outlines.append(np.column_stack([edges.repeat(2), line + 0.4 - 0.9 * heights]))
            lines.append(line)
    ax.add_collection(LineCollection(outlines, color=GREY, facecolor="#CCCCCC", linewidth=0.5))
    ax.fill([], [], color="#CCCCCC", label="shuffled, a line per block")
    observed = np.concatenate([column(blocks, "score") for blocks in groups])
    ax.plot(observed, lines, "D", color=COLOURS[1], markersize=3, label="observed")
    ax.set_yticks([k * (shown + 2) + (shown - 1) / 2 for k in range(len(groups))], names)
    ax.set(
        xlabel=label(_measure([groups[0][0].metric], signals)),
        xlim=_limits(ax.get_xlim()[0], column(groups[0], "chance")),
        ylim=(lines[-1] + 1, -1),
    )
    scores.legend_below(ax, 2)
    return ax


def _tick_name(course: TimeCourse) -> str:
    return "tick from the response" if course.align == "response" else "tick"


def plot_course(course: TimeCourse, ax: Axes | None) -> Axes:
    ax, ticks = axes(ax, (5.6, 3.8)), course.ticks
    rows = {
        name: np.array(values, dtype=float) for name, values in course.tables()[0].columns.items()
    }
    ax.plot(ticks, course.score[:MOST_BLOCKS].T, color=COLOURS[5], linewidth=0.5, alpha=0.6)
    ax.fill_between(ticks, rows["low"], rows["high"], color=COLOURS[0], alpha=0.15, linewidth=0)
    ax.plot(
        ticks,
        rows[course.metric],
        color=COLOURS[0],
        linewidth=2,
        label="mean" + ", 95%" * (len(course.score) > 1),
    )
    scores.reference_lines(ax, ticks, rows["chance"], course.ceiling)
    floor, top = _limits(course.score.min() - 0.03, [course.chance])
    if (most := 2 * rows["significant_blocks"] > len(course.score)).any():
        marks = np.full(most.sum(), floor)
        ax.plot(
            ticks[most],
            marks,
            "s",
            color=COLOURS[1],
            markersize=2.5,
            label="most blocks significant",
        )
    ax.set(
        xlabel=_tick_name(course),
        ylabel=label(_measure([course.metric], [course.signal])),
        ylim=(floor - 0.02, top),
    )
    scores.legend_below(ax, 4)
    return ax


def plot_generalisation(course: TimeCourse, ax: Axes | None) -> Axes:
    if course.generalisation is None:
        raise DataError("this time course has no generalisation matrix. Pass generalise=True.")
    from matplotlib.colors import TwoSlopeNorm

    span = (course.ticks[0] - 0.5, course.ticks[-1] + 0.5)
    white_at_chance = TwoSlopeNorm(course.chance, 0 if course.classes else -1, 1)
    style: dict[str, Any] = {"cmap": "RdBu_r", "norm": white_at_chance, "origin": "lower"}
    mean = course.generalisation.mean(axis=0)
    ax = heatmap(
        mean,
        label("mean " + _measure([course.metric], [course.signal]).removeprefix("mean ")),
        ax=ax,
        extent=span * 2,
        aspect="auto",
        **style,
    )
    ax.locator_params(integer=True)
    ax.set(xlabel=f"test {_tick_name(course)}", ylabel=f"train {_tick_name(course)}")
    return ax
