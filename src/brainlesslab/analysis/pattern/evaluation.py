"""Cross-validating one estimator on one set of features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from sklearn.utils.validation import has_fit_parameter

from brainlesslab.analysis.arrays import Array, FloatArray, IntArray
from brainlesslab.analysis.estimators import RidgeDecoder
from brainlesslab.analysis.fitting import Fitter, final_step
from brainlesslab.analysis.folds import Fold
from brainlesslab.analysis.pattern.design import Design
from brainlesslab.analysis.pattern.ledger import Ledger
from brainlesslab.analysis.pattern.model import PatternModel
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
    """An unfitted estimator, set up for a design."""

    design: Design
    fitter: Fitter

    @classmethod
    def of(cls, model: Any, design: Design, seed: int) -> "Evaluation":
        fitter = Fitter.of(RidgeDecoder() if model is None else model, design.dataset, seed)
        estimator, last = fitter.estimator, final_step(fitter.estimator)
        shapes = [k for k in estimator.get_params() if k.endswith("decision_function_shape")]
        estimator.set_params(**dict.fromkeys(shapes, "ovr"))  # a score per class, not per pair
        if design.weights is not None and not has_fit_parameter(last, "sample_weight"):
            raise SpecError(f"{type(last).__name__} takes no observation weights. Leave them out.")
        return cls(design, fitter)

    def on(self, features: IntArray) -> "Evaluation":
        """On some of the features, and the graph among them."""
        return Evaluation(self.design.on(features), self.fitter.on(features))

    def fit(self, train: IntArray) -> Any:
        return self.fitter.fit(self.design.dataset, train, self.design.labels, self.design.weights)

    def refit(self) -> Any:
        weights, rows = self.design.weights, len(self.design.dataset)
        return self.fit(np.arange(rows) if weights is None else np.flatnonzero(weights))

    def test(self, fold: Fold) -> Tested:
        design = self.design
        fit, x = self.fit(fold[0]), design.tested.features[fold[1]]
        if design.classes is None:
            return Tested(fit, fit.predict(x).reshape(len(x), *design.labels.shape[1:]), None)
        known, absent = None, 0.0
        if hasattr(fit, "predict_proba"):
            known = fit.predict_proba(x)
        elif hasattr(fit, "decision_function"):
            known, absent = per_class(fit.decision_function(x).reshape(len(x), -1)), -np.inf
        if known is not None and isinstance(fit, PatternModel):
            chosen = fit.classes_[known.argmax(axis=1)]
        else:
            chosen = fit.predict(x)  # which need not be the best score, as in one-versus-one votes
        scores = np.full((len(x), len(design.classes)), absent)
        columns = np.searchsorted(design.names, fit.classes_)
        scores[:, columns] = chosen[:, None] == fit.classes_ if known is None else known
        return Tested(fit, design.classes[np.searchsorted(design.names, chosen)], scores)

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
