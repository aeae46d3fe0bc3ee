"""Showing one value per feature: in a table, by unit, or on the features' coordinates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Axes, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.display import plots
from brainlesslab.errors import DataError

MOST_NAMED = 30  # features whose names fit under the axis
MOST_CELLS = 4_000_000  # in a grid that is drawn as an image


def feature_columns(dataset: Dataset, order: IntArray) -> dict[str, Any]:
    """The columns of a table that say which features its rows are."""
    columns = {"feature": dataset.feature_ids[order]}
    return columns if dataset.unit_types is None else columns | {"type": dataset.unit_types[order]}


def plot_map(values: ArrayLike, dataset: Dataset, measure: str, ax: Axes | None = None) -> Axes:
    """Draw `values`, one per feature; NaN is left blank.

    With coordinates the map is drawn on their two widest axes, and where features lie behind one
    another the strongest shows. Without them it is drawn by unit, coloured by `unit_types`.
    """
    scores = np.asarray(values, dtype=float)
    if scores.shape != dataset.feature_ids.shape:
        raise DataError(
            f"the map has shape {scores.shape}, but must have one value for each of "
            f"{len(dataset.feature_ids):,} features."
        )
    if np.isinf(scores).any():  # a feature that separates the classes perfectly must still show
        limit = np.abs(scores[np.isfinite(scores)]).max(initial=1) * 1.1
        scores, measure = scores.clip(-limit, limit), f"{measure} (infinite at {limit:.3g})"
    if dataset.coordinates is not None and dataset.coordinates.shape[1] > 1:
        return _on_coordinates(scores, dataset.coordinates, plots.label(measure), ax)

    ax = plots.axes(ax, (6.5, 3.2))
    place = np.arange(len(scores)) if dataset.coordinates is None else dataset.coordinates[:, 0]
    types = np.full(len(scores), "") if dataset.unit_types is None else dataset.unit_types
    for number, name in enumerate(np.unique(types)):
        x, y = place[types == name], scores[types == name]
        colour = plots.COLOURS[number % len(plots.COLOURS)]
        # One line that returns to 0 between stems draws far faster than a line per stem.
        stems = np.column_stack([np.zeros_like(y), y, np.full_like(y, np.nan)])
        ax.plot(x.repeat(3), stems.ravel(), color=colour, linewidth=0.8)
        ax.plot(x, y, "os^Dv"[number % 5], color=colour, markersize=2.5, label=plots.label(name))
    ax.axhline(0, color=plots.GREY, linewidth=0.6)
    ax.set(xlabel="feature" if dataset.unit_types is None else "unit", ylabel=plots.label(measure))
    if dataset.coordinates is not None:
        ax.set_xlabel("coordinate")
    elif len(scores) <= MOST_NAMED:
        ax.set_xticks(place, [plots.label(name) for name in dataset.feature_ids], rotation=90)
    if dataset.unit_types is not None:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _on_coordinates(
    scores: FloatArray, coordinates: FloatArray, measure: str, ax: Axes | None
) -> Axes:
    ax = plots.axes(ax, (5.5, 4.0))
    horizontal, vertical = np.sort(np.argsort(-np.ptp(coordinates, axis=0), kind="stable")[:2])
    strength = np.nan_to_num(np.abs(scores), nan=-1)
    order = np.argsort(-strength, kind="stable")
    places, front = np.unique(
        coordinates[order][:, [horizontal, vertical]], axis=0, return_index=True
    )
    shown = scores[order[front]]
    style: dict[str, Any] = {"cmap": "viridis"}
    if (shown < 0).any():
        style = {"cmap": "coolwarm", "vmin": -strength.max(), "vmax": strength.max()}
    low, size = places.min(axis=0), np.ptp(places, axis=0) + 1
    drawn: Any
    if (places == places.round()).all() and size.prod() <= min(20 * len(places), MOST_CELLS):
        grid = np.full(size.astype(int), np.nan)
        grid[tuple((places - low).astype(int).T)] = shown
        left, bottom = low - 0.5
        extent = (left, left + size[0], bottom, bottom + size[1])
        drawn = ax.imshow(grid.T, origin="lower", extent=extent, interpolation="nearest", **style)
    else:
        last = np.argsort(-front)  # the strongest on top
        x, y = places[last].T
        area = float(np.clip(20_000 / len(places), 2, 80))
        drawn = ax.scatter(x, y, c=shown[last], s=area, linewidths=0, **style)
        ax.set_aspect("equal", adjustable="datalim")
    ax.figure.colorbar(drawn, ax=ax, label=measure, shrink=0.8)
    ax.set(xlabel=f"coordinate {horizontal}", ylabel=f"coordinate {vertical}")
    return ax
