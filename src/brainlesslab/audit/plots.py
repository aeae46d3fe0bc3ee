"""Figures of an audit and of a time course."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from brainlesslab._core.types import Axes
from brainlesslab.audit.inference import column
from brainlesslab.display import scores
from brainlesslab.display.plots import COLOURS, GREY, axes, heatmap, label
from brainlesslab.errors import DataError
from brainlesslab.protocol.plan import Plan
from brainlesslab.recording.plots import estimate, plot_along

if TYPE_CHECKING:
    from brainlesslab.audit.audit import Audit
    from brainlesslab.audit.time_course import TimeCourse

MOST_BLOCKS = 32  # whose nulls share a figure


def plot_summary(audit: Audit, point: str | None, ax: Axes | None) -> Axes:
    if point is not None:
        audit.blocks(audit.target_ids[0], point)
    rows = [row for row in audit.summary_table().rows() if point in (None, row["point"])]
    keys = ["target_id"] if point else ["target_id", "point"][len(audit.target_ids) == 1 :]
    estimates = {
        " at ".join(row[key] for key in keys): estimate(
            _accuracies(audit, row["target_id"], row["point"]), row
        )
        for row in rows
    }
    names = {"chance": "chance", "ceiling": "ceiling", "native": "native_accuracy"}
    references = {
        name: np.array([row[key] for row in rows], dtype=float) for name, key in names.items()
    }
    ax = scores.dot_plot(estimates, references, f"accuracy at {point}" if point else "accuracy", ax)
    ax.set_xlim(min(0.4, ax.get_xlim()[0]), 1.02)
    return ax


def _accuracies(audit: Audit, target_id: str, point: str) -> list[float]:
    return [block.accuracy for block in audit.blocks(target_id, point)]


def plot_curve(audit: Audit, plan: Plan, axis: str | None, point: str, ax: Axes | None) -> Axes:
    rows = {row["target_id"]: row for row in audit.summary_table().rows() if row["point"] == point}
    estimates = {
        name: estimate(_accuracies(audit, name, point), rows[name]) for name in plan.targets
    }
    ax = plot_along(plan, axis, estimates, rows, f"accuracy at {point}", ax)
    ax.set_ylim(min(0.4, ax.get_ylim()[0]), 1.02)
    return ax


def plot_nulls(audit: Audit, target_id: str, ax: Axes | None) -> Axes:
    """A line for each point and block: the null's histogram, and the observed accuracy."""
    from matplotlib.collections import LineCollection

    if not audit.settings.permutations:
        raise DataError("this audit shuffled no labels, so it has no null to draw.")
    points = audit.settings.points
    groups = [audit.blocks(target_id, point)[:MOST_BLOCKS] for point in points]
    shown = len(groups[0])
    ax = axes(ax, (5.6, 1.3 + 0.11 * len(points) * (shown + 2)))
    outlines, lines = [], []
    for number, blocks in enumerate(groups):
        for line, block in enumerate(blocks, start=number * (shown + 2)):
            trials = len(block.evaluation_trial_ids)
            width = -(-trials // 128)  # whole trials per bin, or the bars would form a comb
            bins = block.null_correct.astype(int) // width
            counts = np.bincount(bins - bins.min())
            edges = ((np.arange(len(counts) + 1) + bins.min()) * width - 0.5) / trials
            heights = np.concatenate([[0], counts.repeat(2), [0]]) / counts.max()
            outlines.append(np.column_stack([edges.repeat(2), line + 0.4 - 0.9 * heights]))
            lines.append(line)
    ax.add_collection(LineCollection(outlines, color=GREY, facecolor="#CCCCCC", linewidth=0.5))
    ax.fill([], [], color="#CCCCCC", label="shuffled, a line per block")
    observed = np.concatenate([column(blocks, "accuracy") for blocks in groups])
    ax.plot(observed, lines, "D", color=COLOURS[1], markersize=3, label="observed")
    ax.set_yticks(
        [k * (shown + 2) + (shown - 1) / 2 for k in range(len(points))], map(label, points)
    )
    ax.set(xlabel="accuracy", xlim=(min(0.3, ax.get_xlim()[0]), 1.02), ylim=(lines[-1] + 1, -1))
    scores.legend_below(ax, 2)
    return ax


def _tick_name(course: TimeCourse) -> str:
    return "tick from the response" if course.align == "response" else "tick"


def plot_course(course: TimeCourse, ax: Axes | None) -> Axes:
    ax, ticks = axes(ax, (5.6, 3.8)), course.ticks
    rows = {
        name: np.array(values, dtype=float) for name, values in course.tables()[0].columns.items()
    }
    ax.plot(ticks, course.accuracy[:MOST_BLOCKS].T, color=COLOURS[5], linewidth=0.5, alpha=0.6)
    ax.fill_between(ticks, rows["low"], rows["high"], color=COLOURS[0], alpha=0.15, linewidth=0)
    ax.plot(
        ticks,
        rows["accuracy"],
        color=COLOURS[0],
        linewidth=2,
        label="mean" + ", 95%" * (len(course.accuracy) > 1),
    )
    scores.reference_lines(ax, ticks, rows["chance"], course.ceiling)
    floor = min(0.4, course.accuracy.min() - 0.03)
    if (most := 2 * rows["significant_blocks"] > len(course.accuracy)).any():
        marks = np.full(most.sum(), floor)
        ax.plot(
            ticks[most],
            marks,
            "s",
            color=COLOURS[1],
            markersize=2.5,
            label="most blocks significant",
        )
    ax.set(xlabel=_tick_name(course), ylabel="accuracy", ylim=(floor - 0.02, 1.02))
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
    ax = heatmap(mean, "mean accuracy", ax=ax, extent=span * 2, aspect="auto", **style)
    ax.locator_params(integer=True)
    ax.set(xlabel=f"test {_tick_name(course)}", ylabel=f"train {_tick_name(course)}")
    return ax
