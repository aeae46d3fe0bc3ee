"""Fitting one point: the observed labels and every shuffle of them, on one factorisation."""

from typing import NamedTuple

import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray
from brainlesslab.analysis.parallel import checkpoint
from brainlesslab.analysis.permutation import shuffles
from brainlesslab.analysis.ridge import ZERO, Features, Ridge
from brainlesslab.audit.observed import Split
from brainlesslab.audit.results import Fitted
from brainlesslab.protocol.decoder import DecoderSpec
from brainlesslab.protocol.seeds import generator


class Rounds(NamedTuple):
    """Each split's labels as bits, 1 for left, a row per round. Round 0 is the observed labelling."""

    fit: Array
    validation: Array
    evaluation: Array
    at_once: int


class Scored(NamedTuple):
    """Counts of correct evaluation trials."""

    fitted: Fitted
    correct: int
    control: Array  # per shuffle, against the untouched evaluation labels
    null: Array  # per shuffle, against evaluation labels that were shuffled too


def draw_rounds(split: Split, block_id: int, spec: DecoderSpec, at_once: int) -> Rounds:
    """Shuffles within each split: independent between blocks, and shared by a block's points."""

    def drawn(number: int) -> Array:
        left = split.left[split.parts[number]]
        rng = generator(spec.permutation_seed, block_id, number)
        rows = _packed(left[None]).repeat(1 + spec.permutations, axis=0)
        for start in range(1, len(rows), at_once):
            chunk = rows[start : start + at_once]
            chunk[:] = _packed(shuffles(rng, left, len(chunk)).astype(bool))
        return rows

    return Rounds(drawn(0), drawn(1), drawn(2), at_once)


def _packed(left: BoolArray) -> Array:
    return np.packbits(left, axis=-1)


def _agreements(a: Array, b: Array, trials: int) -> Array:
    return np.asarray(trials - np.bitwise_count(a ^ b).sum(axis=-1, dtype=np.int64))


def fit_point(features: Features, split: Split, rounds: Rounds, spec: DecoderSpec) -> Scored:
    """In each round: fit every penalty, keep the best on validation, and score evaluation once."""
    n_fit, n_validation, n_evaluation = spec.sizes
    ridge = Ridge(features, split.fit, np.concatenate([split.validation, split.evaluation]))
    targets = np.where(split.left[split.fit], 1.0, -1.0)
    intercept = float(targets.mean())  # the same in every round
    ascending = np.argsort(spec.lambdas)  # so that a tie goes to the smaller penalty
    shrinkage = 1 / (ridge.eigenvalues + np.array(spec.lambdas)[:, None])
    validation, evaluation = np.split(ridge.test_loadings, [n_validation])
    control, null = np.empty((2, len(rounds.fit)), dtype=np.min_scalar_type(n_evaluation))
    for start in range(0, len(rounds.fit), rounds.at_once):
        checkpoint()
        now = slice(start, start + rounds.at_once)
        signs = np.unpackbits(rounds.fit[now], axis=1, count=n_fit).view(np.int8) * 2 - 1
        projected = signs.astype(float) @ ridge.fit_loadings
        validated = np.array(
            [
                _agreements(
                    _packed((projected * each) @ validation.T >= -ZERO - intercept),
                    rounds.validation[now],
                    n_validation,
                )
                for each in shrinkage
            ]
        )
        chosen = ascending[validated[ascending].argmax(axis=0)]
        projected *= shrinkage[chosen]
        left = projected @ evaluation.T >= -ZERO - intercept
        control[now] = _agreements(_packed(left), rounds.evaluation[0], n_evaluation)
        null[now] = _agreements(_packed(left), rounds.evaluation[now], n_evaluation)
        if start == 0:
            penalty = spec.lambdas[chosen[0]]
            fitted = Fitted(
                weights=ridge.weights(targets[:, None], penalty)[:, 0],
                intercept=intercept,
                centre=ridge.centre,
                scale=ridge.scale,
                regularisation=penalty,
                validation_accuracies=validated[:, 0] / n_validation,
                predictions=np.where(left[0], split.classes[0], split.classes[1]),
            )
    return Scored(fitted, int(null[0]), control[1:], null[1:])
