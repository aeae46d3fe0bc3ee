"""Training in one condition and testing in the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Axes, BoolArray, FloatArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, codes, complete_column, labelled, positions
from brainlesslab.analysis.decoding.cross_decode import permutation_test
from brainlesslab.analysis.decoding.decoders import decoder_of
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.decoding.metrics import main_metric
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
    permutations: int = 0,
    seed: int = 0,
    threads: int | None = None,
) -> Generalisation:
    """Score a decoder trained in each condition on every condition.

    `conditions` is a name from `dataset.variables`, a value per row, or a mapping of names to masks.
    A decoder is trained on its whole condition, unless the two conditions share a row, an episode,
    or groups whose identity says something of the label. Then, as within a condition, it is
    cross-validated. Passing `cv`, a splitter or a number of folds, cross-validates every pair.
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
    scores, chances = np.full((2, len(names), len(names)), np.nan)
    tested = np.zeros(scores.shape, dtype=np.int64)
    null, training_null = np.full((2, permutations, *scores.shape), np.nan)
    notes: list[str] = []
    for source, targets, part, sides, splits in _plans(dataset, names, member, cv, notes):
        decoder = decoder_of(part, estimator, seed)
        splits = [(train, test) for train, test in splits if sides[test, 1:].any()]
        test = partial(
            permutation_test, decoder, splits, permutations, seed, sides.T, threads=threads
        )
        found, told = test()
        transfer = permutations and targets != [source]
        relearnt, also_told = test(shuffle_training=True) if transfer else (found, [])
        null[:, source, targets], training_null[:, source, targets] = found.null, relearnt.null
        for target, inside in zip(targets, sides[found.ledger.row, 1:].T, strict=True):
            own, pair = found.ledger.take(inside), (source, target)
            scores[pair], chances[pair], tested[pair] = own.score(), own.chance(), len(own.row)
        notes += told + also_told + decoder.cautions(sides[splits[0][0], 0].sum())
    said = tuple(dict.fromkeys(notes))
    return Generalisation(
        tuple(names), dataset.kind, scores, chances, tested, null, training_null, said
    )


def _membership(dataset: Dataset, conditions: Any) -> tuple[list[Any], BoolArray]:
    """The conditions' names, and (rows, conditions) saying which rows each has."""
    if isinstance(conditions, Mapping):
        names = list(conditions)
        rows = (positions(f"condition {n!r}", conditions[n], len(dataset)) for n in names)
    else:
        values = dataset.variable(conditions) if isinstance(conditions, str) else conditions
        column = complete_column("conditions", values, len(dataset))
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
    dataset: Dataset, names: list[Any], member: BoolArray, cv: Any, notes: list[str]
) -> Iterator[tuple[int, list[int], Dataset, BoolArray, list[Fold]]]:
    """Each training condition with conditions to test, their rows, their masks and the folds."""
    for source, name in enumerate(names):
        others = [target for target in range(len(names)) if target != source]
        apart = [t for t in others if cv is None and not _leaks(dataset, *member.T[[source, t]])]
        for targets in [apart, *([t] for t in range(len(names)) if t not in apart)]:
            if not targets:
                continue
            sides = member[:, [source, *targets]]
            used = sides.any(axis=1)
            part, sides = dataset if used.all() else dataset.rows(used), sides[used]
            if targets is apart:
                splits = [(np.flatnonzero(sides[:, 0]), np.flatnonzero(~sides[:, 0]))]
                yield source, targets, part, sides, splits
                continue
            try:
                splits = folds(part, cv)
                for train, _ in splits:
                    training = np.isin(np.arange(len(part)), train) & sides[:, 0]
                    _require_training(part, name, training)
            except DataError as error:
                if targets != [source] or cv is not None:
                    pair = f"from {name!r} to {names[targets[0]]!r}"
                    raise DataError(f"{pair} must be cross-validated, but {error}") from None
                notes.append(f"There is no score within {name!r}: {error}")
                continue
            if targets != [source] and cv is None:
                notes.append("Conditions that share rows, episodes or groups were cross-validated.")
            yield source, targets, part, sides, splits


def _require_training(part: Dataset, name: Any, training: BoolArray) -> None:
    needed = len(part.classes) if part.kind == "classes" else 2
    if len(np.unique(part.labels[training], axis=0)) < needed:
        raise DataError(
            f"a fold leaves {name!r} without some label to train on. Give it more groups or rows."
        )


def _leaks(dataset: Dataset, train: BoolArray, test: BoolArray) -> bool:
    """Whether a decoder could score on `test` by recognising something from `train`."""
    events = np.arange(len(dataset)) if dataset.episodes is None else dataset.episodes
    if np.isin(events[test], events[train]).any():
        return True
    if dataset.groups is None or not np.isin(dataset.groups[test], dataset.groups[train]).any():
        return False
    # Recognising a group is no help when every group trains on the same mix of labels.
    group, label = codes(dataset.groups[train]), codes(dataset.labels[train])
    cell = codes(group, label)
    return bool(
        (
            np.bincount(cell)[cell] * len(cell)
            != np.bincount(group)[group] * np.bincount(label)[label]
        ).any()
    )


@attrs.frozen(eq=False, repr=False)
class Generalisation(Tabular):
    """Scores by [training condition, test condition]. A score below chance is kept as it is.

    Attributes:
        scores: accuracy, or R squared. The diagonal is cross-validated within the condition.
        chance: the largest class's share of the tested rows; 0 for R squared.
        tested: how many predictions each score rests on.
        null, training_null: (permutations, conditions, conditions), with the labels of the tested
            condition shuffled, and with those of the training condition.
    """

    conditions: tuple[Any, ...]
    kind: str
    scores: FloatArray
    chance: FloatArray
    tested: IntArray
    null: FloatArray
    training_null: FloatArray
    notes: tuple[str, ...]

    @property
    def accuracy(self) -> FloatArray:
        if self.kind != "classes":
            raise DataError("accuracy is not defined when the labels are continuous. Use scores.")
        return self.scores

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
            main_metric(self.kind): self.scores.ravel(),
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

        norm = TwoSlopeNorm(float(np.nanmean(self.chance)), 0 if self.kind == "classes" else -1, 1)
        measure = main_metric(self.kind)
        ax = plots.heatmap(
            self.scores, measure, names=self.conditions, ax=ax, cmap="coolwarm", norm=norm
        )
        plots.annotate(ax, self.scores, "{:.2f}")
        ax.set(xlabel="tested in", ylabel="trained in")
        return ax
