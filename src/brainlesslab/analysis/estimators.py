"""The default decoder as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.dataset import KINDS, Dataset
from brainlesslab.analysis.ridge import FixedRidge, class_targets, winners
from brainlesslab.errors import DataError


class OfKind(BaseEstimator):  # type: ignore[misc]
    """An estimator for either kind of label, which the analyses set up from their dataset."""

    kind: str

    def adapt(self, dataset: Dataset) -> None:
        self.kind = dataset.kind

    def narrow(self, features: IntArray) -> None:
        """Prepare to be fitted to only some of that dataset's features."""


class RidgeDecoder(OfKind):
    """Ridge on features standardised by the training rows: the default decoder.

    It predicts what scikit-learn's `StandardScaler` followed by `RidgeClassifier` or `Ridge` does.

    Attributes:
        coef_: (outputs, features), in the features' own units. Two classes have one output, which
            is positive for the second.
        intercept_: (outputs,)
        centre_, scale_: (features,)
    """

    def __init__(self, penalty: float = 1.0, kind: str = "classes") -> None:
        self.penalty = penalty
        self.kind = kind

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        penalty = checks.real("penalty", self.penalty, 0)
        continuous = checks.choice("kind", self.kind, KINDS) == "continuous"
        x, labels = validate_data(self, X, y, multi_output=continuous, y_numeric=continuous)
        if continuous:
            targets, self._label_shape = labels.reshape(len(x), -1).astype(float), labels.shape[1:]
        else:
            check_classification_targets(labels)
            self.classes_, label = np.unique(labels, return_inverse=True)
            if len(self.classes_) < 2:
                raise DataError("the labels have only one class, but decoding needs at least two.")
            targets = class_targets(label, len(self.classes_))
        ridge = FixedRidge(x, np.arange(len(x)), np.arange(0), penalty)
        self.centre_, self.scale_, self._mean = ridge.centre, ridge.scale, targets.mean(axis=0)
        self.coef_ = ridge.weights(targets).T / self.scale_
        self.intercept_ = self._mean - self.coef_ @ self.centre_
        return self

    def _scores(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False)
        return np.asarray((x - self.centre_) @ self.coef_.T + self._mean)

    @available_if(lambda self: self.kind == "classes")  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> FloatArray:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        if self.kind == "continuous":
            return scores.reshape(len(scores), *self._label_shape)
        return np.asarray(self.classes_[winners(scores)])

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Accuracy, or R squared when continuous."""
        return float(
            (r2_score if self.kind == "continuous" else accuracy_score)(y, self.predict(X))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.kind == "continuous":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
