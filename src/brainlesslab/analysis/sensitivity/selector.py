"""scikit-learn's feature selectors, fed by any sensitivity."""

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFE, SelectKBest, SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from brainlesslab import checks
from brainlesslab._core.types import Array, BoolArray, IntArray
from brainlesslab.analysis.data.alignment import same_rows
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.decoding.estimators import DatasetEstimator
from brainlesslab.analysis.decoding.labels import as_angles
from brainlesslab.analysis.sensitivity.maps import anova_f
from brainlesslab.analysis.sensitivity.result import Sensitivity, map_in_fold
from brainlesslab.errors import SpecError


class FeatureSelector(SelectorMixin, DatasetEstimator):  # type: ignore[misc]
    """The first step of `select_features`, which describes the parameters."""

    __metadata_request__fit: ClassVar = {"groups": True, "episodes": True}

    def __init__(
        self,
        sensitivity: Sensitivity = anova_f,
        k: int | None = None,
        fraction: float | None = None,
        step: float | None = None,
        kind: str = "classes",
    ) -> None:
        self.sensitivity = sensitivity
        self.k = k
        self.fraction = fraction
        self.step = step
        self.kind = kind

    def check(self) -> None:
        if (self.k is None) == (self.fraction is None):
            raise SpecError(
                "give either k, the number of features to keep, or fraction, their share."
            )
        if self.k is not None:
            checks.whole("k", self.k, 1)
        elif not checks.real("fraction", self.fraction, 0, 1):
            raise checks.refusal("fraction", self.fraction, "above 0")
        if self.step is not None and not 0 < checks.real("step", self.step) < 1:
            checks.whole("step", self.step, 1)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
    ) -> Self:
        """`groups` and `episodes` serve a sensitivity that makes folds of its own."""
        self.check()
        X, y, groups, episodes = same_rows(X=X, y=y, groups=groups, episodes=episodes)
        y = as_angles(np.asarray(y)) if self.kind == "circular" else y
        training = Dataset(validate_data(self, X), y, groups, episodes=episodes, kind=self.kind)
        count = training.features.shape[1]
        keep = self.k or max(1, round(count * (self.fraction or 0)))
        checks.whole("k", keep, 1, count)

        def merit(places: Array, _: Array) -> IntArray:
            """Ranks, which survive scikit-learn's squaring when scores are negative or infinite."""
            chosen = training if places.shape[1] == count else training.columns(places[0])
            order = map_in_fold(self.sensitivity, chosen).ranking
            return np.argsort(order[::-1]) + 1

        # The selectors are given the features' positions, not their values, so that each map is
        # computed on a whole Dataset and no data is copied for them.
        places, unused = np.tile(np.arange(count), (2, 1)), np.arange(2)
        if self.step is None or keep == count:
            selector = SelectKBest(merit, k=keep)
        else:
            selector = RFE(_Ranker(merit), n_features_to_select=keep, step=self.step)
        self.support_: BoolArray = selector.fit(places, unused).get_support()
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_


class _Ranker(BaseEstimator):  # type: ignore[misc]
    """A scoring function in the form that `RFE` asks for."""

    def __init__(self, merit: Callable[[Array, Array], IntArray]) -> None:
        self.merit = merit

    def fit(self, X: Array, y: Array) -> Self:
        self.feature_importances_ = self.merit(X, y)
        return self
