"""An audit: every block's results, and what they say together."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, overload

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Axes, DataFrame
from brainlesslab.analysis.stats.intervals import LEVEL, blocks_for_power
from brainlesslab.audit import inference, plots
from brainlesslab.audit.findings import Finding, find, sentences
from brainlesslab.audit.results import DecoderResult
from brainlesslab.display.table import Table, Tabular, cell
from brainlesslab.errors import DataError, unknown_name
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.points import Point
from brainlesslab.recording.result import Result

BLOCK_COLUMNS = (
    *("target_id", "task", "block_id", "point", "signal", "accuracy", "balanced_accuracy"),
    *("constant_accuracy", "ceiling_accuracy", "native_accuracy", "permutation_accuracy"),
    *("p_value", "corrected_p_value", "distinct_patterns", "seen_fraction", "metric", "score"),
)
OTHER_COLUMNS = {  # in place of these, where the labels are not classes
    "constant_accuracy": "chance",
    "ceiling_accuracy": "ceiling",
    "native_accuracy": "native_score",
    "permutation_accuracy": "permutation_score",
}
HEADINGS = {
    "target_id": "target",
    "reference_id": "reference",
    "native_accuracy": "native",
    "native_score": "native",
    "distinct_patterns": "patterns",
    "seen_fraction": "seen",
    "significant_blocks": "significant",
}


@attrs.frozen(repr=False, slots=False)
class Audit(Tabular, Sequence[DecoderResult]):
    """A `DecoderResult` for each target, block, point and signal, in that order."""

    settings: DecoderSpec
    results: tuple[DecoderResult, ...]

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, index: int) -> DecoderResult: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[DecoderResult]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.results[index]

    @cached_property
    def _groups(self) -> dict[tuple[str, str, str], list[DecoderResult]]:
        groups: dict[tuple[str, str, str], list[DecoderResult]] = {}
        for result in self.results:
            groups.setdefault((result.target_id, result.point, result.signal), []).append(result)
        return groups

    @cached_property
    def target_ids(self) -> list[str]:
        return list(dict.fromkeys(target_id for target_id, *_ in self._groups))

    def blocks(
        self, target_id: str, point: Point, signal: str | None = None
    ) -> Sequence[DecoderResult]:
        """One target's results at one point, for one signal: by default the audit's first."""
        signal = signal or self.settings.signals[0]
        for what, name, known in [
            ("point", str(point), self.settings.point_names),
            ("signal", signal, self.settings.signals),
            ("target", target_id, self.target_ids),
        ]:
            if name not in known:
                raise DataError(unknown_name(what, name, known))
        return self._groups[target_id, str(point), signal]

    @property
    def _headings(self) -> dict[str, str | None]:
        hidden = ["metric", "score"] if self.measure == "accuracy" else ["accuracy"]
        hidden += ["signal"] * (self.settings.signals == (ACTIVITY,))
        return {**HEADINGS, **dict.fromkeys(hidden)}

    @cached_property
    def measure(self) -> str:
        """What to call its scores: "accuracy" if all are that, and otherwise "score"."""
        return "accuracy" if all(each.metric == "accuracy" for each in self) else "score"

    @property
    def family(self) -> str:
        """What a target's p-values are corrected over."""
        return "points and signals" if len(self.settings.signals) > 1 else "points"

    def block_table(self) -> Table:
        names: Sequence[str] = BLOCK_COLUMNS
        if self.measure != "accuracy":
            names = [OTHER_COLUMNS.get(name, name) for name in names]
        rows = (
            {name: getattr(result, name) for name in names}
            | {"regularisation": result.fitted.regularisation}
            for result in self.results
        )
        return Table.of_rows("blocks", rows)

    def to_frame(self) -> DataFrame:
        """A row for each target, block, point and signal."""
        return self.block_table().to_frame()

    def summary_table(self) -> Table:
        rounds, label = self.settings.permutations, self.settings.label
        counts = {len(blocks) for blocks in self._groups.values()}
        same = len(counts) == 1 and min(counts) > 1
        over = f"{min(counts)} blocks" if same else "blocks"
        test = (
            f"significant: blocks with p <= {LEVEL}, corrected over their {self.family}. With "
            f"{rounds:,} shuffles the smallest possible p is {cell(1 / (1 + rounds))}."
        )
        return Table.of_rows(
            "summary",
            (inference.summary_row(blocks, self.measure) for blocks in self._groups.values()),
            f"{self.measure.capitalize()} of decoding {label or 'the answer'}, with 95% intervals "
            f"over {over}",
            [test if rounds else "No labels were shuffled, so nothing was tested."],
            headings=self._headings | dict.fromkeys(["lowest", "highest", *["blocks"] * same]),
        )

    def summary(self) -> DataFrame:
        """A row for each target and point: the mean over blocks, its interval, and its references."""
        return self.summary_table().to_frame()

    def _contrast_rows(self, target_id: str, reference_id: str) -> list[dict[str, Any]]:
        pairs = [
            (self.blocks(target_id, *each), self.blocks(reference_id, *each))
            for each in self.settings.readings
        ]
        if len(metrics := {blocks[0].metric for blocks in pairs[0]}) > 1:
            raise DataError(
                f'"{target_id}" and "{reference_id}" cannot be contrasted, as one is scored by '
                f"{' and the other by '.join(sorted(metrics))}."
            )
        own, other = ([block.block_id for block in blocks] for blocks in pairs[0])
        if own != other:
            raise DataError(
                f'"{target_id}" and "{reference_id}" cannot be paired: only one of them has block '
                f"{min(set(own) ^ set(other))}."
            )
        return inference.contrast_rows(pairs)

    def contrast_table(self, reference_id: str, target_ids: Sequence[str] = ()) -> Table:
        """The contrasts of `target_ids`, or of every other target, against `reference_id`."""
        self.blocks(reference_id, self.settings.points[0])
        metrics = {each.target_id: each.metric for each in self}
        comparable = [name for name in self.target_ids if metrics[name] == metrics[reference_id]]
        names = target_ids or [name for name in comparable if name != reference_id]
        rows = [row for name in names for row in self._contrast_rows(name, reference_id)]
        notes = [
            "adjusted_p: sign flips of paired blocks, with Holm's correction over each target's "
            f"{self.family}."
        ]
        for row in rows[:1]:
            smallest = row["smallest_adjusted_p"]
            notes[0] += f" The smallest that {row['blocks']} blocks allow is {cell(smallest)}"
            notes[0] += (
                f"; reaching {LEVEL} takes {row['blocks_needed']}." if smallest > LEVEL else "."
            )
        hidden = ("reference_id", "differences", "smallest_adjusted_p", "blocks_needed")
        title = (
            f"Differences in {self.measure} from {reference_id}, with 95% intervals over "
            "paired blocks"
        )
        return Table.of_rows(
            "contrasts", rows, title, notes, headings=self._headings | dict.fromkeys(hidden)
        )

    def contrast(self, target_id: str, reference_id: str) -> DataFrame:
        """A row for each point: the paired block differences, their interval, and a sign-flip test."""
        frame = self.contrast_table(reference_id, [target_id]).to_frame()
        # pandas hides the middle of a wide frame, so what answers the question goes at the ends.
        first, last = ["point", "signal", "difference", "low", "high"], ["p_value", "adjusted_p"]
        return frame[[*first, *frame.columns.drop([*first, *last]), *last]]

    def blocks_for(
        self,
        effect: float,
        target_id: str,
        reference_id: str,
        point: Point,
        power: float = 0.8,
        signal: str | None = None,
    ) -> int:
        """How many blocks would find a difference in accuracy of `effect`, with this `power`.

        It takes the spread of the paired differences that were observed, and a two-sided t test at
        0.05. It is never fewer than a sign-flip test needs to reach that level.
        """
        pair = [self.blocks(name, point, signal) for name in (target_id, reference_id)]
        [row] = inference.contrast_rows([(pair[0], pair[1])])
        effect, power = (
            checks.real("effect", effect, -1, 1),
            checks.real("power", power, 0.5, 0.999),
        )
        return blocks_for_power(np.array(row["differences"]), abs(effect), power)

    def findings(self) -> list[Finding]:
        """What the audit shows, and what could mislead in it."""
        return find(list(self._groups.values()))

    def sentences(self, findings: Sequence[Finding]) -> list[str]:
        """The findings in words, a sentence for each kind."""
        examined = dict.fromkeys(each.target_id for each in self if not each.control_policy)
        return sentences(findings, list(examined), len(self.target_ids), self.settings)

    def plot(
        self, point: Point | None = None, ax: Axes | None = None, *, signal: str | None = None
    ) -> Axes:
        """Each block's score, their mean and interval, chance, the ceiling and the native score.

        Parameters
        ----------
        point : str or Window, optional
        ax : Axes, optional
        signal : str, optional
            By default every point and signal has a line.
        """
        return plots.plot_summary(self, point, signal, ax)

    def plot_curve(
        self,
        plan: Plan,
        axis: str | None = None,
        point: Point | None = None,
        ax: Axes | None = None,
        *,
        signal: str | None = None,
    ) -> Axes:
        """The decoded targets' scores along a swept setting.

        Parameters
        ----------
        plan : Plan
        axis : str, optional
            Such as "task.delays"; by default the setting with the most values.
        point : str or Window, optional
            By default "delay_end", or else the last that was decoded.
        ax : Axes, optional
        signal : str, optional
            By default each has a curve.
        """
        return plots.plot_curve(self, plan, axis, point or plots.leading_point(self), signal, ax)

    def plot_memory(
        self,
        result: Result,
        axis: str | None = None,
        point: Point | None = None,
        axes: Sequence[Axes] | None = None,
    ) -> tuple[Axes, Axes]:
        """Two panels: how each signal decodes when intact, and the native score with it swapped.

        For classes, a score below chance means that the answer follows the swapped signal.

        Parameters
        ----------
        result : Result
            The run that was decoded. Some of its targets differ from a decoded one only in a swap.
        axis, point
            As for `plot_curve`. Without a sweep, the targets are drawn as rows.
        axes : pair of Axes, optional

        Returns
        -------
        pair of Axes

        Examples
        --------
        >>> decode(result, signals=["activity", "thresholds"]).plot_memory(result)
        """
        checks.instance("result", result, Result)
        return plots.plot_memory(self, result, axis, point or plots.leading_point(self), axes)

    def plot_errors(
        self,
        result: Result,
        target_id: str | None = None,
        point: Point | None = None,
        signal: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """How the decoder errs, on the evaluation trials of all of a target's blocks.

        Classes give a confusion matrix, angles the error against the true angle, and a quantity
        the prediction against the truth.

        Parameters
        ----------
        result : Result
            The run that was decoded, which holds the true labels.
        target_id, signal : str, optional
            By default the audit's first.
        point : str or Window, optional
            By default "delay_end", or else the last that was decoded.
        ax : Axes, optional

        Returns
        -------
        Axes

        Examples
        --------
        >>> decode(result).plot_errors(result, point="cue_end")
        """
        checks.instance("result", result, Result)
        target_id, point = target_id or self.target_ids[0], point or plots.leading_point(self)
        return plots.plot_errors(self, result, target_id, point, signal, ax)

    def plot_nulls(self, target_id: str | None = None, ax: Axes | None = None) -> Axes:
        """Every null histogram of a target, by default the first, with the observed scores."""
        return plots.plot_nulls(self, target_id or self.target_ids[0], ax)

    def tables(self, leading: Sequence[str] = ()) -> list[Table]:
        """The summary and the findings, which begin with any `leading` sentences."""
        findings = self.findings()
        hidden = dict.fromkeys(attrs.fields_dict(Finding))
        notes = [f"* {sentence}" for sentence in (*leading, *self.sentences(findings))] or ["None."]
        listing = Table.of_rows(
            "findings", map(attrs.asdict, findings), "Findings", notes, headings=hidden
        )
        return [self.summary_table(), listing]
