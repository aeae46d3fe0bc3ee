"""The pattern model as a scikit-learn estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import in_order, same_rows
from brainlesslab.analysis.data.dataset import (
    KINDS,
    MAX_CLASSES,
    Dataset,
    complete_column,
    refuse_angles,
)
from brainlesslab.analysis.decoding.estimators import KindPredictor
from brainlesslab.analysis.pattern.graph import Laplacian, spatial_graph, undirected
from brainlesslab.analysis.pattern.problem import LEAST_ROWS, Training, prepare
from brainlesslab.analysis.pattern.settings import checked_settings, checked_weights
from brainlesslab.analysis.pattern.targets import Evidence, tempered
from brainlesslab.analysis.pattern.tuning import Choice, inner_folds, tune
from brainlesslab.errors import BudgetError, DataError, SpecError, as_data_error, unknown_name

TOLERANCE = 1e-9  # of the final solve


class PatternModel(KindPredictor):
    """The forward model x = A C' z + noise, which classifies, decodes and encodes from one fit.

    z is the target, centred and whitened; C has orthonormal columns, so the patterns A carry all
    the scale. With the noise covariance Psi estimated once from a pilot fit, it minimises

        tr[(X - ZCA') inv(Psi) (X - ZCA')'] / 2n + sparse * sum_j |A_j| + smooth * tr(A'LA) / 2

    The method follows `pattern_model` in Bradley Buchsbaum's rMVPA.

    Args:
        rank: components, or "auto" to choose from 1 to `max_rank` by nested cross-validation.
        sparse: group lasso on each feature's row of A, as a share of the penalty that empties the
            model. A number, a list of candidates, or "auto".
        signed_smooth: pull between neighbours' rows, where 1 weighs as much as the data. A number,
            a list of candidates, or "auto".
        graph: (features, features) adjacency, dense or sparse; non-zero entries join neighbours.
            A DataFrame is matched to the features by name.
        noise: "diag_lowrank" (Psi = D + UU'), "diag" or "identity".
        noise_rank: columns of U, from 0 to 10, or "auto".
        scale: whether to divide features by their standard deviation first, so that their units
            do not matter.
        support_smooth: reserved, and refused unless None or 0.
        kind: "classes" or "continuous". By default fractions and matrices are continuous.
        cv: the inner folds, as a number, a splitter or (train, test) pairs; by default five, by
            `groups`.
        random_state: the seed for a `cv` that shuffles and has none. None is a run's `seed`, or 0.

    Attributes:
        patterns_: (features, rank), A in the features' own units, strongest component first.
        filters_: (features, rank), inv(Psi) A, which reads the components from a sample.
        loadings_: (target directions, rank), C.
        rank_, sparse_, signed_smooth_, noise_rank_: as chosen.
        n_selected_: features with a non-zero pattern; None without a penalty.
        temperature_: what `predict_proba` divides the log posteriors by; 1 if nothing was tuned.
        losses_: (penalties, ranks) inner losses of `penalties_`; None if nothing was tuned.

    Example:
        >>> model = PatternModel(sparse="auto").fit(X, labels, groups=runs)
        >>> model.predict_proba(new), model.patterns_
    """

    # Like a grouped splitter, it asks scikit-learn's metadata routing for the groups unprompted.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        rank: int | str = "auto",
        max_rank: int = 8,
        sparse: ArrayLike | None = None,
        signed_smooth: ArrayLike | None = None,
        graph: Any = None,
        noise: str = "diag_lowrank",
        *,
        noise_rank: int | str = "auto",
        scale: bool = True,
        support_smooth: ArrayLike | None = None,
        kind: str | None = None,
        cv: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.rank = rank
        self.max_rank = max_rank
        self.sparse = sparse
        self.signed_smooth = signed_smooth
        self.graph = graph
        self.noise = noise
        self.noise_rank = noise_rank
        self.scale = scale
        self.support_smooth = support_smooth
        self.kind = kind  # type: ignore[assignment]
        self.cv = cv
        self.random_state = random_state

    def adapt(self, dataset: Dataset) -> None:
        """Smoothing follows the dataset's graph, unless the model has its own."""
        super().adapt(dataset)
        if not checked_settings(vars(self)).smoothed:
            return
        if (graph := dataset.adjacency if self.graph is None else self.graph) is not None:
            self.graph = undirected(graph, dataset.feature_ids)
        elif dataset.coordinates is not None:
            self.graph = spatial_graph(dataset.coordinates)

    def narrow(self, features: IntArray) -> None:
        if self.graph is not None and checked_settings(vars(self)).smoothed:
            self.graph = self.graph[features][:, features]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Choose whatever is "auto" by inner cross-validation, and then fit every row.

        Args:
            X: (rows, features). pandas arguments are matched to one another by their index.
            y: (rows,) classes or values, or (rows, outputs) values.
            groups: (rows,) runs or sessions, which tuning keeps whole.
            sample_weight: (rows,): how many times each row counts.
        """
        settings = checked_settings(vars(self))
        X, y, groups, counts = same_rows(X=X, y=y, groups=groups, sample_weight=sample_weight)
        self._target_names = getattr(y, "columns", None)
        with as_data_error():
            x, labels = validate_data(self, X, y, multi_output=True, ensure_all_finite=False)
            counts = None if counts is None else np.asarray(counts)
            weights = checked_weights("sample_weight", counts, len(x))
            targets = self._fit_targets(labels, weights)
        groups = None if groups is None else complete_column("groups", groups, len(x))
        if settings.smoothed and self.graph is None:
            raise SpecError(
                "signed_smooth needs to know which features are neighbours. Pass graph=, or run "
                "the model on a Dataset that has coordinates or adjacency."
            )
        ids = getattr(X, "columns", x.shape[1])
        laplacian = Laplacian(undirected(self.graph, ids)) if settings.smoothed else None
        training = Training(x, targets, weights, self.kind_ == "classes", laplacian)
        problem = prepare(training, np.flatnonzero(weights), settings)
        if not problem.max_rank:
            message = "No feature is finite and varies, so the model predicts the training mean."
            warnings.warn(message, stacklevel=2)

        choice = Choice(settings.rank or 1, settings.penalties[0])
        # Two classes leave no choice of rank, but still need their temperature.
        open_rank = settings.rank is None and (training.categorical or problem.max_rank > 1)
        if open_rank or len(settings.penalties) > 1:
            folds = inner_folds(training, labels, groups, self.cv, settings.seed)
            choice = tune(training, folds, settings)
        self.rank_ = min(choice.rank, problem.max_rank)
        [solution] = problem.path(self.rank_, [choice.penalty], TOLERANCE)
        self._problem, self._solution = problem, problem.aligned(solution)

        patterns, self.loadings_ = self._solution
        self.patterns_, self.filters_ = np.zeros((2, x.shape[1], self.rank_))
        self.patterns_[problem.kept] = patterns * problem.scale[:, None]
        self.filters_[problem.kept] = problem.noise.solve(patterns) / problem.scale[:, None]
        self.sparse_, self.signed_smooth_ = choice.penalty
        self.temperature_ = choice.temperature
        self.penalties_, self.losses_ = settings.penalties, choice.losses
        self.noise_rank_ = problem.noise.shared.shape[1]
        self.n_selected_ = int(patterns.any(axis=1).sum()) if settings.penalised else None
        return self

    def _fit_targets(self, labels: Array, weights: FloatArray) -> FloatArray:
        """(rows, columns): one-hot classes, or the continuous targets."""
        refuse_angles(self.kind, "PatternModel")
        if self.kind is not None:
            self.kind_ = checks.choice("kind", self.kind, KINDS)
        else:
            named = type_of_target(labels, raise_unknown=True) in ("binary", "multiclass")
            self.kind_ = "classes" if named else "continuous"
        counted, self._target_shape = weights > 0, labels.shape[1:]
        if self.kind_ == "classes":
            labels = column_or_1d(labels, warn=True)
            check_classification_targets(labels)
            self.classes_ = np.unique(labels[counted])
        columns = len(self.classes_) if self.kind_ == "classes" else labels[0:1].size
        if columns > MAX_CLASSES:
            raise BudgetError(
                f"y has {columns:,} classes or columns, past the limit of {MAX_CLASSES:,}. If it "
                'measures something, pass kind="continuous"; otherwise reduce it first.'
            )
        if weights.sum() < LEAST_ROWS:
            raise DataError(
                f"there are {weights.sum():g} samples, but the model needs {LEAST_ROWS}. Weights "
                "count rows, so scale them to add up to the number of observations."
            )
        if (labels[counted] == labels[counted][0]).all():
            raise DataError("y has only one class or value, but the model needs at least two.")
        return self._target_matrix(labels)

    def _target_matrix(self, labels: Array) -> FloatArray:
        if self.kind_ == "classes":
            return np.asarray(labels.reshape(-1, 1) == self.classes_, dtype=float)
        return labels.astype(float).reshape(len(labels), -1)

    def _evidence(self, X: ArrayLike) -> Evidence:
        check_is_fitted(self)
        with as_data_error():
            x = validate_data(self, X, reset=False, ensure_all_finite=False)
        prepared = self._problem.prepared(x)
        if not np.isfinite(prepared).all():
            raise DataError("X has NaN or infinite values in features that the model uses.")
        return self._problem.evidence(prepared, self._solution)

    def _kind(self) -> str | None:
        return self.kind if self.kind is not None else getattr(self, "kind_", None)

    def is_regressor(self) -> bool:
        return self._kind() in ("continuous", "circular")

    def predict(self, X: ArrayLike) -> Array:
        """Each row's class, with the classes weighed equally, or its decoded targets.

        `predict_proba` takes the classes' frequencies as prior, so its largest entry can differ.
        """
        evidence, targets = self._evidence(X), self._problem.targets
        if self.kind_ == "classes":
            return np.asarray(self.classes_[targets.log_likelihoods(evidence).argmax(axis=0)])
        return targets.decoded(evidence).reshape(-1, *self._target_shape)

    @available_if(lambda self: not self.is_regressor())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """(rows, classes), in the order of `classes_`: the posteriors at `temperature_`."""
        evidence = self._evidence(X)
        return tempered(self._problem.targets.log_odds(evidence), self.temperature_).T

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, or R squared when continuous. pandas arguments are matched as in `fit`."""
        return super().score(X, self._as_fitted(y), sample_weight)

    def _as_fitted(self, y: ArrayLike) -> Any:
        check_is_fitted(self)
        names = self._target_names
        return y if names is None else in_order("y", y, names, axis=1, of="the fitted targets")

    def component_scores(self, X: ArrayLike) -> FloatArray:
        """(rows, rank): how much of each pattern a row holds, by generalised least squares."""
        filtered, precision, _ = self._evidence(X)
        return filtered @ np.linalg.pinv(precision, 1e-12, hermitian=True)

    def encode(self, y: ArrayLike) -> FloatArray:
        """(rows, features): the activity expected for each class or target in `y`."""
        labels, targets = np.atleast_1d(self._as_fitted(y)), self._problem.targets
        with as_data_error():
            matrix = self._target_matrix(labels)
        if self.kind_ == "classes" and not (known := matrix.any(axis=1)).all():
            raise DataError(
                unknown_name("class", labels.ravel()[~known].tolist()[0], self.classes_)
            )
        if matrix.shape[1] != len(targets.mean):
            raise DataError(f"y has shape {labels.shape}, but must be (rows, {len(targets.mean)}).")
        encoded = targets.whiten(matrix) @ self.loadings_ @ self.patterns_.T
        return np.asarray(encoded + self._problem.centre)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.no_validation = self._kind() is None  # then continuous targets are not refused
        return tags
