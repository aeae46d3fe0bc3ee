"""Figures of scores over blocks: a dot per block, their mean and interval, and the references."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainlesslab._core.types import Axes
from brainlesslab.display.plots import COLOURS, GREY, axes, label

MARKERS = "os^Dv<>"
LONGEST_LABEL = 44
MEASURES = {"accuracy": "accuracy", "r2": "R squared", "cosine": "mean cosine"}
MOST_BANDS = 4  # more would hide the curves
_REFERENCES = {
    "chance": {"marker": "|", "color": GREY, "markersize": 14},
    "ceiling": {"marker": "|", "color": "black", "markersize": 14, "markeredgewidth": 2.5},
    "native": {"marker": "x", "color": COLOURS[1], "markersize": 6},
}


class Estimate(NamedTuple):
    blocks: Sequence[float]
    low: float
    high: float


def short(texts: Collection[str]) -> list[str]:
    """Labels that leave room for the plot, numbered if cutting has made any alike."""
    half = LONGEST_LABEL // 2
    timings = {timing for text in texts for timing in re.findall("@[^,]*", text)}
    if len(timings) == 1 and max(map(len, texts)) > LONGEST_LABEL:
        # A timing that all interventions share tells no target from another, so it goes first.
        texts = [text.replace(min(timings), "") for text in texts]
    cut = [
        text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[-half:]}" for text in texts
    ]
    if len(set(cut)) < len(cut):
        cut = [f"{text} #{number}" for number, text in enumerate(cut, start=1)]
    return [label(text) for text in cut]


def measure_of(metrics: Iterable[str]) -> str:
    """What an axis that holds these metrics shows."""
    first, *others = set(metrics)
    return "score" if others else MEASURES[first]


def metric_tags(metrics: Mapping[str, str | None]) -> dict[str, str]:
    """What to put after each target's name: its metric, if they are not all alike."""
    differ = len(set(metrics.values()) - {None}) > 1
    return {name: f" ({MEASURES[own]})" if differ and own else "" for name, own in metrics.items()}


def mean_label(estimates: Iterable[Estimate]) -> str:
    return "mean" if all(np.isnan(each.low) for each in estimates) else "mean, 95%"


def legend_below(ax: Axes, columns: int) -> None:
    """Under the axis label, where it can hide no data."""
    from matplotlib.transforms import offset_copy

    below = offset_copy(ax.transAxes, ax.figure, y=-32, units="points")  # type: ignore[arg-type]
    style = {"frameon": False, "fontsize": "small", "columnspacing": 1.2, "handletextpad": 0.5}
    ax.legend(
        loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=below, ncols=columns, **style
    )


def _spread(count: int) -> NDArray[np.float64]:
    return (np.arange(count) + 0.5) / count - 0.5


def dot_plot(
    rows: Mapping[str, Estimate],
    references: Mapping[str, ArrayLike],
    measure: str,
    ax: Axes | None = None,
) -> Axes:
    """A line per row. `references` holds "chance", "ceiling" or "native" for each row."""
    ax = axes(ax, (5.6, 1.5 + 0.3 * len(rows)))
    places = np.arange(len(rows))
    dots = np.concatenate([row.blocks for row in rows.values()])
    heights = np.concatenate(
        [y + 0.6 * _spread(len(row.blocks)) for y, row in enumerate(rows.values())]
    )
    ax.plot(dots, heights, ".", color=COLOURS[5], markersize=5, label="block")
    _, lows, highs = zip(*rows.values(), strict=True)
    ax.hlines(places, lows, highs, color=COLOURS[0], linewidth=1.5, zorder=3)
    means = [np.mean(row.blocks) for row in rows.values()]
    ax.plot(
        means,
        places,
        "o",
        color=COLOURS[0],
        markersize=5,
        zorder=4,
        label=mean_label(rows.values()),
    )
    for name, values in references.items():
        if not np.isnan(values).all():
            ax.plot(values, places, linestyle="", label=name, **_REFERENCES[name])  # type: ignore[arg-type]
    ax.set_yticks(places, short(rows))
    ax.set(xlabel=label(measure), ylim=(len(rows) - 0.5, -0.5))
    ax.grid(axis="x", color="#EEEEEE")
    legend_below(ax, 5)
    return ax


def curve_plot(
    curves: Mapping[str, Mapping[float, Estimate]],
    x_name: str,
    measure: str,
    ax: Axes | None = None,
    styles: Sequence[int] = (),
) -> Axes:
    """A line with its band for each named curve, and a dot for each block.

    `styles` number the curves' colours and markers, so that two panels can share them.
    """
    ax = axes(ax, (5.6, 3.9 + 0.1 * len(curves)))
    numbers = styles or range(len(curves))
    # Later markers are smaller, so that curves which coincide can all be seen.
    sizes = np.linspace(9, 3.5, len(curves)) if styles else np.full(len(curves), 4.5)
    for number, size, name, curve in zip(
        numbers, sizes, short(curves), curves.values(), strict=True
    ):
        colour, x = COLOURS[number % len(COLOURS)], sorted(curve)
        blocks, lows, highs = zip(*(curve[each] for each in x), strict=True)
        marker = MARKERS[(number + number // len(COLOURS)) % len(MARKERS)]
        if len(curves) <= MOST_BANDS:
            ax.fill_between(x, lows, highs, color=colour, alpha=0.12, linewidth=0)
        else:
            ax.vlines(x, lows, highs, color=colour, alpha=0.5, linewidth=0.8)
        dots = np.repeat(x, list(map(len, blocks))), np.concatenate(blocks)
        ax.plot(*dots, ".", color=colour, alpha=0.4, markersize=3)
        means = list(map(np.mean, blocks))
        ax.plot(x, means, marker=marker, color=colour, markersize=size, zorder=3, label=name)
    values = sorted({x for curve in curves.values() for x in curve})
    positive = [x for x in values if x > 0]
    if values[0] >= 0 and len(positive) > 2 and positive[-1] >= 2 * len(positive) * positive[0]:
        ax.set_xscale("symlog", linthresh=positive[0], linscale=0.3)
        ax.minorticks_off()
    if len(values) <= 12:
        ax.set_xticks(values, [f"{x:g}" for x in values])
    ax.set(xlabel=label(x_name), ylabel=label(measure))
    return ax


def reference_lines(ax: Axes, x: ArrayLike, chance: ArrayLike, *ceilings: ArrayLike) -> None:
    """`chance` is one line, or a row for each of several."""
    for number, line in enumerate(np.atleast_2d(chance)):
        alone = "_" if np.isfinite(line).sum() == 1 else ""  # one point draws no line
        name = "" if number else "chance"
        ax.plot(x, line, "--", marker=alone, markersize=14, color=GREY, linewidth=1, label=name)
    known = [ceiling for ceiling in ceilings if not np.isnan(ceiling).all()]
    for number, ceiling in enumerate(known):
        ax.plot(x, ceiling, ":", color="black", linewidth=1.2, label="" if number else "ceiling")
