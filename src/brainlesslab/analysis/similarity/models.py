"""Comparing model RDMs with subjects' RDMs: score, chance and noise ceiling together."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Axes, FloatArray
from brainlesslab.analysis.data.alignment import check_distinct, default_names, names_of
from brainlesslab.analysis.data.dataset import complete_column
from brainlesslab.analysis.similarity import resampling
from brainlesslab.analysis.similarity.ceiling import NoiseCeiling, Subjects, by_subject, ceiling_of
from brainlesslab.analysis.similarity.inference import POPULATIONS, Estimate, estimate
from brainlesslab.analysis.similarity.matrices import (
    RDM,
    aligned,
    condensed,
    condition_names,
    notes_of,
    order_is_unclear,
    side,
)
from brainlesslab.analysis.similarity.scores import METHODS, correlations
from brainlesslab.analysis.stats.permutation import holm
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError, SpecError, listed

BASELINE = "baseline"


@attrs.frozen(eq=False, repr=False)
class ModelComparison(Tabular):
    """Each model's fit to the subjects.

    Attributes
    ----------
    models : tuple of str
    subject_scores : ndarray, shape (subjects, models)
    null : ndarray, shape (permutations, models)
        The mean score with the stimuli shuffled.
    resampled : ndarray, shape (resamples, subjects, models), or None over subjects alone
        The scores with the stimuli resampled; NaN where that left an RDM constant.
    ceiling : NoiseCeiling, or None for a single subject
    over : {"both", "subjects", "stimuli"}
        The population that every interval and p-value concerns.
    """

    models: tuple[str, ...]
    subject_scores: FloatArray
    null: FloatArray
    resampled: FloatArray | None
    ceiling: NoiseCeiling | None
    confidence: float
    method: str
    over: str
    stimuli: int
    notes: tuple[str, ...]

    @property
    def scores(self) -> FloatArray:
        """Each model's mean score over subjects, which is what the ceiling bounds."""
        return np.asarray(self.subject_scores.mean(axis=0))

    @property
    def samples(self) -> FloatArray | None:
        """(resamples, models): the mean score with the stimuli resampled."""
        return None if self.resampled is None else self.resampled.mean(axis=1)

    @property
    def standard_errors(self) -> FloatArray:
        return np.array([self._estimate(i).standard_error for i in range(len(self.models))])

    @property
    def p_values(self) -> FloatArray:
        """One-sided, that each model scores above 0."""
        if self.over == "stimuli":  # shuffles hold the subjects fixed, so they test only this
            return np.array(list(map(resampling.correlation_p, self.scores, self.null.T)))
        return np.array([self._estimate(i).p_value(sides=1) for i in range(len(self.models))])

    def _estimate(self, model: int, minus: int | None = None) -> Estimate:
        def chosen(scores: FloatArray) -> FloatArray:
            return scores[..., model] - (0 if minus is None else scores[..., minus])

        resampled = None if self.resampled is None else chosen(self.resampled)
        return estimate(chosen(self.subject_scores), resampled, self.stimuli, self.over)

    def _interval(self, model: int) -> tuple[float, float]:
        return self._estimate(model).interval(self.confidence)

    def differences(self) -> Table:
        """Each pair of models: the difference, its interval, and a two-sided p, also corrected."""
        rows: list[dict[str, Any]] = []
        for a, b in combinations(range(len(self.models)), 2):
            difference = self._estimate(a, minus=b)
            low, high = difference.interval(self.confidence, limit=2)
            rows.append(
                {"a": self.models[a], "b": self.models[b], "difference": difference.value}
                | {"low": low, "high": high, "p_value": difference.p_value(sides=2)}
            )
        for row, p_holm in zip(rows, holm([row["p_value"] for row in rows]), strict=True):
            row["p_holm"] = p_holm
        note = "p is two-sided. Only p_holm is corrected for the number of pairs."
        return Table.of_rows("differences", rows, "Differences, a minus b", [note])

    def tables(self) -> list[Table]:
        p_values, rows = self.p_values, []
        for i, (score, p_holm) in enumerate(zip(self.scores, holm(p_values), strict=True)):
            low, high = self._interval(i)
            rows.append(
                {"model": self.models[i], "score": score, "low": low, "high": high}
                | resampling.chance_columns(self.null[:, i])
                | {"p_value": p_values[i], "p_holm": p_holm}
                | {"ceiling_lower": self.ceiling and self.ceiling.lower}
                | {"ceiling_upper": self.ceiling and self.ceiling.upper}
            )
        subjects = len(self.subject_scores)
        title = METHODS[self.method] + (f", mean of {subjects} subjects" if subjects > 1 else "")
        main = Table.of_rows("models", rows, title, [*self._notes(), *self.notes])
        return [main, self.differences()] if len(self.models) > 1 else [main]

    def _notes(self) -> list[str]:
        claim = (
            f"The {100 * self.confidence:g}% interval (low to high) and the one-sided p generalise "
            f"over {POPULATIONS[self.over]}"
        )
        if (samples := self.samples) is None:
            notes = [f"{claim}, for these stimuli."]
        else:
            scored = int((~np.isnan(samples)).all(axis=1).sum())
            notes = [f"{claim}, with {len(samples):,} resamples."]
            notes += resampling.constant_notes(len(samples), scored)
        if any(np.isnan(self._interval(i)[0]) for i in range(len(self.models))):
            notes.append("A score that never varies has no interval.")
        if self.over == "stimuli":
            notes.append(resampling.null_note(len(self.null)))
        else:
            notes.append(
                f"Chance_95 is the 95th percentile of {len(self.null):,} shuffles of the stimuli, "
                "for these subjects."
            )
        if self.ceiling is None:
            return [*notes, "One subject gives no noise ceiling, so no score can be called good."]
        return [*notes, f"Two halves of the subjects agree at {self.ceiling.split_half:.3f}."]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each score with its interval, in front of its null and the ceiling's band."""
        places = np.arange(len(self.models))
        ax = plots.axes(ax, (min(max(5.5, 0.7 * len(places)), 20), 4.0))
        if self.ceiling:
            bounds = self.ceiling.lower, self.ceiling.upper
            ax.axhspan(*bounds, color=plots.COLOURS[2], alpha=0.3, label="noise ceiling")
        for place, null in enumerate(self.null.T):
            counts, edges = np.histogram(null, bins=30)
            width = 0.3 * counts / counts.max()
            style: dict[str, Any] = {"color": "#BBBBBB", "label": None if place else "shuffled"}
            ax.stairs(
                place + width,
                edges,
                baseline=place - width,
                fill=True,
                orientation="horizontal",
                **style,
            )
        ax.vlines(
            places,
            *np.transpose([self._interval(i) for i in range(len(places))]),
            color=plots.COLOURS[0],
        )
        ax.plot(
            places,
            self.scores,
            "o",
            color=plots.COLOURS[0],
            label=f"score, {100 * self.confidence:g}% interval",
        )
        names = [plots.label(name) for name in self.models]
        ax.set_xticks(places, names, rotation=30, ha="right", rotation_mode="anchor")
        ax.set(ylabel=METHODS[self.method], xlim=(-0.6, len(places) - 0.4))
        ax.legend(
            frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1)
        )
        return ax

    def plot_null(self, model: str, ax: Axes | None = None) -> Axes:
        """The histogram of one model's null, with its score marked."""
        i = self.models.index(checks.choice("model", model, self.models))
        return plots.null_histogram(self.null[:, i], self.scores[i], METHODS[self.method], ax)


