"""The one table of held-out predictions."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from brainlesslab._core.types import Array, DataFrame, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import per_class
from brainlesslab.analysis.decoding.metrics import METRICS, Predictions, main_metric
from brainlesslab.display.table import MOST_LISTED, Table, Tabular


@attrs.frozen(eq=False, repr=False)
class Ledger(Tabular):
    """Predictions for rows that the model did not train on.

    Attributes
    ----------
    row, fold : ndarray, shape (entries,)
        The position in the tested dataset, and the fold, which is None once pooled.
    truth, prediction : ndarray, shape (entries,) or (entries, outputs)
    baseline : ndarray
        The training mean, which for classes is their frequencies, (entries, classes).
    classes : ndarray or None
    scores : ndarray, shape (entries, classes), or None
        The evidence for each class, and `probabilistic` if it is a probability.
    """

    row: IntArray
    fold: IntArray | None
    coded: Predictions
    probabilistic: bool = False
    unpooled: Self | None = None

    @classmethod
    def of_folds(cls, rows: Sequence[IntArray], folds: Sequence[Predictions]) -> Self:
        labels, *columns = zip(*folds, strict=True)
        joined: Any = (None if x[0] is None else np.concatenate(x, axis=-1) for x in columns)
        fold = np.arange(len(rows)).repeat(list(map(len, rows)))
        return cls(np.concatenate(rows), fold, Predictions(labels[0], *joined))

    @property
    def classes(self) -> Array | None:
        return self.coded.labels.classes

    @property
    def truth(self) -> Array:
        return self.coded.labels.decoded(self.coded.truth)

    @property
    def prediction(self) -> Array:
        return self.coded.labels.decoded(self.coded.answers)

    @property
    def baseline(self) -> FloatArray:
        means: FloatArray = self.coded.baseline
        return self.coded.labels.decoded(means) if self.classes is None else means.T

    @property
    def scores(self) -> FloatArray | None:
        return None if self.coded.evidence is None else per_class(self.coded.evidence).T

    def variant(self, index: int) -> Self:
        """One of several decoders that were tested side by side."""
        answers = self.coded.answers[index]
        evidence = None if self.coded.evidence is None else self.coded.evidence[index]
        coded = self.coded._replace(answers=answers, evidence=evidence)
        return attrs.evolve(
            self, coded=coded, unpooled=self.unpooled and self.unpooled.variant(index)
        )

    def pooled(self, prior: FloatArray | float = 1.0) -> Self:
        """One entry for each tested row, in order, with a row's repeats averaged.

        `prior`, (classes, entries), is a factor in the evidence that the predictions leave out.
        """
        order = np.argsort(self.row, kind="stable")
        rows, starts, repeats = np.unique(self.row[order], return_index=True, return_counts=True)
        pooled = self.coded.take(order[starts])

        def averaged(values: Array) -> Array:
            return np.asarray(np.add.reduceat(values[..., order], starts, axis=-1) / repeats)

        if len(rows) < len(order):
            _, _, answers, evidence, baseline = self.coded
            if evidence is None:
                answers = averaged(answers)
            else:
                support, evidence = per_class(averaged(evidence / prior)), averaged(evidence)
                best = support.argmax(axis=-2, keepdims=True).astype(answers.dtype)
                answers = np.where(repeats > 1, best, pooled.answers)
            pooled = Predictions(pooled.labels, pooled.truth, answers, evidence, averaged(baseline))
        return attrs.evolve(self, row=rows, fold=None, coded=pooled, unpooled=self)

    def score(self, metric: str | None = None) -> Any:
        """One metric, by default the main one: over all entries, or for auc and r a mean over folds."""
        kind = self.coded.labels.kind
        chosen = METRICS[kind][metric or main_metric(kind)]
        parts = (self.unpooled or self).by_fold() if chosen.needs else [self]
        return chosen.score(np.sum([chosen.tally(each.coded) for each in parts], axis=0)).tolist()

    def chance(self, metric: str | None = None) -> float:
        """The best that a constant answer scores."""
        kind = self.coded.labels.kind
        return float(METRICS[kind][metric or main_metric(kind)].chance(self.coded))

    def by_fold(self) -> list[Self]:
        starts = np.flatnonzero(np.diff(np.asarray(self.fold))) + 1
        return [self.take(entries) for entries in np.split(np.arange(len(self.row)), starts)]

    def take(self, entries: Array) -> Self:
        fold = None if self.fold is None else self.fold[entries]
        return attrs.evolve(self, row=self.row[entries], fold=fold, coded=self.coded.take(entries))

    def metrics(self) -> dict[str, Any]:
        """A metric that these entries do not define is NaN."""
        if self.coded.labels.kind == "circular":
            return {"cosine": self.score("cosine")}
        if self.classes is None:
            return {"r2": self.score("r2"), "rmse": self.score("rmse"), "cor": self.score("r")}
        names = ["balanced_accuracy", "accuracy", "auc"] + ["logloss"] * self.probabilistic
        return {name: self.score(name) for name in names}

    def _table(self, title: str = "") -> Table:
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
        return Table("ledger", columns, title)

    def tables(self) -> list[Table]:
        first = np.arange(min(MOST_LISTED, len(self.row)))
        return [self.take(first)._table(f"The first {len(first)} of {len(self.row):,} predictions")]

    def to_frame(self) -> DataFrame:
        """Every entry."""
        return self._table().to_frame()
