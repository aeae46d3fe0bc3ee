"""What global, regional and searchlight runs return."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Axes, DataFrame, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.data.feature_map import feature_columns, plot_map
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.decoding.metrics import undefined_note
from brainlesslab.display.table import MOST_LISTED, Table, Tabular
from brainlesslab.errors import SpecError


@attrs.frozen(eq=False, repr=False)
class GlobalResult(Tabular):
    """One model of all the features, cross-validated.

    Attributes:
        metrics: from the pooled `ledger`, which has one entry for each tested row.
        chance: the largest class's share of the tested rows; None for continuous targets.
        strength: (features,), the standard deviation of a pattern model's signal in each feature,
            in the feature's own units, averaged over the folds. None for other estimators.
        fits: one for each fold.
        refit: a fit to every row, which no metric comes from.
    """

    dataset: Dataset
    chance: float | None
    strength: FloatArray | None
    metrics: Mapping[str, float]
    ledger: Ledger | None
    fold_ledger: Ledger | None
    fits: Sequence[Any] | None
    refit: Any

    def tables(self, most: int | None = MOST_LISTED) -> list[Table]:
        """The metrics, and the `most` strongest features, or for None all of them."""
        notes = _notes(self.dataset, self.chance, self.metrics)
        tables = [Table.of_rows("metrics", [self.metrics], "Held-out metrics", notes)]
        if self.strength is not None:
            order = np.argsort(-self.strength, kind="stable")[:most]
            columns = feature_columns(self.dataset, order) | {"strength": self.strength[order]}
            tables.append(Table("features", columns, "Strongest patterns"))
        return tables

    def plot(self, ax: Axes | None = None) -> Axes:
        """The map of `strength`."""
        if self.strength is None:
            raise SpecError(
                "only a PatternModel has patterns to draw. Try searchlight(...).plot()."
            )
        return plot_map(self.strength, self.dataset, "pattern strength", ax)


@attrs.frozen(eq=False, repr=False)
class RegionalResult(Tabular):
    """One model for each region, cross-validated.

    Attributes:
        regions: the positions of each region's features, by its name.
        metrics: for each metric, a value per region, which is NaN where the region failed.
        errors: why it failed, by name.
        ledgers, fold_ledgers, fits, refits: by name; empty unless asked for.
    """

    dataset: Dataset
    chance: float | None
    regions: Mapping[Any, IntArray]
    metrics: Mapping[str, FloatArray]
    errors: Mapping[Any, str]
    ledgers: Mapping[Any, Ledger]
    fold_ledgers: Mapping[Any, Ledger]
    fits: Mapping[Any, Sequence[Any]]
    refits: Mapping[Any, Any]

    def _metric(self, metric: str | None) -> str:
        return (
            next(iter(self.metrics))
            if metric is None
            else checks.choice("metric", metric, self.metrics)
        )

    def _table(
        self, name: str, title: str, order: IntArray, named: Mapping[str, Iterable[Any]]
    ) -> Table:
        names = list(self.regions)
        columns = {**named, "features": [len(self.regions[names[k]]) for k in order]}
        columns |= {metric: values[order] for metric, values in self.metrics.items()}
        notes = _notes(self.dataset, self.chance, self.metrics)
        if any(errors := [self.errors.get(names[k]) for k in order]):
            columns["error"] = errors
        elif self.errors:
            notes.append(
                f"{len(self.errors):,} failed, such as: {next(iter(self.errors.values()))}"
            )
        return Table(name, columns, title, notes)

    def tables(self, most: int | None = None) -> list[Table]:
        """The first `most` regions, or all of them."""
        order, named = np.arange(len(self.regions))[:most], {"region": list(self.regions)[:most]}
        return [self._table("regions", "Held-out metrics by region", order, named)]

    def map(self, metric: str | None = None) -> FloatArray:
        """(features,): the mean `metric` of the regions that hold each feature, or NaN if none."""
        totals, counts = np.zeros((2, len(self.dataset.feature_ids)))
        values = self.metrics[self._metric(metric)]
        for features, value in zip(self.regions.values(), values, strict=True):
            if not np.isnan(value):
                totals[features] += value
                counts[features] += 1
        return totals / np.where(counts, counts, np.nan)

    def plot(self, metric: str | None = None, ax: Axes | None = None) -> Axes:
        """The map of `metric`: balanced_accuracy by default, or r2."""
        return plot_map(self.map(metric), self.dataset, self._metric(metric), ax)


@attrs.frozen(eq=False, repr=False)
class SearchlightResult(RegionalResult):
    """The regions are the features' neighbourhoods, each under its centre's position."""

    def tables(self, most: int | None = MOST_LISTED) -> list[Table]:
        """The `most` best centres, or for None all of them in the order of the features."""
        order, title = np.arange(len(self.regions)), "Held-out metrics by centre"
        if most is not None:
            order = np.argsort(-self.map(), kind="stable")[:most]
            title = f"The best {len(order)} of {len(self.regions):,} centres"
        return [self._table("centres", title, order, feature_columns(self.dataset, order))]

    def to_frame(self) -> DataFrame:
        """Every centre."""
        return self.tables(None)[0].to_frame()

    def map(self, metric: str | None = None) -> FloatArray:
        """(features,): the `metric` of the neighbourhood around each feature."""
        return self.metrics[self._metric(metric)]


def _notes(dataset: Dataset, chance: float | None, metrics: Mapping[str, Any]) -> list[str]:
    if chance is None:
        name, heading, note = "r", "cor", "Predicting the training mean gives an r2 of 0."
    else:
        name = heading = "auc"
        note = (
            f"Chance is 1 / classes for balanced_accuracy, {chance:.3f} for accuracy (the largest "
            "class's share) and 0.5 for auc."
        )
    empty = np.isnan(metrics[heading]).all()
    return [dataset.feature_note, note] + [undefined_note(dataset.kind, name, heading)] * int(empty)
