"""Does rescaling each sample help prediction? Four rescalings, on the same folds of each dataset."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from threadpoolctl import threadpool_limits

from brainlesslab import checks
from brainlesslab.analysis import svm
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.dataset import Dataset, codes
from brainlesslab.analysis.folds import FOLDS, Fold, folds
from brainlesslab.analysis.methods import MethodComparison, compare_methods, paired_plot
from brainlesslab.analysis.parallel import scheduled, thread_count
from brainlesslab.display.progress import tracked
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from brainlesslab.analysis.fitting import Fitter

SCALINGS = ("none", "centred", "l2", "zscored")
CHUNK = 4000  # features centred at a time, so that wide data are never copied whole
MEASURES = ("mse", "r", "seconds")


@attrs.frozen(eq=False, repr=False, slots=False)
class ScalingComparison(Tabular):
    """Cross-validated results for each dataset under each of `scalings`.

    Attributes:
        mse, r, seconds: (datasets, scalings). For classes, mse is the error rate and r is Matthews'
            correlation, which is what the two become when classes are coded as 0 and 1.
        samples, dropped: (datasets,), the rows used and those left out for a missing outcome.
        kinds: each dataset's, "continuous" or "classes"
    """

    datasets: tuple[str, ...]
    mse: FloatArray
    r: FloatArray
    seconds: FloatArray
    samples: IntArray
    dropped: IntArray
    kinds: tuple[str, ...]
    scalings: tuple[str, ...] = SCALINGS

    @cached_property
    def comparisons(self) -> dict[str, MethodComparison]:
        """The statistics of "mse", "r" and "seconds"; none for a single dataset."""
        if len(self.datasets) < 2:
            return {}
        r = np.where(self._perfect, self.r * (1 - 0.5 / self.samples[:, None]), self.r)
        return {
            "mse": compare_methods(self.mse, SCALINGS, measure="mse", test="friedman"),
            "r": compare_methods(r, SCALINGS, measure="r", test="anova", fisher_z=True),
            "seconds": compare_methods(self.seconds, SCALINGS, measure="seconds", test="friedman"),
        }

    @property
    def _perfect(self) -> Array:
        """Where r has no finite Fisher's z."""
        return np.asarray(np.abs(self.r) > 1 - 1e-12)

    def tables(self) -> list[Table]:
        rows = [
            {"dataset": name, "samples": self.samples[i], "dropped": self.dropped[i]}
            | {"scaling": scaling}
            | {measure: getattr(self, measure)[i, j] for measure in MEASURES}
            for i, name in enumerate(self.datasets)
            for j, scaling in enumerate(SCALINGS)
        ]
        scores = Table.of_rows("scores", rows, "Cross-validated prediction", self._notes())
        if not self.comparisons:
            return [scores]
        means = {measure: getattr(self, measure).mean(axis=0) for measure in MEASURES}
        overall = [row for each in self.comparisons.values() for row in each.overall()]
        return [
            scores,
            Table(
                "means", {"scaling": SCALINGS, **means}, f"Mean of {len(self.datasets)} datasets"
            ),
            Table.of_rows("tests", overall, "Do the rescalings differ?"),
            *(table for each in self.comparisons.values() for table in each.post_hoc()),
        ]

    def _notes(self) -> list[str]:
        notes = {
            "The outcome is z-scored, so predicting its mean gives an mse near 1.": "continuous"
            in self.kinds,
            "For classes, mse is the error rate and r is Matthews' correlation.": "classes"
            in self.kinds,
            f"Dropped for a missing outcome: {self.dropped.sum():,} samples.": self.dropped.any(),
            "A perfect r enters the tests as 1 - 1 / (2 samples).": self._perfect.any(),
            "One dataset allows no test between rescalings: give at least 2.": not self.comparisons,
        }
        return [note for note, applies in notes.items() if applies]

    def plot(self, measure: str = "mse", ax: Axes | None = None) -> Axes:
        """A line per dataset across the rescalings, for "mse", "r" or "seconds"."""
        checks.choice("measure", measure, MEASURES)
        if self.comparisons:
            return self.comparisons[measure].plot(ax)
        return paired_plot(getattr(self, measure), SCALINGS, measure, ax)


