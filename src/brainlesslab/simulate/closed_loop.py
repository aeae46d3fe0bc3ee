"""Running a closed-loop task, and the random policy on the same worlds to measure chance."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import SpecError
from brainlesslab.protocol.seeds import Stream
from brainlesslab.simulate.batch import Batch, PolicyNetwork
from brainlesslab.simulate.block_plan import BlockPlan, Prepared
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.compiled_loop import Agent
from brainlesslab.simulate.sampling import Reading, watch
from brainlesslab.tasks.closed_loop.task import RANDOM, ClosedLoopTask

SUMMARY_COLUMNS = (  # which a task's further measures will stand beside
    *("target_id", "blocks", "score", "low", "high", "chance", "lead_low", "lead_high"),
    *("activity", "silent_fraction", "tie_fraction", "repeated"),
)


class ClosedLoop:
    def __init__(self, block: BlockPlan, recording: str, readings: Sequence[Reading]) -> None:
        self.cohort, self.readings = block.cohort(), readings
        self.block, self.task = block, cast(ClosedLoopTask, block.target.task)
        self.keeps_ticks = recording == "trajectory"
        self.trials = block.evaluation.trials_per_block
        self.columns = {
            name: np.empty(self.trials) for name in ("native_score", "activity", "chance")
        }
        self.variables: dict[str, Array] = {}
        self.traces: dict[str, Array] = {}

    @staticmethod
    def outcomes(task: Any, uniforms: FloatArray, trial_ids: Array) -> list[Array]:
        network = PolicyNetwork(_reactive)
        network.channels = len(task.channel_names)
        return list(played(task, uniforms, Batch(network, trial_ids.astype(np.uint64))).values())

    def groups(self, shared: Prepared | None) -> list[Array]:
        return [np.arange(self.trials)]

    def run(self, prepared: Prepared, trial_ids: Array) -> None:
        block, task = self.block, self.task
        uniforms, trace = block.uniforms(trial_ids), None
        if self.keeps_ticks:
            trace = np.empty(
                (len(trial_ids), task.horizon, block.target.count), block.target.activity_type
            )
        batch = self.cohort.batch(prepared.network, prepared.verbs, trial_ids)
        watch(batch, self.readings, trial_ids)
        warmup = block.evaluation.warmup
        measures = played(task, uniforms, batch, trace, warmup)
        self.columns["native_score"][trial_ids] = measures.pop("score")
        self.columns["activity"][trial_ids] = measures.pop("activity")
        for name, values in (measures | ({} if trace is None else {"activity": trace})).items():
            if values.ndim == 1 or self.keeps_ticks:
                kept = self.variables if values.ndim == 1 else self.traces
                room = np.empty((self.trials, *values.shape[1:]), values.dtype)
                kept.setdefault(name, room)[trial_ids] = values
        random = PolicyNetwork(task.policies().get("random", RANDOM))
        chance = Batch(random, block.seeds(Stream.CONTROL, trial_ids))
        self.columns["chance"][trial_ids] = played(task, uniforms, chance, warmup=warmup)["score"]

    def finish(self, columns: dict[str, Array]) -> BlockRecording:
        block, columns = self.block, columns | self.columns
        return BlockRecording(
            block.target_id, block.block_id, columns, self.variables, {}, {}, self.traces
        )


def played(
    task: ClosedLoopTask,
    uniforms: FloatArray,
    batch: Batch,
    trace: Array | None = None,
    warmup: int = 0,
) -> dict[str, Array]:
    """What `task.play` returns, checked, and each trial's mean absolute "activity"."""
    agent = Agent(batch, trace)
    unscored = {"warmup": warmup} if warmup else {}  # only a task that allows one takes it
    returned = task.play(uniforms.copy(), agent, **unscored)
    place = f"{type(task).__name__}.play"
    if batch.tick != task.horizon:
        raise SpecError(f"{place} ran {batch.tick:,} ticks, but its horizon is {task.horizon:,}.")
    if not isinstance(returned, Mapping) or np.ndim(returned.get("score", 0)) != 1:
        raise SpecError(f'{place} must return a dict with a (trials,) array under "score".')
    measures = {name: _measure(place, name, returned[name], batch.trials) for name in returned}
    activity = agent.magnitudes.mean(axis=1) / task.horizon
    (low, high), scores = task.score_range, measures["score"]
    # A network that diverged is not the task's fault, and is reported with its block.
    if len(outside := scores[~((low <= scores) & (scores <= high)) & np.isfinite(activity)]):
        raise SpecError(
            f"{place} gave the score {outside[0]}, outside its score_range {low} to {high}."
        )
    return measures | {"activity": activity}


def _measure(place: str, name: Any, values: Any, trials: int) -> Array:
    if not isinstance(name, str) or (name != "score" and name in SUMMARY_COLUMNS):
        raise SpecError(f"{place} cannot name a measure {name!r}. Choose a name that is not taken.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or len(array) != trials:
        raise SpecError(
            f"{place} returned {name!r} as {array.dtype} of the shape {array.shape}, but it must "
            f"be numbers of the shape ({trials},) or ({trials}, steps)."
        )
    return array.astype(float, copy=False)


def _reactive(inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
    """Effectors from 0 to 1 that any change in the stimulus disturbs."""
    mixed = (inputs * np.sqrt(np.arange(2, inputs.shape[2] + 2))).sum(axis=2, keepdims=True)
    return np.asarray((mixed + noise) * (1, 7) % 1)
