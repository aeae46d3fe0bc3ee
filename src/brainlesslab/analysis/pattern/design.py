"""Which rows train and which are tested: the part of a run that every set of features shares."""

import warnings
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.dataset import Dataset, labelled
from brainlesslab.analysis.decoders import class_names
from brainlesslab.analysis.folds import Fold, folds
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.pattern.settings import checked_weights
from brainlesslab.errors import DataError, SpecError, listed


@attrs.frozen(eq=False)
class Design:
    """Each fold trains on rows of `dataset`, none of weight 0, and tests rows of `tested`."""

    dataset: Dataset
    tested: Dataset
    folds: list[Fold]
    weights: FloatArray | None
    entries: Ledger  # the fold ledger, before any prediction
    labels: Array  # the dataset's, as an estimator sees them
    names: Array  # the classes, as an estimator sees them

    @property
    def classes(self) -> Array | None:
        return self.entries.classes

    def on(self, features: IntArray) -> "Design":
        dataset = self.dataset.columns(features)
        tested = dataset if self.tested is self.dataset else self.tested.columns(features)
        return attrs.evolve(self, dataset=dataset, tested=tested)

    def ledger(
        self, prediction: Array, scores: FloatArray | None = None, probabilistic: bool = False
    ) -> Ledger:
        """The fold ledger of predictions for the test rows of each fold in turn."""
        return attrs.evolve(
            self.entries, prediction=prediction, scores=scores, probabilistic=probabilistic
        )


def make_design(
    dataset: Dataset, cv: Any, test: Dataset | None, weights: ArrayLike | None
) -> Design:
    if test is None:
        pairs = folds(dataset, cv, every_class=False)
    else:
        _check_external(dataset, cv, test)
        pairs = [(np.arange(len(dataset)), np.arange(len(test)))]
    counts = None
    if weights is not None:
        given = dataset.variable(weights) if isinstance(weights, str) else weights
        counts = checked_weights("weights", given, len(dataset))
        pairs = [(train[counts[train] > 0], held) for train, held in pairs]
        if not all(len(train) for train, _ in pairs):
            raise DataError("weights is zero for every training row of a fold. Weigh more rows.")
    tested = dataset if test is None else test
    classes, labels = None, dataset.labels
    names: Array = np.empty(0)
    if dataset.kind == "classes":
        classes = np.union1d(dataset.classes, tested.classes)
        names = class_names(classes)
        labels = names[np.searchsorted(classes, labels)]

    y = dataset.labels if classes is None else dataset.labels[:, None] == classes
    means = [np.average(y[a], 0, None if counts is None else counts[a]) for a, _ in pairs]
    rows, sizes = np.concatenate([held for _, held in pairs]), [len(held) for _, held in pairs]
    fold, truth = np.arange(len(pairs)).repeat(sizes), tested.labels[rows]
    entries = Ledger(rows, fold, truth, truth[:0], np.repeat(means, sizes, axis=0), classes)
    _warn_of_unseen(entries)
    return Design(dataset, tested, pairs, counts, entries, labels, names)


def _warn_of_unseen(entries: Ledger) -> None:
    if entries.classes is None:
        return
    unseen = entries.baseline[entries.truth[:, None] == entries.classes] == 0
    if unseen.any():
        warnings.warn(
            f"{unseen.sum():,} tested rows count as errors, because their training rows lack their "
            f"class: {listed(np.unique(entries.truth[unseen]))}.",
            stacklevel=4,
        )


def _check_external(dataset: Dataset, cv: Any, test: Dataset) -> None:
    labelled(dataset)
    if not isinstance(test, Dataset):
        raise checks.refusal("test", test, "a Dataset")
    if cv is not None:
        raise SpecError("cv and test are both given, but a test set replaces the folds. Give one.")
    if test.missing.any():
        raise DataError("test has missing labels. Drop them: test.rows(~test.missing).")
    if not np.array_equal(dataset.feature_ids, test.feature_ids):
        raise DataError(
            "test must have the dataset's features, with the same ids in the same order."
        )
    if test.kind != dataset.kind or test.labels.shape[1:] != dataset.labels.shape[1:]:
        raise DataError(f"test must have labels of the dataset's kind ({dataset.kind}) and width.")
    if test.kind == "classes" and not set(test.classes.tolist()) & set(dataset.classes.tolist()):
        raise DataError("test has none of the dataset's classes. Name them alike in both.")
