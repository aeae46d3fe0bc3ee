"""Our scikit-learn estimators, and how any estimator is set up for a dataset and fitted."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import KINDS, Dataset
from brainlesslab.analysis.decoding.folds import inseparable
from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.decoding.ridge import Ridge
from brainlesslab.errors import DataError, SpecError, as_data_error


class DatasetEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator for either kind of label, which the analyses set up from their dataset."""

    kind: str

    def adapt(self, dataset: Dataset) -> None:
        self.kind = dataset.kind

    def narrow(self, features: IntArray) -> None:
        """Prepare to be fitted to only some of that dataset's features."""


class KindPredictor(DatasetEstimator):
    """A classifier or a regressor, as its `kind` says."""

    def is_regressor(self) -> bool:
        return self.kind == "continuous"

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, or R squared when continuous."""
        predicted = self.predict(X)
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


class RidgeDecoder(KindPredictor):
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
        x, values = validate_data(self, X, y, multi_output=continuous, y_numeric=continuous)
        self._labels = labels = coded_labels(values, self.kind)
        if labels.classes is not None:
            check_classification_targets(values)
            self.classes_ = labels.classes
            if len(self.classes_) < 2:
                raise DataError("the labels have only one class, but decoding needs at least two.")
        ridge = Ridge(x, np.arange(len(x)), only_penalty=penalty)
        targets = labels.targets(labels.coded)
        self.centre_, self.scale_, self._mean = ridge.centre, ridge.scale, targets.mean(axis=1)
        self.coef_ = ridge.weights(targets, penalty) / self.scale_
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
        return self._labels.decoded(self._labels.answers(scores.T))


def set_up(estimator: Any, dataset: Dataset, seed: int) -> Any:
    """An unfitted copy of `estimator`, adapted to `dataset` and given `seed` wherever it lacks one."""
    estimator = RidgeDecoder() if estimator is None else estimator
    methods = ("fit", "predict", "get_params")
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in methods):
        raise checks.refusal(
            "estimator", estimator, "a scikit-learn estimator, such as LinearSVC()"
        )
    fresh, seed = clone(estimator), checks.whole("seed", seed) % 2**32
    for name, part in [("", fresh), *fresh.get_params().items()]:
        if isinstance(part, DatasetEstimator):
            part.adapt(dataset)
        elif name.endswith("random_state") and part is None:
            fresh.set_params(**{name: seed})
        elif name.endswith("decision_function_shape"):  # a score per class, not per pair
            fresh.set_params(**{name: "ovr"})
    needed = "classifier" if dataset.kind == "classes" else "regressor"
    if not (is_classifier if needed == "classifier" else is_regressor)(fresh):
        raise SpecError(
            f"the labels are {dataset.kind}, but the {type(estimator).__name__} is not a "
            f"{needed}. Pass a {needed}, or change the dataset's kind."
        )
    return fresh


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _unfitted(estimator: Any) -> Any:
    """Fitting ours changes none of their parameters, so that a large graph need not be copied."""
    return (copy.copy if isinstance(estimator, DatasetEstimator) else clone)(estimator)


def narrowed(estimator: Any, features: IntArray) -> Any:
    estimator = _unfitted(estimator)
    if isinstance(last := final_step(estimator), DatasetEstimator):
        last.narrow(features)
    return estimator


def fitted(
    estimator: Any, dataset: Dataset, rows: IntArray, y: Array, weights: FloatArray | None
) -> Any:
    """A copy fitted to `rows` of the dataset's features, and of `y` and `weights`."""
    known = {"groups": dataset.groups, "episodes": dataset.episodes, "weights": weights}
    given = {name: None if values is None else values[rows] for name, values in known.items()}
    given["inseparable"] = inseparable(dataset, rows)
    if given["groups"] is not None and (given["groups"] == given["groups"][0]).all():
        given["groups"] = None
    options = {name: given[need] for name, need in _arguments(estimator) if given[need] is not None}
    estimator = _unfitted(estimator)
    with as_data_error(f"{type(estimator).__name__} could not be fitted: "):
        estimator.fit(dataset.features[rows], y[rows], **options)
    return estimator


def _arguments(estimator: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """An estimator that makes inner folds from `groups` alone is given whatever must stay whole."""
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from _arguments(step, f"{prefix}{name}__")
        return
    if has_fit_parameter(estimator, "sample_weight"):
        yield f"{prefix}sample_weight", "weights"
    is_search = hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    if has_fit_parameter(estimator, "episodes"):
        yield from [(f"{prefix}groups", "groups"), (f"{prefix}episodes", "episodes")]
    elif has_fit_parameter(estimator, "groups") or (is_search and hasattr(estimator.cv, "split")):
        yield f"{prefix}groups", "inseparable"
