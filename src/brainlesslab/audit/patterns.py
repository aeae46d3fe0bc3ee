"""Which trials left the same features, and which left none or all."""

from typing import NamedTuple

import numpy as np

from brainlesslab._core.duplicate_rows import first_duplicates
from brainlesslab._core.types import BoolArray, IntArray
from brainlesslab.analysis.decoding.ridge import SLAB_VALUES, Features
from brainlesslab.audit.observed import Split

SATURATED = 0.9  # share of the units at full activity


class Patterns(NamedTuple):
    """Per trial."""

    first: IntArray  # the first trial with exactly these features
    silent: BoolArray
    saturated: BoolArray

    def seen_fraction(self, split: Split) -> float:
        return float(np.isin(self.first[split.evaluation], self.first[split.fit]).mean())


def patterns(features: Features) -> Patterns:
    trials, count = features.shape
    first, full = np.zeros((2, trials), dtype=np.int64)
    active = np.zeros(trials, dtype=bool)
    width = max(1, SLAB_VALUES // trials)
    for start in range(0, count, width):
        run = features[:, start : start + width] + 0.0  # -0.0 and 0.0 are the same activity
        if (first != np.arange(trials)).any():
            first = first_duplicates(first, run)
        np.abs(run, out=run)
        active |= (run > 0).any(axis=1)
        full += ((run >= 0.99) & (run <= 1)).sum(axis=1)
    return Patterns(first, ~active, full >= SATURATED * count)
