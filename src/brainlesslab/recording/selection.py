"""Which of a block's signals an export holds, and at which points or ticks."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product

import attrs

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.errors import BudgetError, SpecError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.nodes.signals import read
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.points import Point
from brainlesslab.recording.replay import Replay, features_of, replay_bytes, require_runnable
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.block_recording import BlockRecording, Means
from brainlesslab.simulate.resolve import ResolvedTarget

ROWS = ("events", "trials", "ticks")


@attrs.frozen(eq=False, slots=False)
class Selection:
    """What is exported of one target. Whatever its blocks did not record is replayed."""

    result: Result
    target: ResolvedTarget
    rows: str
    signals: Sequence[str]
    points: Sequence[Point]

    def replays(self) -> Iterator[Replay]:
        blocks = range(self.result.plan.evaluation.blocks)
        return (self.result.replay(block_id, self.target.id) for block_id in blocks)

    @cached_property
    def widths(self) -> dict[str, int]:
        """The most features that any block has of each signal. Each has its own number of weights."""
        widths = {signal: self.target.count * (signal == ACTIVITY) for signal in self.signals}
        hidden = [signal for signal in self.signals if signal != ACTIVITY]
        for block_id in range(self.result.plan.evaluation.blocks) if hidden else ():
            network = self.result.network(block_id, self.target.id)
            for signal in hidden:
                own = read(network, network.start(1), signal, 1).shape[1]
                widths[signal] = max(widths[signal], own)
        return widths

    def events(self, replay: Replay) -> Iterator[tuple[Point, list[Means]]]:
        """Each point, with the features of each signal there."""
        features = features_of(replay, list(product(self.points, self.signals)))
        for point in self.points:
            yield point, list(islice(features, len(self.signals)))

    def ticks(self, replay: Replay) -> tuple[BlockRecording, dict[str, Array]]:
        """The block with its task's own series, and every tick of the signals that it then lacks."""
        block = replay.recorded
        if self.target.closed_loop and ACTIVITY not in block.traces:
            block = attrs.evolve(block, traces=replay.traces())
        lacking = [each for each in self.signals if each != ACTIVITY or each not in block.traces]
        return block, {signal: replay.trajectory(signal) for signal in lacking}

    def check(self) -> None:
        """Refuse a signal that the target lacks, or that one block's replay could not hold."""
        kept = {"events": ("probe_events", "trajectory"), "ticks": ("trajectory",)}.get(self.rows)
        if kept is None or (tuple(self.signals) == (ACTIVITY,) and self.result.recording in kept):
            return
        block = block_plan(self.result.plan, self.target.id, 0)
        require_runnable(block)
        block.signals(self.signals)
        value_bytes = {ACTIVITY: block.target.activity_type.itemsize}
        tick_bytes = sum(value_bytes.get(name, 8) * width for name, width in self.widths.items())
        ticks = self.target.horizon if self.rows == "ticks" else 1
        needed = replay_bytes(block) + block.evaluation.trials_per_block * ticks * tick_bytes
        if needed > (budget := self.result.memory_budget_bytes):
            raise BudgetError(
                f'replaying a block of "{self.target.id}" for its {self.rows} needs {size(needed)}, '
                f"but the simulation's memory_budget_bytes is {size(budget)}. Export fewer signals "
                f"or only some points, or raise it to {needed} (--replay-budget-bytes)."
            )


def selected(
    result: Result,
    target: ResolvedTarget,
    rows: str,
    signals: Sequence[str] | None,
    points: Sequence[Point] | None,
) -> Selection:
    """Checked, so that a refusal comes before any block is run again."""
    asked = DecoderSpec(signals=signals, points=points)  # type: ignore[arg-type]
    if checks.choice("rows", rows, ROWS) != "events" and points is not None:
        raise SpecError(f'points choose among events, so they do not apply to rows="{rows}".')
    if rows == "trials" and signals is not None:
        raise SpecError('rows="trials" holds no signals. Ask for "events" or "ticks".')
    with checks.within(f'the target "{target.id}"'):
        if rows == "events":
            result.require_probes(target)
            asked = asked.at(target.points)
        selection = Selection(result, target, rows, asked.signals, asked.points)
        selection.check()
    return selection
