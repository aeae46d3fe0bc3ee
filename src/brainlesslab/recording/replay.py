"""Whether the code that is here now gives what a record holds.

A manifest knows a user's node or task only by its name and settings, and NumPy does not promise the
same random numbers in every release. So where either may have changed, a few trials are run again.
"""

import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab.nodes import NODES
from brainlesslab.nodes.base import Network
from brainlesslab.protocol.batch import effectors
from brainlesslab.protocol.blocks import BlockPlan
from brainlesslab.protocol.specs import Target
from brainlesslab.recording.block import BlockRecording
from brainlesslab.tasks import TASKS
from brainlesslab.tasks.base import ClosedLoopTask
from brainlesslab.tasks.probe import RIGHT, ProbeTask

TRIALS = 8


def is_built_in(target: Target) -> bool:
    composition = target.composition
    return composition.node.kind in NODES.built_in and composition.task.kind in TASKS.built_in


def repeats(block: BlockPlan, recorded: BlockRecording) -> bool:
    """Whether the block's first trials come out as they were recorded, but for rounding."""
    trials = 1 if block.evaluation.construction_scope == "trial" else min(TRIALS, recorded.trials)
    with one_blas_thread():
        network = block.network()
        return all(
            np.allclose(value, recorded.columns[name][trial], rtol=1e-6, atol=1e-12)
            for trial in range(trials)
            for name, value in _replayed(block, network, trial, recorded).items()
        )


def _replayed(
    block: BlockPlan, network: Network, trial: int, recorded: BlockRecording
) -> dict[str, float]:
    task, ids = block.task, np.array([trial])
    batch, uniforms = block.batch(network, ids), block.uniforms(ids)
    agent = batch.respond
    if isinstance(task, ClosedLoopTask):
        [score] = task.play(uniforms, agent)["score"]
        return {"native_score": score, "activity": agent.magnitudes.mean() / task.horizon}
    assert isinstance(task, ProbeTask)
    made = task.trials(uniforms)
    [label], [cue_end], [start] = made.labels, made.cue_end, made.response_start
    agent(made.stimuli[:, :start])
    [response] = batch.advance(made.stimuli[:, start : start + task.response_ticks])
    mean = response.mean(axis=0, dtype=float)
    left, right = effectors(network, mean)
    columns = {"label": label, "cue_end": cue_end, "activity": np.abs(mean).mean()}
    if not recorded.columns["tie"][trial]:
        columns["native_score"] = (right > left) == (label == RIGHT)
    return columns
