"""Reading the weights and scores of a fitted linear estimator, whatever its kind."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, NuSVC

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.decoding.estimators import LinearDecoder
from brainlesslab.analysis.decoding.ridge import COLUMNS
from brainlesslab.errors import DataError, SpecError

SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
PROBES = 16


def is_fitted(estimator: Any) -> bool:
    """scikit-learn's own check will not do: it passes a Gaussian process that has only its prior."""
    return hasattr(_steps(estimator)[-1], "n_features_in_")


class LinearReadout:
    """A fitted estimator or pipeline, refused unless its scores are linear in the features.

    Attributes:
        outputs: a name for each score of a classifier.
    """

    def __init__(self, estimator: Any, features: FloatArray) -> None:
        self._count = features.shape[1]
        if getattr(estimator, "n_features_in_", self._count) != self._count:
            raise DataError(
                f"the estimator was fitted to {estimator.n_features_in_:,} features, but the dataset "
                f"has {self._count:,}. Pass refit=True, or the dataset it was fitted to."
            )
        *self._steps, self._model = _steps(estimator)
        self._x, self._kept = features, np.arange(self._count)
        # Leading scalers and selectors keep features apart, so weights are read behind them.
        while self._steps and (
            isinstance(self._steps[0], SCALERS) or hasattr(self._steps[0], "get_support")
        ):
            step = self._steps.pop(0)
            self._x = step.transform(self._x)
            self._kept = self._kept if isinstance(step, SCALERS) else self._kept[step.get_support()]
        self._direct = not self._steps and hasattr(self._model, "coef_")
        if not self._direct and not _is_linear(self._scores, self._x):
            name = " + ".join(type(each).__name__ for each in (*self._steps, self._model))
            raise SpecError(
                f"{name} is not linear in the features, so it has no weight for each. Use a linear "
                "estimator, or noise_perturbation, which works with any."
            )
        self.outputs = _outputs(self._model)

    def _scores(self, x: FloatArray) -> FloatArray:
        model = self._model
        for step in self._steps:
            x = step.transform(x)
        if hasattr(model, "coef_"):
            scores = x @ _coefficients(model)
        elif isinstance(model, GaussianProcessClassifier):  # its latent mean
            parts = getattr(model.base_estimator_, "estimators_", [model.base_estimator_])
            latent = [gp.kernel_(x, gp.X_train_) @ (gp.y_train_ - gp.pi_) for gp in parts]
            scores = np.column_stack(latent)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(x)
        else:
            scores = np.full(len(x), np.nan) if hasattr(model, "classes_") else model.predict(x)
        return np.asarray(scores, dtype=float).reshape(len(x), -1)

    def scores(self) -> FloatArray:
        """(rows, outputs), up to a constant."""
        return self._scores(self._x)

    def weights(self) -> FloatArray:
        """(features, outputs), on the scaled features if the estimator scales them."""
        if not self._direct:
            found = _slopes(self._scores, self._x)
        elif isinstance(self._model, LinearDecoder):
            found = _coefficients(self._model) * self._model.scale_[:, None]
        else:
            found = _coefficients(self._model)
        weights = np.zeros((self._count, found.shape[1]))
        weights[self._kept] = found
        return weights


def _steps(estimator: Any) -> list[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in _steps(step)]


def _coefficients(model: Any) -> FloatArray:
    coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    return np.atleast_2d(np.asarray(coefficients, dtype=float)).T


def _outputs(model: Any) -> tuple[str, ...]:
    names = [str(name) for name in getattr(model, "classes_", ())]
    if len(names) == 2:
        return (names[1],)
    if isinstance(model, SVC | NuSVC):
        return tuple(f"{a} against {b}" for a, b in combinations(names, 2))
    return () if getattr(model, "multi_class", "") == "one_vs_one" else tuple(names)


def _is_linear(scores: Callable[[FloatArray], FloatArray], x: FloatArray) -> bool:
    """Whether mixing rows, and overshooting them, mixes their scores alike."""
    rng = np.random.default_rng(0)
    a, b = x[rng.integers(len(x), size=(2, PROBES))]
    share = rng.uniform(-1, 2, (PROBES, 1))
    at_a, at_b = scores(a), scores(b)
    error = scores(share * a + (1 - share) * b) - (share * at_a + (1 - share) * at_b)
    return bool(np.abs(error).max() <= 1e-6 * np.abs(at_a - at_b).max())


def _slopes(scores: Callable[[FloatArray], FloatArray], x: FloatArray) -> FloatArray:
    """The change in each score per unit of each feature."""
    centre, spread = x.mean(axis=0), np.ptp(x, axis=0)
    steps = np.where(spread > 0, spread, 1)
    base, slopes = scores(centre[None]), []
    for start in range(0, len(steps), COLUMNS):
        step = steps[start : start + COLUMNS, None]
        moved = centre + step * np.eye(len(step), len(steps), start)
        slopes.append((scores(moved) - base) / step)
    return np.concatenate(slopes)
