"""The one null of labels: which may be exchanged, given the groups, episodes and folds."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat

import attrs
import numpy as np

from brainlesslab._core.types import Array, BoolArray, Fold, IntArray
from brainlesslab.analysis.data.dataset import Dataset, codes, one_label_each
from brainlesslab.analysis.stats.permutation import shuffles
from brainlesslab.errors import DataError

ENOUGH = math.log(1000)  # labellings, for p to reach 0.001
HELD = 2**23  # shuffled labels held at once
DRIFTING = 2  # standard deviations smoother than shuffles; shifting by mistake does no harm
TRAIN, TEST = 1, 2
STRETCH_FIXES = {
    "row": 'Name each row\'s event with episodes=, or pass episodes="stretches" to treat each '
    'stretch as one, or episodes="independent" if the rows are separate trials that were merely '
    "sorted",
    "episode": "If they are separate trials that were merely sorted, put them in the order of "
    'recording, or sort them by label alone. Otherwise pass episodes="stretches" to treat each '
    "stretch as one",
    "group": 'Make each stretch one group, or pass episodes="independent" if the groups are '
    "separate subjects or trials that were merely sorted",
}


@attrs.frozen(eq=False)
class Rounds:
    """Labellings of the units that keep one label, such as episodes, and the folds that test them."""

    stored: Array  # (rounds, outputs, units); see `compact`
    units: IntArray  # (rows,): each one's unit
    moves: BoolArray  # (units,): whose label is ever changed
    shared_folds: Sequence[tuple[Fold, IntArray]]  # each with the rounds that it tests
    observed: bool = True  # whether round 0 has the true labels, so that it shares the others' work
    own_folds: Mapping[bytes, list[int]] = attrs.Factory(dict)  # as each unit's role
    values: Array | None = None  # (outputs, units), if `stored` holds only their positions

    @classmethod
    def unshuffled(cls, labels: Array, folds: Sequence[Fold]) -> "Rounds":
        rows = np.arange(labels.shape[1])
        return cls(labels[None], rows, rows < 0, [(fold, rows[:1]) for fold in folds])

    @staticmethod
    def compact(labellings: Array, classes: int) -> Array:
        """Two classes can be stored as bits."""
        return np.packbits(labellings, axis=-1) if classes == 2 else labellings

    def __len__(self) -> int:
        return len(self.stored)

    def labellings(self, numbers: IntArray) -> Array:
        stored, count = self.stored[numbers], len(self.moves)
        if self.values is not None:
            return self.values.take(stored[:, 0], axis=1).swapaxes(0, 1)
        return stored if stored.shape[-1] == count else np.unpackbits(stored, axis=-1, count=count)

    @property
    def fold_count(self) -> int:
        return len(self.shared_folds) + len(self.own_folds)

    def folds(self) -> Iterator[tuple[Fold, IntArray]]:
        yield from self.shared_folds
        for roles, numbers in self.own_folds.items():
            role = np.frombuffer(roles, dtype=np.int8)[self.units]
            yield (np.flatnonzero(role == TRAIN), np.flatnonzero(role == TEST)), np.array(numbers)


def shuffled_within(
    strata: IntArray, values: Array, rounds: int, rngs: Iterable[np.random.Generator]
) -> Array:
    """(rounds, len(strata)): whole numbers, each kept in its stratum. Each takes the next rng."""
    order, ends = np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))
    shuffled = np.tile(values[order], (rounds, 1))
    for part, rng in zip(np.split(shuffled, ends[:-1], axis=1), rngs, strict=False):
        if part.shape[1] > 1:
            part[:] = shuffles(rng, part[0], rounds)
    return shuffled.take(np.argsort(order), axis=1)


def shifted_within(strata: IntArray, rounds: int, rng: np.random.Generator) -> IntArray:
    """(rounds, len(strata)): positions, shifted around each stratum joined to its own mirror image.

    A plain circular shift puts a jump where the ends meet. That makes the true labels smoother than
    all others, and passed 10% to 18% of random walks at the 5% level.
    """
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    starts, loop = (np.cumsum(sizes) - sizes)[strata], 2 * sizes[strata]
    shifts = rng.integers(2 * sizes, size=(rounds, len(sizes)))[:, strata]
    places = (np.argsort(order) - starts + shifts) % loop
    return np.asarray(order[starts + np.minimum(places, loop - 1 - places)])


class Relabelling:
    """Shuffles labels between units: episodes or rows within a group, or one-label groups.

    Stratified folds are balanced for the true labels. Shuffled labels in those same folds would be
    unbalanced, which lowers their scores and so lowers p. Labels therefore stay within their fold.
    Where that leaves too few labellings, each label moves freely and takes its fold along.

    A quantity or an angle that drifts is shifted circularly instead, which keeps it as smooth.
    Classes that come in long stretches of units are refused. Neither applies to independent rows.

    `conditions`, (conditions, rows), marks the rows to train on and then each set of rows to test.
    Labels move only within a set: within the tested ones, or with `training` within the first.
    """

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[Fold],
        conditions: BoolArray | None = None,
        training: bool = False,
    ) -> None:
        rows, groups = np.arange(len(dataset)), dataset.groups
        between = groups is not None and one_label_each(groups, dataset.labels)
        if groups is not None and between:
            self.units, self.scheme = _by_appearance(groups), "between whole groups"
        else:
            self.units = rows if dataset.episodes is None else _by_appearance(dataset.episodes)
            self.scheme = "between rows" if self.units.max() == rows[-1] else "between episodes"
            self.scheme += "" if groups is None else " within each group"
        self.first = np.unique(self.units, return_index=True)[1]  # row of each unit
        inside = [self._any(each) for each in ([rows, rows] if conditions is None else conditions)]
        self._moves = np.sum(inside[:1] if training else inside[1:], axis=0) > 0
        self._strata = any_group = codes(*inside, np.cumsum(~self._moves) * ~self._moves)
        if groups is not None and not between:
            self._strata = codes(self._strata, groups[self.first])

        label = codes(dataset.labels[self.first])
        self.log_labellings = _log_labellings(self._strata, label)
        if self.log_labellings < math.log(1.5):
            raise DataError(
                f"shuffling labels {self.scheme} cannot change any of them, so there is nothing to "
                "test against. Each group and condition needs more than one label."
            )
        self._sides = 1 if conditions is None else 2  # generalisation is tested both ways
        numeric = dataset.kind != "classes"
        unit = "group" if between else "row" if dataset.episodes is None else "episode"
        values = dataset.labels[self.first] if numeric else label
        if dataset.kind == "circular":  # as points on the circle, which has no jump at 0
            values = np.exp(1j * values)
        z, ratio = _smoothness(values, self._strata)
        # Subjects are often listed by diagnosis or age, and trials by class. Rows must say so.
        may_be_sorted = between or (unit == "episode" and not numeric)
        in_time = not dataset.independent and not (may_be_sorted and _sorted(values, self._strata))
        self.shifts = in_time and numeric and z > DRIFTING
        if self.shifts:
            if groups is not None and _seamless(values, groups[self.first]):
                self._strata = any_group
            self.log_labellings = float(np.log(2 * np.bincount(self._strata) - 1).sum())
        # Groups are few, so their bar is lower: it refuses under 1% of random orders.
        if in_time and not numeric and z > (2.5 if between else 3.5) and ratio > 1.5:
            raise DataError(
                f"the labels come in stretches far longer than chance. If neighbouring {unit}s "
                "belong to one event, shuffling them one by one gives too small a p. "
                f"{STRETCH_FIXES[unit]} (--episodes on the command line)."
            )

        self._folds = folds
        self._roles = [TRAIN * self._any(train) + TEST * self._any(test) for train, test in folds]
        in_folds = codes(self._strata, *self._roles)
        left = _log_labellings(in_folds, label)
        too_few = left < min(self.log_labellings - 1e-9, max(ENOUGH, self.log_labellings / 2))
        self._folds_move = too_few and not self.shifts
        if not (too_few or self.shifts):
            self._strata, self.log_labellings = in_folds, left
        if not numeric:
            self.log_labellings -= _log_renamings(self._strata, label)

    def _any(self, rows: Array) -> Array:
        """(units,): 1 for each unit that has one of `rows`."""
        return (np.bincount(self.units[rows], minlength=len(self.first)) > 0).astype(np.int8)

    def rounds(self, labels: Array, permutations: int, seed: int) -> Iterator[Rounds]:
        """The true `labels`, (outputs, rows), and then their shuffles, some at a time."""
        rng, every = np.random.default_rng(seed), np.arange(len(self.first))
        held = max(1, HELD // len(every))
        for start in range(0, 1 + permutations, held):
            numbers = np.arange(min(held, 1 + permutations - start))
            if self.shifts:
                sources = shifted_within(self._strata, len(numbers), rng)
            else:
                sources = shuffled_within(self._strata, every, len(numbers), repeat(rng))
            if not start:
                sources[0] = every
            same = (sources == every).all(axis=1) | (not self._folds_move)
            shared = [(fold, numbers[same]) for fold in self._folds if same.any()]
            own: dict[bytes, list[int]] = {}
            for roles, number in itertools.product(self._roles, numbers[~same].tolist()):
                own.setdefault(roles[sources[number]].tobytes(), []).append(number)
            stored = labels[:, self.first].take(sources, axis=1).swapaxes(0, 1)
            yield Rounds(stored, self.units, self._moves, shared, not start, own)

    def smallest_p(self, permutations: int) -> float:
        return min(1, self._sides * max(1 / (1 + permutations), math.exp(-self.log_labellings)))

    def notes(self, permutations: int) -> list[str]:
        notes = [f"Labels were shuffled {permutations:,} times, {self.scheme}."]
        if self.shifts:
            notes = [f"The labels drift, so they were shifted circularly, {permutations:,} times."]
        if self.log_labellings < ENOUGH:
            count = round(math.exp(self.log_labellings))
            least = min(1, self._sides / count)
            notes.append(
                f"Only {count} distinct labellings exist, so p cannot be much below {least:.2g}."
            )
        return notes


def _by_appearance(names: Array) -> IntArray:
    """Codes in the order of the rows, which is that of time. By name, "t10" would precede "t2"."""
    _, first, code = np.unique(names, return_index=True, return_inverse=True)
    return codes(first[code])


def _sorted(labels: Array, strata: IntArray) -> bool:
    """Whether labels only rise or only fall within strata. Classes may come in any one order."""
    order = np.argsort(strata, kind="stable")
    if labels.dtype.kind == "c":  # angles are counted from the first, either way round
        turned = np.angle(labels) - np.angle(labels[0])
        labels = np.column_stack([turned, -turned]) % math.tau
    values = labels if labels.dtype.kind == "f" else _by_appearance(labels)
    steps = np.diff(values[order], axis=0)[np.diff(strata[order]) == 0]
    return bool(((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).any())


def _log_labellings(strata: IntArray, label: IntArray) -> float:
    def log_orders(code: IntArray) -> float:
        return math.fsum(math.lgamma(count + 1) for count in np.bincount(code).tolist())

    return log_orders(strata) - log_orders(codes(strata, label))


def _log_renamings(strata: IntArray, label: IntArray) -> float:
    """Classes of equal size in every stratum can swap names, which changes no score."""
    counts = np.zeros((label.max() + 1, strata.max() + 1), dtype=np.int32)
    np.add.at(counts, (label, strata), 1)
    return math.fsum(math.lgamma(count + 1) for count in np.bincount(codes(counts)).tolist())


def _seamless(labels: Array, groups: Array) -> bool:
    """Whether labels drift on from group to group, as in one recording that was cut into folds."""
    steps = np.abs(np.diff(labels.reshape(len(labels), -1), axis=0)) ** 2
    seams = groups[1:] != groups[:-1]
    if seams.all() or not seams.any():
        return False
    return bool((steps[seams].mean(axis=0) < 4 * steps[~seams].mean(axis=0)).all())


def _smoothness(labels: Array, strata: IntArray) -> tuple[float, float]:
    """How much less neighbours differ than under shuffles: in standard deviations, and as a ratio.

    Whole numbers stand for classes, complex ones for angles. The smoothest output counts.
    """
    order, every = np.argsort(strata, kind="stable"), np.arange(len(strata))
    neighbours = np.diff(strata[order]) == 0
    shuffled = shuffled_within(strata, every, 100, repeat(np.random.default_rng(0)))
    rows, found = np.vstack([every, shuffled])[:, order], []
    for column in labels.reshape(len(labels), -1).T:
        steps = np.diff(column[rows], axis=1)[:, neighbours]
        sizes = np.abs(steps) ** 2 if labels.dtype.kind in "fc" else steps != 0
        observed, *null = sizes.sum(axis=1)
        mean, deviation = float(np.mean(null)), float(np.std(null))
        found.append(((mean - observed) / (deviation or math.inf), mean / (observed or 1e-300)))
    return max(found)
