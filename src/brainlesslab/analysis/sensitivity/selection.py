"""Decoding from some of the features, chosen inside the fold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import FloatArray, IntArray
from brainlesslab.analysis.cross_validation import over_folds, score, tally
from brainlesslab.analysis.dataset import Dataset
from brainlesslab.analysis.decoders import Decoder
from brainlesslab.analysis.decoding import chance, measure_name
from brainlesslab.analysis.folds import Fold, folds
from brainlesslab.analysis.permutation import shuffles
from brainlesslab.analysis.sensitivity.maps import anova_f
from brainlesslab.analysis.sensitivity.perturbation import MAX_REPEATS
from brainlesslab.analysis.sensitivity.result import Sensitivity, map_in_fold
from brainlesslab.display.progress import tracked
from brainlesslab.display.table import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
        estimator: what decodes from the chosen features; by default the ridge decoder.
        k, fraction: how many features to keep, or what share of them. Give one.
        step: eliminate recursively (Guyon et al. 2002), recomputing the map after each removal of
            this many features or, if below 1, this share of the original number.
    """
    from sklearn.base import is_regressor
    from sklearn.pipeline import Pipeline

    from brainlesslab.analysis.estimators import RidgeDecoder
    from brainlesslab.analysis.sensitivity.selector import FeatureSelector

    decoder = RidgeDecoder() if estimator is None else estimator
    continuous = hasattr(decoder, "__sklearn_tags__") and is_regressor(decoder)
    kind = "continuous" if continuous else "classes"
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
    repeats: int = 10,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> UnitCurve:
    """The held-out score from the best few units, and from as many drawn at random.

    The best are ranked by `sensitivity` on each fold's training rows. `counts` is by default 1, 2,
    4... and all; `repeats` is the number of random draws of each size.
    """
    made, total = folds(dataset, cv), dataset.features.shape[1]
    if counts is None:
        counts = [*(2**power for power in range(total.bit_length())), total]
    sizes = np.unique(checks.several("counts", counts, checks.whole, 1, total))
    rng = np.random.default_rng(checks.whole("seed", seed))
    draws = shuffles(rng, np.arange(total), checks.whole("repeats", repeats, 0, MAX_REPEATS))
    decoder, every = Decoder(dataset, estimator, seed), np.arange(len(dataset))
    rankings = [map_in_fold(sensitivity, dataset.rows(train)).ranking for train, _ in made]

    def work(job: tuple[Fold, IntArray]) -> FloatArray:
        """(sizes, 1 + repeats, sums)"""
        (train, test), ranking = job
        orders = [ranking, *draws]

        def tallied(units: IntArray) -> FloatArray:
            reader = decoder.on(np.sort(units))
            [predicted] = reader.predictor(train, test, every, 1)(decoder.labels[None])
            return np.asarray(tally(decoder, decoder.labels[test], predicted).sum(axis=0))

        return np.array(
            [
                [tallied(order[:size]) for order in orders]
                if size < total
                else [tallied(orders[0])] * len(orders)
                for size in sizes
            ]
        )

    done = over_folds(decoder, work, zip(made, rankings, strict=True), len(made), threads)
    scores = score(decoder, np.sum(list(tracked(done, len(made), "Decoding", progress)), axis=0))
    tested = dataset.labels[np.concatenate([test for _, test in made])]
    return UnitCurve(sizes, scores[:, 0], scores[:, 1:], chance(tested, dataset.kind), dataset.kind)


@attrs.frozen(eq=False, repr=False)
class UnitCurve(Tabular):
    """Accuracy, or R squared, for each number of units.

    Attributes:
        best: (counts,), from the units ranked highest inside each fold.
        random: (counts, repeats)
    """

    counts: IntArray
    best: FloatArray
    random: FloatArray
    chance: float
    kind: str

    def tables(self) -> list[Table]:
        columns: dict[str, Any] = {"units": self.counts, "best": self.best}
        if self.random.size:
            low, high = self.random.min(axis=1), self.random.max(axis=1)
            columns |= {"random": self.random.mean(axis=1), "lowest": low, "highest": high}
        columns["chance"] = [self.chance] * len(self.counts)
        notes = ["The best units are chosen inside each fold, from its training rows."]
        title = f"Held-out {measure_name(self.kind)} by number of units read"
        return [Table("units", columns, title, notes)]

    def plot(self, ax: Axes | None = None) -> Axes:
        from brainlesslab.display import plots

        ax = plots.axes(ax)
        ax.plot(self.counts, self.best, "o-", color=plots.COLOURS[0], label="best units")
        if self.random.size:
            colour, mean = plots.COLOURS[1], self.random.mean(axis=1)
            ax.plot(self.counts, mean, "s-", color=colour, label="random units (mean, range)")
            low, high = self.random.min(axis=1), self.random.max(axis=1)
            ax.fill_between(self.counts, low, high, color=colour, alpha=0.2, linewidth=0)
        ax.axhline(self.chance, color=plots.GREY, linestyle=":", label="chance")
        ax.set(xscale="log", xlabel="units read", ylabel=measure_name(self.kind))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.legend(frameon=False, fontsize="small")
        return ax
