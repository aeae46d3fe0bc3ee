"""Noise perturbation: how far a measure falls when one feature is disturbed."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset, labelled
from brainlesslab.analysis.decoding.cross_validation import (
    Decoder,
    Predicted,
    cross_validate,
)
from brainlesslab.analysis.decoding.decoders import PlainRidge, decoder_of
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.metrics import main_metric
from brainlesslab.analysis.decoding.ridge import COLUMNS, Ridge, product, standardise
from brainlesslab.analysis.sensitivity.result import SensitivityMap, Transform
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError, SpecError

MAX_REPEATS = 10_000
UPDATABLE = 1e-6  # penalty per row, below which updating a fit loses too many digits


def noise_perturbation(
    dataset: Dataset,
    measure: Callable[[Dataset], Any] | None = None,
    *,
    estimator: Any = None,
    cv: Any = None,
    noise: float = 1.0,
    repeats: int = 1,
    transform: Transform | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> SensitivityMap:
    """The drop in `measure` when Gaussian noise is added to each feature in turn.

    Args:
        measure: a function from a dataset to a number, higher being better. By default the score
            of `cross_decode` with `estimator` and `cv`, refitted on the disturbed data.
        noise: the noise's standard deviation, in units of the feature's own.
        repeats: how many draws of noise to average over.
    """
    features = labelled(dataset).features
    noise = checks.real("noise", noise, 1e-6, 1e6)
    repeats, seed = checks.whole("repeats", repeats, 1, MAX_REPEATS), checks.whole("seed", seed)
    if measure is not None and not callable(measure):
        raise checks.refusal("measure", measure, "a function of a dataset; or pass estimator=")
    if measure is not None and (estimator is not None or cv is not None):
        raise SpecError("estimator and cv set up the default measure. Leave them out, or measure.")

    rng, spread = np.random.default_rng(seed), noise * (features - features[0]).std(axis=0)
    draws = (
        features + spread * rng.standard_normal(features.shape[::-1]).T for _ in range(repeats)
    )
    name, drops = "measure", partial(_by_remeasuring, dataset, measure, progress)
    if measure is None:
        splits, decoder = folds(dataset, cv), decoder_of(dataset, estimator, seed)

        def decoded(decoder: Decoder, progress: bool | None = False) -> Any:
            return cross_validate(
                decoder, splits, threads=threads, progress=progress
            ).ledger.score()

        def by_updating(disturbed: FloatArray) -> FloatArray:
            clean, *others = decoded(UpdatedRidge(cast(PlainRidge, decoder), disturbed), progress)
            return np.asarray(clean - np.array(others))

        name = main_metric(dataset.kind)
        refitting = partial(
            _by_remeasuring,
            dataset,
            lambda data: decoded(attrs.evolve(decoder, dataset=data)),
            progress,
        )
        updatable = isinstance(decoder, PlainRidge) and decoder.penalty >= UPDATABLE * len(dataset)
        drops = partial(by_updating) if updatable else refitting
    mean = np.mean([drops(disturbed) for disturbed in draws], axis=0)
    return SensitivityMap(mean, dataset, f"drop in {name}", signed=False).transformed(transform)


def _by_remeasuring(
    dataset: Dataset, measure: Any, progress: bool | None, disturbed: FloatArray
) -> FloatArray:
    def measured(columns: list[int]) -> float:
        features = dataset.features.copy()  # the measure may keep or change what it is given
        features[:, columns] = disturbed[:, columns]
        found = measure(dataset.replaced(features=features))
        value = getattr(found, "score", found)
        if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
            raise DataError(f"the measure gave {value!r:.60}, but must give one finite number.")
        return float(value)

    clean, count = measured([]), disturbed.shape[1]
    return np.array(
        [clean - measured([k]) for k in tracked(range(count), count, "Perturbing", progress)]
    )


class UpdatedRidge(Decoder):
    """Variants: the clean fit, and then a refit with each feature disturbed, from one factorisation.

    Swapping a standardised feature z for u changes the kernel ZZ' by uu' - zz'. With V = [z, u] and
    A = (ZZ' + penalty I)^-1, Woodbury's identity moves the test scores by

        (V's test rows - the old fit's prediction of them) (diag(-1, 1) + V'AV)^-1 V'A t
    """

    def __init__(self, decoder: PlainRidge, disturbed: FloatArray) -> None:
        self.labels, self.size, self._penalty = decoder.labels, decoder.size, decoder.penalty
        self._versions = decoder.dataset.features, disturbed

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        rows, n, penalty = np.concatenate([train, test]), len(train), self._penalty
        ridge, targets = (
            Ridge(self._versions[0], train, rows),
            self.labels.targets(labels[:, train]),
        )
        fitted, scores = np.split(ridge.scores(targets, penalty), [n], axis=1)
        dual = (targets - fitted).T / penalty
        answers = [self.labels.answers(scores[None])]
        for start in range(0, len(ridge.centre), COLUMNS):
            columns = [x[rows, start : start + COLUMNS] for x in self._versions]
            for x in columns:
                x *= standardise(x, n).varies  # constant while training, so never read
            v = np.stack([x.T for x in columns], axis=1)  # (features, 2, rows)
            missed = v - ridge.scores(v[..., :n], penalty)
            core = np.diag([-1, 1]) + v[..., :n] @ missed[..., :n].mT / penalty
            shift = np.linalg.solve(core, product(v[..., :n], dual))
            answers.append(self.labels.answers(scores + shift.mT @ missed[..., n:]))
        return Predicted(np.concatenate(answers))
