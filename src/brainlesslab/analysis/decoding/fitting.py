"""How any scikit-learn estimator is set up for a dataset, and fitted to some of its rows."""

import copy
from typing import Any

from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.decoding.estimators import DatasetEstimator, TunedDecoder
from brainlesslab.analysis.decoding.folds import inseparable, seeded
from brainlesslab.errors import SpecError, as_data_error


def set_up(estimator: Any, dataset: Dataset, seed: int) -> Any:
    """An unfitted copy of `estimator`, adapted to `dataset` and given `seed` wherever it lacks one."""
    estimator = TunedDecoder() if estimator is None else estimator
    methods = ("fit", "predict", "get_params")
    # Of the class, since a StackingClassifier has no `predict` until it is fitted.
    if not all(hasattr(type(estimator), name) for name in methods):
        raise checks.refusal(
            "estimator", estimator, "a scikit-learn estimator, such as LinearSVC()"
        )
    fresh, seed = clone(estimator), checks.whole("seed", seed) % 2**32
    inner, whole = dataset, _steps(fresh)
    if dataset.kind == "circular":
        # Another estimator may split or rescale the cosine and sine before ours sees them.
        inner = dataset.replaced(kind="continuous")
        whole = [] if _selects_by_one_output(fresh) else whole
    for name, part in [("", fresh), *fresh.get_params().items()]:
        if isinstance(part, DatasetEstimator):
            part.adapt(dataset if any(part is step for step in whole) else inner)
        elif name.endswith("random_state") and part is None:
            fresh.set_params(**{name: seed})
        elif hasattr(part, "get_n_splits"):
            fresh.set_params(**{name: seeded(part, seed)})
        elif name.endswith("decision_function_shape"):  # a score per class, not per pair
            fresh.set_params(**{name: "ovr"})
    needed = "classifier" if dataset.kind == "classes" else "regressor"
    if not (is_classifier if needed == "classifier" else is_regressor)(fresh):
        raise SpecError(
            f"the labels are {dataset.kind}, but the {type(estimator).__name__} is not a "
            f"{needed}. Pass a {needed}, or change the dataset's kind."
        )
    return _for_two_outputs(fresh) if dataset.kind == "circular" else fresh


def _steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _selects_by_one_output(estimator: Any) -> bool:
    """Whether a step before the last reads the labels, as `SelectKBest` does, and is not ours."""
    return any(
        hasattr(step, "__sklearn_tags__")
        and not isinstance(step, DatasetEstimator)
        and (hasattr(step, "score_func") or get_tags(step).target_tags.required)
        for step in _steps(estimator)[:-1]
    )


def _for_two_outputs(regressor: Any) -> Any:
    """What can fit only one output is fitted twice, to an angle's cosine and to its sine."""
    if _selects_by_one_output(regressor):
        return MultiOutputRegressor(regressor)
    if isinstance(regressor, Pipeline):
        name, last = regressor.steps[-1]
        return regressor.set_params(**{name: _for_two_outputs(last)})
    takes_both = get_tags(regressor).target_tags.multi_output
    return regressor if takes_both else MultiOutputRegressor(regressor)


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
    """A copy fitted to `rows` of the dataset's features, and of `y` and `weights`.

    scikit-learn's metadata routing takes `groups`, which are whatever must stay whole, to every
    splitter and step that asks for them.
    """
    estimator = _unfitted(estimator)
    known = {
        "groups": inseparable(dataset, rows),
        "episodes": None if dataset.episodes is None else dataset.episodes[rows],
        "sample_weight": None if weights is None else weights[rows],
    }
    given = {name: values for name, values in known.items() if values is not None}
    with config_context(enable_metadata_routing=True):
        if given and (blocker := _blocker(estimator)) is not None:
            routed, wanted = set(), _unrouted(estimator, given, blocker)
        else:
            routed = _routed(estimator, given)
            wanted = routed or given.keys() & {"sample_weight"}
    refusing = as_data_error(f"{type(estimator).__name__} could not be fitted: ")
    with refusing, config_context(enable_metadata_routing=bool(routed)):
        estimator.fit(dataset.features[rows], y[rows], **{name: given[name] for name in wanted})
    return estimator


def _routed(estimator: Any, given: dict[str, Array]) -> set[str]:
    """The names in `given` that something in `estimator` asks for. All that can be are weighted."""
    if "sample_weight" in given:
        for part in _parts(estimator):
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=True)
    return set(get_routing_for_object(estimator).consumes("fit", given) if given else ())


def _unrouted(estimator: Any, given: dict[str, Array], blocker: Any) -> set[str]:
    """The names in `given` to hand to `fit` itself. Refused if an inner step cannot do without."""
    grouped = [part for part in _parts(estimator) if "groups" in given and _splits_by_group(part)]
    own = None if estimator is blocker else getattr(estimator, "cv", None)
    lost = [f"groups cannot reach the {type(each).__name__}" for each in grouped if each is not own]
    if "sample_weight" in given and isinstance(estimator, Pipeline):
        lost.append("weights cannot reach the pipeline's steps")
    if lost:
        raise SpecError(
            f"{type(blocker).__name__} blocks scikit-learn's metadata routing, so the {lost[0]}. "
            "Put another estimator in its place."
        )
    return (given.keys() & {"sample_weight"}) | ({"groups"} if grouped else set())


def _parts(estimator: Any) -> list[Any]:
    """`estimator` and everything in it."""
    return [estimator, *estimator.get_params().values()]


def _splits_by_group(part: Any) -> bool:
    splitter = hasattr(part, "get_n_splits")
    return splitter and bool(get_routing_for_object(part).consumes("split", ["groups"]))


def _blocker(estimator: Any) -> Any:
    """The part, if any, that routing cannot pass, such as AdaBoost."""
    for part in _parts(estimator):
        # Stacking gives groups to its final estimator unasked, and never to its splitter.
        if hasattr(part, "final_estimator"):
            return part
    try:
        get_routing_for_object(estimator)
    except NotImplementedError:
        inner = (_blocker(part) for part in _parts(estimator)[1:] if hasattr(part, "get_params"))
        return next((part for part in inner if part is not None), estimator)
    return None
