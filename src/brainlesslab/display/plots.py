"""Plot primitives. Each draws on `ax`, or on a new figure, and only then loads Matplotlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array, Axes
from brainlesslab.display.table import printable

# Okabe and Ito's palette, which stays distinct under the common colour-vision deficiencies.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
MOST_ANNOTATED = 12  # rows of a matrix whose values are written out


def label(text: object) -> str:
    """A user's text as a label that Matplotlib will not read as mathematics."""
    return printable(str(text)).replace("$", r"\$")


_off_screen = ContextVar("off_screen", default=False)


@contextmanager
def off_screen() -> Iterator[None]:
    """Keep new figures out of pyplot, so that none opens a window or appears in a notebook."""
    token = _off_screen.set(True)
    try:
        yield
    finally:
        _off_screen.reset(token)


def _figure(size: tuple[float, float]) -> Any:
    new_figure = (
        import_module("matplotlib.figure").Figure
        if _off_screen.get()
        else import_module("matplotlib.pyplot").figure
    )
    return new_figure(figsize=size, layout="constrained")


def axes(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    if ax is None:
        ax = _figure(size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def two_panels(given: Sequence[Axes] | None, height: float) -> tuple[Axes, Axes]:
    left, right = _figure((10.5, height)).subplots(1, 2) if given is None else given
    return left, right


def null_histogram(null: ArrayLike, observed: float, measure: str, ax: Axes | None = None) -> Axes:
    """The scores under shuffling, with the observed one marked."""
    ax = axes(ax)
    values = np.unique(null)
    edges = np.histogram_bin_edges(values, bins=40)
    if len(values) > 1 and np.ptp(values) < 2000 * (step := np.diff(values).min()):
        # Accuracies lie on a lattice, and bins that straddle it would draw a comb.
        width = step * np.ceil(np.ptp(values) / step / 40)
        edges = np.arange(values[0] - step / 2, values[-1] + width, width)
    ax.stairs(np.histogram(null, edges)[0], edges, fill=True, color="#AAAAAA", label="shuffled")
    ax.axvline(observed, color=COLOURS[1], linewidth=2, label="observed")
    ax.set(xlabel=measure, ylabel="shuffles")
    ax.legend(frameon=False, fontsize="small")
    return ax


def heatmap(
    matrix: ArrayLike,
    measure: str,
    *,
    names: Sequence[object] = (),
    ax: Axes | None = None,
    **style: object,
) -> Axes:
    """A matrix with a colour bar; `names` label its rows and columns when they are few."""
    ax = axes(ax, (5.0, 4.2))
    image = ax.imshow(matrix, **{"cmap": "viridis", "interpolation": "nearest", **style})  # type: ignore[arg-type]
    is_cut = (np.asarray(matrix) < image.get_clim()[0]).any()
    ax.figure.colorbar(image, ax=ax, label=measure, extend="min" if is_cut else "neither")
    if 0 < len(names) <= 30:
        labels = [label(name) for name in names]
        ax.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(names)), labels)
    return ax


def annotate(ax: Axes, matrix: Array, spelling: str, on_dark: Array | None = None) -> None:
    """Write each value on a heatmap, if they are few."""
    for (row, column), value in np.ndenumerate(matrix if len(matrix) <= MOST_ANNOTATED else []):
        colour = "white" if on_dark is not None and on_dark[row, column] else "black"
        text = "" if np.isnan(value) else spelling.format(value)
        ax.text(column, row, text, ha="center", va="center", color=colour, size=8)
