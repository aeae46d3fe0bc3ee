"""A model with its folds: the part of a run that every set of features shares."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import has_fit_parameter

from brainlesslab import checks
from brainlesslab._core.types import Array, Fold, IntArray
from brainlesslab.analysis.data.alignment import in_order
from brainlesslab.analysis.data.dataset import Dataset, labelled, refuse_angles
from brainlesslab.analysis.decoding.cross_validation import Validation
from brainlesslab.analysis.decoding.decoders import EstimatorDecoder
from brainlesslab.analysis.decoding.fitting import final_step
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.ledger import Ledger
from brainlesslab.analysis.decoding.metrics import METRICS, Predictions
from brainlesslab.analysis.pattern.model import PatternModel
from brainlesslab.analysis.pattern.settings import checked_weights
from brainlesslab.errors import DataError, SpecError, listed


class Outcome(NamedTuple):
    """What one set of features gave. Beside the metrics, only what was asked for is kept."""

    metrics: dict[str, float]
    ledger: Ledger | None = None
    fold_ledger: Ledger | None = None
    fits: Sequence[Any] | None = None
    refit: Any = None


class Wanted(NamedTuple):
    predictions: bool
    fits: bool
    refit: bool


@attrs.frozen(eq=False)
class Design:
    """No fold trains on a row of weight 0. A test set's rows follow the `own_rows` of the dataset."""

    decoder: EstimatorDecoder
    folds: list[Fold]
    own_rows: int
    wanted: Wanted

    def on(self, features: IntArray) -> "Design":
        return attrs.evolve(self, decoder=self.decoder.on(features))

    @property
    def chance(self) -> float | None:
        labels, rows = self.decoder.labels, np.unique(np.concatenate([t for _, t in self.folds]))
        tested = Predictions(labels, labels.coded[:, rows], labels.coded[:, rows])
        return None if labels.classes is None else METRICS["classes"]["accuracy"].chance(tested)

    def unseen(self) -> Array:
        """The classes that a fold's training rows lack, once for each of its tested rows of them."""
        y = self.decoder.dataset.labels
        return np.concatenate([y[test][~np.isin(y[test], y[train])] for train, test in self.folds])

    def outcome(self, validation: Validation) -> Outcome:
        fits, weights = validation.fits, self.decoder.weights
        ledger, models, prior = validation.ledger, [final_step(fit) for fit in fits], 1.0
        if isinstance(models[0], PatternModel) and ledger.classes is not None:
            # Its probabilities hold the classes' tempered frequencies, and its predictions do not.
            temperatures = np.array([model.temperature_ for model in models])[ledger.fold]
            shares = ledger.coded.baseline
            prior = np.where(shares > 0, shares, 1) ** (1 / temperatures)
        ledgers = self._ledgers(ledger, hasattr(fits[0], "predict_proba"), prior)
        metrics = ledgers[0].metrics()
        if isinstance(models[0], PatternModel):
            metrics["rank_mean"] = float(np.mean([model.rank_ for model in models]))
            if models[0].n_selected_ is not None:
                metrics["n_selected"] = float(np.mean([model.n_selected_ for model in models]))
        rows = np.arange(self.own_rows) if weights is None else np.flatnonzero(weights)
        pooled, by_fold = ledgers if self.wanted.predictions or self.wanted.fits else (None, None)
        return Outcome(
            metrics,
            pooled,
            by_fold,
            fits if self.wanted.fits else None,
            self.decoder.fit(rows) if self.wanted.refit else None,
        )

    def outcomes(self, variants: Ledger) -> Iterator[Outcome]:
        ledgers = self._ledgers(variants, probabilistic=False)
        metrics = ledgers[0].metrics()
        for k, values in enumerate(zip(*metrics.values(), strict=True)):
            own: Any = [ledger.variant(k) for ledger in ledgers if self.wanted.predictions]
            yield Outcome(dict(zip(metrics, values, strict=True)), *own)

    def _ledgers(
        self, by_fold: Ledger, probabilistic: bool, prior: Any = 1.0
    ) -> tuple[Ledger, Ledger]:
        rows = np.where(by_fold.row < self.own_rows, by_fold.row, by_fold.row - self.own_rows)
        by_fold = attrs.evolve(by_fold, row=rows, probabilistic=probabilistic)
        return by_fold.pooled(prior), by_fold


def make_design(
    model: Any,
    dataset: Dataset,
    cv: Any,
    test: Dataset | None,
    weights: ArrayLike | None,
    seed: int,
    wanted: Wanted,
) -> Design:
    if test is None:
        joined, pairs = dataset, folds(dataset, cv, seed, every_class=False)
    else:
        joined = _with_test_set(dataset, cv, test)
        pairs = [(np.arange(len(dataset)), np.arange(len(dataset), len(joined)))]
    refuse_angles(dataset.kind, "a global, regional or searchlight run")
    counts = None
    if weights is not None:
        given = dataset.variable(weights) if isinstance(weights, str) else weights
        counts = checked_weights(
            "weights", in_order("weights", given, dataset.row_names), len(dataset)
        )
        pairs = [(train[counts[train] > 0], held) for train, held in pairs]
        if not all(len(train) for train, _ in pairs):
            raise DataError("weights is zero for every training row of a fold. Weigh more rows.")
    decoder = EstimatorDecoder.of(joined, model, seed, weights=counts, detailed=True)
    last = final_step(decoder.estimator)
    if counts is not None and not has_fit_parameter(last, "sample_weight"):
        raise SpecError(f"{type(last).__name__} takes no observation weights. Leave them out.")
    design = Design(decoder, pairs, len(dataset), wanted)
    if dataset.kind == "classes" and len(unseen := design.unseen()):
        warnings.warn(
            f"{len(unseen):,} tested rows count as errors, because their training rows lack their "
            f"class: {listed(np.unique(unseen))}.",
            stacklevel=3,
        )
    return design


def _with_test_set(dataset: Dataset, cv: Any, test: Dataset) -> Dataset:
    """Groups and episodes are read only in training, so the test set needs none."""
    labelled(dataset)
    checks.instance("test", test, Dataset)
    if cv is not None:
        raise SpecError("cv and test are both given, but a test set replaces the folds. Give one.")
    if test.missing.any():
        raise DataError("test has missing labels. Drop them: test.rows(~test.missing).")
    if not np.array_equal(dataset.feature_ids, test.feature_ids):
        raise DataError(
            "test must have the dataset's features, with the same ids in the same order."
        )
    if test.kind != dataset.kind or test.labels.shape[1:] != dataset.labels.shape[1:]:
        raise DataError(f"test must have labels of the dataset's kind ({dataset.kind}) and width.")
    if test.kind == "classes" and not set(test.classes.tolist()) & set(dataset.classes.tolist()):
        raise DataError("test has none of the dataset's classes. Name them alike in both.")
    features = np.concatenate([dataset.features, test.features])
    return dataset.replaced(features=features, labels=np.concatenate([dataset.labels, test.labels]))
