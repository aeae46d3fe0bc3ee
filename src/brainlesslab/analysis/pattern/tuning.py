"""Choosing rank and penalty together, by cross-validation inside the training rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.metrics import surprise
from brainlesslab.analysis.pattern.problem import LEAST_ROWS, Training, prepare
from brainlesslab.analysis.pattern.settings import Penalty, Settings

INNER_FOLDS = 5
TOLERANCE = 1e-5  # of the solves, which here only have to rank the candidates
TIE = 1e-12


class Choice(NamedTuple):
    rank: int
    penalty: Penalty
    losses: FloatArray | None = None  # (penalties, ranks), where they were compared


def inner_folds(training: Training, groups: Array | None) -> list[tuple[IntArray, IntArray]]:
    """Deals the groups in turn to five folds, or the rows if there are fewer than two groups."""
    rows = np.flatnonzero(training.weights)
    first = hand = np.arange(len(rows))
    if groups is not None and len(np.unique(groups[rows])) > 1:
        _, first, hand = np.unique(groups[rows], return_index=True, return_inverse=True)
    fold = hand % INNER_FOLDS
    if training.categorical:
        labels = training.y[rows].argmax(axis=1)
        if any(np.ptp(fold[labels == label]) == 0 for label in np.unique(labels)):
            # Labels that cycle in step with the deal would never be both trained on and tested.
            fold = np.argsort(np.argsort(labels[first], kind="stable"))[hand] % INNER_FOLDS
    return [(rows[fold != each], rows[fold == each]) for each in np.unique(fold)]


def tune(
    training: Training, folds: Iterable[tuple[IntArray, IntArray]], settings: Settings
) -> Choice:
    """The candidate with the least mean held-out loss; ties go to the earlier and the smaller."""
    tables = [_losses(training, fit, test, settings) for fit, test in folds]
    usable = [table for table in tables if table is not None]
    if not usable:
        return Choice(settings.rank or 1, settings.penalties[0])
    ranks = min(table.shape[1] for table in usable)
    losses = np.mean([table[:, :ranks] for table in usable], axis=0)
    penalty, rank = np.argwhere(losses <= losses.min() + TIE)[0]
    return Choice(settings.rank or int(rank) + 1, settings.penalties[penalty], losses)


def _losses(
    training: Training, fit: IntArray, test: IntArray, settings: Settings
) -> FloatArray | None:
    """(penalties, ranks) for one fold, or None if it cannot be fitted or scored."""
    fit, test = fit[training.weights[fit] > 0], test[training.weights[test] > 0]
    if training.weights[fit].sum() < LEAST_ROWS:
        return None
    y = training.y
    if training.categorical:
        y = y[:, y[fit].any(axis=0)]
        test = test[y[test].any(axis=1)]
    problem = prepare(training, fit, settings)
    truth, weights = y[test], training.weights[test]
    baseline = weights @ (truth - problem.targets.mean) ** 2
    scored = baseline > 0
    if not (problem.max_rank and scored.any()):
        return None

    def loss(predicted: FloatArray) -> float:
        if training.categorical:
            return float(weights @ surprise(predicted[truth > 0]) / weights.sum())
        return float(np.mean((weights @ (truth - predicted) ** 2)[scored] / baseline[scored]))

    x = problem.prepared(training.x[test])
    ranks = range(1, problem.max_rank + 1)
    losses = [
        [
            loss(problem.predict(x, each))
            for each in problem.path(rank, settings.penalties, TOLERANCE)
        ]
        for rank in ([min(settings.rank, problem.max_rank)] if settings.rank else ranks)
    ]
    return np.array(losses).T
