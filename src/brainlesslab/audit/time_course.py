"""The result of decoding over time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from brainlesslab.analysis.arrays import FloatArray, IntArray
from brainlesslab.analysis.intervals import LEVEL
from brainlesslab.audit.across import accuracy_interval
from brainlesslab.display.table import Table, Tabular, cell
from brainlesslab.protocol.decoder import DecoderSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class TimeCourse(Tabular):
    target_id: str
    settings: DecoderSpec
    align: str
    ticks: IntArray  # from the trial's start, or from the response's
    accuracy: FloatArray  # (blocks, ticks)
    p_values: FloatArray  # (blocks, ticks), family-wise over a block's ticks
    generalisation: FloatArray | None  # (blocks, train tick, test tick), or one mean
    seen_fraction: FloatArray  # (blocks, ticks)
    chance: float
    ceiling: FloatArray  # (ticks,); NaN where unknown

    def tables(self) -> list[Table]:
        seen, rounds = self.seen_fraction.mean(axis=0), self.settings.permutations
        widen = (self.accuracy == 1).any(axis=0) | (seen > 0.5)
        low, high = zip(*map(accuracy_interval, self.accuracy.T, widen), strict=True)
        columns = {
            "tick": self.ticks,
            "accuracy": self.accuracy.mean(axis=0),
            "low": low,
            "high": high,
            "chance": [self.chance] * len(self.ticks),
            "ceiling": self.ceiling,
            "seen_fraction": seen,
            "significant_blocks": (self.p_values <= LEVEL).sum(axis=0)
            if rounds
            else [None] * len(seen),
        }
        title = f"Accuracy of {self.target_id} by tick from the {self.align}, with 95% intervals"
        note = (
            f"significant_blocks: p <= {LEVEL}, family-wise over ticks. With {rounds:,} shuffles the "
            f"smallest possible p is {cell(1 / (1 + rounds))}."
        )
        return [Table("time_course", columns, title, [note])]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Accuracy by tick: each block, their mean, chance and the ceiling."""
        from brainlesslab.audit.plots import plot_course

        return plot_course(self, ax)

    def plot_generalisation(self, ax: Axes | None = None) -> Axes:
        """Mean accuracy for each train tick and test tick."""
        from brainlesslab.audit.plots import plot_generalisation

        return plot_generalisation(self, ax)
