"""Cross-validating a model on all features, in regions, or around every feature."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, compress
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.scheduler import Workers, thread_count
from brainlesslab._core.types import IntArray
from brainlesslab.analysis.data.alignment import in_order
from brainlesslab.analysis.data.dataset import Dataset, positions
from brainlesslab.analysis.decoding.cross_validation import cross_validate
from brainlesslab.analysis.decoding.subset_ridge import (
    SubsetRidge,
    batches,
    ridge_settings,
    suitable,
)
from brainlesslab.analysis.pattern.design import Design, Outcome, Wanted, make_design
from brainlesslab.analysis.pattern.graph import undirected, within_distance, within_steps
from brainlesslab.analysis.pattern.model import PatternModel
from brainlesslab.analysis.pattern.results import GlobalResult, RegionalResult, SearchlightResult
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError, SpecError

Local = TypeVar("Local", bound=RegionalResult)

FOLD_BYTES = 2**30  # of data in the folds that are fitted at once, when that is more than two
CONSTANT = "every feature is constant, so there is nothing to decode from."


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
    wanted = Wanted(return_predictions, return_fits, refit)
    design = make_design(model, dataset, cv, test, weights, seed, wanted)
    if not np.ptp(dataset.features, axis=0).any():
        raise DataError(CONSTANT)
    workers = min(thread_count(threads), max(2, FOLD_BYTES // dataset.features.nbytes))
    found = cross_validate(design.decoder, design.folds, threads=workers, progress=progress)
    strength = None
    if isinstance(model, PatternModel):
        strength = np.mean([np.linalg.norm(fit.patterns_, axis=1) for fit in found.fits], axis=0)
    return GlobalResult(dataset, design.chance, strength, *design.outcome(found))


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
    `dataset.unit_types` does, with NaN or "" for a feature that is in none. A Series is
    matched to the features by name.
    """
    wanted = Wanted(return_predictions, return_fits, refit)
    design = make_design(model, dataset, cv, test, weights, seed, wanted)
    members = _members(regions, dataset)
    return _run_local(RegionalResult, dataset, design, members, threads, progress)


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
    wanted = Wanted(return_predictions, return_fits, refit)
    design = make_design(model, dataset, cv, test, weights, seed, wanted)
    reach = checks.real("radius", radius, 0)
    if graph is None and dataset.coordinates is not None:
        members = within_distance(dataset.coordinates, reach)
    elif (graph := dataset.adjacency if graph is None else graph) is None:
        raise DataError(
            "a searchlight needs to know which features are neighbours. Give the dataset "
            "coordinates (--coordinates on the command line) or an adjacency matrix."
        )
    elif reach.is_integer():
        members = within_steps(undirected(graph, dataset.feature_ids), int(reach))
    else:
        raise checks.refusal("radius", radius, "a whole number of edges")
    return _run_local(
        SearchlightResult, dataset, design, dict(enumerate(members)), threads, progress
    )


def _members(regions: Any, dataset: Dataset) -> dict[Any, IntArray]:
    count, ids = len(dataset.feature_ids), dataset.feature_names
    if isinstance(regions, Mapping) and regions:
        return {
            name: np.unique(positions(f"region {name!r}", features, count, ids))
            for name, features in regions.items()
        }
    members = defaultdict(list)
    if (names := np.asarray(in_order("regions", regions, ids), dtype=object)).shape == (count,):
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
    dataset: Dataset,
    design: Design,
    regions: Mapping[Any, IntArray],
    threads: int | None,
    progress: bool | None,
) -> Local:
    varies = np.ptp(dataset.features, axis=0) > 0
    live = {name: features for name, features in regions.items() if varies[features].any()}
    found = dict(tracked(_outcomes(design, live, Workers(threads)), len(live), "Regions", progress))
    good = {name: found[name] for name in live if isinstance(found[name], Outcome)}
    errors = {name: found.get(name, CONSTANT) for name in regions if name not in good}
    if not good:
        raise DataError(f"every region failed. The first: {next(iter(errors.values()))}")
    metrics = {
        metric: np.array(
            [good[name].metrics[metric] if name in good else np.nan for name in regions]
        )
        for metric in next(iter(good.values())).metrics
    }
    kept = [
        {name: part for name, each in good.items() if (part := getattr(each, field)) is not None}
        for field in ("ledger", "fold_ledger", "fits", "refit")
    ]
    return result(dataset, design.chance, regions, metrics, errors, *kept)


def _outcomes(
    design: Design, regions: dict[Any, IntArray], workers: Workers
) -> Iterator[tuple[Any, Any]]:
    """Regions that ridge can solve together come first, and then each of the others."""
    decoder, rows = design.decoder, len(design.decoder.dataset)
    settings = ridge_settings(decoder.estimator)
    lacks_class = decoder.labels.classes is not None and any(
        len(np.unique(decoder.labels.coded[0, train])) < len(decoder.labels.classes)
        for train, _ in design.folds
    )
    needs_fits = design.wanted.fits or design.wanted.refit or decoder.weights is not None
    if settings and not (needs_fits or lacks_class):

        def together(sets: list[IntArray]) -> list[Outcome]:
            ridge = SubsetRidge(decoder, sets, settings)
            return list(design.outcomes(cross_validate(ridge, design.folds).ledger))

        flags = suitable(decoder.dataset.features, regions.values(), settings)
        shared = dict(compress(regions.items(), flags))
        tuned = settings.penalty is None
        done = workers.map(together, batches(shared.values(), rows, decoder.labels.outputs, tuned))
        yield from zip(shared, chain.from_iterable(done), strict=True)
        regions = {name: features for name, features in regions.items() if name not in shared}
    fits = len(regions) * len(design.folds)
    values = rows * sum(map(len, regions.values())) // max(1, len(regions))
    jobs = map(design.on, regions.values())
    yield from zip(
        regions, workers.map_fits(_attempt, jobs, fits, values, decoder.thread_safe), strict=True
    )


def _attempt(design: Design) -> Outcome | str:
    """The outcome, or why these features gave none. Bad options are no fault of the features."""
    try:
        return design.outcome(cross_validate(design.decoder, design.folds))
    except SpecError:
        raise
    except (ValueError, ArithmeticError, RuntimeError) as error:
        return " ".join(str(error).split()) or type(error).__name__
