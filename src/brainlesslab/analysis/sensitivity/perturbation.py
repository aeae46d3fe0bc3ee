"""Noise perturbation: how far a measure falls when one feature is disturbed."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.analysis.cross_validation import BATCH, cross_validate, over_folds, score, tally
from brainlesslab.analysis.dataset import Dataset, labelled
from brainlesslab.analysis.decoders import Decoder
from brainlesslab.analysis.decoding import measure_name
from brainlesslab.analysis.folds import Fold, folds
from brainlesslab.analysis.ridge import COLUMNS, Ridge, standardise
from brainlesslab.analysis.sensitivity.result import SensitivityMap, Transform
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError, SpecError

MAX_REPEATS = 10_000
UPDATABLE = 1e-6  # penalty per row, below which updating a fit loses too many digits

# Runs of features, each with its disturbed values as (rows, features). Every call draws the same.
Disturbances = Callable[[], Iterator[tuple[slice, FloatArray]]]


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

    def disturbances() -> Iterator[tuple[slice, FloatArray]]:
        rng = np.random.default_rng(seed)
        width = int(np.clip(BATCH // (2 * len(features)), 16, COLUMNS))
        for _ in range(repeats):
            for start in range(0, features.shape[1], width):
                clean = features[:, start : start + width]
                size = noise * (clean - clean[0]).std(axis=0)
                draws = rng.standard_normal(clean.shape[::-1]).T
                yield slice(start, start + width), clean + size * draws

    if measure is not None:
        name, drops = "measure", _by_remeasuring(dataset, measure, disturbances, repeats, progress)
    else:
        made, decoder = folds(dataset, cv), Decoder(dataset, estimator, seed)
        name = measure_name(dataset.kind)
        if (decoder.penalty or 0) >= UPDATABLE * len(dataset):
            drops = _by_updating(decoder, made, disturbances, repeats, threads, progress)
        else:

            def decoded(data: Dataset) -> Any:
                refitted = Decoder(data, estimator, seed)
                return cross_validate(refitted, made, threads=threads).scores[0]

            drops = _by_remeasuring(dataset, decoded, disturbances, repeats, progress)
    return SensitivityMap(drops, dataset, f"drop in {name}", signed=False).transformed(transform)


def _by_remeasuring(
    dataset: Dataset,
    measure: Callable[[Dataset], Any],
    disturbances: Disturbances,
    repeats: int,
    progress: bool | None,
) -> FloatArray:
    def measured(features: FloatArray) -> float:
        found = measure(dataset.replaced(features=features))
        value = getattr(found, "score", found)
        if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
            raise DataError(f"the measure gave {value!r:.60}, but must give one finite number.")
        return float(value)

    clean, drops = measured(dataset.features.copy()), np.zeros(dataset.features.shape[1])
    columns = (each for run, values in disturbances() for each in enumerate(values.T, run.start))
    for feature, column in tracked(columns, repeats * len(drops), "Perturbing", progress):
        features = dataset.features.copy()  # the measure may keep or change what it is given
        features[:, feature] = column
        drops[feature] += clean - measured(features)
    return drops / repeats


def _by_updating(
    decoder: Decoder,
    made: list[Fold],
    disturbances: Disturbances,
    repeats: int,
    threads: int | None,
    progress: bool | None,
) -> FloatArray:
    """What refitting the ridge decoder per feature would give, from one factorisation per fold.

    Swapping a standardised feature z for u changes the kernel ZZ' by uu' - zz'. With V = [z, u] and
    A = (ZZ' + penalty I)^-1, Woodbury's identity moves the test scores by

        (V's test rows - the old fit's prediction of them) (diag(-1, 1) + V'AV)^-1 V'A t
    """
    features, penalty = decoder.dataset.features, decoder.penalty or 0

    def work(fold: Fold) -> tuple[FloatArray, FloatArray]:
        train, test = fold
        rows, n = np.concatenate(fold), len(train)
        ridge = Ridge(features, train, rows)
        targets = decoder.targets(decoder.labels[train])
        fitted, scores = np.split(ridge.scores(targets, penalty), [n])
        dual = (targets - fitted) / penalty

        def tallied(scores: FloatArray) -> FloatArray:
            return np.asarray(tally(decoder, decoder.labels[test], decoder.answers(scores)).sum(-2))

        def column_terms(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            """v, Av and what the old fit misses of v's test rows."""
            v = values[rows]
            standardise(v, n)
            v[:, ~v[:n].any(axis=0)] = 0  # constant while training, so never read
            missed = v - ridge.scores(v[:n], penalty)
            return v[:n], missed[:n] / penalty, missed[n:].T

        tallies = []
        for run, disturbed in disturbances():
            (z, a_z, missed_z), (u, a_u, missed_u) = map(
                column_terms, (features[:, run], disturbed)
            )
            zz, zu, uu = (np.einsum("ij,ij->j", *pair) for pair in ((z, a_z), (z, a_u), (u, a_u)))
            core = np.stack([zz - 1, zu, zu, uu + 1], axis=1).reshape(-1, 2, 2)
            shift = np.linalg.solve(core, np.stack([z.T @ dual, u.T @ dual], axis=1))
            tallies.append(tallied(scores + np.stack([missed_z, missed_u], axis=2) @ shift))
        return tallied(scores), np.concatenate(tallies)

    clean, disturbed = np.zeros(1), np.zeros(1)
    done = over_folds(decoder, work, made, len(made), threads)
    for before, after in tracked(done, len(made), "Perturbing", progress):
        clean, disturbed = clean + before, disturbed + after
    drops = score(decoder, clean) - score(decoder, disturbed)
    return np.asarray(drops.reshape(repeats, -1).mean(axis=0))
