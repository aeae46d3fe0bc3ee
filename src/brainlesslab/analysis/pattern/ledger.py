"""Held-out predictions, by fold and pooled by row, and the metrics that come from them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.feature_map import MOST_LISTED
from brainlesslab.analysis.pattern.targets import surprise
from brainlesslab.display.table import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen(eq=False, repr=False)
class Ledger(Tabular):
    """Predictions for rows that the model did not train on.

    Attributes:
        row: (entries,), the position in the tested dataset.
        fold: (entries,); None once pooled.
        truth, prediction: (entries,) classes, or continuous targets.
        baseline: the training mean, which for classes is their frequencies, (entries, classes).
        classes: None for continuous targets.
        scores: (entries, classes), the evidence for each class.
        probabilistic: whether `scores` are probabilities.
    """

    row: IntArray
    fold: IntArray | None
    truth: Array
    prediction: Array
    baseline: FloatArray
    classes: Array | None = None
    scores: FloatArray | None = None
    probabilistic: bool = False

    def pooled(self) -> Ledger:
        """One entry for each tested row, in order, with a row's repeats averaged."""
        order = np.argsort(self.row, kind="stable")
        starts = np.flatnonzero(np.diff(self.row[order], prepend=-1))
        first, repeats = order[starts], np.diff(starts, append=len(order))

        def averaged(values: Array) -> Array:
            if len(first) == len(order):
                return values.take(order, axis=0)
            return np.asarray((np.add.reduceat(values[order], starts).T / repeats).T)

        if self.classes is None or self.scores is None:
            scores, prediction = None, averaged(self.prediction)
        else:
            scores, prediction = averaged(self.scores), self.prediction[first]
            prediction[repeats > 1] = self.classes[scores[repeats > 1].argmax(axis=1)]
        return attrs.evolve(
            self,
            row=self.row[first],
            fold=None,
            truth=self.truth[first],
            prediction=prediction,
            baseline=averaged(self.baseline),
            scores=scores,
        )

    def metrics(self) -> dict[str, float]:
        """Every entry counts once. A metric that these entries do not define is NaN."""
        if self.classes is None or self.scores is None:
            columns = (self.truth, self.prediction, self.baseline)
            return _continuous_metrics(*(each.reshape(len(self.row), -1) for each in columns))
        label = np.searchsorted(self.classes, self.truth)
        areas = [roc_area(column, label == k) for k, column in enumerate(self.scores.T)]
        metrics = {
            "accuracy": float(np.mean(self.truth == self.prediction)),
            "auc": _defined_mean(np.array(areas[1:] if len(areas) == 2 else areas)),
        }
        if self.probabilistic:
            metrics["logloss"] = float(surprise(self.scores[np.arange(len(label)), label]).mean())
        return metrics

    def _table(self, shown: slice, title: str = "") -> Table:
        columns = {} if self.fold is None else {"fold": self.fold}
        columns["row"] = self.row
        for name in ["truth", "prediction"] + ["baseline"] * (self.classes is None):
            values = getattr(self, name)
            if values.ndim == 1:
                columns[name] = values
            else:
                columns |= {f"{name} {k}": column for k, column in enumerate(values.T)}
        if self.classes is not None and self.scores is not None:
            what = "p" if self.probabilistic else "score"
            columns |= {f"{what}({c})": v for c, v in zip(self.classes, self.scores.T, strict=True)}
        return Table("ledger", {name: values[shown] for name, values in columns.items()}, title)

    def tables(self) -> list[Table]:
        count = len(self.row)
        return [
            self._table(
                slice(MOST_LISTED), f"The first {min(MOST_LISTED, count)} of {count:,} predictions"
            )
        ]

    def to_frame(self) -> pd.DataFrame:
        """Every entry."""
        return self._table(slice(None)).to_frame()


def roc_area(scores: FloatArray, positive: BoolArray) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    ours, others = np.sort(scores[positive]), np.sort(scores[~positive])
    if not (len(ours) and len(others)):
        return math.nan
    beaten = others.searchsorted(ours, "left") + others.searchsorted(ours, "right")
    return float(beaten.sum() / (2 * len(ours) * len(others)))


def _continuous_metrics(truth: Array, prediction: Array, baseline: Array) -> dict[str, float]:
    error = ((truth - prediction) ** 2).mean(axis=0)
    spread = ((truth - baseline) ** 2).mean(axis=0)
    a, b = truth - truth[0], prediction - prediction[0]  # so that a constant is exactly 0
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        r2 = 1 - error / spread
        cor = (a * b).sum(axis=0) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)
    return {
        "r2": _defined_mean(r2),
        "rmse": float(np.sqrt(error).mean()),
        "cor": _defined_mean(cor),
    }


def _defined_mean(values: FloatArray) -> float:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan
