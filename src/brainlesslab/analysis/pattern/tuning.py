"""Choosing rank and penalty together, by cross-validation inside the training rows."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.model_selection import check_cv

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import positions
from brainlesslab.analysis.decoding.folds import FOLDS
from brainlesslab.analysis.decoding.metrics import surprise
from brainlesslab.analysis.pattern.problem import LEAST_ROWS, Training, prepare
from brainlesslab.analysis.pattern.settings import Penalty, Settings
from brainlesslab.analysis.pattern.targets import Evidence, Targets, tempered
from brainlesslab.errors import as_data_error

TOLERANCE = 1e-5  # of the solves, which here only have to rank the candidates
TIE = 1e-12
STEP = 1.5  # between the log temperatures that are scanned


class Choice(NamedTuple):
    rank: int
    penalty: Penalty
    temperature: float = 1.0
    losses: FloatArray | None = None  # (penalties, ranks), where they were compared


class HeldOut(NamedTuple):
    """The test rows of one inner fold, and what each candidate makes of them."""

    targets: Targets
    truth: FloatArray  # (rows, columns), without the classes that the training rows lack
    shares: FloatArray  # (rows,): the weights, adding up to 1
    evidence: list[list[Evidence]]  # by rank, then by penalty


def inner_folds(
    training: Training, labels: Array, groups: Array | None, cv: Any, seed: int
) -> list[Fold]:
    """The folds that `cv` asks for. A splitter that shuffles takes `seed` unless it has its own."""
    if cv is None:
        return _dealt(training, groups, FOLDS)
    if isinstance(cv, int | np.integer) and groups is not None:
        return _dealt(training, groups, checks.whole("cv", cv, 2))
    with as_data_error("cv cannot split the training rows: "):
        # A copy, so that a splitter's own generator starts from the same state in every fit.
        splitter = copy.deepcopy(check_cv(cv, labels, classifier=training.categorical))
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        return [
            (positions("a training set", a, len(labels)), positions("a test set", b, len(labels)))
            for a, b in splitter.split(training.x, labels, groups)
        ]


def _dealt(training: Training, groups: Array | None, count: int) -> list[Fold]:
    """Deals the groups in turn to the folds, or the rows if there are fewer than two groups."""
    rows = np.flatnonzero(training.weights)
    first = hand = np.arange(len(rows))
    if groups is not None and len(np.unique(groups[rows])) > 1:
        _, first, hand = np.unique(groups[rows], return_index=True, return_inverse=True)
    fold = hand % count
    if training.categorical:
        labels = training.y[rows].argmax(axis=1)
        if any(np.ptp(fold[labels == label]) == 0 for label in np.unique(labels)):
            # Labels that cycle in step with the deal would never be both trained on and tested.
            fold = np.argsort(np.argsort(labels[first], kind="stable"))[hand] % count
    return [(rows[fold != each], rows[fold == each]) for each in np.unique(fold)]


def tune(training: Training, folds: Iterable[Fold], settings: Settings) -> Choice:
    """The candidate with the least mean held-out loss; ties go to the earlier and the smaller."""
    held = [each for fold in folds if (each := _held_out(training, *fold, settings))]
    if not held:
        return Choice(settings.rank or 1, settings.penalties[0])
    shape = len(settings.penalties), min(len(fold.evidence) for fold in held)
    losses, temperatures = np.empty(shape), np.ones(shape)
    for penalty, rank in np.ndindex(shape):
        evidence = [fold.evidence[rank][penalty] for fold in held]
        if training.categorical:
            losses[penalty, rank], temperatures[penalty, rank] = _tempered_loss(held, evidence)
        else:
            losses[penalty, rank] = np.mean(list(map(_relative_error, held, evidence)))
    penalty, rank = np.argwhere(losses <= losses.min() + TIE)[0].tolist()
    temperature = float(temperatures[penalty, rank])
    return Choice(settings.rank or rank + 1, settings.penalties[penalty], temperature, losses)


def _held_out(
    training: Training, fit: IntArray, test: IntArray, settings: Settings
) -> HeldOut | None:
    """None if the fold cannot be fitted or scored."""
    fit, test = fit[training.weights[fit] > 0], test[training.weights[test] > 0]
    if training.weights[fit].sum() < LEAST_ROWS:
        return None
    y = training.y
    if training.categorical:
        y = y[:, y[fit].any(axis=0)]
        test = test[y[test].any(axis=1)]
    problem = prepare(training, fit, settings)
    if not (problem.max_rank and (y[test] != problem.targets.mean).any()):
        return None
    x, weights = problem.prepared(training.x[test]), training.weights[test]
    ranks = range(1, problem.max_rank + 1)
    evidence = [
        [problem.evidence(x, each) for each in problem.path(rank, settings.penalties, TOLERANCE)]
        for rank in ([min(settings.rank, problem.max_rank)] if settings.rank else ranks)
    ]
    return HeldOut(problem.targets, y[test], weights / weights.sum(), evidence)


def _relative_error(fold: HeldOut, evidence: Evidence) -> float:
    """Squared error over that of the training mean, averaged over the columns."""
    errors = fold.shares @ (fold.truth - fold.targets.decoded(evidence)) ** 2
    baseline = fold.shares @ (fold.truth - fold.targets.mean) ** 2
    return float(np.mean(errors[baseline > 0] / baseline[baseline > 0]))


def _tempered_loss(held: Sequence[HeldOut], evidence: Sequence[Evidence]) -> tuple[float, float]:
    """The least mean log loss that one temperature gives over all folds, and that temperature.

    Raw posteriors are overconfident, the more so the higher the rank, so that their own loss would
    favour a low rank however badly it classifies. The temperature is at least 1: a few test rows
    that all happen to be right would drive it to 0, and every later prediction to certainty.
    """
    truth = np.concatenate([fold.truth.argmax(axis=1) for fold in held])
    shares = np.concatenate([fold.shares for fold in held]) / len(held)
    rows = np.arange(len(truth))
    log_odds = np.full((max(fold.truth.shape[1] for fold in held), len(rows)), -np.inf)
    start = 0
    for fold, each in zip(held, evidence, strict=True):
        count, classes = fold.truth.shape
        log_odds[:classes, start : start + count] = fold.targets.log_odds(each)
        start += count

    def loss(log_temperature: float) -> float:
        return float(shares @ surprise(tempered(log_odds, np.exp(log_temperature))[truth, rows]))

    # The loss is flat at both extremes, where a search would stall, so a coarse scan comes first.
    hottest = 100 * max(-log_odds[truth, rows].min(), 1)
    scan = np.arange(0, np.log(hottest) + STEP, STEP)
    best = min(scan, key=loss)
    bounds = max(best - STEP, 0), best + STEP
    found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-3})
    best = min(best, found.x, key=loss)
    return loss(best), float(np.exp(best))
