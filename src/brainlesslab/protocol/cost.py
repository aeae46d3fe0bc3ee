"""What a plan will cost, by arithmetic alone, and how to divide its work to stay within budget."""

import attrs
import numpy as np

from brainlesslab._core.scheduler import thread_count
from brainlesslab.errors import BudgetError
from brainlesslab.nodes.base import WIDTH, Footprint
from brainlesslab.protocol.specs import ExecutionSpec, Target

CHUNK_BYTES = 6 * 2**20  # larger chunks only fall out of the processor's cache
FEWEST_WORTHWHILE = 4 * WIDTH  # trials per chunk, below which Python's share of the time shows
COLUMN_BYTES = 84  # per trial: seed, wiring, label, times, score, health and ceilings
BLOCK_OVERHEAD_BYTES = 4096
QUEUED_FILES = (
    5  # small block files on their way to the disk, which serves several as quickly as one
)
QUEUED_FILE_BYTES = 2**20
SPAN_VALUES = 2**18  # bounds a trial's raster and noise per call, whatever the horizon


@attrs.frozen
class Cost:
    trials: int
    ticks: int  # at most, with all that is not recorded: short and identical trials take fewer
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


@attrs.frozen
class Schedule:
    """How the work is divided. No result depends on it."""

    threads: int
    blocks_at_once: int  # 1: the threads share each block's chunks
    chunk_room_bytes: int  # per thread
    largest_block_bytes: int


def span_ticks(count: int) -> int:
    """Ticks stepped in one call. It depends on no budget, so sums are always grouped alike."""
    return max(1, SPAN_VALUES // count)


def total_type(target: Target, ticks: int) -> np.dtype[np.generic]:
    """The smallest type that holds a unit's activity summed over `ticks`."""
    return np.min_scalar_type(ticks) if target.activity_type == np.int8 else np.dtype(float)


def block_cost(target: Target, trials: int, recording: str) -> BlockCost:
    task, count, itemsize = target.task, target.count, target.activity_type.itemsize
    channels, (stimuli, variables, courses) = len(task.channel_names), task.trial_bytes
    policy = Footprint(0, 16 * stimuli)  # it may keep all that it has seen
    footprint = target.node.footprint(count, channels) if target.has_network else policy
    totals = count * sum(total_type(target, task.point_ticks(p)).itemsize for p in task.point_names)
    raster = task.horizon * count * itemsize + courses if recording == "trajectory" else 0
    kept = COLUMN_BYTES + variables + raster + totals * (recording != "summary")
    # A block fills in its recording where it will stay. The rest is dropped or made in finishing.
    filling = COLUMN_BYTES + totals * (3 + (recording == "summary")) // 2
    # Spikes are packed into bits. Real values are written from where they lie.
    packed = raster // 8 + totals // 2 if target.activity_type == np.int8 else 0
    span = min(task.horizon, span_ticks(count))
    # An intervention cuts a span in parts, which are then joined.
    per_unit = itemsize * (1 + bool(target.interventions)) + 4 * footprint.noisy
    working = span * (count * per_unit + 10 * channels) + 12 * count
    # Each donor has a state and stimuli of its own, and its signal passes through a copy.
    runs, training = 1 + target.donors, target.training_trials
    states = footprint.state_bytes * (runs + (runs > 1))
    fitting = training * (totals + stimuli + 32 * count) + 48 * min(training, count) ** 2
    if courses:
        working += 2 * courses + raster  # the random policy plays too
    return BlockCost(
        recording_bytes=trials * kept + BLOCK_OVERHEAD_BYTES + 200 * variables,
        packing_bytes=trials * (COLUMN_BYTES + packed),
        setup_bytes=footprint.network_bytes
        + fitting
        + trials * (filling + runs * (stimuli + 32 * task.draws)),
        trial_bytes=states + working,
        trials=trials,
    )


def schedule(
    costs: list[BlockCost], blocks: int, execution: ExecutionSpec, held: int | None
) -> tuple[Schedule, int]:
    """The most parallel schedule that fits the budget, and its peak bytes."""
    budget, wanted = execution.memory_budget_bytes, thread_count(execution.threads)
    setup = max(cost.setup_bytes for cost in costs)
    smallest_chunk = max(cost.chunk_bytes(1) for cost in costs)
    in_flight = max(cost.recording_bytes + cost.packing_bytes for cost in costs)
    queued = min(blocks, QUEUED_FILES) * min(in_flight, QUEUED_FILE_BYTES)

    def fixed(at_once: int) -> int:
        return at_once * setup + (at_once * in_flight + queued if held is None else held)

    for threads in range(wanted, 0, -1):
        # Whole blocks need the least coordination, but only enough of them keep the threads level.
        level = blocks % threads == 0 or blocks >= 4 * threads
        for at_once in (threads, 1) if level else (1,):
            room = (budget - fixed(at_once)) // threads
            if room >= smallest_chunk:
                chunk = max(cost.chunk_bytes(cost.chunk_trials(room)) for cost in costs)
                return Schedule(threads, at_once, room, in_flight), fixed(at_once) + threads * chunk
    needed = fixed(1) + smallest_chunk
    advice = "Use fewer units, trials or ticks"
    if held is not None and needed - held + in_flight + queued <= budget:
        advice = "Write the blocks to a record (record=DIR, or --out DIR), record less"
    raise BudgetError(
        f"the plan needs {size(needed)} of memory ({size(setup + smallest_chunk)} to simulate, the "
        f"rest for recordings), but memory_budget_bytes is {size(budget)}. {advice}, or raise "
        f"memory_budget_bytes to {needed}."
    )


def size(count: float) -> str:
    """Bytes, for people."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if count >= 10 else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.3g} PiB"
