"""The decoder's settings."""

from collections.abc import Callable, Collection, Sequence
from itertools import product
from typing import Any, TypeVar

import attrs

from brainlesslab import checks
from brainlesslab._core.types import KINDS
from brainlesslab.analysis.stats.permutation import MAX_PERMUTATIONS
from brainlesslab.checks import option, optional, several, whole
from brainlesslab.errors import DataError, unknown_name
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.points import Point, check_point, point_from
from brainlesslab.protocol.specs import MAX_SEED

T = TypeVar("T")


def _distinct(name: str, value: object, each: Callable[[str, Any], T]) -> tuple[T, ...]:
    """A list without repeats. None, or no items, leaves the choice to the run."""
    is_unsaid = value is None or (isinstance(value, tuple | list) and not value)
    return () if is_unsaid else tuple(dict.fromkeys(several(name, value, each)))


def _signals(name: str, value: object) -> tuple[str, ...]:
    return _distinct(name, value, checks.text) or (ACTIVITY,)


def _penalties(name: str, value: object) -> tuple[float, ...]:
    penalties = several(name, value, checks.real)
    if min(penalties) <= 0 or len(penalties) > 1000:
        raise checks.refusal(name, value, "at most 1,000 numbers above 0")
    return tuple(dict.fromkeys(penalties))


@attrs.frozen(kw_only=True)
class DecoderSpec:
    """Everything that decides an audit's numbers."""

    points: tuple[Point, ...] = option(
        None, "where the state is read; by default at every point", _distinct, point_from
    )
    signals: tuple[str, ...] = option((ACTIVITY,), "which parts of the state are read", _signals)
    targets: tuple[str, ...] = option(None, "to decode; by default all", _distinct, checks.text)
    fit_trials: int = option(256, "trials that fit the decoder", whole, 1, 10**15)
    validation_trials: int = option(128, "trials that choose its penalty", whole, 1, 10**15)
    evaluation_trials: int = option(256, "trials that score it", whole, 1, 10**15)
    splits: str = option(
        "fixed",
        "those three as counts, or as shares of a block",
        checks.choice,
        ("fixed", "proportional"),
    )
    lambdas: tuple[float, ...] = option(
        (1e-4, 1e-2, 1.0, 100.0), "ridge penalties to try", _penalties
    )
    permutations: int = option(1000, "label shuffles for the nulls", whole, 0, MAX_PERMUTATIONS)
    split_seed: int = option(701, "decides the split", whole, 0, MAX_SEED)
    permutation_seed: int = option(702, "decides the shuffles", whole, 0, MAX_SEED)
    label: str | None = option(
        None, "a task variable to decode, not the answer", optional, checks.text
    )
    kind: str | None = option(None, "of that label, if not its own", optional, checks.choice, KINDS)

    @property
    def decodes_answer(self) -> bool:
        """Native scores and ceilings concern the task's answer, and no other variable."""
        return self.label in (None, "label")

    @property
    def point_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.points))

    @property
    def readings(self) -> list[tuple[Point, str]]:
        """Each point and signal, in the order of a block's results."""
        return list(product(self.points, self.signals))

    def among(self, known: Collection[str]) -> list[str]:
        """Its targets, in the order of those `known`."""
        if unknown := [name for name in self.targets if name not in known]:
            raise DataError(unknown_name("target", unknown[0], known))
        return [name for name in known if name in self.targets or not self.targets]

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.fit_trials, self.validation_trials, self.evaluation_trials

    def at(self, known: Sequence[str]) -> "DecoderSpec":
        """With its points, which by default are all those `known`."""
        for point in self.points:
            check_point(point, known)
        names = self.point_names
        if twice := [name for name in names if names.count(name) > 1]:
            raise DataError(f"two points are called {twice[0]!r}. Give the window another name.")
        return attrs.evolve(self, points=self.points or known)  # type: ignore[arg-type]

    def sized(self, trials: int, where: str) -> "DecoderSpec":
        """With the fixed splits of a block of `trials`, which a refusal calls `where`."""
        total, shares = sum(self.sizes), " + ".join(map(str, self.sizes))
        if self.splits == "fixed" and trials != total:
            raise DataError(
                f"{where} has {trials} trials, but the splits need {total} ({shares}). To divide "
                'its trials in those proportions, set splits="proportional" (`decode --splits '
                "proportional`, or under [decode] in a protocol file). Or set fit_trials, "
                "validation_trials and evaluation_trials."
            )
        fit, evaluation = (round(trials * share / total) for share in self.sizes[::2])
        validation = trials - fit - evaluation
        if min(fit, validation, evaluation) < 2:
            raise DataError(
                f"{where} has {trials} trials, and dividing them as {shares} leaves a split with "
                "fewer than 2. Use larger splits, or more trials."
            )
        return attrs.evolve(
            self,
            fit_trials=fit,
            validation_trials=validation,
            evaluation_trials=evaluation,
            splits="fixed",
        )


DEFAULT = DecoderSpec()
DECODE_BUDGET_BYTES = 32 * 2**20
