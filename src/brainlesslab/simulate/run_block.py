"""Running one block. Its recording is a pure function of its plan."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from brainlesslab import checks
from brainlesslab._core.scheduler import Workers
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import DataError
from brainlesslab.nodes.base import Network
from brainlesslab.protocol.cost import block_cost
from brainlesslab.protocol.seeds import Stream
from brainlesslab.simulate.batch import DIVERGED
from brainlesslab.simulate.block_plan import BlockPlan, Prepared
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.closed_loop import ClosedLoop
from brainlesslab.simulate.probing import Probing
from brainlesslab.simulate.sampling import Reading, chunks
from brainlesslab.tasks.base import Task
from brainlesslab.tasks.probe.task import ProbeTask


class Work(NamedTuple):
    """What to keep of a block, and what it may use."""

    recording: str
    chunk_room_bytes: int
    threads: int = 1  # that share its chunks
    answers: bool = True  # or else no readout is trained, and native scores mean nothing


class Runner(Protocol):
    """Fills in a block's recording, chunk by chunk, in any order and from any thread."""

    def __init__(self, block: BlockPlan, recording: str, readings: Sequence[Reading]) -> None: ...

    @staticmethod
    def outcomes(task: Any, uniforms: FloatArray, trial_ids: Array) -> list[Array]:
        """Everything that the task makes of these uniforms, in arrays with a row per trial."""

    def groups(self, shared: Prepared | None) -> list[Array]:
        """The trials to simulate, in groups that may share a chunk. None is a network per trial."""

    def run(self, prepared: Prepared, trial_ids: Array) -> None: ...

    def finish(self, columns: dict[str, Array]) -> BlockRecording: ...


def run_block(
    block: BlockPlan, work: Work, readings: Sequence[Reading] = (), built: Network | None = None
) -> BlockRecording:
    """Any further `readings` are filled in on the way. `built` is its network, if that is at hand."""
    runner = runner_type(block.target.task)(block, work.recording, readings)
    wiring_ids = np.zeros(block.evaluation.trials_per_block, np.uint64)

    def prepare(trial_ids: Array) -> Prepared:
        network = built or block.network(trial_ids[0])
        wiring_ids[trial_ids] = wiring_id(network)
        with checks.within(f'block {block.block_id} of "{block.target_id}"'):
            return block.prepared(
                network, work.chunk_room_bytes, work.threads, answers=work.answers
            )

    is_shared = block.evaluation.construction_scope != "trial"
    shared = prepare(np.arange(len(wiring_ids))) if is_shared else None
    cost = block_cost(block.target, len(wiring_ids), work.recording)
    most = cost.chunk_trials(work.chunk_room_bytes) if shared else 1
    jobs = [ids for group in runner.groups(shared) for ids in chunks(group, most, work.threads)]
    list(Workers(work.threads).map(lambda ids: runner.run(shared or prepare(ids), ids), jobs))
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


def wiring_id(network: Network) -> Any:
    """64 bits of a hash of the network's arrays."""
    content = hashlib.sha256()
    for array in network.wiring():
        content.update(np.ascontiguousarray(array).data)
    return np.uint64(int.from_bytes(content.digest()[:8]))
