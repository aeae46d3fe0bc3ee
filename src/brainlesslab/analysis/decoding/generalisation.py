"""Training in one condition and testing in the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Axes, BoolArray, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, complete_column, labelled, positions
from brainlesslab.analysis.decoding.cross_decode import permutation_test
from brainlesslab.analysis.decoding.decoders import decoder_of
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.metrics import METRICS, main_metric, undefined_note
from brainlesslab.analysis.stats.permutation import MAX_PERMUTATIONS, permutation_p
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import BudgetError, DataError, listed, unknown_name

MAX_CONDITIONS = 200
MAX_NULL = 100_000_000  # permutations x pairs of conditions


def cross_generalise(
    dataset: Dataset,
    conditions: str | ArrayLike | Mapping[Any, ArrayLike],
    estimator: Any = None,
    *,
    cv: Any = None,
    scoring: str | None = None,
    permutations: int = 0,
    seed: int = 0,
    threads: int | None = None,
) -> Generalisation:
    """Score a decoder trained in each condition on every condition.

    Two conditions that share a group, an episode or a row are cross-validated, as each is with
    itself. Otherwise the decoder is trained on its whole condition.

    Parameters
    ----------
    dataset : Dataset
    conditions : str, array of shape (rows,), or mapping
        A name from `dataset.variables`, a value per row, or names and their masks. A Series is
        matched to the rows by its index.
    estimator, scoring, permutations, seed, threads
        As for `cross_decode`.
    cv : splitter or number of folds, optional
        Cross-validates every pair.

    Returns
    -------
    Generalisation

    Examples
    --------
    >>> cross_generalise(dataset, "position").score("upper", "lower")
    """
    names, member = _membership(labelled(dataset), conditions)
    if not (cv is None or isinstance(cv, int | np.integer) or hasattr(cv, "get_n_splits")):
        raise checks.refusal("cv", cv, "a splitter or a number, since each pair is split afresh")
    permutations = checks.whole("permutations", permutations, 0, MAX_PERMUTATIONS)
    if permutations * len(names) ** 2 > MAX_NULL:
        raise BudgetError(
            f"{permutations:,} shuffles of {len(names) ** 2:,} pairs of conditions are past the "
            f"limit of {MAX_NULL:,} scores. Use fewer permutations or conditions."
        )
    scoring = main_metric(dataset.kind, scoring)
    scores, chances, accuracies = np.full((3, len(names), len(names)), np.nan)
    tested = np.zeros(scores.shape, dtype=np.int64)
    null, training_null = np.full((2, permutations, *scores.shape), np.nan)
    notes = [dataset.feature_note]
    options: dict[str, Any] = {"scoring": scoring, "threads": threads}
    for source, targets, part, sides, splits in _plans(dataset, names, member, cv, seed, notes):
        decoder = decoder_of(part, estimator, seed, evidence=scoring == "auc")
        splits = [(train, test) for train, test in splits if sides[test, 1:].any()]
        design = splits, permutations, seed, sides.T
        runs = [permutation_test(decoder, *design, **options)]
        if permutations and targets != [source]:
            # Retuned to noise, a decoder shrinks onto the data's main axis. That is often the code
            # itself, so half of the shuffles would transfer as well as the true labels do.
            runs.append(permutation_test(decoder.settled(), *design, True, **options))
        found, relearnt = runs[0][0], runs[-1][0]
        null[:, source, targets], training_null[:, source, targets] = found.null, relearnt.null
        for target, inside in zip(targets, sides[found.ledger.row, 1:].T, strict=True):
            own, pair = found.ledger.take(inside), (source, target)
            scores[pair], chances[pair] = own.score(scoring), own.chance(scoring)
            tested[pair] = len(own.row)
            accuracies[pair] = np.nan if own.classes is None else own.score("accuracy")
        notes += [note for _, each in runs if each for note in each.notes(permutations)]
    if np.isnan(scores[tested > 0]).any():
        notes.append(undefined_note(dataset.kind, scoring, f"{scoring} for some pairs"))
    said = tuple(dict.fromkeys(notes))
    return Generalisation(
        tuple(names), scoring, scores, chances, tested, null, training_null, said, accuracies
    )


def _membership(dataset: Dataset, conditions: Any) -> tuple[list[Any], BoolArray]:
    """The conditions' names, and (rows, conditions) saying which rows each has."""
    index = dataset.row_names
    if isinstance(conditions, Mapping):
        names = list(conditions)
        rows = (positions(f"condition {n!r}", conditions[n], len(dataset), index) for n in names)
    else:
        values = dataset.variable(conditions) if isinstance(conditions, str) else conditions
        column = complete_column("conditions", values, len(dataset), index)
        names = np.unique(column).tolist()
        rows = (np.flatnonzero(column == name) for name in names)
    if not 2 <= len(names) <= MAX_CONDITIONS:
        raise DataError(
            f"conditions has {len(names):,} distinct values ({listed(names)}), but must have from 2 "
            f"to {MAX_CONDITIONS}. Choose a variable with a few levels."
        )
    member = np.column_stack([np.bincount(each, minlength=len(dataset)) > 0 for each in rows])
    used = np.asarray(member.any(axis=1))
    for name, inside in zip(names, member.T, strict=True):
        _require_every_label(dataset, name, inside, used)
    return names, member


def _require_every_label(dataset: Dataset, name: Any, inside: BoolArray, used: BoolArray) -> None:
    labels = dataset.labels[inside]
    if (labels == labels[0]).all():
        raise DataError(
            f"condition {name!r} has only the label {labels[0].tolist()!r}, so nothing can be learnt "
            "in it. Choose conditions that each hold every label."
        )
    if dataset.kind == "classes" and len(absent := np.setdiff1d(dataset.labels[used], labels)):
        raise DataError(
            f"condition {name!r} has no row of class {listed(absent)}, so its decoder could never "
            "predict that. Keep only the classes that every condition has."
        )


