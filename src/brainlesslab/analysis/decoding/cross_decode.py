"""Cross-validated decoding, with a permutation test that respects groups and episodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Axes, BoolArray, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.decoding.cross_validation import Validation, cross_validate
from brainlesslab.analysis.decoding.decoders import DatasetDecoder, decoder_of
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.decoding.metrics import METRICS, main_metric
from brainlesslab.analysis.stats.label_null import Relabelling
from brainlesslab.analysis.stats.permutation import MAX_PERMUTATIONS, permutation_p
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError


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
    splits, decoder = folds(dataset, cv), decoder_of(dataset, estimator, seed)
    (ledger, _, null), notes = permutation_test(
        decoder, splits, permutations, seed, threads=threads, progress=progress
    )
    return Decoding(ledger, null[:, 0], (*notes, *decoder.cautions(len(splits[0][0]))))


def permutation_test(
    decoder: DatasetDecoder,
    splits: Sequence[Fold],
    permutations: int,
    seed: int,
    conditions: BoolArray | None = None,
    shuffle_training: bool = False,
    **options: Any,
) -> tuple[Validation, list[str]]:
    """`cross_validate` under the dataset's own null, and what to tell of that null."""
    null, notes, seed = None, [], checks.whole("seed", seed)
    if checks.whole("permutations", permutations, 0, MAX_PERMUTATIONS):
        relabelling = Relabelling(decoder.dataset, splits, conditions, shuffle_training)
        null = relabelling.rounds(decoder.labels.coded, permutations, seed)
        notes = relabelling.notes(permutations)
    return cross_validate(decoder, splits, null, conditions=conditions, **options), notes


@attrs.frozen(eq=False, repr=False, slots=False)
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

    ledger: Ledger
    null: FloatArray
    notes: tuple[str, ...]

    @cached_property
    def _by_row(self) -> Ledger:
        return self.ledger.take(np.argsort(self.ledger.row, kind="stable"))

    rows = property(lambda self: self._by_row.row)
    folds = property(lambda self: self._by_row.fold)
    labels = property(lambda self: self._by_row.truth)
    predictions = property(lambda self: self._by_row.prediction)
    classes = property(lambda self: self.ledger.classes)
    kind = property(lambda self: self.ledger.coded.labels.kind)
    score = property(lambda self: self.ledger.score())
    chance = property(lambda self: self.ledger.chance())
    accuracy = property(lambda self: self._metric("accuracy"))
    balanced_accuracy = property(lambda self: self._metric("balanced_accuracy"))
    r = property(lambda self: self._metric("r"))
    mse = property(lambda self: self._metric("mse"))

    def _metric(self, name: str) -> float:
        if name not in METRICS[self.kind]:
            raise DataError(f"{name} is not defined when the labels are {self.kind}. Use score.")
        return float(self.ledger.score(name))

    @property
    def fold_scores(self) -> FloatArray:
        return np.array([fold.score() for fold in self.ledger.by_fold()])

    @property
    def p_value(self) -> float | None:
        """One-sided; None without permutations."""
        tested = self.null.size and not math.isnan(self.score)
        return permutation_p(self.score, self.null) if tested else None

    @property
    def confusion(self) -> IntArray:
        """Counts, [true class, predicted class]."""
        if self.classes is None:
            raise DataError("confusion is not defined when the labels are continuous. Use score.")
        counts = np.zeros((len(self.classes),) * 2, dtype=np.int64)
        np.add.at(counts, (self.ledger.coded.truth, self.ledger.coded.answers), 1)
        return counts

    def summary(self) -> dict[str, Any]:
        """The headline numbers by name."""
        row: dict[str, Any] = {"tested": len(self.rows), "folds": len(self.fold_scores)}
        if self.classes is None:
            row |= {"pooled_r2": self.score, "r": self.r, "mse": self.mse}
        else:
            row |= {"accuracy": self.score, "balanced_accuracy": self.balanced_accuracy}
        row["chance"] = self.chance
        if self.null.size:
            smallest = 1 / (1 + self.null.size)
            row |= {"null_mean": self.null.mean(), "p_value": self.p_value, "smallest_p": smallest}
        return row

    def tables(self) -> list[Table]:
        tables = [Table.of_rows("decoding", [self.summary()], "Held-out decoding", self.notes)]
        if self.classes is not None and len(self.classes) <= plots.MOST_ANNOTATED:
            counts = {f"as {n}": c for n, c in zip(self.classes, self.confusion.T, strict=True)}
            tables.append(Table("confusion", {"class": self.classes, **counts}, "Predictions"))
        return tables

    def plot(self, ax: Axes | None = None) -> Axes:
        """The confusion matrix, or predictions against labels; on a new figure, the null too."""
        if ax is None and self.null.size:
            figure = plots.axes(None, (10, 4.2)).figure
            figure.clear()
            ax, right = figure.subplots(1, 2)
            self.plot_null(right)
        return self._plot_predictions(ax) if self.classes is None else self.plot_confusion(ax)

    def plot_null(self, ax: Axes | None = None) -> Axes:
        if self.p_value is None:
            raise DataError("there is no null to draw. Decode with permutations=1000.")
        ax = plots.null_histogram(self.null, self.score, main_metric(self.kind), ax)
        ax.set_title(f"p = {self.p_value:.2g}")
        return ax

    def plot_confusion(self, ax: Axes | None = None) -> Axes:
        counts = self.confusion
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        style: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1}
        ax = plots.heatmap(shares, "share of true class", names=self.classes, ax=ax, **style)
        plots.annotate(ax, counts, "{}", on_dark=shares > 0.55)
        title = f"accuracy {self.score:.3f}, chance {self.chance:.3f}"
        ax.set(xlabel="predicted", ylabel="true", title=title)
        return ax

    def _plot_predictions(self, ax: Axes | None) -> Axes:
        ax = plots.axes(ax, (4.4, 4.2))
        ax.set_prop_cycle(color=plots.COLOURS)
        ax.plot(self.labels, self.predictions, ".", alpha=0.6)
        ax.axline((self.labels.mean(),) * 2, slope=1, color=plots.GREY, linewidth=0.8)
        ax.set(xlabel="true", ylabel="predicted", title=f"pooled_r2 {self.score:.3f}")
        return ax
