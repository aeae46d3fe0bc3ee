"""What a plan will cost, by arithmetic alone, and how to divide its work to stay within budget."""

import attrs
import numpy as np

from brainlesslab.nodes.base import WIDTH, Footprint
from brainlesslab.protocol.batch import span_ticks
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.tasks.probe import ProbeTask

CHUNK_BYTES = 6 * 2**20  # larger chunks only fall out of the processor's cache
FEWEST_WORTHWHILE = 4 * WIDTH  # trials per chunk, below which Python's share of the time shows
COLUMN_BYTES = 84  # per trial: seed, wiring, label, times, score, health and ceilings
BLOCK_OVERHEAD_BYTES = 4096
QUEUED_FILES = (
    5  # small block files on their way to the disk, which serves several as quickly as one
)
QUEUED_FILE_BYTES = 2**20
COURSE_BYTES = 24  # per tick of a closed-loop trial: room for three courses, as pong has


@attrs.frozen
class Cost:
    trials: int
    ticks: int  # at most, development included: short and identical trials take fewer
    recording_bytes: int
    peak_bytes: int


@attrs.frozen
class BlockCost:
    recording_bytes: int
    packing_bytes: int  # beside the recording, while it is written to a record
    setup_bytes: int  # held while the block runs: its network, stimuli and scratch
    trial_bytes: int  # for each trial in a chunk
    trials: int

    def chunk_bytes(self, trials: int) -> int:
        return (trials + -trials % WIDTH) * self.trial_bytes

    def chunk_trials(self, room: int) -> int:
        """Trials per chunk, given `room` bytes; 0 if none fit."""
        wanted = max(FEWEST_WORTHWHILE, CHUNK_BYTES // self.trial_bytes)
        return min(self.trials, max(0, min(wanted, room // self.trial_bytes)) // WIDTH * WIDTH)


def total_type(block: BlockPlan, ticks: int) -> np.dtype[np.generic]:
    """The smallest type that holds a unit's activity summed over `ticks`."""
    return np.min_scalar_type(ticks) if block.activity_type == np.int8 else np.dtype(float)


def block_cost(block: BlockPlan, recording: str) -> BlockCost:
    task, count, trials = block.task, block.count, block.evaluation.trials_per_block
    channels, itemsize = len(task.channel_names), block.activity_type.itemsize
    probing = isinstance(task, ProbeTask)
    history = 64 * task.horizon * channels * probing  # a policy may keep all that it has seen
    footprint = (
        block.node.footprint(count, channels) if block.has_network else Footprint(0, history)
    )
    totals = stimuli = variables = 0
    if isinstance(task, ProbeTask):
        totals = count * (2 * itemsize + total_type(block, task.response_ticks).itemsize)
        variables = task.variable_bytes
        stimuli = 4 * task.horizon * channels  # with the copies made in finding identical trials
    courses = 0 if probing else COURSE_BYTES * task.horizon
    raster = task.horizon * count * itemsize + courses if recording == "trajectory" else 0
    kept = COLUMN_BYTES + variables + raster + totals * (recording != "summary")
    # A block fills in its recording where it will stay. The rest is dropped or made in finishing.
    filling = COLUMN_BYTES + totals * (3 + (recording == "summary")) // 2
    # Spikes are packed into bits. Real values are written from where they lie.
    packed = raster // 8 + totals // 2 if block.activity_type == np.int8 else 0
    span = min(task.horizon, span_ticks(count))
    # An intervention cuts a span in parts, which are then joined.
    per_unit = itemsize * (1 + bool(block.target.interventions)) + 4 * footprint.noisy
    working = span * (count * per_unit + 10 * channels) + 12 * count
    if not probing:
        working += 2 * courses + raster  # the random policy plays too
    return BlockCost(
        recording_bytes=trials * kept + BLOCK_OVERHEAD_BYTES + 200 * variables,
        packing_bytes=trials * (COLUMN_BYTES + packed),
        setup_bytes=footprint.network_bytes + trials * (filling + stimuli + 32 * task.draws),
        trial_bytes=footprint.state_bytes + working,
        trials=trials,
    )


def size(count: float) -> str:
    """Bytes, for people."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if count >= 10 else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.3g} PiB"
