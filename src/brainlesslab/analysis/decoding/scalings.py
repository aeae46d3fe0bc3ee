"""Does rescaling each sample help prediction? Four rescalings, on the same folds of each dataset."""

import math
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from threadpoolctl import threadpool_limits

from brainlesslab import checks
from brainlesslab._core.scheduler import THREADED_FIT, thread_count
from brainlesslab._core.types import Array, Axes, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, codes, feature_notes, refuse_angles
from brainlesslab.analysis.decoding import svm
from brainlesslab.analysis.decoding.cross_validation import Predicted, cross_validate
from brainlesslab.analysis.decoding.decoders import DatasetDecoder, EstimatorDecoder
from brainlesslab.analysis.decoding.folds import FOLDS, folds
from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.stats.methods import MethodComparison, compare_methods, paired_plot
from brainlesslab.display.progress import tracked
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

SCALINGS = ("none", "centred", "l2", "zscored")
CHUNK = 4000  # features centred at a time, so that wide data are never copied whole
MEASURES = ("mse", "r", "seconds")


@attrs.frozen(eq=False, repr=False, slots=False)
class ScalingComparison(Tabular):
    """Cross-validated results for each dataset under each of `scalings`.

    Attributes:
        mse, r, seconds: (datasets, scalings). For classes, mse is the error rate and r is Matthews'
            correlation, which is what the two become when classes are coded as 0 and 1. r is a mean
            over the folds that can give one, and NaN if none can.
        samples, dropped: (datasets,), the rows used and those left out for a missing outcome.
        kinds: each dataset's, "continuous" or "classes"
        notes: which features the datasets have
    """

    datasets: tuple[str, ...]
    mse: FloatArray
    r: FloatArray
    seconds: FloatArray
    samples: IntArray
    dropped: IntArray
    kinds: tuple[str, ...]
    notes: tuple[str, ...]
    scalings: tuple[str, ...] = SCALINGS

    @cached_property
    def comparisons(self) -> dict[str, MethodComparison]:
        """The statistics of "mse", "r" and "seconds", for those that at least 2 datasets have."""
        r = np.where(self._perfect, self.r * (1 - 0.5 / self.samples[:, None]), self.r)
        scores = {"mse": self.mse, "r": r[~np.isnan(r).any(axis=1)], "seconds": self.seconds}
        return {
            name: compare_methods(
                table,
                SCALINGS,
                measure=name,
                test="anova" if name == "r" else "friedman",
                fisher_z=name == "r",
            )
            for name, table in scores.items()
            if len(table) > 1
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
            "r is left empty, and out of the tests, where no fold has three samples with outcomes "
            "that vary. Use fewer folds.": np.isnan(self.r).any(),
            "One dataset allows no test between rescalings: give at least 2.": not self.comparisons,
        }
        return [*(note for note, applies in notes.items() if applies), *self.notes]

    def plot(self, measure: str = "mse", ax: Axes | None = None) -> Axes:
        """A line per dataset across the rescalings, for "mse", "r" or "seconds"."""
        checks.choice("measure", measure, MEASURES)
        if measure in self.comparisons:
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
    """Predict each dataset's labels from its samples as they are, centred, normalised and z-scored.

    Parameters
    ----------
    datasets : dict or list of Dataset
        Those in a list are named by their positions.
    estimator : scikit-learn estimator, optional
        By default a linear support vector machine with C = 1.
    cv : int or splitter, optional
        By default 5 folds that keep groups whole. All rescalings of a dataset share its folds.
    seed : int
        For an estimator or a splitter that draws random numbers and has no seed of its own.
    threads : int, optional
    progress : bool, optional

    Returns
    -------
    ScalingComparison

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(40, 5))
    >>> compare_scalings([Dataset(x, x[:, 0])]).mse.shape
    (1, 4)
    """
    if isinstance(datasets, list):
        datasets = {str(position): dataset for position, dataset in enumerate(datasets)}
    valid = isinstance(datasets, Mapping) and all(isinstance(d, Dataset) for d in datasets.values())
    if not valid or not datasets:
        raise checks.refusal(
            "datasets", datasets, "at least one Dataset, in a list or a dictionary by name"
        )
    workers = thread_count(threads)
    plans = [_plan(str(name), each, estimator, cv, seed) for name, each in datasets.items()]
    results = [
        _evaluate(*plan, workers) for plan in tracked(plans, len(plans), "Datasets", progress)
    ]
    mse, r, seconds = np.transpose(results, (2, 0, 1))
    dropped = np.array([dataset.missing.sum() for dataset in datasets.values()])
    samples = np.array([len(dataset) for dataset in datasets.values()]) - dropped
    kinds = tuple(dataset.kind for dataset in datasets.values())
    notes = feature_notes({str(name): each.feature_note for name, each in datasets.items()})
    names = tuple(map(str, datasets))
    return ScalingComparison(names, mse, r, seconds, samples, dropped, kinds, notes)


