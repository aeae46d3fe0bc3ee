"""Running one block. Its recording is a pure function of its plan."""

import hashlib
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from brainlesslab._core.scheduler import Workers
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import WIDTH, Network
from brainlesslab.protocol.cost import block_cost
from brainlesslab.protocol.seeds import Stream
from brainlesslab.simulate.batch import DIVERGED
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.closed_loop import ClosedLoop
from brainlesslab.simulate.probing import Probing
from brainlesslab.tasks.base import Task
from brainlesslab.tasks.probe.task import ProbeTask


class Work(NamedTuple):
    """What to keep of a block, and what it may use."""

    recording: str
    chunk_room_bytes: int
    threads: int = 1  # that share its chunks


class Runner(Protocol):
    """Fills in a block's recording, chunk by chunk, in any order and from any thread."""

    def __init__(self, block: BlockPlan, recording: str) -> None: ...

    @staticmethod
    def outcomes(task: Any, uniforms: FloatArray, trial_ids: Array) -> list[Array]:
        """Everything that the task makes of these uniforms, in arrays with a row per trial."""

    def groups(self, network: Network | None) -> list[Array]:
        """The trials to simulate, in groups that may share a chunk. None is a network per trial."""

    def run(self, network: Network, trial_ids: Array) -> None: ...

    def finish(self, columns: dict[str, Array]) -> BlockRecording: ...


def run_block(block: BlockPlan, work: Work) -> BlockRecording:
    runner = runner_type(block.target.task)(block, work.recording)
    shared = None if block.evaluation.construction_scope == "trial" else block.network()
    wiring_ids = np.full(
        block.evaluation.trials_per_block, wiring_id(shared) if shared else 0, np.uint64
    )
    cost = block_cost(block.target, len(wiring_ids), work.recording)
    most = cost.chunk_trials(work.chunk_room_bytes) if shared else 1

    def run(trial_ids: Array) -> None:
        network = shared or block.network(trial_ids[0])
        if not shared:
            wiring_ids[trial_ids] = wiring_id(network)
        runner.run(network, trial_ids)

    chunks = [
        chunk for group in runner.groups(shared) for chunk in _chunks(group, most, work.threads)
    ]
    list(Workers(work.threads).map(run, chunks))
    recording = runner.finish({"world_seed": block.seeds(Stream.WORLD), "wiring_id": wiring_ids})
    if len(diverged := np.flatnonzero(~np.isfinite(recording.columns["activity"]))):
        raise DataError(
            f"the activity of trial {diverged[0]} in block {block.block_id} of "
            f'"{block.target_id}" is not '
            f"finite. {DIVERGED}"
        )
    return recording


def runner_type(task: Task) -> type[Runner]:
    """The one place that asks whether a task is a probe or a closed loop."""
    return Probing if isinstance(task, ProbeTask) else ClosedLoop


def _chunks(trial_ids: Array, most: int, threads: int) -> list[Array]:
    """Equal chunks of at most `most` trials, and as many for each thread."""
    turns = math.ceil(len(trial_ids) / (most * threads))
    share = math.ceil(len(trial_ids) / (turns * threads))
    size = min(most, share + -share % WIDTH)
    return [trial_ids[start : start + size] for start in range(0, len(trial_ids), size)]


def wiring_id(network: Network) -> Any:
    """64 bits of a hash of the network's arrays."""
    content = hashlib.sha256()
    for array in network.wiring():
        content.update(np.ascontiguousarray(array).data)
    return np.uint64(int.from_bytes(content.digest()[:8]))
