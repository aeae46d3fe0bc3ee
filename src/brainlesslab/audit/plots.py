"""Figures of an audit and of a time course."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab._core.types import Axes
from brainlesslab.audit.inference import column, summary_row
from brainlesslab.audit.swaps import swaps
from brainlesslab.display import scores
from brainlesslab.display.plots import COLOURS, GREY, axes, heatmap, label, two_panels
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.points import Point
from brainlesslab.recording.plots import estimate, native_estimates, part_of, plot_along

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


def _measure(signals: Sequence[str], point: Point | None = None) -> str:
    """Activity goes without saying, and several signals are named beside their data."""
    source = f" from {signals[0]}" if len(signals) == 1 and signals[0] != ACTIVITY else ""
    return f"accuracy{source}" + (f" at {point}" if point else "")


def _signals(audit: Audit, signal: str | None) -> Sequence[str]:
    return audit.settings.signals if signal is None else [signal]


def plot_summary(audit: Audit, point: Point | None, signal: str | None, ax: Axes | None) -> Axes:
    signals, points = _signals(audit, signal), [point] if point else audit.settings.points
    shows_target = bool(len(audit.target_ids) > 1 or (point and len(signals) == 1))
    estimates, rows = {}, []
    for target_id, at, read in product(audit.target_ids, points, signals):
        blocks = audit.blocks(target_id, at, read)
        rows.append(summary_row(blocks))
        subject = ", ".join([target_id] * shows_target + [read] * (len(signals) > 1))
        name = " at ".join(filter(None, [subject, None if point else str(at)]))
        estimates[name] = estimate([block.score for block in blocks], rows[-1])
    names = {"chance": "chance", "ceiling": "ceiling", "native": "native_score"}
    references = {
        name: np.array([row[key] for row in rows], dtype=float) for name, key in names.items()
    }
    ax = scores.dot_plot(estimates, references, _measure(signals, point), ax)
    ax.set_xlim(min(0.4, ax.get_xlim()[0]), 1.02)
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
    rows = {}  # only for chance and the ceiling, which the signals share
    for read, name in product(signals, plan.targets):
        blocks = audit.blocks(name, point, read)
        rows[name] = summary_row(blocks)
        own = series.setdefault(read if styles or len(signals) > 1 else "", {})
        own[name] = estimate([block.score for block in blocks], rows[name])
    ax = plot_along(plan, axis, series, rows, _measure(signals, point), ax, styles)
    ax.set_ylim(min(0.4, ax.get_ylim()[0]), 1.02)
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
    swapped = swaps(result.plan)
    series = {INTACT: {twin: estimates[twin] for twin in twins}} | {
        f"{signal} swapped": {twin: estimates[own[twin]] for twin in twins if twin in own}
        for signal, own in swapped.items()
    }
    if axis is not None or intact.curve_axes():
        left, right = two_panels(panels, 4.3)
        signals = dict.fromkeys([*audit.settings.signals, *swapped])
        styles = {name: k for k, each in enumerate(signals) for name in (each, f"{each} swapped")}
        plot_curve(audit, intact, axis, point, None, left, styles)
        plot_along(intact, axis, series, rows, "native score", right, styles | {INTACT: BLACK})
        for ax in (left, right):
            ax.set_ylim(-0.03, 1.05)
    else:
        shown = [(twin, name) for twin in twins for name in series if twin in series[name]]
        left, right = two_panels(panels, 1.9 + 0.3 * len(shown))
        only_twins = tuple(each for each in audit if each.target_id in twins)
        plot_summary(attrs.evolve(audit, results=only_twins), point, None, left)
        dots = {f"{twin}, " * (len(twins) > 1) + name: series[name][twin] for twin, name in shown}
        chance = [rows[twin]["chance"] for twin, _ in shown]
        scores.dot_plot(dots, {"chance": chance}, "native score", right)
    left.set_title("What decodes", loc="left")
    right.set_title("What the answer follows", loc="left")
    return left, right


def plot_nulls(audit: Audit, target_id: str, ax: Axes | None) -> Axes:
    """A line for each point, signal and block: the null's histogram, and the observed accuracy."""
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
            trials = len(block.evaluation_trial_ids)
            width = -(-trials // 128)  # whole trials per bin, or the bars would form a comb
            bins = block.null_totals.astype(int) // width
            counts = np.bincount(bins - bins.min())
            edges = ((np.arange(len(counts) + 1) + bins.min()) * width - 0.5) / trials
            heights = np.concatenate([[0], counts.repeat(2), [0]]) / counts.max()
            outlines.append(np.column_stack([edges.repeat(2), line + 0.4 - 0.9 * heights]))
            lines.append(line)
    ax.add_collection(LineCollection(outlines, color=GREY, facecolor="#CCCCCC", linewidth=0.5))
    ax.fill([], [], color="#CCCCCC", label="shuffled, a line per block")
    observed = np.concatenate([column(blocks, "score") for blocks in groups])
    ax.plot(observed, lines, "D", color=COLOURS[1], markersize=3, label="observed")
    ax.set_yticks([k * (shown + 2) + (shown - 1) / 2 for k in range(len(groups))], names)
    ax.set(
        xlabel=label(_measure(signals)),
        xlim=(min(0.3, ax.get_xlim()[0]), 1.02),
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
    floor = min(0.4, course.score.min() - 0.03)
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
        ylabel=label(_measure([course.signal])),
        ylim=(floor - 0.02, 1.02),
    )
    scores.legend_below(ax, 4)
    return ax


def plot_generalisation(course: TimeCourse, ax: Axes | None) -> Axes:
    if course.generalisation is None:
        raise DataError("this time course has no generalisation matrix. Pass generalise=True.")
    from matplotlib.colors import TwoSlopeNorm

    span = (course.ticks[0] - 0.5, course.ticks[-1] + 0.5)
    white_at_chance = TwoSlopeNorm(course.chance, 0, 1)
    style: dict[str, Any] = {"cmap": "RdBu_r", "norm": white_at_chance, "origin": "lower"}
    mean = course.generalisation.mean(axis=0)
    ax = heatmap(
        mean,
        label(f"mean {_measure([course.signal])}"),
        ax=ax,
        extent=span * 2,
        aspect="auto",
        **style,
    )
    ax.locator_params(integer=True)
    ax.set(xlabel=f"test {_tick_name(course)}", ylabel=f"train {_tick_name(course)}")
    return ax
