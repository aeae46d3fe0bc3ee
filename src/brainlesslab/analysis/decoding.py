"""Cross-validated decoding, with a permutation test that respects groups and episodes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.cross_validation import cross_validate, score, tally
from brainlesslab.analysis.dataset import Dataset, codes
from brainlesslab.analysis.decoders import Decoder
from brainlesslab.analysis.folds import folds
from brainlesslab.analysis.permutation import permutation_p
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SHOWN = 12  # classes in a printed or annotated confusion matrix


def cross_decode(
    dataset: Dataset,
    estimator: Any = None,
    *,
    cv: Any = None,
    permutations: int = 0,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Decoding:
    """Predict each row's label from a decoder that never saw its group or episode.

    Args:
        estimator: any scikit-learn estimator or pipeline, which is fitted afresh in each fold. By
            default ridge with penalty 1, on features standardised inside the fold.
        cv: a splitter, a list of (train, test) pairs or a number of folds; see `folds`.
        permutations: how many label shuffles to test the score against.
    """
    made = folds(dataset, cv)
    decoder = Decoder(dataset, estimator, seed)
    found = cross_validate(
        decoder, made, permutations=permutations, seed=seed, threads=threads, progress=progress
    )
    tallies = tally(decoder, decoder.labels[found.rows], found.predictions)
    by_fold = np.column_stack([np.bincount(found.folds, column) for column in tallies.T])
    return Decoding(
        classes=dataset.classes if decoder.categorical else None,
        rows=found.rows,
        folds=found.folds,
        labels=dataset.labels[found.rows],
        predictions=decoder.decoded(found.predictions),
        score=float(found.scores[0]),
        fold_scores=score(decoder, by_fold),
        chance=chance(dataset.labels[found.rows], dataset.kind),
        null=found.null[:, 0],
        notes=(*found.notes, *decoder.cautions(len(made[0][0]))),
    )


def chance(tested: Array, kind: str) -> float:
    """The best score of a constant answer: the largest class's share, or an R squared of 0."""
    return float(np.bincount(codes(tested)).max() / len(tested)) if kind == "classes" else 0.0


def measure_name(kind: str) -> str:
    return "accuracy" if kind == "classes" else "r2"


@attrs.frozen(eq=False, repr=False)
class Decoding(Tabular):
    """Held-out predictions and their scores.

    Attributes:
        classes: sorted, or None for continuous labels.
        rows, folds, labels, predictions: one entry per prediction, in the order of the rows. With
            the default folds that is one per row of the dataset.
        score: accuracy, or R squared, over all predictions.
        fold_scores: the same within each fold.
        chance: the largest class's share of the tested rows; 0 for R squared.
        null: the score under each shuffle.
    """

    classes: Array | None
    rows: IntArray
    folds: IntArray
    labels: Array
    predictions: Array
    score: float
    fold_scores: FloatArray
    chance: float
    null: FloatArray
    notes: tuple[str, ...]

    @property
    def kind(self) -> str:
        return "continuous" if self.classes is None else "classes"

    def _require(self, kind: str, measure: str) -> None:
        if self.kind != kind:
            raise DataError(f"{measure} is not defined when the labels are {self.kind}. Use score.")

    @property
    def p_value(self) -> float | None:
        """One-sided; None without permutations."""
        tested = self.null.size and not math.isnan(self.score)
        return permutation_p(self.score, self.null) if tested else None

    @property
    def accuracy(self) -> float:
        self._require("classes", "accuracy")
        return self.score

    @property
    def confusion(self) -> IntArray:
        """Counts, [true class, predicted class]."""
        self._require("classes", "confusion")
        classes = np.asarray(self.classes)
        true, predicted = np.searchsorted(classes, [self.labels, self.predictions])
        counts = np.bincount(true * len(classes) + predicted, minlength=len(classes) ** 2)
        return counts.reshape(len(classes), -1)

    @property
    def balanced_accuracy(self) -> float:
        """The mean over the tested classes of the share that was recognised."""
        self._require("classes", "balanced_accuracy")
        true = codes(self.labels)
        return float(
            np.mean(np.bincount(true, self.labels == self.predictions) / np.bincount(true))
        )

    @property
    def mse(self) -> float:
        self._require("continuous", "mse")
        return float(np.mean((self.labels - self.predictions) ** 2))

    @property
    def r(self) -> float:
        """Pearson's r between labels and predictions, averaged over outputs."""
        self._require("continuous", "r")
        a, b = (each - each.mean(axis=0) for each in (self.labels, self.predictions))
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(np.mean((a * b).sum(0) / np.sqrt((a * a).sum(0) * (b * b).sum(0))))

    def summary(self) -> dict[str, Any]:
        """The headline numbers by name."""
        row: dict[str, Any] = {"tested": len(self.rows), "folds": len(self.fold_scores)}
        if self.classes is None:
            row |= {"r2": self.score, "r": self.r, "mse": self.mse}
        else:
            row |= {"accuracy": self.score, "balanced_accuracy": self.balanced_accuracy}
        row["chance"] = self.chance
        if self.null.size:
            smallest = 1 / (1 + self.null.size)
            row |= {"null_mean": self.null.mean(), "p_value": self.p_value, "smallest_p": smallest}
        return row

    def tables(self) -> list[Table]:
        tables = [Table.of_rows("decoding", [self.summary()], "Held-out decoding", self.notes)]
        if self.classes is not None and len(self.classes) <= MOST_SHOWN:
            counts = {f"as {n}": c for n, c in zip(self.classes, self.confusion.T, strict=True)}
            tables.append(Table("confusion", {"class": self.classes, **counts}, "Predictions"))
        return tables

    def plot(self, ax: Axes | None = None) -> Axes:
        """The confusion matrix, or predictions against labels; on a new figure, the null too."""
        if ax is None and self.null.size:
            from brainlesslab.display import plots

            figure = plots.axes(None, (10, 4.2)).figure
            figure.clear()
            ax, right = figure.subplots(1, 2)
            self.plot_null(right)
        return self._plot_predictions(ax) if self.classes is None else self.plot_confusion(ax)

    def plot_null(self, ax: Axes | None = None) -> Axes:
        from brainlesslab.display import plots

        if self.p_value is None:
            raise DataError("there is no null to draw. Decode with permutations=1000.")
        ax = plots.null_histogram(self.null, self.score, measure_name(self.kind), ax)
        ax.set_title(f"p = {self.p_value:.2g}")
        return ax

    def plot_confusion(self, ax: Axes | None = None) -> Axes:
        from brainlesslab.display import plots

        counts = self.confusion
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        names = np.asarray(self.classes).tolist()
        ax = plots.heatmap(
            shares, "share of true class", names=names, ax=ax, cmap="Blues", vmin=0, vmax=1
        )
        if len(names) <= MOST_SHOWN:
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                ax.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
        title = f"accuracy {self.score:.3f}, chance {self.chance:.3f}"
        ax.set(xlabel="predicted", ylabel="true", title=title)
        return ax

    def _plot_predictions(self, ax: Axes | None) -> Axes:
        from brainlesslab.display import plots

        ax = plots.axes(ax, (4.4, 4.2))
        ax.set_prop_cycle(color=plots.COLOURS)
        ax.plot(self.labels, self.predictions, ".", alpha=0.6)
        ax.axline((self.labels.mean(),) * 2, slope=1, color=plots.GREY, linewidth=0.8)
        ax.set(xlabel="true", ylabel="predicted", title=f"r2 {self.score:.3f}")
        return ax
