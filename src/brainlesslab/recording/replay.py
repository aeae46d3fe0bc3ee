"""Whether the code that is here now gives what a record holds.

A manifest knows a user's node, task or verb only by its name and settings, and NumPy does not promise
the same random numbers in every release. So where any may have changed, a few trials are run again.
"""

import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab.nodes import NODES
from brainlesslab.protocol.specs import Target
from brainlesslab.protocol.verbs import VERBS
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.run_block import Work, run_block
from brainlesslab.tasks import TASKS

TRIALS = 8


def is_built_in(target: Target) -> bool:
    node, task = target.composition.node.kind, target.composition.task.kind
    verbs = {each.verb for each in target.interventions}
    return node in NODES.built_in and task in TASKS.built_in and verbs <= VERBS.built_in.keys()


def repeats(block: BlockPlan, recorded: BlockRecording) -> bool:
    """Whether the block's first trials come out as they were recorded, but for rounding."""
    trials = 1 if block.evaluation.construction_scope == "trial" else min(TRIALS, recorded.trials)
    with one_blas_thread():
        again = run_block(
            block.shortened(trials, block.evaluation.development_trials), Work("summary", 2**40)
        )
    exact = ("world_seed", "wiring_id", "repeated")  # these would count rounding as a change
    return all(
        name in recorded.columns
        and np.allclose(column, recorded.columns[name][:trials], 1e-6, 1e-12)
        for name, column in again.columns.items()
        if name not in exact
    )
