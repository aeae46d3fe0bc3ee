"""The one loop over folds: predicting held-out rows, under the true labels and shuffled ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.scheduler import Workers, checkpoint
from brainlesslab._core.types import Array, BoolArray, FloatArray, Fold, IntArray
from brainlesslab.analysis.decoding.labels import Labels
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.decoding.metrics import METRICS, Predictions, main_metric
from brainlesslab.analysis.stats.label_null import Rounds
from brainlesslab.display.progress import tracked

BATCH = 2**19  # targets solved at once


class Predicted(NamedTuple):
    """Coded answers and any evidence, (..., outputs, test rows), and any fit that is worth keeping.

    A decoder may stand for several variants, such as sets of features, which are then leading axes.
    """

    answers: Array
    evidence: Any = None
    fit: Any = None


class Decoder:
    """What `cross_validate` fits. A subclass has `predict` or, to share work, `predictor`."""

    labels: Labels
    size: int  # values in one fit, by which its work is scheduled
    thread_safe = True
    weights: FloatArray | None = None  # of the rows, in training

    @property
    def rounds_at_once(self) -> int:
        return max(1, BATCH // (self.labels.coded.shape[1] * self.labels.outputs))

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        """From coded `labels`, (outputs, rows), of which only the training rows may be read."""
        predicted = self.predictor(train, test, np.arange(labels.shape[1]), 1)(labels[None])
        return _first_round(predicted)

    def predictor(
        self, train: IntArray, test: IntArray, units: IntArray, rounds: int
    ) -> Callable[[Array], Predicted]:
        """`predict` for `rounds` labellings in all, which come as (some rounds, outputs, units).

        Row i has the label of `units[i]`. The fit returned is that of the first labelling.
        """

        def predict(labellings: Array) -> Predicted:
            first = self.predict(train, test, labellings[0][:, units])
            others = (self.predict(train, test, labels[:, units])[:2] for labels in labellings[1:])
            columns = zip(first[:2], *others, strict=True)
            answers, evidence = (None if x[0] is None else np.stack(x, axis=-3) for x in columns)
            return Predicted(np.asarray(answers), evidence, first.fit)

        return predict

    def from_scores(self, scores: FloatArray, fit: Any = None) -> Predicted:
        """What ridge's scores predict."""
        evidence = None if self.labels.classes is None else scores
        return Predicted(self.labels.answers(scores), evidence, fit)


class Validation(NamedTuple):
    ledger: Ledger  # under the true labels
    fits: Sequence[Any]  # by fold
    null: FloatArray  # (shuffles, scores)


class Tested(NamedTuple):
    rows: IntArray
    predictions: Predictions
    fit: Any


def cross_validate(
    decoder: Decoder,
    folds: Sequence[Fold],
    null: Iterable[Rounds] | None = None,
    *,
    scoring: str | None = None,
    conditions: BoolArray | None = None,
    control: bool = False,
    threads: int | None = 1,
    progress: bool | None = False,
) -> Validation:
    """Fit and test each fold, and give the `scoring` of every shuffle of `null`.

    With `conditions`, (1 + tested conditions, rows), only the first one's rows are trained on, and a
    shuffle has a score for each of the others. With `control` it has a second score, against the true
    labels.
    """
    labels, workers = decoder.labels, Workers(threads)
    metric = METRICS[labels.kind][main_metric(labels.kind, scoring)]

    def scored(p: Predictions, test: IntArray) -> list[Predictions]:
        if conditions is not None:
            return [p.take(inside) for inside in conditions[1:, test]]
        return [p, p._replace(truth=labels.coded[:, test])] if control else [p]

    def work(job: tuple[Rounds, Fold, IntArray]) -> tuple[IntArray, Any, Tested | None]:
        rounds, (train, test), numbers = job
        if conditions is not None:
            train, test = train[conditions[0, train]], test[conditions[1:, test].any(axis=0)]
        one_fit = not rounds.moves[rounds.units[train]].any()
        predict = decoder.predictor(train, test, rounds.units, 1 if one_fit else len(numbers))
        step, tallies, observed = decoder.rounds_at_once, [], None
        for start in range(0, len(numbers), step):
            checkpoint()
            labellings = rounds.labellings(numbers[start : start + step])
            predicted = predict(labellings[:1] if one_fit else labellings)
            if rounds.observed and numbers[start] == 0:
                observed = _tested(decoder, train, test, _first_round(predicted))
            if null is not None:
                found = Predictions(labels, labellings.take(rounds.units[test], -1), *predicted[:2])
                if labels.classes is None:
                    means = labellings.take(rounds.units[train], -1).mean(axis=-1, keepdims=True)
                    found = found._replace(baseline=np.broadcast_to(means, found.truth.shape))
                tallies.append(np.stack([metric.tally(p) for p in scored(found, test)], axis=2))
        return numbers, tallies and np.concatenate(tallies, axis=1), observed

    tested, scores = [], []
    for rounds in [Rounds.unshuffled(labels.coded, folds)] if null is None else null:
        jobs = ((rounds, fold, numbers) for fold, numbers in rounds.folds())
        fits, total = rounds.fold_count * (1 if decoder.thread_safe else len(rounds)), None
        done = workers.map_fits(work, jobs, fits, decoder.size, decoder.thread_safe)
        for numbers, tally, observed in tracked(done, rounds.fold_count, "Decoding", progress):
            tested += [observed] if observed else []
            if null is not None:
                if total is None:
                    total = np.zeros((len(tally), len(rounds), *tally.shape[2:]))
                np.add.at(total.swapaxes(0, 1), numbers, tally.swapaxes(0, 1))
        scores += [] if total is None else [metric.score(total)]
    rows, predictions, fitted = zip(*tested, strict=True)
    shuffled = np.concatenate(scores)[1:] if scores else np.empty((0, 1))
    return Validation(Ledger.of_folds(rows, predictions), fitted, shuffled)


def _first_round(predicted: Predicted) -> Predicted:
    """A copy, so that the other rounds are not kept alive."""
    answers, evidence, fit = predicted
    evidence = None if evidence is None else evidence[..., 0, :, :].copy()
    return Predicted(answers[..., 0, :, :].copy(), evidence, fit)


def _tested(decoder: Decoder, train: IntArray, test: IntArray, predicted: Predicted) -> Tested:
    labels, weights = decoder.labels, None if decoder.weights is None else decoder.weights[train]
    mean = np.average(labels.averageable(labels.coded[:, train]), 1, weights, keepdims=True)
    truth, baseline = labels.coded[:, test], mean.repeat(len(test), axis=1)
    return Tested(test, Predictions(labels, truth, *predicted[:2], baseline), predicted.fit)
