"""Comparing model RDMs with subjects' RDMs: score, chance and noise ceiling together."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Axes, FloatArray
from brainlesslab.analysis.similarity import resampling
from brainlesslab.analysis.similarity.ceiling import NoiseCeiling, Subjects, by_subject, ceiling_of
from brainlesslab.analysis.similarity.matrices import RDM, aligned, condensed, side
from brainlesslab.analysis.similarity.scores import METHODS, correlations
from brainlesslab.analysis.stats.intervals import student_interval
from brainlesslab.analysis.stats.permutation import holm
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError, SpecError, listed

BASELINE = "baseline"


@attrs.frozen(eq=False, repr=False)
class ModelComparison(Tabular):
    """Each model's fit to the subjects.

    Attributes:
        models: their names
        subject_scores: (subjects, models)
        null: (permutations, models), the mean score with the stimuli shuffled
        samples: (resamples, models), the mean score with the stimuli resampled, NaN where that left
            an RDM constant; None for intervals over subjects
        ceiling: None for a single subject
    """

    models: tuple[str, ...]
    subject_scores: FloatArray
    null: FloatArray
    samples: FloatArray | None
    ceiling: NoiseCeiling | None
    confidence: float
    method: str

    @property
    def scores(self) -> FloatArray:
        """Each model's mean score over subjects, which is what the ceiling bounds."""
        return np.asarray(self.subject_scores.mean(axis=0))

    @property
    def p_values(self) -> FloatArray:
        return np.array(list(map(resampling.correlation_p, self.scores, self.null.T)))

    def _interval(self, model: int, minus: int | None = None) -> tuple[float, float]:
        table = self.subject_scores if self.samples is None else self.samples
        values = table[:, model] - (0 if minus is None else table[:, minus])
        interval = student_interval if self.samples is None else resampling.percentile_interval
        return interval(values, self.confidence)

    def differences(self) -> Table:
        """Each pair of models, with an interval on the difference itself."""
        scores, rows = self.scores, []
        for a, b in combinations(range(len(self.models)), 2):
            low, high = self._interval(a, minus=b)
            names = {"a": self.models[a], "b": self.models[b]}
            rows.append({**names, "difference": scores[a] - scores[b], "low": low, "high": high})
        note = "These intervals are not adjusted for the number of pairs."
        return Table.of_rows("differences", rows, "Differences, a minus b", [note][: len(rows) - 1])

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
        main = Table.of_rows("models", rows, title, self._notes())
        return [main, self.differences()] if len(self.models) > 1 else [main]

    def _notes(self) -> list[str]:
        notes = [resampling.null_note(len(self.null))]
        if self.samples is None:
            notes.append(f"Low to high is a {100 * self.confidence:g}% t interval over subjects.")
        else:
            scored = int((~np.isnan(self.samples)).all(axis=1).sum())
            notes += resampling.interval_notes(self.confidence, len(self.samples), scored)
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
    method: str = "spearman",
    permutations: int = 10_000,
    resamples: int = 1000,
    over: str = "stimuli",
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> ModelComparison:
    """Score each model RDM against each subject's, with chance, an interval and the noise ceiling.

    `baseline` adds a model that knows only a coarse category: give each condition's category, in
    order or by name, or give that model's RDM. Intervals generalise `over` "stimuli" (a bootstrap,
    with the same draws for every model) or "subjects" (a t interval).
    """
    checks.choice("method", method, METHODS)
    checks.choice("over", over, ("stimuli", "subjects"))
    confidence = checks.real("confidence", confidence, 0.5, 0.9999)
    if not isinstance(models, Mapping) or (not models and baseline is None):
        raise checks.refusal("models", models, "a dictionary of at least one name and its RDM")
    subjects, candidates = by_subject(subject_rdms), dict(models)
    count = len(subjects)
    if over == "subjects" and count < 2:
        raise DataError('an interval over subjects needs at least 2. Use over="stimuli".')
    if baseline is not None:
        if BASELINE in candidates:
            raise SpecError(f"a model is named {BASELINE!r}, as the baseline will be. Rename it.")
        candidates[BASELINE] = _category_model(baseline, *next(iter(subjects.items())))
    rdms = aligned(subjects | {f"model {name!r}": rdm for name, rdm in candidates.items()})
    samples = None
    if over == "stimuli":
        samples = resampling.resampled_scores(rdms, count, method, resamples, seed, threads)
    return ModelComparison(
        tuple(map(str, candidates)),
        correlations(rdms[:count], rdms[count:], method),
        resampling.shuffled_scores(rdms, count, method, permutations, seed, threads),
        samples,
        ceiling_of(rdms[:count], method, seed) if count > 1 else None,
        confidence,
        method,
    )


def _category_model(baseline: Any, subject: str, rdm: ArrayLike) -> ArrayLike:
    """`baseline` as an RDM, with the conditions in the order of this subject's."""
    conditions = side(len(condensed(subject, rdm)))
    if hasattr(baseline, "is_unique") and list(baseline.index) != list(range(len(baseline))):
        baseline = baseline.to_dict()  # a pandas Series, indexed by condition
    if isinstance(baseline, Mapping):
        by_name = {str(name): category for name, category in baseline.items()}
        names = RDM(rdm).conditions
        if absent := [name for name in names if name not in by_name]:
            raise DataError(f"baseline gives no category for the conditions {listed(absent)}.")
        baseline = [by_name[name] for name in names]
    categories = np.asarray(baseline)
    if categories.shape == (conditions,):
        return np.asarray(categories[:, None] != categories)
    if categories.ndim == 2 or categories.size == conditions * (conditions - 1) // 2:
        return cast(ArrayLike, baseline)
    raise DataError(
        f"baseline has {categories.size} categories, but needs one for each of the "
        f"{conditions} conditions."
    )
