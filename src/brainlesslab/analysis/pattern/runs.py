"""Cross-validating a model on all features, in regions, or around every feature."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab.analysis.arrays import FloatArray, IntArray
from brainlesslab.analysis.dataset import Dataset, positions
from brainlesslab.analysis.decoding import chance
from brainlesslab.analysis.estimators import OfKind
from brainlesslab.analysis.fitting import final_step
from brainlesslab.analysis.parallel import thread_count
from brainlesslab.analysis.pattern.design import Design, make_design
from brainlesslab.analysis.pattern.evaluation import Evaluation, Outcome, scored
from brainlesslab.analysis.pattern.graph import undirected, within_distance, within_steps
from brainlesslab.analysis.pattern.local_ridge import LocalRidge
from brainlesslab.analysis.pattern.model import PatternModel
from brainlesslab.analysis.pattern.results import GlobalResult, RegionalResult, SearchlightResult
from brainlesslab.analysis.schedule import THREADED, side_by_side
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError, SpecError

Local = TypeVar("Local", bound=RegionalResult)

FOLD_BYTES = 2**30  # of data in the folds that are fitted at once, when that is more than two
CONSTANT = "every feature is constant, so there is nothing to decode from."


class Wanted(NamedTuple):
    """What to keep beside the metrics."""

    return_predictions: bool
    return_fits: bool
    refit: bool

    def of(self, outcome: Outcome) -> Outcome:
        if self.return_fits:
            return outcome
        if self.return_predictions:
            return outcome._replace(fits=None)
        return Outcome(outcome.metrics, refit=outcome.refit)


def run_global(
    model: Any,
    dataset: Dataset,
    *,
    cv: Any = None,
    test: Dataset | None = None,
    weights: ArrayLike | None = None,
    return_predictions: bool = True,
    return_fits: bool = False,
    refit: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> GlobalResult:
    """Cross-validate `model` on all the features together. Tuning happens inside each fold.

    Args:
        model: a `PatternModel`, any scikit-learn estimator, or None for the default decoder.
        cv: the folds, as for `cross_decode`; by default one group is left out at a time.
        test: a dataset to test on in place of the folds.
        weights: a count for each row, or the name of a variable. They weigh training and tuning,
            never the metrics.
        return_predictions: keep the pooled ledger and the fold ledger.
        return_fits: keep each fold's fit, and the ledgers.
        refit: also tune and fit on every row.
        seed: for estimators that draw random numbers and have no seed of their own.
    """
    design = make_design(dataset, cv, test, weights)
    evaluation = Evaluation.of(model, design, seed)
    if not np.ptp(dataset.features, axis=0).any():
        raise DataError(CONSTANT)
    workers = min(thread_count(threads), max(2, FOLD_BYTES // dataset.features.nbytes))
    count, threaded = len(design.folds), _threaded(evaluation, len(dataset.feature_ids))
    tested = side_by_side(evaluation.test, design.folds, count, workers, threaded)
    outcome = evaluation.outcome(list(tracked(tested, count, "Folds", progress)))
    if refit:
        outcome = outcome._replace(refit=evaluation.refit())
    strength = None
    if isinstance(model, PatternModel) and outcome.fits:
        strength = np.mean([np.linalg.norm(fit.patterns_, axis=1) for fit in outcome.fits], axis=0)
    kept = Wanted(return_predictions, return_fits, refit).of(outcome)
    return GlobalResult(dataset, _chance(design), strength, *kept)


def run_regional(
    model: Any,
    dataset: Dataset,
    regions: Mapping[Any, ArrayLike] | ArrayLike,
    *,
    cv: Any = None,
    test: Dataset | None = None,
    weights: ArrayLike | None = None,
    return_predictions: bool = False,
    return_fits: bool = False,
    refit: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> RegionalResult:
    """`run_global` in each region, on the same folds. A region that fails gets an error record.

    `regions` maps names to masks or positions of features. Or it names each feature's region, as
    `dataset.unit_types` does, with NaN or "" for a feature that is in none.
    """
    evaluation = Evaluation.of(model, make_design(dataset, cv, test, weights), seed)
    members = _members(regions, len(dataset.feature_ids))
    wanted = Wanted(return_predictions, return_fits, refit)
    return _run_local(RegionalResult, evaluation, members, wanted, threads, progress)


def searchlight(
    model: Any,
    dataset: Dataset,
    radius: float,
    *,
    graph: Any = None,
    cv: Any = None,
    test: Dataset | None = None,
    weights: ArrayLike | None = None,
    return_predictions: bool = False,
    return_fits: bool = False,
    refit: bool = False,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> SearchlightResult:
    """`run_regional` on the neighbourhood of every feature (Kriegeskorte et al., 2006).

    `radius` is a distance in the units of the dataset's coordinates. With `graph`, an adjacency
    matrix, or in a dataset that has only an adjacency, it counts edges, in either direction.
    """
    evaluation = Evaluation.of(model, make_design(dataset, cv, test, weights), seed)
    reach = checks.real("radius", radius, 0)
    if graph is None and dataset.coordinates is not None:
        members = within_distance(dataset.coordinates, reach)
    elif (graph := dataset.adjacency if graph is None else graph) is None:
        raise DataError(
            "a searchlight needs to know which features are neighbours. Give the dataset "
            "coordinates (--coordinates on the command line) or an adjacency matrix."
        )
    elif reach.is_integer():
        members = within_steps(undirected(graph, len(dataset.feature_ids)), int(reach))
    else:
        raise checks.refusal("radius", radius, "a whole number of edges")
    wanted = Wanted(return_predictions, return_fits, refit)
    centres = dict(enumerate(members))
    return _run_local(SearchlightResult, evaluation, centres, wanted, threads, progress)


def _members(regions: Any, count: int) -> dict[Any, IntArray]:
    if isinstance(regions, Mapping) and regions:
        return {
            name: np.unique(positions(f"region {name!r}", features, count))
            for name, features in regions.items()
        }
    members = defaultdict(list)
    if (names := np.asarray(regions, dtype=object)).shape == (count,):
        for position, name in enumerate(names):
            if isinstance(name, str | Real) and name == name and name != "":
                members[name].append(position)
    if members:
        return {name: np.array(features) for name, features in members.items()}
    raise checks.refusal(
        "regions", regions, f"{{name: mask or positions}}, or a name for each of {count:,} features"
    )


def _run_local(
    result: type[Local],
    evaluation: Evaluation,
    regions: Mapping[Any, IntArray],
    wanted: Wanted,
    threads: int | None,
    progress: bool | None,
) -> Local:
    design, sets = evaluation.design, list(regions.values())
    varies = np.ptp(design.dataset.features, axis=0) > 0
    live = {key: features for key, features in enumerate(sets) if varies[features].any()}
    needs_fits = wanted.return_fits or wanted.refit
    ridge = None if needs_fits else LocalRidge.matching(evaluation.fitter.estimator, design)
    shared = {key: features for key, features in live.items() if ridge and ridge.suits(features)}
    alone = {key: features for key, features in live.items() if key not in shared}
    workers = thread_count(threads)
    parts: list[Iterable[Outcome | str]] = []
    if ridge and shared:

        def together(batch: list[IntArray]) -> list[Outcome]:
            return [wanted.of(scored(ledger)) for ledger in ridge.ledgers(batch)]

        batches = list(ridge.batches(shared.values()))
        parts.append(
            chain.from_iterable(side_by_side(together, batches, len(batches), workers, True))
        )
    if alone:
        threaded = _threaded(evaluation, sum(map(len, alone.values())) // len(alone))
        jobs = map(evaluation.on, alone.values())
        parts.append(side_by_side(partial(_attempt, wanted), jobs, len(alone), workers, threaded))
    done = tracked(chain(*parts), len(live), "Regions", progress)
    found = dict(zip([*shared, *alone], done, strict=True))
    outcomes = {name: found.get(key, CONSTANT) for key, name in enumerate(regions)}
    return _gathered(result, design, regions, outcomes)


def _threaded(evaluation: Evaluation, features: int) -> bool:
    large = features * len(evaluation.design.dataset) >= THREADED
    return large and isinstance(final_step(evaluation.fitter.estimator), OfKind)


def _attempt(wanted: Wanted, evaluation: Evaluation) -> Outcome | str:
    """The outcome, or why these features gave none. Bad options are no fault of the features."""
    try:
        outcome = evaluation.outcome([evaluation.test(fold) for fold in evaluation.design.folds])
        return wanted.of(outcome._replace(refit=evaluation.refit() if wanted.refit else None))
    except SpecError:
        raise
    except (ValueError, ArithmeticError, RuntimeError) as error:
        return " ".join(str(error).split()) or type(error).__name__


def _gathered(
    result: type[Local],
    design: Design,
    regions: Mapping[Any, IntArray],
    outcomes: Mapping[Any, Outcome | str],
) -> Local:
    errors = {name: each for name, each in outcomes.items() if isinstance(each, str)}
    good = {name: each for name, each in outcomes.items() if isinstance(each, Outcome)}
    if not good:
        raise DataError(f"every region failed. The first: {next(iter(errors.values()))}")
    metrics: dict[str, FloatArray] = {
        metric: np.array(
            [good[name].metrics[metric] if name in good else np.nan for name in regions]
        )
        for metric in next(iter(good.values())).metrics
    }
    kept = [
        {name: part for name, each in good.items() if (part := getattr(each, field)) is not None}
        for field in ("ledger", "fold_ledger", "fits", "refit")
    ]
    return result(design.dataset, _chance(design), regions, metrics, errors, *kept)


def _chance(design: Design) -> float | None:
    if design.classes is None:
        return None
    return chance(design.tested.labels[np.unique(design.entries.row)], "classes")
