"""Our scikit-learn estimators."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import same_rows
from brainlesslab.analysis.data.columns import radians
from brainlesslab.analysis.data.dataset import KINDS, Dataset, complete_column
from brainlesslab.analysis.decoding.labels import as_angles, coded_labels
from brainlesslab.analysis.decoding.ridge import Ridge
from brainlesslab.analysis.decoding.tuning import Tuning
from brainlesslab.errors import DataError


class DatasetEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator for any kind of label, which the analyses set up from their dataset."""

    kind: str

    def adapt(self, dataset: Dataset) -> None:
        self.kind = dataset.kind

    def narrow(self, features: IntArray) -> None:
        """Prepare to be fitted to only some of that dataset's features."""


class KindPredictor(DatasetEstimator):
    """A classifier or a regressor, as its `kind` says."""

    def is_regressor(self) -> bool:
        return self.kind in ("continuous", "circular")

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, R squared or the error's mean cosine. pandas arguments are matched by index."""
        X, y, sample_weight = same_rows(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if self.kind == "circular":
            errors = as_angles(predicted) - radians(as_angles(np.asarray(y, dtype=float)))
            return float(np.average(np.cos(errors), weights=sample_weight))
        measure = r2_score if self.is_regressor() else accuracy_score
        return float(measure(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.is_regressor():
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        else:  # also while the kind is open: scikit-learn stratifies only a classifier's folds
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


class LinearDecoder(KindPredictor):
    """Linear scores of features that are standardised by the training rows."""

    def _validated(self, X: ArrayLike, y: ArrayLike) -> FloatArray:
        numeric = checks.choice("kind", self.kind, KINDS) != "classes"
        x, values = validate_data(self, X, y, multi_output=numeric, y_numeric=numeric)
        self._gives_vectors = self.kind == "circular" and values.shape[1:] == (2,)
        values = as_angles(values) if self.kind == "circular" else values
        self._labels = coded_labels(values, self.kind)
        if self._labels.classes is not None:
            check_classification_targets(values)
            self.classes_ = self._labels.classes
            if len(self.classes_) < 2:
                raise DataError("the labels have only one class, but decoding needs at least two.")
        return np.asarray(x)

    def _keep(self, ridge: Ridge, weights: FloatArray, offset: FloatArray) -> Self:
        self.centre_, self.scale_, self._offset = ridge.centre, ridge.scale, offset
        self.coef_ = weights / self.scale_
        self.intercept_ = offset - self.coef_ @ self.centre_
        return self

    def _scores(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False)
        return np.asarray((x - self.centre_) @ self.coef_.T + self._offset)

    @available_if(lambda self: self.kind == "classes")  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> FloatArray:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        answers = self._labels.answers(scores.T)
        return answers.T if self._gives_vectors else self._labels.decoded(answers)


class TunedDecoder(LinearDecoder):
    """The default decoder, as a scikit-learn estimator.

    Ridge on standardised features, with the penalty that does best when each training group is left
    out. Classes are weighed equally, and read out by the shrunken discriminant that the ridge implies.

    Parameters
    ----------
    kind : {"classes", "continuous", "circular"}
        Angles are radians, or rows of a cosine and a sine, and are predicted in the same form.

    Attributes
    ----------
    penalty_ : float
    coef_ : ndarray, shape (outputs, features)
        In the features' own units. Two classes have one output, which is positive for the second.
    intercept_ : ndarray, shape (outputs,)
    centre_, scale_ : ndarray, shape (features,)

    Examples
    --------
    >>> TunedDecoder().fit(features, labels, groups=runs).predict(new_features)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, kind: str = "classes") -> None:
        self.kind = kind

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups`, (rows,), are left out whole in tuning. Without two of them, single rows are.

        pandas arguments are matched by index.
        """
        X, y, groups = same_rows(X=X, y=y, groups=groups)
        x = self._validated(X, y)
        names = None if groups is None else complete_column("groups", groups, len(x))
        names = None if names is None or (names == names[0]).all() else names
        labels, ridge = self._labels, Ridge(x, np.arange(len(x)))
        tuning = Tuning(labels, ridge.fit_loadings, ridge.eigenvalues, names)
        readout = tuning.readout(labels.coded[None])
        self.penalty_ = readout.penalty.item()
        [weights] = readout.mixed(ridge.weights(labels.targets(labels.coded), self.penalty_)[None])
        return self._keep(ridge, weights, readout.offset.ravel())


class RidgeDecoder(LinearDecoder):
    """Plain ridge: what `StandardScaler` and then `RidgeClassifier` or `Ridge` predict.

    Parameters
    ----------
    penalty : float
    kind : {"classes", "continuous", "circular"}
        Angles are radians, or rows of a cosine and a sine, and are predicted in the same form.

    Attributes
    ----------
    coef_, intercept_, centre_, scale_
        As in `TunedDecoder`.
    """

    def __init__(self, penalty: float = 1.0, kind: str = "classes") -> None:
        self.penalty = penalty
        self.kind = kind

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """pandas arguments are matched by index."""
        X, y = same_rows(X=X, y=y)
        penalty, x = checks.real("penalty", self.penalty, 0), self._validated(X, y)
        ridge = Ridge(x, np.arange(len(x)), only_penalty=penalty)
        targets = self._labels.targets(self._labels.coded)
        return self._keep(ridge, ridge.weights(targets, penalty), targets.mean(axis=1))
