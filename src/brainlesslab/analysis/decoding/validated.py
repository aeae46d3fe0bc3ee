"""Ridge whose penalty is chosen on validation rows, for the audit and for trained readouts."""

from collections.abc import Callable, Sequence

import numpy as np

from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.cross_validation import Decoder, Predicted
from brainlesslab.analysis.decoding.labels import SCORING, Labels
from brainlesslab.analysis.decoding.metrics import METRICS, Predictions
from brainlesslab.analysis.decoding.ridge import Features, Ridge, product


class ValidatedRidge(Decoder):
    """In each round: fit every penalty, keep the best on the validation rows, and do not refit."""

    size, rounds_at_once = 0, 0

    def __init__(
        self,
        features: Features,
        labels: Labels,
        validation: IntArray,
        lambdas: Sequence[float],
        at_once: int = 1,
    ) -> None:
        self.labels, self.rounds_at_once = labels, at_once
        self._features, self._validation, self._lambdas = features, validation, lambdas

    def predictor(
        self, train: IntArray, test: IntArray, units: IntArray, rounds: int
    ) -> Callable[[Array], Predicted]:
        return self.predictor_from(Ridge(self._features, train, self._validation, test), train)

    def predictor_from(self, ridge: Ridge, train: IntArray) -> Callable[[Array], Predicted]:
        labels, metric = self.labels, METRICS[self.labels.kind][SCORING[self.labels.kind]]
        validation, evaluation = ridge.test_loadings
        ascending = np.argsort(self._lambdas)  # so that a tie goes to the smaller penalty
        shrinkage = 1 / (ridge.eigenvalues + np.array(self._lambdas)[:, None, None])
        mean = labels.targets(labels.coded[:, train]).mean(axis=1, keepdims=True)  # in every round

        def answers(coefficients: FloatArray, loadings: FloatArray) -> Array:
            scores = product(coefficients, loadings.T)
            scores += mean
            return labels.answers(scores)

        def predict(labellings: Array) -> Predicted:
            projected = product(labels.targets(labellings.take(train, -1)), ridge.fit_loadings)
            tried = np.array([answers(projected * each, validation) for each in shrinkage])
            truth = labellings.take(self._validation, -1)
            validated = metric.of(Predictions(labels, truth, tried, None, mean))
            chosen = ascending[validated[ascending].argmax(axis=0)]
            projected *= shrinkage[chosen]
            fit = ridge, self._lambdas[chosen[0]], validated[:, 0].copy()
            return Predicted(answers(projected, evaluation), None, fit)

        return predict


def audit_score(labels: Labels, fit: IntArray, tested: IntArray, answers: Array) -> FloatArray:
    """Of coded `answers`, (..., outputs, tested rows), from a decoder fitted to the rows `fit`."""
    mean = labels.averageable(labels.coded[:, fit]).mean(axis=1, keepdims=True)
    found = Predictions(labels, labels.coded[:, tested], answers, None, mean)
    return METRICS[labels.kind][SCORING[labels.kind]].of(found)


def kind_scored_by(metric: str) -> str:
    return next(kind for kind, own in SCORING.items() if own == metric)