def _plans(
    dataset: Dataset, names: list[Any], member: BoolArray, cv: Any, seed: int, notes: list[str]
) -> Iterator[tuple[int, list[int], Dataset, BoolArray, list[Fold]]]:
    """Each training condition with conditions to test, their rows, their masks and the folds."""
    events = np.arange(len(dataset)) if dataset.episodes is None else dataset.episodes
    groups = events if dataset.groups is None else dataset.groups
    for source, name in enumerate(names):
        # Conditions that share the same things with the source are tested on the same fits.
        batches = defaultdict(list)
        for target, inside in enumerate(member.T):
            shared = [np.intersect1d(x[member[:, source]], x[inside]) for x in (events, groups)]
            batches[target == source, *(x.tobytes() for x in shared)].append(target)
        for (within, *overlaps), targets in batches.items():
            sides = member[:, [source, *targets]]
            used = sides.any(axis=1)
            part, sides = dataset if used.all() else dataset.rows(used), sides[used]
            if cv is None and not any(overlaps):
                splits = [(np.flatnonzero(sides[:, 0]), np.flatnonzero(~sides[:, 0]))]
                yield source, targets, part, sides, splits
                continue
            try:
                splits = folds(part, cv, seed)
                for train, _ in splits:
                    _require_training(part, name, train[sides[train, 0]])
            except DataError as error:
                if not within or cv is not None:
                    pair = f"from {name!r} to {names[targets[0]]!r}"
                    raise DataError(f"{pair} must be cross-validated, but {error}") from None
                notes.append(f"There is no score within {name!r}: {error}")
                continue
            if not within and cv is None:
                notes.append("Conditions that share rows, episodes or groups were cross-validated.")
            yield source, targets, part, sides, splits


def _require_training(part: Dataset, name: Any, training: IntArray) -> None:
    needed = len(part.classes) if part.kind == "classes" else 2
    if len(np.unique(part.labels[training], axis=0)) < needed:
        raise DataError(
            f"a fold leaves {name!r} without some label to train on. Give it more groups or rows."
        )


@attrs.frozen(eq=False, repr=False)
class Generalisation(Tabular):
    """Scores by [training condition, test condition]. A score below chance is kept as it is.

    Attributes
    ----------
    scoring : str
        The name of the score.
    scores, chance : ndarray, shape (conditions, conditions)
        The diagonal is cross-validated within the condition.
    tested : ndarray, shape (conditions, conditions)
        How many predictions each score rests on.
    null, training_null : ndarray, shape (permutations, conditions, conditions)
        With the labels of the tested condition shuffled, and with those of the training condition.
    """

    conditions: tuple[Any, ...]
    scoring: str
    scores: FloatArray
    chance: FloatArray
    tested: IntArray
    null: FloatArray
    training_null: FloatArray
    notes: tuple[str, ...]
    _accuracy: FloatArray

    @property
    def accuracy(self) -> FloatArray:
        if self.scoring not in METRICS["classes"]:
            raise DataError("accuracy is not defined unless the labels are classes. Use scores.")
        return self._accuracy

    @property
    def p_values(self) -> FloatArray:
        """Two-sided, since a code that flips between conditions scores below chance.

        Transfer needs a code in both conditions, so it must beat both nulls. A decoder that learnt
        noise can still lean along a strong code in the tested condition, and so beat the first.
        """
        p = np.full(self.scores.shape, np.nan)
        for (train, test), observed in np.ndenumerate(self.scores):
            if len(self.null) and not np.isnan(observed):
                nulls = self.null[:, train, test], self.training_null[:, train, test]
                tail = min(
                    max(permutation_p(sign * observed, sign * null) for null in nulls)
                    for sign in (1, -1)
                )
                p[train, test] = min(1, 2 * tail)
        return p

    def score(self, train: Any, test: Any) -> float:
        """The score of one pair, by the conditions' names."""
        for name in (train, test):
            if name not in self.conditions:
                raise DataError(unknown_name("condition", name, self.conditions))
        return float(self.scores[self.conditions.index(train), self.conditions.index(test)])

    def tables(self) -> list[Table]:
        columns: dict[str, Any] = {
            "train": [name for name in self.conditions for _ in self.conditions],
            "test": self.conditions * len(self.conditions),
            "tested": self.tested.ravel(),
            self.scoring: self.scores.ravel(),
            "chance": self.chance.ravel(),
        }
        notes = self.notes
        if len(self.null):
            columns |= {"null_mean": self.null.mean(0).ravel(), "p_value": self.p_values.ravel()}
            smallest = min(1, 2 / (1 + len(self.null)))
            notes += (
                f"Each p is two-sided, unadjusted and at least {smallest:.2g}. It is the larger of "
                "two: with the tested labels shuffled, and with the training labels shuffled.",
            )
        return [Table("generalisation", columns, "Generalisation across conditions", notes)]

    def plot(self, ax: Axes | None = None) -> Axes:
        """The scores, red above chance and blue below."""
        from matplotlib.colors import TwoSlopeNorm

        chance = float(np.nanmean(self.chance))
        is_share = self.scoring in METRICS["classes"] and chance > 0
        norm = TwoSlopeNorm(chance, 0 if is_share else -1, 1)
        ax = plots.heatmap(
            self.scores, self.scoring, names=self.conditions, ax=ax, cmap="coolwarm", norm=norm
        )
        plots.annotate(ax, self.scores, "{:.2f}")
        ax.set(xlabel="tested in", ylabel="trained in")
        return ax
