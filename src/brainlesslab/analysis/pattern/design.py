"""Which rows train and which are tested: the part of a run that every set of features shares."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.dataset import Dataset
from brainlesslab.analysis.folds import Fold, folds
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.pattern.settings import checked_weights
from brainlesslab.errors import DataError, SpecError


@attrs.frozen(eq=False)
class Design:
    """Each fold trains on rows of `dataset`, none of weight 0, and tests rows of `tested`."""

    dataset: Dataset
    tested: Dataset
    folds: list[Fold]
    weights: FloatArray | None

    @cached_property
    def classes(self) -> Array | None:
        if self.dataset.kind != "classes":
            return None
        return np.union1d(self.dataset.classes, self.tested.classes)

    @cached_property
    def entries(self) -> Ledger:
        """The fold ledger before any prediction."""
        sizes = [len(test) for _, test in self.folds]
        rows = np.concatenate([test for _, test in self.folds])
        y = self.dataset.labels
        if self.classes is not None:
            y = y[:, None] == self.classes
        weights = np.ones(len(y)) if self.weights is None else self.weights
        means = [np.average(y[train], axis=0, weights=weights[train]) for train, _ in self.folds]
        fold, truth = np.arange(len(sizes)).repeat(sizes), self.tested.labels[rows]
        return Ledger(rows, fold, truth, truth[:0], np.repeat(means, sizes, axis=0), self.classes)

    def ledger(
        self, prediction: Array, scores: FloatArray | None = None, probabilistic: bool = False
    ) -> Ledger:
        """The fold ledger of predictions for the test rows of each fold in turn."""
        return attrs.evolve(
            self.entries, prediction=prediction, scores=scores, probabilistic=probabilistic
        )

    def blocks(self, train: IntArray) -> Array | None:
        """What tuning inside `train` must keep whole: its groups, or failing those its episodes."""
        for names in (self.dataset.groups, self.dataset.episodes):
            if names is not None and (names[train] != names[train[0]]).any():
                return np.asarray(names[train])
        return None


def make_design(
    dataset: Dataset, cv: Any, test: Dataset | None, weights: ArrayLike | None
) -> Design:
    if test is None:
        pairs = folds(dataset, cv)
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
    return Design(dataset, dataset if test is None else test, pairs, counts)


def _check_external(dataset: Dataset, cv: Any, test: Dataset) -> None:
    for name, value in (("dataset", dataset), ("test", test)):
        if not isinstance(value, Dataset):
            raise checks.refusal(name, value, "a Dataset: Dataset(features, labels, groups)")
    if cv is not None:
        raise SpecError("cv and test are both given, but a test set replaces the folds. Give one.")
    dataset.require_labels()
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
