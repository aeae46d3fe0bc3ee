"""Decoding from some of the features, chosen inside the fold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, Axes, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.decoding.cross_validation import Decoder, Predicted, cross_validate
from brainlesslab.analysis.decoding.decoders import DatasetDecoder, decoder_of
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.metrics import main_metric
from brainlesslab.analysis.sensitivity.maps import anova_f
from brainlesslab.analysis.sensitivity.perturbation import MAX_REPEATS
from brainlesslab.analysis.sensitivity.result import Sensitivity, map_in_fold
from brainlesslab.analysis.stats.permutation import shuffles
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


def select_features(
    sensitivity: Sensitivity = anova_f,
    estimator: Any = None,
    *,
    k: int | None = None,
    fraction: float | None = None,
    step: float | None = None,
) -> Pipeline:
    """A decoder that reads only the strongest features of its own training rows.

    Pass it to `cross_decode`, which fits it, and so selects, afresh in each fold.

    Args:
        estimator: what decodes from the chosen features; by default a `TunedDecoder`.
        k, fraction: how many features to keep, or what share of them. Give one.
        step: eliminate recursively (Guyon et al. 2002), recomputing the map after each removal of
            this many features or, if below 1, this share of the original number.
    """
    from sklearn.base import is_regressor
    from sklearn.pipeline import Pipeline

    from brainlesslab.analysis.decoding.estimators import TunedDecoder
    from brainlesslab.analysis.sensitivity.selector import FeatureSelector

    decoder = TunedDecoder() if estimator is None else estimator
    continuous = hasattr(decoder, "__sklearn_tags__") and is_regressor(decoder)
    kind = getattr(decoder, "kind", None) or ("continuous" if continuous else "classes")
    selector = FeatureSelector(sensitivity, k, fraction, step, kind)
    selector.check()
    return Pipeline([("select", selector), ("decode", decoder)])


def accuracy_by_units(
    dataset: Dataset,
    counts: Sequence[int] | None = None,
    *,
    sensitivity: Sensitivity = anova_f,
    estimator: Any = None,
    cv: Any = None,
    scoring: str | None = None,
    repeats: int = 10,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> UnitCurve:
    """The held-out score from the best few units, and from as many drawn at random.

    The best are ranked by `sensitivity` on each fold's training rows. `counts` is by default 1, 2,
    4... and all; `repeats` is the number of random draws of each size. The other arguments are
    those of `cross_decode`.
    """
    splits, total = folds(dataset, cv, seed), dataset.features.shape[1]
    scoring = main_metric(dataset.kind, scoring)
    if counts is None:
        counts = [*(2**power for power in range(total.bit_length())), total]
    sizes = np.unique(checks.several("counts", counts, checks.whole, 1, total))
    rng = np.random.default_rng(checks.whole("seed", seed))
    draws = shuffles(rng, np.arange(total), checks.whole("repeats", repeats, 0, MAX_REPEATS))
    decoder = decoder_of(dataset, estimator, seed, evidence=scoring == "auc")
    chosen = ChosenUnits(decoder, sensitivity, sizes, draws)
    ledger = cross_validate(chosen, splits, threads=threads, progress=progress).ledger
    scores = np.array(ledger.score(scoring))
    return UnitCurve(
        sizes, scores[:, 0], scores[:, 1:], ledger.chance(scoring), scoring, dataset.feature_note
    )


class ChosenUnits(Decoder):
    """Variants (sizes, 1 + draws): the best units of the training rows, and those of each draw."""

    def __init__(
        self, decoder: DatasetDecoder, sensitivity: Sensitivity, sizes: IntArray, draws: IntArray
    ) -> None:
        self.labels, self.size = decoder.labels, decoder.size
        self.thread_safe = decoder.thread_safe and sensitivity is anova_f
        self._decoder, self._sensitivity = decoder, sensitivity
        self._sizes, self._draws = sizes, draws

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        ranking = map_in_fold(self._sensitivity, self._decoder.dataset.rows(train)).ranking

        @cache
        def predicted(*units: int) -> Predicted:
            return self._decoder.on(np.array(units)).predict(train, test, labels)

        orders = [ranking, *self._draws]
        found = [[predicted(*np.sort(o[:size]).tolist()) for o in orders] for size in self._sizes]
        answers = np.array([[each.answers for each in row] for row in found])
        if found[0][0].evidence is None:
            return Predicted(answers)
        return Predicted(answers, np.array([[each.evidence for each in row] for row in found]))


@attrs.frozen(eq=False, repr=False)
class UnitCurve(Tabular):
    """The score for each number of units.

    Attributes:
        best: (counts,), from the units ranked highest inside each fold.
        random: (counts, repeats)
    """

    counts: IntArray
    best: FloatArray
    random: FloatArray
    chance: float
    scoring: str
    feature_note: str

    def tables(self) -> list[Table]:
        columns: dict[str, Any] = {"units": self.counts, "best": self.best}
        if self.random.size:
            low, high = self.random.min(axis=1), self.random.max(axis=1)
            columns |= {"random": self.random.mean(axis=1), "lowest": low, "highest": high}
        columns["chance"] = [self.chance] * len(self.counts)
        notes = [
            self.feature_note,
            "The best units are chosen inside each fold, from its training rows.",
        ]
        title = f"Held-out {self.scoring} by number of units read"
        return [Table("units", columns, title, notes)]

    def plot(self, ax: Axes | None = None) -> Axes:
        ax = plots.axes(ax)
        ax.plot(self.counts, self.best, "o-", color=plots.COLOURS[0], label="best units")
        if self.random.size:
            colour, mean = plots.COLOURS[1], self.random.mean(axis=1)
            ax.plot(self.counts, mean, "s-", color=colour, label="random units (mean, range)")
            low, high = self.random.min(axis=1), self.random.max(axis=1)
            ax.fill_between(self.counts, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.axhline(self.chance, color=plots.GREY, linestyle=":", label="chance")
        ax.set(xscale="log", xlabel="units read", ylabel=self.scoring)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.legend(frameon=False, fontsize="small")
        return ax
