"""Block plans. Everything about a block follows from its plan, and is made only on demand."""

from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import Network, Node, built
from brainlesslab.protocol import seeds
from brainlesslab.protocol.batch import (
    NEVER,
    Batch,
    Conditions,
    PolicyNetwork,
    noise_draws,
    span_ticks,
)
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import NETWORK, Absent, EvaluationSpec, Target
from brainlesslab.tasks.base import ClosedLoopTask, Task
from brainlesslab.tasks.probe import ProbeTask, Trials


@attrs.frozen
class BlockPlan:
    """One network on many trials: the unit of seeding, scheduling, storage and inference."""

    target_id: str
    block_id: int
    target: Target = attrs.field(repr=False)
    evaluation: EvaluationSpec = attrs.field(repr=False)  # with this target's development

    @property
    def node(self) -> Node:
        return _installed("node", self.target.composition.node.definition)  # type: ignore[no-any-return]

    @property
    def task(self) -> Task:
        return _installed("task", self.target.composition.task.definition)  # type: ignore[no-any-return]

    @property
    def has_network(self) -> bool:
        return self.target.controller == NETWORK

    @property
    def count(self) -> int:
        """Units that emit activity. A control policy has one per effector."""
        return self.target.composition.count if self.has_network else 2

    @property
    def activity_type(self) -> np.dtype[Any]:
        return np.dtype(np.int8 if self.has_network and self.node.spiking else float)

    def seeds(self, stream: Stream, trial_ids: Array | None = None) -> Array:
        ids = np.arange(self.evaluation.trials_per_block) if trial_ids is None else trial_ids
        return seeds.trial_seeds(self.evaluation.root_seed, stream, self.block_id, ids)

    def uniforms(self, trial_ids: Array | None = None) -> FloatArray:
        """The draws that decide each trial's world."""
        return seeds.uniforms(self.seeds(Stream.WORLD, trial_ids), self.task.draws)

    def trials(self) -> Trials:
        """The block's stimuli, before gain and interventions, with their labels and times."""
        if not isinstance(self.task, ProbeTask):
            raise SpecError(
                f"{self.task.kind} is closed-loop, so it has no stimuli fixed in advance."
            )
        return self.task.trials(self.uniforms())

    def network(self, trial_id: int = 0) -> Network:
        """The network that a trial starts from, after any development."""
        if not self.has_network:
            return PolicyNetwork(self.task.policies()[self.target.controller])
        scope = self.evaluation.construction_scope
        key = (
            self.block_id * (scope != "evaluation"),
            self._checked(trial_id) * (scope == "trial"),
        )
        rng = seeds.generator(self.evaluation.root_seed, Stream.WIRING, *key)
        network = built(self.node, self.count, len(self.task.channel_names), rng)
        return self._developed(network, key) if self.evaluation.development_trials else network

    def noise(self, trial_id: int) -> Array:
        """A trial's standard normal draws, (horizon, noisy units), before any scaling."""
        undeveloped = attrs.evolve(
            self, evaluation=attrs.evolve(self.evaluation, development_trials=0)
        )
        own = self.noise_seeds(np.array([self._checked(trial_id)]))
        return noise_draws(own, 0, self.task.horizon, undeveloped.network(trial_id).noise_units)[0]  # type: ignore[no-any-return]

    def noise_seeds(self, trial_ids: Array) -> Array:
        return self.seeds(Stream.NOISE if self.has_network else Stream.CONTROL, trial_ids)

    def channel_orders(self, trial_ids: Array | None = None) -> Array | None:
        """Under shuffle_input, the stimulus channel that each input receives: (trials, channels)."""
        if self.target.starts("shuffle_input") is None:
            return None
        keys = seeds.children(self.seeds(Stream.SHUFFLE, trial_ids), len(self.task.channel_names))
        return keys.argsort(axis=1)

    def conditions(self) -> Conditions:
        def start(*verbs: str) -> int:
            tick = self.target.starts(*verbs)
            return NEVER if tick is None else tick

        return Conditions(
            self.target.composition.input_gain if self.has_network else 1.0,
            start("freeze_weights", "freeze_plasticity"),
            start("freeze_thresholds", "freeze_plasticity"),
            start("blind_input"),
            start("shuffle_input"),
        )

    def batch(self, network: Network, trial_ids: Array) -> Batch:
        """These trials, ready for their first tick."""
        orders = self.channel_orders(trial_ids)
        spiking = self.activity_type == np.int8
        return Batch(
            network, self.noise_seeds(trial_ids), self.conditions(), orders, spiking=spiking
        )

    def _checked(self, trial_id: int) -> int:
        return checks.whole("trial_id", trial_id, 0, self.evaluation.trials_per_block - 1)

    def _developed(self, network: Network, key: tuple[int, int]) -> Network:
        """Run the development trials back to back, with no reset and no intervention."""
        task, span = self.task, span_ticks(self.count)
        rng = seeds.generator(self.evaluation.root_seed, Stream.DEVELOPMENT, *key)
        batch = Batch(network, rng.bit_generator.random_raw(1), Conditions(self.conditions().gain))
        remaining = self.evaluation.development_trials
        while remaining:
            uniforms = rng.random((min(remaining, max(1, span // task.horizon)), task.draws))
            remaining -= len(uniforms)
            if isinstance(task, ClosedLoopTask):
                for row in uniforms:
                    task.play(row[None], batch.respond)
            elif isinstance(task, ProbeTask):
                trials = task.trials(uniforms)
                stream = trials.stimuli[np.arange(task.horizon) < trials.response_end[:, None]]
                for start in range(0, len(stream), span):
                    batch.advance(stream[None, start : start + span])
        return network.learned(batch.state)


def _installed(noun: str, definition: Any) -> Any:
    if isinstance(definition, Absent):
        raise SpecError(
            f"the {noun} {definition.kind!r} is not installed here, so its recordings can be read "
            "but it cannot be run."
        )
    return definition
