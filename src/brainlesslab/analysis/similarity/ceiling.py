"""The noise ceiling: how well any model could fit RDMs that differ between subjects."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.similarity.matrices import aligned, condensed
from brainlesslab.analysis.similarity.scores import METHODS, centred, correlation, correlations
from brainlesslab.analysis.stats.permutation import shuffles
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

MOST_SPLITS = 126  # every split of up to 10 subjects

Subjects = Iterable[ArrayLike] | Mapping[Any, ArrayLike]


@attrs.frozen(eq=False, repr=False)
class NoiseCeiling(Tabular):
    """Where the true model's mean score over subjects would lie, and the split-half reliability."""

    lower: float
    upper: float
    split_half: float
    subjects: int
    method: str

    def tables(self) -> list[Table]:
        row = {"lower": self.lower, "upper": self.upper, "split_half": self.split_half}
        title = f"Noise ceiling of {self.subjects} subjects, {METHODS[self.method]}"
        note = (
            "Lower and upper bound the true model's mean score over single subjects. Split_half is "
            "the agreement between two halves of the subjects, and bounds neither that nor a score "
            "against their mean RDM."
        )
        return [Table.of_rows("ceiling", [row], title, [note])]


def noise_ceiling(
    subject_rdms: Subjects, *, method: str = "spearman", seed: int = 0
) -> NoiseCeiling:
    """The bounds of Nili et al. (2014), from one RDM per subject.

    Each subject is correlated with the mean of the others' ranked RDMs (lower) and of everyone's
    (upper); for Pearson they are z-scored instead of ranked. `split_half` correlates the mean RDMs
    of two halves, over every split, or over 126 drawn by `seed` where there are more.
    """
    checks.choice("method", method, METHODS)
    rdms = aligned(by_subject(subject_rdms))
    if len(rdms) < 2:
        raise DataError("a noise ceiling needs the RDMs of at least 2 subjects, but there is 1.")
    return ceiling_of(rdms, method, seed)


def by_subject(subject_rdms: Subjects) -> dict[str, ArrayLike]:
    """Each subject's RDM, under the name that errors will call it."""
    if isinstance(subject_rdms, Mapping):
        named = {f"subject {name!r}": rdm for name, rdm in subject_rdms.items()}
    elif not isinstance(subject_rdms, Iterable) or _is_one_rdm(subject_rdms):
        raise DataError("subject_rdms must be a list with one RDM per subject, not a single RDM.")
    else:
        named = {f"subject {i}": rdm for i, rdm in enumerate(subject_rdms)}
    if not named:
        raise DataError("subject_rdms is empty, but must hold one RDM per subject.")
    return named


def _is_one_rdm(value: Any) -> bool:
    """The rows of one 6 by 6 RDM would otherwise pass for six subjects' RDMs of 4 conditions."""
    try:
        condensed("subject_rdms", value)
    except DataError:
        return False
    return len(value) > 0


def ceiling_of(rdms: FloatArray, method: str, seed: int) -> NoiseCeiling:
    """The ceiling of checked triangles, (subjects, pairs)."""
    ranked = np.array([centred(pairs, method) for pairs in rdms])
    total = ranked.sum(axis=0)
    lower = np.mean([correlation(own, total - own, method) for own in ranked])
    upper = correlations(ranked, total[None], method).mean()
    split_half = np.mean(
        [
            correlation(rdms[half].sum(axis=0), np.delete(rdms, half, axis=0).sum(axis=0), method)
            for half in _halves(len(rdms), checks.whole("seed", seed))
        ]
    )
    return NoiseCeiling(float(lower), float(upper), float(split_half), len(rdms), method)


def _halves(subjects: int, seed: int) -> list[list[int]]:
    # Equal halves make each split twice, so the last subject then stays in the second half.
    movable, size = subjects - 1 + subjects % 2, subjects // 2
    if math.comb(movable, size) <= MOST_SPLITS:
        return [list(half) for half in combinations(range(movable), size)]
    orders = shuffles(np.random.default_rng(seed), np.arange(subjects), MOST_SPLITS)
    return [list(order[:size]) for order in orders]
