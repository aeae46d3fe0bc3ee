"""Held-out predictions against the truth, as suits each kind of label."""

from typing import Any

import numpy as np

from brainlesslab._core.types import Array, Axes
from brainlesslab.display.plots import COLOURS, GREY, annotate, axes, heatmap

MOST_DOTS = 2000  # that are drawn as vectors; more become an image, to keep files small


def plot(kind: str, truth: Array, predicted: Array, ax: Axes | None = None) -> Axes:
    """A confusion matrix, error against angle, or prediction against truth."""
    if kind != "classes":
        return (_angular_errors if kind == "circular" else _quantities)(truth, predicted, ax)
    classes, codes = np.unique([truth, predicted], return_inverse=True)
    counts = np.zeros((len(classes),) * 2, dtype=np.int64)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    return confusion(counts, classes, ax)


def confusion(counts: Array, classes: Any, ax: Axes | None) -> Axes:
    """`counts` is [true, predicted]."""
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    style: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1}
    ax = heatmap(shares, "share of true class", names=classes, ax=ax, **style)
    annotate(ax, counts, "{}", on_dark=shares > 0.55)
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def _dots(x: Array, y: Array, ax: Axes | None) -> Axes:
    ax, many = axes(ax, (5.0, 4.2)), len(x) > MOST_DOTS
    ax.set_prop_cycle(color=COLOURS)
    ax.plot(x, y, ".", alpha=0.2 if many else 0.5, markersize=4, rasterized=many)
    return ax


def _quantities(truth: Array, predicted: Array, ax: Axes | None) -> Axes:
    ax = _dots(truth, predicted, ax)
    ax.axline((truth.mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
    ax.update_datalim([(truth.min(),) * 2, (truth.max(),) * 2])  # or a flat prediction looks steep
    ax.autoscale_view()
    ax.set(xlabel="true", ylabel="predicted")
    return ax


def _angular_errors(truth: Array, predicted: Array, ax: Axes | None) -> Axes:
    errors = (np.degrees(predicted - truth) + 180) % 360 - 180
    ax = _dots(np.degrees(truth) % 360, errors, ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="true angle (degrees)", xticks=range(0, 361, 90), xlim=(-8, 368))
    ax.set(ylabel="predicted less true (degrees)", yticks=range(-180, 181, 90), ylim=(-188, 188))
    return ax
