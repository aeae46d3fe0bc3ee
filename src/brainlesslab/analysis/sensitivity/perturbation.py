"""Noise perturbation: how far a measure falls when one feature is disturbed."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, labelled
from brainlesslab.analysis.decoding.cross_validation import Decoder, Predicted, cross_validate
from brainlesslab.analysis.decoding.decoders import (
    DatasetDecoder,
    PlainRidge,
    TunedRidge,
    decoder_of,
)
from brainlesslab.analysis.decoding.folds import folds, inseparable
from brainlesslab.analysis.decoding.metrics import main_metric, undefined_note
from brainlesslab.analysis.decoding.ridge import COLUMNS, Ridge, product, standardise
from brainlesslab.analysis.decoding.tuning import Tuning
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
    scoring: str | None = None,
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
            of `cross_decode` with `estimator`, `cv` and `scoring`, refitted on the disturbed data.
            The default decoder keeps the penalty and read-out that it tuned on the clean data.
        noise: the noise's standard deviation, in units of the feature's own.
        repeats: how many draws of noise to average over.
    """
    features = labelled(dataset).features
    noise = checks.real("noise", noise, 1e-6, 1e6)
    repeats, seed = checks.whole("repeats", repeats, 1, MAX_REPEATS), checks.whole("seed", seed)
    if measure is not None and not callable(measure):
        raise checks.refusal("measure", measure, "a function of a dataset; or pass estimator=")
    if measure is not None and any(each is not None for each in (estimator, cv, scoring)):
        raise SpecError("estimator, cv and scoring set up the default measure. Leave them out.")

    rng, spread = np.random.default_rng(seed), noise * (features - features[0]).std(axis=0)
    draws = (
        features + spread * rng.standard_normal(features.shape[::-1]).T for _ in range(repeats)
    )
    if measure is None:
        splits, name = folds(dataset, cv, seed), main_metric(dataset.kind, scoring)
        decoder = decoder_of(dataset, estimator, seed, evidence=name == "auc")
        drops = [_by_decoding(decoder, splits, name, each, threads, progress) for each in draws]
    else:
        name, drops = "measure", [_by_remeasuring(dataset, measure, progress, x) for x in draws]
    found = SensitivityMap(np.mean(drops, axis=0), dataset, f"drop in {name}", signed=False)
    return found.transformed(transform)


def _by_decoding(
    decoder: DatasetDecoder,
    splits: list[Fold],
    scoring: str,
    disturbed: FloatArray,
    threads: int | None,
    progress: bool | None,
) -> FloatArray:
    def score(decoder: Decoder, progress: bool | None = False) -> Any:
        return cross_validate(decoder, splits, threads=threads, progress=progress).ledger.score(
            scoring
        )

    firm = isinstance(decoder, PlainRidge) and decoder.penalty >= UPDATABLE * len(decoder.dataset)
    if firm or isinstance(decoder, TunedRidge):
        scores = np.array(score(UpdatedRidge(decoder, disturbed, scoring == "auc"), progress))
        if np.isnan(scores[0]):
            raise DataError(undefined_note(decoder.labels.kind, scoring))
        return np.asarray(scores[0] - scores[1:])
    return _by_remeasuring(
        decoder.dataset,
        lambda data: score(attrs.evolve(decoder, dataset=data)),
        progress,
        disturbed,
    )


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

    def __init__(self, decoder: DatasetDecoder, disturbed: FloatArray, evidence: bool) -> None:
        self.labels, self.size = decoder.labels, decoder.size
        self._decoder, self._disturbed, self._evidence = decoder, disturbed, evidence

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        dataset, rows = self._decoder.dataset, np.concatenate([train, test])
        ridge, targets = Ridge(dataset.features, train, rows), self.labels.targets(labels[:, train])
        if isinstance(self._decoder, PlainRidge):
            scores = self._variants(ridge, rows, targets, self._decoder.penalty)
        else:
            groups = inseparable(dataset, train)
            tuning = Tuning(self.labels, ridge.fit_loadings, ridge.eigenvalues, groups)
            readout, mean = tuning.readout(labels[None, :, train]), targets.mean(axis=1)[:, None]
            variants = self._variants(ridge, rows, targets, readout.penalty.item())
            scores = (readout.mixed(each - mean) + readout.offset for each in variants)
        if self._evidence:
            return self.from_scores(np.concatenate(list(scores)))
        return Predicted(np.concatenate([self.labels.answers(each) for each in scores]))

    def _variants(
        self, ridge: Ridge, rows: IntArray, targets: FloatArray, penalty: float
    ) -> Iterator[FloatArray]:
        """Ridge's scores, (some variants, outputs, test rows). `rows` begins with the training rows."""
        n, versions = targets.shape[1], (self._decoder.dataset.features, self._disturbed)
        fitted, scores = np.split(ridge.scores(targets, penalty), [n], axis=1)
        dual = (targets - fitted).T / penalty
        yield scores[None]
        for start in range(0, len(ridge.centre), COLUMNS):
            columns = [x[rows, start : start + COLUMNS] for x in versions]
            for x in columns:
                x *= standardise(x, n).varies  # constant while training, so never read
            v = np.stack([x.T for x in columns], axis=1)  # (features, 2, rows)
            missed = v - ridge.scores(v[..., :n], penalty)
            core = np.diag([-1, 1]) + v[..., :n] @ missed[..., :n].mT / penalty
            shift = np.linalg.solve(core, product(v[..., :n], dual))
            yield scores + shift.mT @ missed[..., n:]
