"""Fitting one point: cross-validation with one split, whose penalty is chosen on validation trials."""

from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.types import Array
from brainlesslab.analysis.decoding.cross_validation import cross_validate
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.decoding.ridge import Features, Ridge
from brainlesslab.analysis.decoding.validated import ValidatedRidge
from brainlesslab.analysis.stats.label_null import Rounds, shuffled_within
from brainlesslab.audit.observed import Split
from brainlesslab.audit.results import Fitted
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.seeds import generator

BEYOND_GRID = np.array([1e2, 1e4])  # factors by which a wider grid passes each end


class Scored(NamedTuple):
    """Shuffles' scores are `Split.totals`."""

    fitted: Fitted
    ledger: Ledger
    control: Array  # per shuffle, against the untouched evaluation labels
    null: Array  # per shuffle, against evaluation labels that were shuffled too


def draw_rounds(split: Split, block_id: int, spec: DecoderSpec, at_once: int) -> Rounds:
    """Shuffles within each split: independent between blocks, and shared by a block's points."""
    # Quantities and angles are looked up by their shuffled positions, which take less room.
    coded, classes = split.labels.coded, len(split.classes)
    codes = (
        coded[0] if classes else np.arange(coded.shape[1], dtype=np.min_scalar_type(coded.shape[1]))
    )
    strata = np.empty(len(codes), dtype=np.int64)
    for number, rows in enumerate(split.parts):
        strata[rows] = number
    rngs = [generator(spec.permutation_seed, block_id, n) for n in range(len(split.parts))]
    stored = Rounds.compact(codes[None, None], classes).repeat(1 + spec.permutations, axis=0)
    for start in range(1, len(stored), at_once):
        chunk = stored[start : start + at_once, 0]
        chunk[:] = Rounds.compact(shuffled_within(strata, codes, len(chunk), rngs), classes)
    folds = [((split.fit, split.evaluation), np.arange(len(stored)))]
    return Rounds(
        stored, np.arange(len(codes)), strata >= 0, folds, values=None if classes else coded
    )


def fit_point(
    features: Features, split: Split, rounds: Rounds, spec: DecoderSpec, at_once: int
) -> Scored:
    return fit_and_keep_ridge(features, split, rounds, spec, at_once)[0]


def fit_and_keep_ridge(
    features: Features, split: Split, rounds: Rounds, spec: DecoderSpec, at_once: int
) -> tuple[Scored, Ridge]:
    decoder = ValidatedRidge(features, split.labels, split.validation, spec.lambdas, at_once)
    fold = split.fit, split.evaluation
    ledger, [(ridge, penalty, validated)], shuffled = cross_validate(
        decoder, [fold], [rounds], scoring=split.metric, control=True
    )
    targets = split.labels.targets(split.labels.coded[:, split.fit])
    weights: Any = ridge.weights(targets, penalty).T
    intercept: Any = targets.mean(axis=1)
    if len(targets) == 1:
        weights, intercept = weights[:, 0].copy(), intercept.item()
    if len(split.classes) == 2:  # users are given the one score that speaks for the first class
        weights, intercept = 0 - weights, 0 - intercept
    fitted = Fitted(
        weights=weights,
        intercept=intercept,
        centre=ridge.centre,
        scale=ridge.scale,
        regularisation=penalty,
        validation_accuracies=validated,
        predictions=ledger.prediction,
    )
    null, control = split.totals(shuffled.T)
    return Scored(fitted, ledger, control, null), ridge


def wider_grid_score(features: Features, split: Split, spec: DecoderSpec, ridge: Ridge) -> float:
    """The score had there been further penalties to choose from, beyond both ends."""
    lambdas = [*min(spec.lambdas) / BEYOND_GRID, *spec.lambdas, *max(spec.lambdas) * BEYOND_GRID]
    decoder = ValidatedRidge(features, split.labels, split.validation, lambdas)
    answers, *_ = decoder.predictor_from(ridge, split.fit)(split.labels.coded[None])
    return float(split.score(answers[0]))
