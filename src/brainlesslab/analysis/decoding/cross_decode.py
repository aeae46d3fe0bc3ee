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
from brainlesslab.analysis.decoding.metrics import METRICS, main_metric, undefined_note
from brainlesslab.analysis.stats.label_null import Relabelling
from brainlesslab.analysis.stats.permutation import MAX_PERMUTATIONS, permutation_p
from brainlesslab.display import plots, predictions
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

SUMMARISED = ("balanced_accuracy", "accuracy", "pooled_r2", "r", "mse")


def cross_decode(
    dataset: Dataset,
    estimator: Any = None,
    *,
    cv: Any = None,
    scoring: str | None = None,
    permutations: int = 0,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Decoding:
    """Predict each row's label from a decoder that never saw its group or episode.

    Parameters
    ----------
    dataset : Dataset
    estimator : scikit-learn estimator or pipeline, optional
        Fitted afresh in each fold. By default a `TunedDecoder`. Angles need a regressor, which is
        fitted to their cosine and sine.
    cv : splitter, list of (train, test) pairs or number of folds, optional
        By default one group is left out at a time, or without groups there are five folds.
    scoring : str, optional
        What is tested: "balanced_accuracy" (the default), "accuracy", "auc" or "matthews"; for
        continuous labels "pooled_r2" (the default), "r2" or "r"; for circular ones "cosine" (the
        default), which is the mean cosine of the error, or "explained".
    permutations : int
        How many label shuffles to test the score against.
    seed : int
        For the shuffles, and for any estimator or splitter that has no seed of its own.
    threads : int, optional
        Every core by default.
    progress : bool, optional
        By default a bar is shown only in a terminal.

    Returns
    -------
    Decoding

    Examples
    --------
    >>> cross_decode(Dataset(features, labels, runs), permutations=1000).p_value
    """
    splits, scoring = folds(dataset, cv, seed), main_metric(dataset.kind, scoring)
    decoder = decoder_of(dataset, estimator, seed, evidence=scoring == "auc")
    (ledger, _, null), relabelling = permutation_test(
        decoder, splits, permutations, seed, scoring=scoring, threads=threads, progress=progress
    )
    notes = [dataset.feature_note, *(relabelling.notes(permutations) if relabelling else [])]
    smallest_p = relabelling.smallest_p(permutations) if relabelling else 1.0
    return Decoding(ledger, scoring, null[:, 0], smallest_p, tuple(notes))


def permutation_test(
    decoder: DatasetDecoder,
    splits: Sequence[Fold],
    permutations: int,
    seed: int,
    conditions: BoolArray | None = None,
    shuffle_training: bool = False,
    **options: Any,
) -> tuple[Validation, Relabelling | None]:
    """`cross_validate` under the dataset's own null, and that null."""
    null, relabelling, seed = None, None, checks.whole("seed", seed)
    if checks.whole("permutations", permutations, 0, MAX_PERMUTATIONS):
        relabelling = Relabelling(decoder.dataset, splits, conditions, shuffle_training)
        null = relabelling.rounds(decoder.labels.coded, permutations, seed)
    # A shift repeats some angles and drops others, and closer angles have higher cosines whatever
    # the features. So shifts are compared by the share of their own variance that is explained.
    rescaled = relabelling is not None and relabelling.shifts and options.get("scoring") == "cosine"
    options |= {"scoring": "explained"} if rescaled else {}
    found = cross_validate(decoder, splits, null, conditions=conditions, **options)
    return _as_cosines(found, conditions) if rescaled else found, relabelling


def _as_cosines(found: Validation, conditions: BoolArray | None) -> Validation:
    """With a null of explained shares as the cosines that they would be for the true angles."""
    truth = found.ledger.coded.truth
    tested = [slice(None)] if conditions is None else conditions[1:, found.ledger.row]
    variances = np.array([1 - np.linalg.norm(truth[:, rows].mean(axis=1)) for rows in tested])
    return found._replace(null=1 - (1 - found.null) * variances)


@attrs.frozen(eq=False, repr=False, slots=False)
class Decoding(Tabular):
    """Held-out predictions and their scores.

    Attributes
    ----------
    scoring : str
        The name of the score.
    score, chance : float
        Chance is what the best constant answer scores, or for angles the training rows' mean
        direction.
    fold_scores : ndarray, shape (folds,)
    null : ndarray, shape (permutations,)
        The score under each shuffle.
    smallest_p : float
        About the least that so many shuffles, and so many distinct labellings, allow.
    classes : ndarray or None
        Sorted, or None for other kinds of label.
    rows, folds, labels, predictions : ndarray
        One entry per prediction, in the order of the rows. Angles run from 0 to 2 pi.
    """

    ledger: Ledger
    scoring: str
    null: FloatArray
    smallest_p: float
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
    score = property(lambda self: self.ledger.score(self.scoring))
    chance = property(lambda self: self.ledger.chance(self.scoring))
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
        return np.array([fold.score(self.scoring) for fold in self.ledger.by_fold()])

    @property
    def p_value(self) -> float | None:
        """One-sided; None without permutations."""
        tested = self.null.size and not math.isnan(self.score)
        return permutation_p(self.score, self.null) if tested else None

    @property
    def confusion(self) -> IntArray:
        """Counts, [true class, predicted class]."""
        if self.classes is None:
            raise DataError(f"confusion is not defined when the labels are {self.kind}. Use score.")
        counts = np.zeros((len(self.classes),) * 2, dtype=np.int64)
        np.add.at(counts, (self.ledger.coded.truth, self.ledger.coded.answers), 1)
        return counts

    def summary(self) -> dict[str, Any]:
        """The headline numbers by name."""
        row: dict[str, Any] = {"tested": len(self.rows), "folds": len(self.fold_scores)}
        row |= {self.scoring: self.score, "chance": self.chance}
        if self.null.size:
            row |= {"null_mean": self.null.mean(), "p_value": self.p_value}
            row["smallest_p"] = self.smallest_p
        return row | {name: self._metric(name) for name in SUMMARISED if name in METRICS[self.kind]}

    def tables(self) -> list[Table]:
        row = self.summary()
        empty = [name for name in METRICS[self.kind] if math.isnan(row.get(name, 0))]
        notes = [*self.notes, *(undefined_note(self.kind, name) for name in empty)]
        tables = [Table.of_rows("decoding", [row], "Held-out decoding", notes)]
        if self.classes is not None and len(self.classes) <= plots.MOST_ANNOTATED:
            counts = {f"as {n}": c for n, c in zip(self.classes, self.confusion.T, strict=True)}
            tables.append(Table("confusion", {"class": self.classes, **counts}, "Predictions"))
        return tables

    def plot(self, ax: Axes | None = None) -> Axes:
        """The confusion matrix, predictions or angular errors; on a new figure, the null too."""
        if ax is None and self.null.size:
            figure = plots.axes(None, (10, 4.2)).figure
            figure.clear()
            ax, right = figure.subplots(1, 2)
            self.plot_null(right)
        ax = predictions.plot(self.kind, self.labels, self.predictions, ax)
        ax.set_title(f"{self.scoring} {self.score:.3f}, chance {self.chance:.3f}")
        return ax

    def plot_null(self, ax: Axes | None = None) -> Axes:
        if self.p_value is None:
            raise DataError("there is no null to draw. Decode with permutations=1000.")
        ax = plots.null_histogram(self.null, self.score, self.scoring, ax)
        ax.set_title(f"p = {self.p_value:.2g}")
        return ax

    def plot_confusion(self, ax: Axes | None = None) -> Axes:
        ax = predictions.confusion(self.confusion, self.classes, ax)
        ax.set_title(f"{self.scoring} {self.score:.3f}, chance {self.chance:.3f}")
        return ax