def compare_scalings(
    datasets: Mapping[str, Dataset] | list[Dataset],
    estimator: Any = None,
    *,
    cv: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> ScalingComparison:
    """Predict each dataset's labels from its samples as they are, centred, unit-length and z-scored.

    The default estimator is a linear support vector machine with C = 1; any scikit-learn estimator
    can replace it. Each dataset is split once, into 5 folds that keep its groups whole unless `cv`
    says otherwise, and every rescaling is scored on the pooled predictions of those folds. `seed` is
    for an estimator that draws random numbers and has none of its own. Datasets in a list are named
    by their positions.
    """
    if isinstance(datasets, list):
        datasets = {str(position): dataset for position, dataset in enumerate(datasets)}
    valid = isinstance(datasets, Mapping) and all(isinstance(d, Dataset) for d in datasets.values())
    if not valid or not datasets:
        raise checks.refusal(
            "datasets", datasets, "at least one Dataset, in a list or a dictionary by name"
        )
    workers = thread_count(threads)
    plans = [(d, *_plan(str(name), d, estimator, cv, seed)) for name, d in datasets.items()]
    results = [
        _evaluate(*plan, workers) for plan in tracked(plans, len(plans), "Datasets", progress)
    ]
    mse, r, seconds = np.transpose(results, (2, 0, 1))
    dropped = np.array([dataset.missing.sum() for dataset in datasets.values()])
    samples = np.array([len(dataset) for dataset in datasets.values()]) - dropped
    kinds = tuple(dataset.kind for dataset in datasets.values())
    return ScalingComparison(tuple(map(str, datasets)), mse, r, seconds, samples, dropped, kinds)


def _plan(
    name: str, dataset: Dataset, estimator: Any, cv: Any, seed: int
) -> tuple[list[Fold], Fitter | None]:
    """The folds, as rows of `dataset` without those that lack an outcome, and the estimator."""
    fitter = None
    if estimator is not None:
        from brainlesslab.analysis.fitting import Fitter

        with checks.within(f"dataset {name!r}"):
            fitter = Fitter.of(estimator, dataset, seed)
    try:
        if dataset.labels.ndim > 1 or dataset.features.shape[1] < 2:
            raise DataError("rescaling needs a single outcome and at least 2 features.")
        if not len(kept := np.flatnonzero(~dataset.missing)):
            raise DataError("every outcome is missing. Check the label column.")
        # One column stands for the features, which splitting does not read.
        known = dataset.columns([0]).rows(kept)
        if cv is None and known.groups is not None and len(np.unique(known.groups)) > FOLDS:
            cv = FOLDS
        return [(kept[train], kept[test]) for train, test in folds(known, cv)], fitter
    except DataError as error:
        raise DataError(f"dataset {name!r}: {error}") from None


def _evaluate(
    dataset: Dataset, its_folds: list[Fold], fitter: Fitter | None, workers: int
) -> list[tuple[float, float, float]]:
    """The mse, r and seconds of each rescaling."""
    x, classes = dataset.features, dataset.kind == "classes"
    width, known = x.shape[1], dataset.labels[~dataset.missing]
    y: Array = np.zeros(len(x), dtype=np.int64 if classes else float)
    y[~dataset.missing] = codes(known) if classes else (known - known.mean()) / known.std(ddof=1)
    constant = np.full(width, width**-0.5)
    if fitter is None and width > len(x):
        with threadpool_limits(workers):
            x, constant = _compact(x)
    truth = np.concatenate([y[test] for _, test in its_folds])
    results = []
    for scaling in SCALINGS:
        scaled = dataset.replaced(features=rescaled(x, scaling, constant, width))
        predict, start = partial(_predict, scaled, y, fitter), time.perf_counter()
        # Another library's estimator may not be safe on threads, and starting processes for it
        # would count towards one rescaling's time.
        done = map(predict, its_folds) if fitter else scheduled(predict, its_folds, workers)
        predicted = np.concatenate(list(done))
        seconds = time.perf_counter() - start
        mse = np.mean(predicted != truth if classes else (predicted - truth) ** 2)
        results.append((float(mse), _correlation(truth, predicted), seconds))
    return results


def rescaled(x: FloatArray, scaling: str, constant: FloatArray, width: int) -> FloatArray:
    """Each row rescaled. A row with no norm, or no variance, becomes zeros.

    `constant` is the unit vector of a sample whose `width` features are all equal, so that this
    works in any orthonormal basis.
    """
    if scaling == "none":
        return x
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    if scaling == "l2":
        return np.asarray(x / np.where(lengths > 0, lengths, 1)[:, None])
    centred = np.outer(x @ constant, -constant)
    centred += x
    spreads = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    flat = spreads <= 1e-12 * lengths  # all that is left is rounding error
    centred[flat] = 0
    if scaling == "zscored":
        centred *= (np.sqrt(width - 1) / np.where(flat, 1, spreads))[:, None]
    return centred


def _compact(x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Wide samples in a basis of their own span, whose last axis is the constant sample.

    A linear machine sees only dot products, which this keeps under every rescaling, so one pass over
    the features serves all rescalings and folds.
    """
    means, gram = x.mean(axis=1), np.zeros((len(x), len(x)))
    for start in range(0, x.shape[1], CHUNK):
        centred = x[:, start : start + CHUNK] - means[:, None]
        gram += centred @ centred.T
    compact = np.column_stack([svm.spanned(gram)[0], means * np.sqrt(x.shape[1])])
    return compact, np.append(np.zeros(compact.shape[1] - 1), 1)


def _predict(dataset: Dataset, y: Array, fitter: Fitter | None, fold: Fold) -> Array:
    x, (train, test) = dataset.features, fold
    if fitter:
        return np.ravel(fitter.fit(dataset, train, y).predict(x[test]))
    machine = svm.classify if dataset.kind == "classes" else svm.regress
    return machine(x[train], y[train], x[test])


def _correlation(truth: Array, predicted: Array) -> float:
    """Pearson's r, of indicator codes for classes; 0 where every prediction is the same."""
    if np.ptp(truth) == 0 or np.ptp(predicted) == 0:
        return 0.0
    if truth.dtype.kind != "f":
        classes = np.union1d(truth, predicted)
        truth, predicted = truth[:, None] == classes, predicted[:, None] == classes
    a, b = truth - truth.mean(axis=0), predicted - predicted.mean(axis=0)
    return float(np.clip(np.vdot(a, b) / np.sqrt(np.vdot(a, a) * np.vdot(b, b)), -1, 1))
