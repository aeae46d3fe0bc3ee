"""A block's signal at each tick: from its recording, or else by replay."""

from collections.abc import Iterator

import attrs
import numpy as np

from brainlesslab._core.types import Array, IntArray
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.recording.replay import Replay, Wanted, replay_bytes
from brainlesslab.simulate.block_recording import BlockRecording, Means


def origins(block: BlockRecording, align: str) -> IntArray:
    return block.columns["response_start"] * (align == "response")


def _activity(
    block: BlockRecording, trials: IntArray, ticks: IntArray, align: str, buffer: int
) -> Iterator[Array]:
    """The (trials, count) activity at each tick, read `buffer` bytes at a time."""
    firsts = (origins(block, align)[trials] + ticks[0]).tolist()
    sample = block.trace("activity", 0, 0, 1)
    step = min(len(ticks), max(1, buffer // (len(trials) * sample.nbytes)))
    window = np.empty((step, len(trials), sample.shape[1]), sample.dtype)
    for start in range(0, len(ticks), step):
        length = min(step, len(ticks) - start)
        for row, (trial, first) in enumerate(zip(trials.tolist(), firsts, strict=True)):
            window[:length, row] = block.trace(
                "activity", trial, first + start, first + start + length
            )
        yield from window[:length]


class TickStates:
    """It can be read any number of times, and holds no more than the replay's budget."""

    def __init__(
        self, replay: Replay, signal: str, ticks: IntArray, align: str, buffer: int
    ) -> None:
        self._replay, self._stored = replay, (ticks, align, buffer)
        self._is_stored = signal == ACTIVITY and ACTIVITY in replay.recorded.traces
        starts = () if self._is_stored else origins(replay.recorded, align) + ticks[:, None]
        self._wanted = [Wanted(signal, start, start + 1) for start in starts]
        self._held: list[Means] = []
        if self._wanted and replay.fits(self._wanted):
            self._held = list(replay.features(self._wanted))
        else:  # generalising reads them all again, while one pass is still under way
            running = replay_bytes(replay.block) if self._wanted else 0
            self._replay = attrs.evolve(replay, budget=(replay.budget + running) // 2)

    def of(self, trials: IntArray | None = None) -> Iterator[Array]:
        """(trials, features) at each tick."""
        block = self._replay.recorded
        if self._is_stored:
            return _activity(
                block, np.arange(block.trials) if trials is None else trials, *self._stored
            )
        found = self._held or self._replay.features(self._wanted)
        return (each.totals if trials is None else each.totals[trials] for each in found)
