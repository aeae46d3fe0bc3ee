"""Fitting a fold: by the ridge solver for the default decoder, or by any scikit-learn estimator."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, IntArray
from brainlesslab.analysis.dataset import Dataset
from brainlesslab.analysis.ridge import FixedRidge, class_targets, winners
from brainlesslab.errors import BudgetError, DataError

PENALTY = 1.0
MAX_GRAM = 20_000  # the smaller of training rows and features
NAMED = ("ridge", "svm", "logistic")

# From (rounds, wholes, outputs) labels to (rounds, test rows, outputs) predictions.
Predictor = Callable[[Array], Array]


class Decoder:
    """An estimator, set up for one dataset. Classes are coded 0, 1, 2... in a single output.

    Attributes:
        labels: (rows, outputs), coded.
        penalty: of the default decoder, or None for any other.
        outputs: how many scores the default decoder gives a row.
    """

    def __init__(self, dataset: Dataset, estimator: Any, seed: int = 0) -> None:
        self.dataset, self.categorical = dataset, dataset.kind == "classes"
        self.penalty: float | None = PENALTY
        if estimator is not None:
            from brainlesslab.analysis.estimators import RidgeDecoder
            from brainlesslab.analysis.fitting import Fitter

            self._fitter = Fitter.of(estimator, dataset, seed)
            is_ridge = type(estimator) is RidgeDecoder
            self.penalty = checks.real("penalty", estimator.penalty, 0) if is_ridge else None
        if self.penalty is not None and min(dataset.features.shape) > MAX_GRAM:
            raise BudgetError(
                f"the dataset is {len(dataset):,} by {dataset.features.shape[1]:,}, but the ridge "
                f"decoder needs at most {MAX_GRAM:,} rows or at most {MAX_GRAM:,} features. Average "
                "the rows of each episode, or choose fewer features."
            )
        self.classes = dataset.classes if self.categorical else np.empty(0)
        if self.categorical:
            self.labels: Array = np.searchsorted(self.classes, dataset.labels)[:, None]
        else:
            self.labels = dataset.labels.reshape(len(dataset), -1)
        self.outputs = self.targets(self.labels[:1]).shape[-1]

    def on(self, features: IntArray) -> Self:
        """The same decoder for some of the features."""
        other = copy.copy(self)
        other.dataset = self.dataset.columns(features)
        if self.penalty is None:
            other._fitter = self._fitter.on(features)
        return other

    def cautions(self, training_rows: int) -> list[str]:
        """Weak ridge all but interpolates when rows and features are about as many, and does worst."""
        features = self.dataset.features.shape[1]
        if self.penalty is None or self.penalty > PENALTY or not 0.5 < training_rows / features < 2:
            return []
        return [
            "With about as many training rows as features, so small a penalty overfits, and the "
            "score may be far too low. Try RidgeDecoder(100) (--penalty 100)."
        ]

    def targets(self, labels: Array) -> Array:
        """What the default decoder regresses on, for (..., outputs) coded labels."""
        return class_targets(labels[..., 0], len(self.classes)) if self.categorical else labels

    def answers(self, scores: Array) -> Array:
        """The coded labels that the default decoder's scores stand for."""
        return winners(scores)[..., None] if self.categorical else scores

    def decoded(self, labels: Array) -> Array:
        """(rows, outputs) coded labels in the dataset's own form."""
        if self.categorical:
            return np.asarray(self.classes[labels[:, 0]])
        return labels.reshape(len(labels), *self.dataset.labels.shape[1:])

    def predictor(self, train: IntArray, test: IntArray, whole: IntArray, rounds: int) -> Predictor:
        """Fit one fold for `rounds` labellings, each of which gives a label to every `whole`."""
        if self.penalty is None:
            return lambda labels: np.stack([self._predict(train, test, y[whole]) for y in labels])
        ridge = FixedRidge(self.dataset.features, train, test, self.penalty)
        score: Callable[[Array], Array] = ridge.scores
        owners = whole[train]
        if len(test) < min(rounds * self.outputs, self.dataset.features.shape[1]):
            # One small matrix serves every labelling, and needs only one column per whole.
            order = np.argsort(owners, kind="stable")
            owners, starts = np.unique(owners[order], return_index=True)
            score = np.add.reduceat(ridge.hat()[:, order], starts, axis=1).__matmul__

        def predict(labels: Array) -> Array:
            targets = self.targets(labels.swapaxes(0, 1)[owners])
            scores = score(targets.reshape(len(owners), -1)).reshape(len(test), len(labels), -1)
            return self.answers(scores).swapaxes(0, 1)

        return predict

    def _predict(self, train: IntArray, test: IntArray, labels: Array) -> Array:
        predicted = np.asarray(self.fitted(train, labels).predict(self.dataset.features[test]))
        if self.categorical:
            predicted = np.searchsorted(class_names(self.classes), predicted)
        elif not np.isfinite(predicted).all():
            raise DataError("the estimator predicted NaN or infinite values. Check its settings.")
        return predicted.reshape(len(test), -1)

    def fitted(self, train: IntArray, labels: Array) -> Any:
        """A copy of the estimator, fitted to the `train` rows of (rows, outputs) coded labels."""
        y = class_names(self.classes)[labels[:, 0]] if self.categorical else self.decoded(labels)
        return self._fitter.fit(self.dataset, train, y)


def class_names(classes: Array) -> Array:
    """The classes as an estimator sees them: scikit-learn would take 0.5 for a measurement."""
    return np.arange(len(classes)) if classes.dtype.kind == "f" and (classes % 1).any() else classes


def named_estimator(name: str, kind: str, penalty: float | None = None) -> Any:
    """One of the `NAMED` linear estimators on standardised features; None for the default."""
    if checks.choice("estimator", name, NAMED) == "ridge" and penalty is None:
        return None
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC, LinearSVR

    from brainlesslab.analysis.estimators import RidgeDecoder

    strength = PENALTY if penalty is None else checks.real("penalty", penalty, 1e-12)
    if name == "ridge":
        return RidgeDecoder(strength)
    svm = LinearSVC if kind == "classes" else LinearSVR
    model = svm if name == "svm" else LogisticRegression
    return make_pipeline(StandardScaler(), model(C=1 / strength, max_iter=10_000))
