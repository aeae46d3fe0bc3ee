"""Running one block. Its recording is a pure function of its plan."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from brainlesslab.analysis.arrays import Array
from brainlesslab.engine.closed_loop import ClosedLoop
from brainlesslab.engine.probing import Probing
from brainlesslab.engine.wellformed import check_trials
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import WIDTH, Network
from brainlesslab.protocol.batch import DIVERGED
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.cost import block_cost
from brainlesslab.protocol.seeds import Stream
from brainlesslab.recording.block import BlockRecording
from brainlesslab.tasks.probe import ProbeTask

Map = Callable[[Callable[[Array], None], Iterable[Array]], Iterator[None]]


class Work(NamedTuple):
    """What to keep of a block, and what it may use."""

    recording: str
    chunk_room_bytes: int
    threads: int = 1
    map: Map = map  # spreads chunks over the threads


class Runner(Protocol):
    """Fills in a block's recording, chunk by chunk, in any order and from any thread."""

    def groups(self, network: Network | None) -> list[Array]:
        """The trials to simulate, in groups that may share a chunk. None is a network per trial."""

    def run(self, network: Network, trial_ids: Array) -> None: ...

    def finish(self, columns: dict[str, Array]) -> BlockRecording: ...


def run_block(block: BlockPlan, work: Work) -> BlockRecording:
    runner = _runner(block, work.recording)
    shared = None if block.evaluation.construction_scope == "trial" else block.network()
    wiring_ids = np.full(
        block.evaluation.trials_per_block, wiring_id(shared) if shared else 0, np.uint64
    )
    most = block_cost(block, work.recording).chunk_trials(work.chunk_room_bytes) if shared else 1

    def run(trial_ids: Array) -> None:
        network = shared or block.network(trial_ids[0])
        if not shared:
            wiring_ids[trial_ids] = wiring_id(network)
        runner.run(network, trial_ids)

    chunks = [
        chunk for group in runner.groups(shared) for chunk in _chunks(group, most, work.threads)
    ]
    for _ in work.map(run, chunks):
        pass
    recording = runner.finish({"world_seed": block.seeds(Stream.WORLD), "wiring_id": wiring_ids})
    for trial in np.flatnonzero(~np.isfinite(recording.columns["activity"]))[:1]:
        raise DataError(
            f'the activity of trial {trial} in block {block.block_id} of "{block.target_id}" is not '
            f"finite. {DIVERGED}"
        )
    return recording


def _runner(block: BlockPlan, recording: str) -> Runner:
    if not isinstance(block.task, ProbeTask):
        return ClosedLoop(block, recording)
    probing = Probing(block, recording)
    check_trials(block.task, probing.trials, block.evaluation.trials_per_block)
    return probing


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
