"""Decoders of a dataset: tuned and plain ridge, and the one wrapper of a scikit-learn estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.decoding.cross_validation import Decoder, Predicted
from brainlesslab.analysis.decoding.folds import inseparable
from brainlesslab.analysis.decoding.labels import Labels, coded_labels, per_class
from brainlesslab.analysis.decoding.ridge import Ridge, product
from brainlesslab.analysis.decoding.tuning import Tuning
from brainlesslab.errors import BudgetError

MAX_GRAM = 20_000  # the smaller of training rows and features


@attrs.frozen(eq=False)
class DatasetDecoder(Decoder):
    dataset: Dataset
    labels: Labels

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.dataset.features.size

    def on(self, features: IntArray) -> Self:
        """The same decoder for some of the features."""
        return attrs.evolve(self, dataset=self.dataset.columns(features))

    def settled(self) -> Self:
        """The same decoder, but giving shuffled labels the penalty that the true ones chose."""
        return self


@attrs.frozen(eq=False)
class TunedRidge(DatasetDecoder):
    """What `TunedDecoder` predicts, with one factorisation for all of a fold's shuffles."""

    retunes: bool = True  # for each shuffle

    def settled(self) -> Self:
        return attrs.evolve(self, retunes=False)

    def predictor(
        self, train: IntArray, test: IntArray, units: IntArray, rounds: int
    ) -> Callable[[Array], Predicted]:
        ridge, groups = Ridge(self.dataset.features, train, test), inseparable(self.dataset, train)
        tuning = Tuning(self.labels, ridge.fit_loadings, ridge.eigenvalues, groups)
        if not self.retunes:
            tuning.settle(self.labels.coded[:, train])
        readout = tuning.by_unit(units[train], rounds)
        return lambda labels: self.from_scores(readout(labels).scores(ridge.test_loadings[0]))


@attrs.frozen(eq=False)
class PlainRidge(DatasetDecoder):
    """What `RidgeDecoder(penalty)` predicts, with one factorisation for all of a fold's shuffles."""

    penalty: float

    def predictor(
        self, train: IntArray, test: IntArray, units: IntArray, rounds: int
    ) -> Callable[[Array], Predicted]:
        ridge = Ridge(self.dataset.features, train, test, only_penalty=self.penalty)
        score, read = partial(ridge.scores, penalty=self.penalty), units[train]
        if len(test) < min(rounds * self.labels.outputs, self.dataset.features.shape[1]):
            # One small matrix serves every labelling, and needs only one row per unit.
            read, hat = summed_by(read, ridge.hat(self.penalty))
            score = partial(product, matrix=hat)
        return lambda labels: self.from_scores(score(self.labels.targets(labels.take(read, -1))))


def summed_by(owners: IntArray, rows: FloatArray) -> tuple[IntArray, FloatArray]:
    """The distinct owners, and the sum of each one's rows."""
    order = np.argsort(owners, kind="stable")
    distinct, starts = np.unique(owners[order], return_index=True)
    return distinct, np.add.reduceat(rows[order], starts)


@attrs.frozen(eq=False)
class EstimatorDecoder(DatasetDecoder):
    """An unfitted estimator, set up for the dataset. If `detailed`, it gives evidence and fits."""

    estimator: Any
    weights: FloatArray | None = None
    detailed: bool = False

    @classmethod
    def of(cls, dataset: Dataset, estimator: Any, seed: int, **options: Any) -> Self:
        from brainlesslab.analysis.decoding.fitting import set_up

        labels = coded_labels(dataset.labels, dataset.kind)
        return cls(dataset, labels, set_up(estimator, dataset, seed), **options)

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        from brainlesslab.analysis.decoding.estimators import DatasetEstimator
        from brainlesslab.analysis.decoding.fitting import final_step

        return isinstance(final_step(self.estimator), DatasetEstimator)

    def on(self, features: IntArray) -> Self:
        from brainlesslab.analysis.decoding.fitting import narrowed

        return attrs.evolve(super().on(features), estimator=narrowed(self.estimator, features))

    def fit(self, rows: IntArray, labels: Array | None = None) -> Any:
        """A copy of the estimator, fitted to those rows."""
        from brainlesslab.analysis.decoding.fitting import fitted

        y = self.labels.for_estimator(self.labels.coded if labels is None else labels)
        return fitted(self.estimator, self.dataset, rows, y, self.weights)

    def predict(self, train: IntArray, test: IntArray, labels: Array) -> Predicted:
        fit, x = self.fit(train, labels), self.dataset.features[test]
        # This need not be the class with the most evidence, as in one-versus-one votes.
        answers = self.labels.from_estimator(np.asarray(fit.predict(x)))
        if not self.detailed or self.labels.classes is None:
            return Predicted(answers, None, fit if self.detailed else None)
        [known] = self.labels.from_estimator(np.asarray(fit.classes_))
        evidence = self.labels.averageable(answers).astype(float)
        if hasattr(fit, "predict_proba"):
            evidence[known] = fit.predict_proba(x).T
        elif hasattr(fit, "decision_function"):
            evidence[:] = -np.inf  # for a class that the training rows lack
            evidence[known] = per_class(fit.decision_function(x).reshape(len(x), -1).T)
        return Predicted(answers, evidence, fit)


def decoder_of(
    dataset: Dataset, estimator: Any, seed: int = 0, evidence: bool = False
) -> DatasetDecoder:
    """The default, None, needs no scikit-learn, which takes longer to import than most decoding."""
    penalty = None
    if estimator is not None:
        from brainlesslab.analysis.decoding.estimators import RidgeDecoder, TunedDecoder

        if type(estimator) is RidgeDecoder:
            penalty = checks.real("penalty", estimator.penalty, 0)
        elif type(estimator) is not TunedDecoder:
            return EstimatorDecoder.of(dataset, estimator, seed, detailed=evidence)
    if min(dataset.features.shape) > MAX_GRAM:
        raise BudgetError(
            f"the dataset is {len(dataset):,} by {dataset.features.shape[1]:,}, but the ridge "
            f"decoder needs at most {MAX_GRAM:,} rows or at most {MAX_GRAM:,} features. Average "
            "the rows of each episode, or choose fewer features."
        )
    labels = coded_labels(dataset.labels, dataset.kind)
    return TunedRidge(dataset, labels) if penalty is None else PlainRidge(dataset, labels, penalty)
