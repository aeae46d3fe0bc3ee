"""Fitting any scikit-learn estimator to some rows of a dataset, the same way in every analysis."""

import copy
from collections.abc import Iterator
from typing import Any

import attrs
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.dataset import Dataset
from brainlesslab.analysis.estimators import OfKind
from brainlesslab.analysis.folds import wholes
from brainlesslab.errors import BrainlessError, DataError, SpecError


@attrs.frozen(eq=False)
class Fitter:
    """An unfitted estimator, set up for a dataset."""

    estimator: Any
    takes: dict[str, str]  # the arguments of its `fit` that we can supply, and what each needs

    @classmethod
    def of(cls, estimator: Any, dataset: Dataset, seed: int) -> "Fitter":
        """A copy of `estimator`, adapted to `dataset` and given `seed` wherever it lacks one."""
        methods = ("fit", "predict", "get_params")
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in methods):
            raise checks.refusal(
                "estimator", estimator, "a scikit-learn estimator, such as LinearSVC()"
            )
        fresh = clone(estimator)
        parameters = fresh.get_params()
        for part in (fresh, *parameters.values()):
            if isinstance(part, OfKind):
                part.adapt(dataset)
        unseeded = [k for k in parameters if k.endswith("random_state") and parameters[k] is None]
        fresh.set_params(**dict.fromkeys(unseeded, checks.whole("seed", seed) % 2**32))
        classes = dataset.kind == "classes"
        if not (is_classifier if classes else is_regressor)(fresh):
            needed = "classifier" if classes else "regressor"
            raise SpecError(
                f"the labels are {dataset.kind}, but the {type(estimator).__name__} is not a "
                f"{needed}. Pass a {needed}, or change the dataset's kind."
            )
        return cls(fresh, dict(_arguments(fresh)))

    def _unfitted(self) -> Any:
        # Fitting ours changes none of their parameters, so a shallow copy will do.
        return (copy.copy if isinstance(self.estimator, OfKind) else clone)(self.estimator)

    def on(self, features: IntArray) -> "Fitter":
        """The same estimator for some of the features."""
        estimator = self._unfitted()
        if isinstance(last := final_step(estimator), OfKind):
            last.narrow(features)
        return Fitter(estimator, self.takes)

    def fit(
        self, dataset: Dataset, rows: IntArray, labels: Array, weights: FloatArray | None = None
    ) -> Any:
        """A copy fitted to `rows` of the dataset's features, and of `labels` and `weights`."""
        options = {
            argument: values
            for argument, need in self.takes.items()
            if (values := _supplied(need, dataset, rows, weights)) is not None
        }
        estimator = self._unfitted()
        try:
            estimator.fit(dataset.features[rows], labels[rows], **options)
        except BrainlessError:
            raise
        except ValueError as error:
            raise DataError(f"{type(estimator).__name__} could not be fitted: {error}") from error
        return estimator


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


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
        yield f"{prefix}groups", "wholes"


def _supplied(
    need: str, dataset: Dataset, rows: IntArray, weights: FloatArray | None
) -> Array | None:
    if need == "wholes":
        return wholes(dataset, rows)
    values = {"groups": dataset.groups, "episodes": dataset.episodes, "weights": weights}[need]
    if values is None or (need == "groups" and (values[rows] == values[rows[0]]).all()):
        return None
    return values[rows]
