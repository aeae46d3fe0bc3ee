"""The tasks: each file holds one task's options, trial generator and control policies."""

from brainlesslab.components import Registry
from brainlesslab.tasks.base import Task
from brainlesslab.tasks.context_integration import ContextIntegration
from brainlesslab.tasks.delayed_cue import DelayedCue
from brainlesslab.tasks.delayed_xor import DelayedXor
from brainlesslab.tasks.evidence_accumulation import EvidenceAccumulation
from brainlesslab.tasks.pong import Pong
from brainlesslab.tasks.recall_interference import RecallInterference
from brainlesslab.tasks.reversal_adaptation import ReversalAdaptation
from brainlesslab.tasks.temporal_order import TemporalOrder
from brainlesslab.tasks.tracking import Tracking

TASKS: Registry[Task] = Registry(
    Task,
    "brainlesslab.tasks",
    [
        DelayedCue,
        RecallInterference,
        DelayedXor,
        EvidenceAccumulation,
        ContextIntegration,
        TemporalOrder,
        ReversalAdaptation,
        Tracking,
        Pong,
    ],
)
