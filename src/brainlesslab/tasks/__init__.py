"""The tasks: each file holds one task's options, trial generator and control policies."""

from brainlesslab._core.registry import Registry
from brainlesslab.tasks.base import Task
from brainlesslab.tasks.closed_loop.pong import Pong
from brainlesslab.tasks.closed_loop.reversal_adaptation import ReversalAdaptation
from brainlesslab.tasks.closed_loop.tracking import Tracking
from brainlesslab.tasks.closed_loop.wall import Wall
from brainlesslab.tasks.probe.context_integration import ContextIntegration
from brainlesslab.tasks.probe.delayed_cue import DelayedCue
from brainlesslab.tasks.probe.delayed_direction import DelayedDirection
from brainlesslab.tasks.probe.delayed_match import DelayedMatch
from brainlesslab.tasks.probe.delayed_xor import DelayedXor
from brainlesslab.tasks.probe.evidence_accumulation import EvidenceAccumulation
from brainlesslab.tasks.probe.neurogym import NeuroGym
from brainlesslab.tasks.probe.recall_interference import RecallInterference
from brainlesslab.tasks.probe.temporal_order import TemporalOrder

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
        DelayedDirection,
        DelayedMatch,
        NeuroGym,
        ReversalAdaptation,
        Tracking,
        Pong,
        Wall,
    ],
)
