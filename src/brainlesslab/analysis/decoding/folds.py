"""Splitting a dataset into folds that leak neither a group nor an episode."""

import copy
import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, codes, labelled, one_label_each, positions
from brainlesslab.errors import DataError, as_data_error

FOLDS = 5


def folds(
    dataset: Dataset, cv: Any = None, seed: int = 0, *, every_class: bool = True
) -> list[Fold]:
    """The (training rows, test rows) of each fold.

    `cv` is a scikit-learn splitter, a list of (train, test) pairs, or a number of folds. By default
    one group is left out at a time. Without groups, or when each group has one class, there are
    five folds, stratified by class. Independent rows with any other label are dealt to them in
    the label's order. Groups and episodes are never cut, and a `cv` that cuts one is refused. So,
    with `every_class`, is a fold that has no training row of some class.
    """
    labelled(dataset)
    if dataset.groups is not None and (dataset.groups == dataset.groups[0]).all():
        raise DataError(
            f"there is only one group, {dataset.groups[0].item()!r}, so none can be held out. Give "
            "at least two groups, or none."
        )
    if cv is None or isinstance(cv, int | np.integer):
        pairs = _default_pairs(dataset, None if cv is None else checks.whole("cv", cv, 2))
    elif hasattr(cv, "get_n_splits"):
        pairs = _split(seeded(cv, seed), dataset)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        pairs = list(cv)
    else:
        raise checks.refusal("cv", cv, "a splitter, a list of (train, test) pairs or a number")
    if not pairs or not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in pairs):
        raise checks.refusal("cv", cv, "at least one (train, test) pair")
    owners = {"row": np.arange(len(dataset)), "group": dataset.groups, "episode": dataset.episodes}
    rows = len(dataset), dataset.row_names
    splits = [
        (positions("a training set", a, *rows), positions("a test set", b, *rows)) for a, b in pairs
    ]
    for what, names in owners.items():
        if names is not None:
            _refuse_leaks(what, names, splits)
    if every_class and dataset.kind == "classes":
        _require_classes(dataset, splits)
    return splits


def seeded(splitter: Any, seed: int) -> Any:
    """`splitter`, or if it has an unset `random_state`, a copy with `seed`."""
    if getattr(splitter, "random_state", 0) is None:
        splitter = copy.copy(splitter)
        splitter.random_state = checks.whole("seed", seed) % 2**32
    return splitter


def inseparable(dataset: Dataset, rows: IntArray | slice = slice(None)) -> Array | None:
    """What a split of `rows` must keep whole: their groups, or if they have but one, episodes."""
    if dataset.groups is not None and len(np.unique(groups := dataset.groups[rows])) > 1:
        return groups
    if dataset.episodes is None:
        return None
    episodes = dataset.episodes[rows]
    return episodes if 1 < len(np.unique(episodes)) < len(episodes) else None


def _default_pairs(dataset: Dataset, count: int | None) -> list[Any]:
    names, classes = inseparable(dataset), dataset.kind == "classes"
    owner = np.arange(len(dataset)) if names is None else codes(names)
    stratify = classes and one_label_each(owner, dataset.labels)
    if count is None and dataset.groups is not None and not stratify:
        return [(owner != each, owner == each) for each in range(owner.max() + 1)]

    from sklearn import model_selection as splitters

    if count is None:
        first = np.unique(owner, return_index=True)[1]
        most = np.bincount(codes(dataset.labels[first])).min() if stratify else len(first)
        count = int(np.clip(most, 2, FOLDS))
    if names is None:
        splitter = splitters.StratifiedKFold if classes else splitters.KFold
    else:
        splitter = splitters.StratifiedGroupKFold if classes else splitters.GroupKFold
    pairs = _split(splitter(count), dataset)
    if names is None and dataset.independent and not classes:
        # Runs of sorted rows would each be tested outside the range of their training labels.
        # Dealing by position instead would do the same to labels that cycle.
        values = dataset.labels
        if dataset.kind == "circular":  # from the first row's, so that no rotation moves a fold
            values = (values - values[0]) % math.tau
        ranked = np.argsort(codes(values), kind="stable")
        dealt = np.concatenate([ranked[start::count] for start in range(count)])
        return [(np.sort(dealt[train]), np.sort(dealt[test])) for train, test in pairs]
    return pairs


def _split(splitter: Any, dataset: Dataset) -> list[Any]:
    labels = codes(dataset.labels) if dataset.kind == "classes" else dataset.labels
    refusing = as_data_error(f"{type(splitter).__name__} cannot split this dataset: ")
    with refusing, warnings.catch_warnings():
        # The folds themselves are checked for what these two warn of.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(splitter.split(dataset.features, labels, inseparable(dataset)))
        if not all(len(test) for _, test in pairs):
            raise ValueError("a fold would have nothing to test. Ask for fewer folds.")
    return pairs


def _refuse_leaks(what: str, names: Array, splits: list[Fold]) -> None:
    owner = codes(names)
    for number, (train, test) in enumerate(splits):
        if len(shared := test[np.isin(owner[test], owner[train])]):
            raise DataError(
                f"fold {number} has {what} {names[shared[0]]} on both sides, a leak that lets the "
                f"decoder recognise the {what} instead of the label. Leave cv unset, or use a "
                "splitter that respects groups, such as GroupKFold."
            )


def _require_classes(dataset: Dataset, splits: list[Fold]) -> None:
    label = codes(dataset.labels)
    for number, (train, _) in enumerate(splits):
        counts = np.bincount(label[train], minlength=len(dataset.classes))
        if not counts.all():
            raise DataError(
                f"fold {number} has no training row of class "
                f"{dataset.classes[counts.argmin()].item()!r}, so it could never be predicted. "
                "Each class needs rows in at least two groups, episodes or folds: add some, or "
                "leave the class out."
            )