def compare_models(
    subject_rdms: Subjects,
    models: Mapping[str, ArrayLike],
    *,
    baseline: ArrayLike | Mapping[Any, Any] | None = None,
    method: str = "rho_a",
    permutations: int = 10_000,
    resamples: int = 1000,
    over: str | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> ModelComparison:
    """Score each model RDM against each subject's, with chance, an interval and the noise ceiling.

    Parameters
    ----------
    subject_rdms : list or dict of RDMs
        One for each subject. RDMs are square or condensed, and those with names are matched by them.
    models : dict of RDMs, by name
    baseline : array, dict, Series or RDM, optional
        Adds a model that knows only a coarse category: each condition's category, in order or by
        name, or that model's RDM.
    method : {"rho_a", "spearman", "pearson", "kendall_tau_a"}
        Rho-a is Spearman's rho without its reward for ties.
    permutations, resamples : int
        How often the stimuli are shuffled, and drawn with replacement.
    over : {"both", "subjects", "stimuli"}, optional
        What the intervals and p-values generalise over. By default both, by the two-factor
        bootstrap of Schütt et al. (2023), or the stimuli if there is one subject. Choose
        "subjects" where the conditions are a whole design and no sample.
    confidence : float
    seed : int
    threads : int, optional

    Returns
    -------
    ModelComparison

    Examples
    --------
    >>> subjects = [[1, 2, 3, 4, 5, 6], [2, 1, 3, 4, 6, 5]]
    >>> compare_models(subjects, {"line": [1, 2, 3, 4, 5, 6]}).scores.round(2).tolist()
    [0.94]
    """
    checks.choice("method", method, METHODS)
    confidence = checks.real("confidence", confidence, 0.5, 0.9999)
    if not isinstance(models, Mapping) or (not models and baseline is None):
        raise checks.refusal("models", models, "a dictionary of at least one name and its RDM")
    subjects, candidates = by_subject(subject_rdms), dict(models)
    count = len(subjects)
    if over is None:
        over = "both" if count > 1 else "stimuli"
    if checks.choice("over", over, POPULATIONS) != "stimuli" and count < 2:
        raise DataError('an interval over subjects needs at least 2. Use over="stimuli".')
    if baseline is not None:
        if BASELINE in candidates:
            raise SpecError(f"a model is named {BASELINE!r}, as the baseline will be. Rename it.")
        candidates[BASELINE] = _category_model(baseline, subjects | _described(models))
    rdms = aligned(subjects | _described(candidates))
    resampled = None
    if over != "subjects":
        resampled = resampling.resampled_scores(rdms, count, method, resamples, seed, threads)
    return ModelComparison(
        tuple(map(str, candidates)),
        correlations(rdms[:count], rdms[count:], method),
        resampling.shuffled_scores(rdms, count, method, permutations, seed, threads),
        resampled,
        ceiling_of(rdms[:count], method, seed) if count > 1 else None,
        confidence,
        method,
        over,
        side(rdms.shape[1]),
        notes_of(subjects),
    )


def _described(models: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """Under the names that errors will call them."""
    return {f"model {name!r}": rdm for name, rdm in models.items()}


def _category_model(baseline: Any, rdms: Mapping[str, ArrayLike]) -> ArrayLike:
    """`baseline` as an RDM of the conditions of `rdms`, with names if it has them."""
    count = side(len(condensed(*next(iter(rdms.items())))))
    numbers = default_names(count)
    named = (condition_names(name, rdm) for name, rdm in rdms.items())
    names = next((each for each in named if each not in (None, numbers)), None) or numbers
    if hasattr(baseline, "is_unique"):  # a pandas Series
        index = names_of(baseline) or ()
        if index != default_names(len(index)) or set(index) == set(names):
            check_distinct(BASELINE, index)
            baseline = baseline.to_dict()
    if isinstance(baseline, Mapping):
        by_name = {str(name): category for name, category in baseline.items()}
        if absent := [name for name in names if name not in by_name]:
            raise DataError(f"baseline gives no category for the conditions {listed(absent)}.")
        return RDM(_differ([by_name[name] for name in names]), names)
    shape = np.shape(baseline)
    if shape == (count,):
        if order_is_unclear(names):
            raise DataError(
                f"the conditions ({listed(names, 4)}) can be ordered in more than one way, so give "
                "baseline by name: a dictionary from each condition to its category."
            )
        return _differ(baseline)
    if len(shape) == 2 or shape == (count * (count - 1) // 2,):
        return cast(ArrayLike, baseline)
    raise DataError(
        f"baseline has {np.size(baseline)} categories, but needs one for each of the "
        f"{count} conditions."
    )


def _differ(categories: Any) -> ArrayLike:
    column = complete_column(BASELINE, categories, len(categories))
    return np.asarray(column[:, None] != column)
