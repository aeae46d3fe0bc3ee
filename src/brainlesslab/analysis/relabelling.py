"""Which labels a permutation test may exchange, given the groups, episodes and folds."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from brainlesslab.analysis.arrays import Array, BoolArray, IntArray
from brainlesslab.analysis.dataset import Dataset, codes, one_label_each
from brainlesslab.analysis.folds import Fold
from brainlesslab.analysis.permutation import shuffles
from brainlesslab.errors import DataError

ENOUGH = math.log(1000)  # labellings, for p to reach 0.001
TRAIN, TEST = 1, 2


class Relabelling:
    """Shuffles labels between wholes: episodes or rows within a group, or one-label groups.

    Stratified folds are balanced for the true labels. Shuffled labels in those same folds would be
    unbalanced, which lowers their scores and so lowers p. Labels therefore stay within their fold.
    Where that leaves too few labellings, each label moves freely and takes its fold along.

    `conditions`, (rows, conditions), marks the rows to train on and then each set of rows to test.
    Labels move only within a set: within the tested ones, or with `training` within the first.

    Attributes:
        whole: (rows,) the whole that each row belongs to.
        first: (wholes,) the first row of each.
        still: (wholes,) which keep their labels.
        scheme: how labels move, in words.
        log_labellings: the logarithm of the number of distinct labellings.
    """

    def __init__(
        self, dataset: Dataset, made: list[Fold], conditions: BoolArray, training: bool = False
    ) -> None:
        rows, groups = np.arange(len(dataset)), dataset.groups
        between = groups is not None and one_label_each(groups, dataset.labels)
        if groups is not None and between:
            self.whole, self.scheme = codes(groups), "between whole groups"
        else:
            self.whole = rows if dataset.episodes is None else codes(dataset.episodes)
            self.scheme = "between rows" if self.whole.max() == rows[-1] else "between episodes"
            self.scheme += "" if groups is None else " within each group"
        self.first = np.unique(self.whole, return_index=True)[1]
        inside = [self._any(rows[member]) for member in conditions.T]
        self.still = np.sum(inside[:1] if training else inside[1:], axis=0) == 0
        self._strata = codes(*inside, np.cumsum(self.still) * self.still)
        if groups is not None and not between:
            self._strata = codes(self._strata, groups[self.first])

        label = codes(dataset.labels[self.first])
        self.log_labellings = _log_labellings(self._strata, label)
        if self.log_labellings < math.log(1.5):
            raise DataError(
                f"shuffling labels {self.scheme} cannot change any of them, so there is nothing to "
                "test against. Each group and condition needs more than one label."
            )
        if dataset.episodes is None and not between:
            _refuse_stretches(dataset, self._strata)

        self._made = made
        self._roles = [TRAIN * self._any(train) + TEST * self._any(test) for train, test in made]
        in_folds = codes(self._strata, *self._roles)
        left = _log_labellings(in_folds, label)
        self._folds_move = left < min(
            self.log_labellings - 1e-9, max(ENOUGH, self.log_labellings / 2)
        )
        if not self._folds_move:
            self._strata, self.log_labellings = in_folds, left

    def _any(self, rows: IntArray) -> Array:
        """(wholes,): 1 for each whole that has one of `rows`."""
        return (np.bincount(self.whole[rows], minlength=len(self.first)) > 0).astype(np.int8)

    def sources(self, rng: np.random.Generator, rounds: int) -> IntArray:
        """(rounds, wholes): the whole that each one takes its label from."""
        return _shuffled_within(rng, self._strata, rounds)

    def splits(self, sources: IntArray) -> tuple[int, Iterator[tuple[Fold, IntArray]]]:
        """How many folds the shuffles lead to, and each with the rounds that share it."""
        rounds = np.arange(len(sources))
        same = (sources == np.arange(len(self.first))).all(axis=1) | (not self._folds_move)
        kept = [(fold, rounds[same]) for fold in self._made if same.any()]
        shared: dict[bytes, list[int]] = {}
        for roles in self._roles:
            for number in rounds[~same]:
                shared.setdefault(roles[sources[number]].tobytes(), []).append(number)
        moved = ((self._fold(roles), np.array(numbers)) for roles, numbers in shared.items())
        return len(kept) + len(shared), chain(kept, moved)

    def _fold(self, roles: bytes) -> Fold:
        role = np.frombuffer(roles, dtype=np.int8)[self.whole]
        return np.flatnonzero(role == TRAIN), np.flatnonzero(role == TEST)


def _shuffled_within(rng: np.random.Generator, strata: IntArray, rounds: int) -> IntArray:
    """(rounds, len(strata)) permutations that keep every position in its stratum."""
    sources = np.tile(np.arange(len(strata)), (rounds, 1))
    order = np.argsort(strata, kind="stable")
    for members in np.split(order, np.cumsum(np.bincount(strata))[:-1]):
        if len(members) > 1:
            sources[:, members] = shuffles(rng, members, rounds)
    return sources


def _log_labellings(strata: IntArray, label: IntArray) -> float:
    def log_orders(code: IntArray) -> float:
        return math.fsum(math.lgamma(count + 1) for count in np.bincount(code).tolist())

    return log_orders(strata) - log_orders(codes(strata, label))


def _refuse_stretches(dataset: Dataset, strata: IntArray) -> None:
    """Refuse labels that change from one row to the next far less than shuffled ones do."""
    order = np.argsort(strata, kind="stable")
    neighbours = np.diff(strata[order]) == 0
    classes = dataset.kind == "classes"
    values = codes(dataset.labels) if classes else dataset.labels
    shuffled = _shuffled_within(np.random.default_rng(0), strata, 100)
    for column in values.reshape(len(values), -1).T:
        steps = np.diff(np.vstack([column, column[shuffled]])[:, order], axis=1)[:, neighbours]
        observed, *null = (steps != 0 if classes else steps**2).sum(axis=1)
        if observed < min(np.mean(null) / 1.5, np.mean(null) - 3.5 * np.std(null)):
            raise DataError(
                "the labels come in stretches far longer than chance. If neighbouring rows belong "
                "to one event, shuffling them one by one gives too small a p. Name each row's event "
                'with episodes=, or pass episodes="stretches" to treat each stretch as one, or '
                'episodes="independent" if the rows are separate trials that were merely sorted '
                "(--episodes on the command line)."
            )
