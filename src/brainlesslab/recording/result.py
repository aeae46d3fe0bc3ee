"""The result of a run, in memory or in a record."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import attrs

from brainlesslab import checks
from brainlesslab._core.types import Array, Axes, DataFrame
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.stats.intervals import BlockScores, smallest_sign_flip_p
from brainlesslab.display.table import Table, Tabular, cell
from brainlesslab.errors import DataError, SpecError, unknown_name
from brainlesslab.nodes.base import ACTIVITY, Network
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.points import Point, check_point, point_from
from brainlesslab.protocol.specs import Absent, ExecutionSpec
from brainlesslab.recording import plots
from brainlesslab.recording.events import Events, ProbeTrials
from brainlesslab.recording.native import block_scores, native_scores, summary_row
from brainlesslab.recording.replay import Replay, features_of
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.resolve import ResolvedTarget


@attrs.frozen(eq=False, repr=False, slots=False)
class Result(Tabular):
    """Where a method takes a `target_id`, it may be left out for "baseline" or an only target."""

    plan: Plan
    targets: tuple[ResolvedTarget, ...]
    recording: str
    blocks: Sequence[BlockRecording]  # a target at a time; a record reads them on demand
    folder: Path | None = None  # of the record
    memory_budget_bytes: int = ExecutionSpec().memory_budget_bytes  # for replaying blocks

    @property
    def events(self) -> Events:
        """Each trial's `ProbeEvent`s, by target, block, trial and point."""
        return Events(self)

    @property
    def probe_trials(self) -> ProbeTrials:
        return ProbeTrials(self)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {target.id: position for position, target in enumerate(self.targets)}

    def target(self, target_id: str | None = None) -> ResolvedTarget:
        if target_id is None:
            target_id = self.targets[0].id if len(self.targets) == 1 else "baseline"
        if target_id not in self._positions:
            raise DataError(unknown_name("target", target_id, self._positions))
        return self.targets[self._positions[target_id]]

    def block(self, block_id: int, target_id: str | None = None) -> BlockRecording:
        blocks = self.plan.evaluation.blocks
        offset = self._positions[self.target(target_id).id] * blocks
        return self.blocks[offset + checks.whole("block_id", block_id, 0, blocks - 1)]

    def blocks_of(self, target_id: str | None = None) -> Iterator[BlockRecording]:
        return (self.block(block_id, target_id) for block_id in range(self.plan.evaluation.blocks))

    def shares_wiring(self, target_id: str | None = None) -> bool:
        """Whether a target's blocks all ran one network, as they do if its node draws nothing."""
        name = self.target(target_id).id
        if self.plan.evaluation.blocks == 1 or not self.plan.targets[name].has_network:
            return False
        wirings = (block.columns["wiring_id"] for block in self.blocks_of(name))
        first = next(wirings)
        return all((wiring == first[0]).all() for wiring in chain([first], wirings))

    def require_complete(self) -> None:
        """Raise RecordError, before any work, if this is a record that lacks blocks."""

    def require_probes(self, target: ResolvedTarget) -> None:
        if not target.points:
            raise DataError(
                f"{target.task} is a closed-loop task: its input depends on the network's own actions, "
                "so it has no labelled points to decode. Read its native scores from summary()."
            )

    def replay(self, block_id: int, target_id: str | None = None) -> Replay:
        recorded = self.block(block_id, target_id)
        planned = block_plan(self.plan, recorded.target_id, block_id)
        return Replay(planned, recorded, self.memory_budget_bytes)

    def trajectory(
        self, block_id: int, target_id: str | None = None, signal: str = ACTIVITY
    ) -> Array:
        """A signal after every step of a block's trials. What was not recorded is replayed.

        Returns
        -------
        ndarray, shape (trials, horizon, features)
            Read-only, and zero after a trial's end. Spikes are int8.
        """
        replay = self.replay(block_id, target_id)
        if checks.text("signal", signal) == ACTIVITY and self.recording == "trajectory":
            return replay.recorded.traces[ACTIVITY]
        return replay.trajectory(signal)

    def network(self, block_id: int, target_id: str | None = None) -> Network:
        """The network that a block's trials start from, after any development. It is built again."""
        if self.plan.evaluation.construction_scope == "trial":
            raise DataError("each trial had its own wiring, so a block has no one network.")
        checks.whole("block_id", block_id, 0, self.plan.evaluation.blocks - 1)
        return block_plan(self.plan, self.target(target_id).id, block_id).network()

    def dataset(
        self,
        point: Point,
        block_id: int,
        target_id: str | None = None,
        label: str | None = None,
        signal: str = ACTIVITY,
    ) -> Dataset:
        """One block's features at one point. What was not recorded is replayed.

        Parameters
        ----------
        point : str or Window
        block_id : int
        target_id : str, optional
        label : str, optional
            A task variable to label the trials by, in place of the answer.
        signal : str
            Such as "thresholds" or "weights". Weights are in the order of the network's synapses.
        """
        target, point = self.target(target_id), point_from("point", point)
        self.require_probes(target)
        check_point(point, target.points)
        if self.plan.evaluation.construction_scope == "trial":
            raise DataError("each trial had its own wiring, so a unit means nothing across trials.")
        replay = self.replay(block_id, target.id)
        block, planned = replay.recorded, replay.block
        labels = block.labels(label)
        [features] = features_of(replay, [(point, checks.text("signal", signal))])
        composition, width = planned.target.composition, features.shape[1]
        absent = Absent in map(type, (composition.node.definition, composition.task.definition))
        by_unit = not absent and signal != "weights" and width == target.count
        return Dataset(
            features[:],
            labels,
            kind=target.kind_of(label, labels),
            episodes="independent",
            adjacency=planned.adjacency if by_unit else None,
            unit_types=planned.undeveloped().unit_types() if by_unit else None,
            variables={"label": block.labels(None), **block.variables},
        )

    def datasets(
        self,
        point: Point,
        target_id: str | None = None,
        label: str | None = None,
        signal: str = ACTIVITY,
    ) -> list[Dataset]:
        """Every block's `dataset`, in order. Each has its own units, so they are not to be pooled."""
        blocks = range(self.plan.evaluation.blocks)
        return [self.dataset(point, block_id, target_id, label, signal) for block_id in blocks]

    def contrast(self, target_id: str, reference_id: str) -> DataFrame:
        """One target's native score less another's, paired by block.

        Returns
        -------
        DataFrame
            One row: the mean `difference`, its 95% interval `low` to `high`, and the `p_value` of a
            two-sided sign-flip test.
        """
        return self.contrast_table([(target_id, reference_id)]).to_frame()

    def contrast_table(self, pairs: Sequence[tuple[str, str]]) -> Table:
        """A row for each (target, reference)."""

        def scores(target_id: str) -> BlockScores:
            target = self.target(target_id)
            wired = self.plan.targets[target.id].has_network
            return native_scores(target, self.block_scores[target.id], wired)

        for a, b in pairs:
            if self.target(a).label_kind != self.target(b).label_kind:
                raise SpecError(
                    f'"{a}" and "{b}" have different kinds of label, so their scores are in '
                    "different units. Contrast targets of one kind."
                )
        rows = [
            {"target_id": a, "reference_id": b} | scores(a).contrast(scores(b)) for a, b in pairs
        ]
        blocks = self.plan.evaluation.blocks
        note = (
            f"p_value: sign flips of paired blocks, unadjusted. The smallest that {blocks} blocks "
            f"allow is {cell(smallest_sign_flip_p(blocks))}."
        )
        title = "Differences in native score, with 95% intervals over paired blocks"
        headings = {
            "target_id": "target",
            "reference_id": "reference",
            "blocks": None,
            "differences": None,
        }
        return Table.of_rows("native_contrasts", rows, title, [note], headings=headings)

    @cached_property
    def block_scores(self) -> dict[str, list[dict[str, float]]]:
        """By target, each block's native score and health."""
        self.require_complete()
        return {
            name: block_scores(
                self.blocks_of(name),
                target.composition.task.definition,
                self.target(name).label_kind,
            )
            for name, target in self.plan.targets.items()
        }

    def tables(self) -> list[Table]:
        rows = [
            summary_row(self.target(name), scores, self.plan.targets[name].has_network)
            for name, scores in self.block_scores.items()
        ]
        lead = "chance: the random policy on the same worlds. lead: score minus chance, block by block."
        recovery = "recovered_chance: ignoring feedback, by keeping to one rule or by guessing."
        meanings = {"lead_low": lead, "recovered_chance": recovery}
        notes = [note for name, note in meanings.items() if any(name in row for row in rows)]
        if any(target.label_kind != "classes" for target in self.targets):
            for row in rows:
                row["metric"] = self.target(row["target_id"]).metric
        return [
            Table.of_rows("native", rows, "Native scores, with 95% intervals over blocks", notes)
        ]

    def summary(self) -> DataFrame:
        """A row per target: its own score with a 95% interval over blocks, and its health."""
        return self.to_frame()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each block's native score, with the mean, its interval and chance."""
        return plots.plot_native(self, ax)

    def plot_curve(self, axis: str | None = None, ax: Axes | None = None) -> Axes:
        """Native scores along a swept setting: by default the one with the most values."""
        return plots.plot_native_curve(self, axis, ax)

    def plot_trial(
        self,
        trial_id: int = 0,
        block_id: int = 0,
        target_id: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """A probe trial's stimulus and activity. It is replayed if its ticks were not kept."""
        return plots.plot_trial(self, trial_id, block_id, target_id, ax)
