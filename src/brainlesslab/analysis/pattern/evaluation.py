"""Cross-validating one estimator on one set of features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from sklearn import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.estimators import RidgeDecoder
from brainlesslab.analysis.folds import Fold
from brainlesslab.analysis.pattern.design import Design
from brainlesslab.analysis.pattern.graph import spatial_graph, undirected
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.pattern.model import PatternModel
from brainlesslab.analysis.pattern.settings import checked_settings
from brainlesslab.errors import SpecError


class Tested(NamedTuple):
    """One fold's fit, and what it made of the test rows."""

    fit: Any
    prediction: Array
    scores: FloatArray | None


class Outcome(NamedTuple):
    """What one set of features gave."""

    metrics: dict[str, float]
    ledger: Ledger | None = None
    fold_ledger: Ledger | None = None
    fits: Sequence[Any] | None = None
    refit: Any = None


@attrs.frozen(eq=False)
class Evaluation:
    """An estimator, ready to fit on the features `x` and to be tested on `tested_x`."""

    design: Design
    estimator: Any
    x: FloatArray
    tested_x: FloatArray

    @classmethod
    def of(cls, model: Any, design: Design) -> "Evaluation":
        """On all features, with our own estimators told the dataset's kind and graph."""
        if isinstance(model, type) or not (model is None or hasattr(model, "get_params")):
            raise checks.refusal("model", model, "an estimator, such as PatternModel()")
        dataset = design.dataset
        estimator = RidgeDecoder() if model is None else clone(model)
        for part in (estimator, *estimator.get_params().values()):
            if isinstance(part, PatternModel) and part.kind not in (None, dataset.kind):
                raise SpecError(
                    f"the model's kind is {part.kind}, but the dataset's is {dataset.kind}."
                )
            if isinstance(part, PatternModel | RidgeDecoder):
                part.kind = dataset.kind
        last = final_step(estimator)
        if isinstance(last, PatternModel) and checked_settings(vars(last)).smoothed:
            graph = dataset.adjacency if last.graph is None else last.graph
            if graph is not None:
                last.graph = undirected(graph, len(dataset.feature_ids))
            elif dataset.coordinates is not None:
                last.graph = spatial_graph(dataset.coordinates)
        if design.weights is not None and not has_fit_parameter(last, "sample_weight"):
            raise SpecError(f"{type(last).__name__} takes no observation weights. Leave them out.")
        return cls(design, estimator, dataset.features, design.tested.features)

    def on(self, features: IntArray) -> "Evaluation":
        """On some of the features, and the graph among them."""
        estimator = clone(self.estimator)
        last = final_step(estimator)
        if isinstance(last, PatternModel) and checked_settings(vars(last)).smoothed:
            last.graph = None if last.graph is None else last.graph[features][:, features]
        x = self.x.take(features, axis=1)
        tested_x = x if self.tested_x is self.x else self.tested_x.take(features, axis=1)
        return Evaluation(self.design, estimator, x, tested_x)

    def fit(self, train: IntArray) -> Any:
        design, estimator = self.design, clone(self.estimator)
        offered = {
            "groups": design.blocks(train),
            "sample_weight": None if design.weights is None else design.weights[train],
        }
        piped = isinstance(estimator, Pipeline)
        options = {
            f"{name}__{key}" if piped else key: value
            for name, step in (estimator.steps if piped else [("", estimator)])
            for key, value in offered.items()
            if value is not None and has_fit_parameter(step, key)
        }
        return estimator.fit(self.x[train], design.dataset.labels[train], **options)

    def refit(self) -> Any:
        weights = self.design.weights
        return self.fit(np.arange(len(self.x)) if weights is None else np.flatnonzero(weights))

    def test(self, fold: Fold) -> Tested:
        fit, x, classes = self.fit(fold[0]), self.tested_x[fold[1]], self.design.classes
        prediction = np.asarray(fit.predict(x))
        if classes is None:
            shape = (len(x), *self.design.dataset.labels.shape[1:])
            return Tested(fit, prediction.reshape(shape), None)
        if not hasattr(fit, "classes_"):
            raise SpecError(f"{type(fit).__name__} is no classifier, but the labels are classes.")
        if hasattr(fit, "predict_proba"):
            known, absent = fit.predict_proba(x), 0.0
        elif hasattr(fit, "decision_function"):
            known, absent = per_class(fit.decision_function(x).reshape(len(x), -1)), -np.inf
        else:
            known, absent = prediction[:, None] == fit.classes_, 0.0
        scores = np.full((len(x), len(classes)), absent)
        scores[:, np.searchsorted(classes, fit.classes_)] = known
        return Tested(fit, prediction.astype(classes.dtype), scores)

    def outcome(self, tested: Sequence[Tested]) -> Outcome:
        """The ledgers and metrics of all the folds."""
        fits, predictions, scores = zip(*tested, strict=True)
        joined = None if scores[0] is None else np.concatenate(scores)
        probabilistic = hasattr(fits[0], "predict_proba")
        outcome = scored(self.design.ledger(np.concatenate(predictions), joined, probabilistic))
        models = [final_step(fit) for fit in fits]
        if isinstance(models[0], PatternModel):
            outcome.metrics["rank_mean"] = float(np.mean([model.rank_ for model in models]))
            if models[0].n_selected_ is not None:
                outcome.metrics["n_selected"] = float(np.mean([m.n_selected_ for m in models]))
        return outcome._replace(fits=fits)


def scored(fold_ledger: Ledger) -> Outcome:
    ledger = fold_ledger.pooled()
    return Outcome(ledger.metrics(), ledger, fold_ledger)


def per_class(decisions: FloatArray) -> FloatArray:
    """(rows, classes) from (rows, outputs): two classes share one output, the second's."""
    return np.hstack([-decisions, decisions]) if decisions.shape[1] == 1 else decisions


def final_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
