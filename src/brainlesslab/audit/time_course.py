"""The result of decoding over time."""

import attrs

from brainlesslab._core.types import Axes, FloatArray, IntArray
from brainlesslab.analysis.stats.intervals import LEVEL
from brainlesslab.audit import plots
from brainlesslab.audit.inference import block_scores
from brainlesslab.display.scores import MEASURES
from brainlesslab.display.table import Table, Tabular, cell
from brainlesslab.protocol.decoder_spec import DecoderSpec


@attrs.frozen(eq=False, repr=False)
class TimeCourse(Tabular):
    target_id: str
    settings: DecoderSpec
    align: str
    ticks: IntArray  # from the trial's start, or from the response's
    score: FloatArray  # (blocks, ticks)
    p_values: FloatArray  # (blocks, ticks), family-wise over a block's ticks
    generalisation: FloatArray | None  # (blocks, train tick, test tick), or one mean
    seen_fraction: FloatArray  # (blocks, ticks)
    chance: float
    ceiling: FloatArray  # (ticks,); NaN where unknown
    metric: str  # "accuracy", "r2" or "cosine"
    classes: int  # 0 for a quantity or an angle
    control_policy: bool

    @property
    def signal(self) -> str:
        return self.settings.signals[0]

    @property
    def accuracy(self) -> FloatArray | None:
        return self.score if self.classes else None

    def tables(self) -> list[Table]:
        seen, rounds = self.seen_fraction.mean(axis=0), self.settings.permutations
        by_tick = zip(self.score.T, self.seen_fraction.T, strict=True)
        scores = (block_scores(*own, self.classes, self.control_policy) for own in by_tick)
        low, high = zip(*(each.interval() for each in scores), strict=True)
        columns = {
            "tick": self.ticks,
            self.metric: self.score.mean(axis=0),
            "low": low,
            "high": high,
            "chance": [self.chance] * len(self.ticks),
            "ceiling": self.ceiling,
            "seen_fraction": seen,
            "significant_blocks": (self.p_values <= LEVEL).sum(axis=0)
            if rounds
            else [None] * len(seen),
        }
        title = (
            f"The {MEASURES[self.metric]} of {self.target_id} from its {self.signal}, by tick from "
            f"the {self.align}, with 95% intervals"
        )
        note = (
            f"significant_blocks: p <= {LEVEL}, family-wise over ticks. With {rounds:,} shuffles the "
            f"smallest possible p is {cell(1 / (1 + rounds))}."
        )
        return [Table("time_course", columns, title, [note])]

    def plot(self, ax: Axes | None = None) -> Axes:
        """The score by tick: each block, their mean, chance and the ceiling."""
        return plots.plot_course(self, ax)

    def plot_generalisation(self, ax: Axes | None = None) -> Axes:
        """Mean accuracy for each train tick and test tick."""
        return plots.plot_generalisation(self, ax)