@attrs.frozen(eq=False)
class SupportVectors(DatasetDecoder):
    """The default machine. It is compiled, so that threads gain at any size."""

    size = THREADED_FIT

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        x, machine = (
            self.dataset.features,
            svm.regress if self.labels.classes is None else svm.classify,
        )
        predicted = machine(x[train], self.labels.decoded(labels)[train], x[test])
        return Predicted(self.labels.from_estimator(predicted))


def _plan(
    name: str, dataset: Dataset, estimator: Any, cv: Any, seed: int
) -> tuple[DatasetDecoder, list[Fold]]:
    """The decoder, and folds that leave out the rows that lack an outcome."""
    with checks.within(f"dataset {name!r}"):
        refuse_angles(dataset.kind, "compare_scalings")
        if dataset.labels.ndim > 1 or dataset.features.shape[1] < 2:
            raise DataError("rescaling needs a single outcome and at least 2 features.")
        if not len(kept := np.flatnonzero(~dataset.missing)):
            raise DataError("every outcome is missing. Check the label column.")
        # One column stands for the features, which splitting does not read.
        known = dataset.columns([0]).rows(kept)
        if cv is None and known.groups is not None and len(np.unique(known.groups)) > FOLDS:
            cv = FOLDS
        splits = [(kept[train], kept[test]) for train, test in folds(known, cv, seed)]
        y = known.labels
        y = codes(y) if dataset.kind == "classes" else (y - y.mean()) / y.std(ddof=1)
        dataset = dataset.replaced(labels=np.zeros(len(dataset), y.dtype))
        dataset.labels[kept] = y
        if estimator is None:
            return SupportVectors(dataset, coded_labels(dataset.labels, dataset.kind)), splits
        return EstimatorDecoder.of(dataset, estimator, seed), splits


def _evaluate(
    decoder: DatasetDecoder, splits: list[Fold], workers: int
) -> list[tuple[float, float, float]]:
    """The mse, r and seconds of each rescaling."""
    x, width = decoder.dataset.features, decoder.dataset.features.shape[1]
    constant, nonzero = np.full(width, width**-0.5), np.count_nonzero(x, axis=1)
    if not isinstance(decoder, SupportVectors):
        workers = 1  # starting processes would count towards one rescaling's time
    elif width > len(x):
        with threadpool_limits(workers):
            x, constant = _compact(x)
    results = []
    for scaling in SCALINGS:
        scaled = decoder.dataset.replaced(features=rescaled(x, scaling, constant, width, nonzero))
        start = time.perf_counter()
        ledger = cross_validate(
            attrs.evolve(decoder, dataset=scaled), splits, threads=workers
        ).ledger
        seconds = time.perf_counter() - start
        if ledger.classes is None:
            results.append((ledger.score("mse"), ledger.score("r"), seconds))
        else:
            results.append((1 - ledger.score("accuracy"), _matthews_by_fold(ledger), seconds))
    return results


def _matthews_by_fold(ledger: Ledger) -> float:
    """Averaged over the folds that would give an r. As there, a constant answer scores 0."""
    usable = [fold for fold in ledger.by_fold() if len(fold.row) > 2 and np.ptp(fold.coded.truth)]
    return float(np.mean([fold.score("matthews") for fold in usable])) if usable else math.nan


def rescaled(
    x: FloatArray, scaling: str, constant: FloatArray, width: int, nonzero: IntArray
) -> FloatArray:
    """Each row rescaled. A row with no norm, or no variance, becomes zeros.

    This works in any orthonormal basis, given three facts about the original one: the unit vector
    `constant` of a sample whose features are all equal, their number `width`, and how many of them
    are `nonzero` in each row.
    """
    if scaling == "none":
        return x
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    if scaling == "l2":
        # Unit length would shrink every feature, and so also strengthen the fit's penalty.
        return np.asarray(x * (np.sqrt(nonzero) / np.where(lengths > 0, lengths, 1))[:, None])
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
