"""Predicting held-out rows, under the true labels and under shuffled ones."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.decoders import Decoder
from brainlesslab.analysis.folds import Fold
from brainlesslab.analysis.parallel import thread_count
from brainlesslab.analysis.permutation import MAX_PERMUTATIONS
from brainlesslab.analysis.relabelling import ENOUGH, Relabelling
from brainlesslab.analysis.schedule import THREADED, side_by_side
from brainlesslab.display.progress import tracked

Job = TypeVar("Job")
Done = TypeVar("Done")

HELD = 2**23  # shuffled labels held at once
BATCH = 2**19  # targets solved at once


class Validation(NamedTuple):
    """Predictions in the order of their rows, and the score of each condition's rows."""

    rows: IntArray
    folds: IntArray  # the fold that made each prediction
    predictions: Array  # coded
    scores: FloatArray  # (conditions,)
    null: FloatArray  # (permutations, conditions)
    notes: list[str]


def tally(decoder: Decoder, truth: Array, predicted: Array) -> FloatArray:
    """(..., rows, sums): what `score` needs of each row. Tallies add up over rows and folds."""
    parts = [truth == predicted]
    if not decoder.categorical:
        centred = truth - decoder.labels.mean(axis=0)
        parts = [(truth - predicted) ** 2, centred, centred**2]
    return np.concatenate(np.broadcast_arrays(*parts, np.ones(1)), axis=-1)


def score(decoder: Decoder, tallies: Array) -> FloatArray:
    """Accuracy, or R squared averaged over outputs, from summed tallies. NaN where undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if decoder.categorical:
            return np.asarray(tallies[..., 0] / tallies[..., 1])
        errors, sums, squares, count = np.split(tallies, 4, axis=-1)
        spread = squares - sums**2 / count
        return np.asarray(np.where(spread > 1e-12 * squares, 1 - errors / spread, np.nan).mean(-1))


def over_folds(
    decoder: Decoder,
    work: Callable[[Job], Done],
    jobs: Iterable[Job],
    count: int,
    threads: int | None,
) -> Iterator[Done]:
    """`work` for each of `count` jobs, in order. A small ridge fit is cheaper than handing it over."""
    workers, ridge = thread_count(threads), decoder.penalty is not None
    if ridge and decoder.dataset.features.size < THREADED:
        return map(work, jobs)
    return side_by_side(work, jobs, count, workers, threaded=ridge)


def cross_validate(
    decoder: Decoder,
    made: list[Fold],
    *,
    permutations: int = 0,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = False,
    conditions: BoolArray | None = None,
    shuffle_training: bool = False,
) -> Validation:
    """Fit and test each fold.

    With `conditions`, (rows, 1 + tested conditions), only the first one's rows are trained on, and
    each of the others is scored apart. Shuffles move the labels of the tested conditions, or with
    `shuffle_training` those of the first.
    """
    permutations = checks.whole("permutations", permutations, 0, MAX_PERMUTATIONS)
    rng = np.random.default_rng(checks.whole("seed", seed))
    every = np.arange(len(decoder.labels))
    member = np.ones((len(every), 2), dtype=bool) if conditions is None else conditions
    made = [(train, test) for train, test in made if member[test, 1:].any()]
    relabelling = (
        Relabelling(decoder.dataset, made, member, shuffle_training) if permutations else None
    )
    whole, first = (relabelling.whole, relabelling.first) if relabelling else (every, every)
    labels = decoder.labels[first]
    tested: list[tuple[IntArray, Array]] = []
    totals = []

    def work(job: tuple[Fold, IntArray, IntArray]) -> tuple[IntArray, Array, IntArray, FloatArray]:
        (train, test), rounds, sources = job
        train, test = train[member[train, 0]], test[member[test, 1:].any(axis=1)]
        one_fit = relabelling is None or relabelling.still[whole[train]].all()
        predict = decoder.predictor(train, test, whole, 1 if one_fit else len(rounds))
        step = max(1, BATCH // (len(every) * decoder.outputs))
        leading, sums = [], []
        for start in range(0, len(rounds), step):
            shuffled = labels[sources[rounds[start : start + step]]]
            predicted = predict(shuffled[:1] if one_fit else shuffled)
            leading.append(predicted[0].copy())
            sums.append(member[test, 1:].T @ tally(decoder, shuffled[:, whole[test]], predicted))
        return test, leading[0], rounds, np.concatenate(sums)

    # Round 0 has the true labels, so that it shares the shuffles' factorisations.
    held = max(1, HELD // len(first))
    for start in range(0, 1 + permutations, held):
        count = min(held, 1 + permutations - start)
        if relabelling:
            sources = relabelling.sources(rng, count)
            if not start:
                sources[0] = np.arange(len(first))
            fits, splits = relabelling.splits(sources)
        else:
            sources, fits, splits = every[None], len(made), ((fold, np.arange(1)) for fold in made)
        jobs = ((fold, rounds, sources) for fold, rounds in splits)
        total = np.zeros(
            (count, member.shape[1] - 1, (2 if decoder.categorical else 4) * labels.shape[1])
        )
        done = over_folds(decoder, work, jobs, fits, threads)
        for test, predicted, rounds, sums in tracked(done, fits, "Decoding", progress):
            np.add.at(total, rounds, sums)
            if not start and not rounds[0]:
                tested.append((test, predicted))
        totals.append(total)

    rows = np.concatenate([test for test, _ in tested])
    order = np.argsort(rows, kind="stable")
    scores = score(decoder, np.concatenate(totals))
    return Validation(
        rows=rows[order],
        folds=np.repeat(np.arange(len(tested)), [len(test) for test, _ in tested])[order],
        predictions=np.concatenate([predicted for _, predicted in tested])[order],
        scores=scores[0],
        null=scores[1:],
        notes=_notes(relabelling, permutations) if relabelling else [],
    )


def _notes(relabelling: Relabelling, permutations: int) -> list[str]:
    notes = [f"Labels were shuffled {permutations:,} times, {relabelling.scheme}."]
    if relabelling.log_labellings < ENOUGH:
        count = round(math.exp(relabelling.log_labellings))
        notes.append(f"Only {count} labellings exist, so p cannot be much below {1 / count:.2g}.")
    return notes
