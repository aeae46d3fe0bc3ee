"""Block plans. Everything about a block follows from its plan, and is made only on demand."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any, cast

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import Network, built, read_only
from brainlesslab.protocol import seeds
from brainlesslab.protocol.cost import span_ticks
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import EvaluationSpec, Target, installed
from brainlesslab.protocol.verbs import Verb
from brainlesslab.simulate.batch import Batch, PolicyNetwork, Timed, routing_at
from brainlesslab.simulate.compiled_loop import Agent
from brainlesslab.simulate.noise import normals
from brainlesslab.tasks.probe.task import ProbeTask, Trials
from brainlesslab.tasks.probe.validation import checked_trials


@attrs.frozen
class BlockPlan:
    """One network on many trials: the unit of seeding, scheduling, storage and inference."""

    target_id: str
    block_id: int
    target: Target = attrs.field(repr=False)
    evaluation: EvaluationSpec = attrs.field(repr=False)  # with this target's development

    def seeds(self, stream: Stream, trial_ids: Array | None = None) -> Array:
        ids = np.arange(self.evaluation.trials_per_block) if trial_ids is None else trial_ids
        return seeds.trial_seeds(self.evaluation.root_seed, stream, self.block_id, ids)

    def uniforms(self, trial_ids: Array | None = None) -> FloatArray:
        """The draws that decide each trial's world."""
        return seeds.uniforms(self.seeds(Stream.WORLD, trial_ids), self.target.task.draws)

    def trials(self) -> Trials:
        """The block's stimuli, before gain and interventions, with their labels and times."""
        task = self.target.task
        if not task.point_names:
            raise SpecError(f"{task.kind} is closed-loop, so it has no stimuli fixed in advance.")
        return checked_trials(cast(ProbeTask, task), self.uniforms())

    def network(self, trial_id: int = 0) -> Network:
        """The network that a trial starts from, after any development. It is read-only."""
        if not self.target.has_network:
            return read_only(PolicyNetwork(self.target.task.policies()[self.target.controller]))
        scope = self.evaluation.construction_scope
        key = (
            self.block_id * (scope != "evaluation"),
            self._checked(trial_id) * (scope == "trial"),
        )
        rng = seeds.generator(self.evaluation.root_seed, Stream.WIRING, *key)
        network = built(
            self.target.node, self.target.count, len(self.target.task.channel_names), rng
        )
        return self._developed(network, key) if self.evaluation.development_trials else network

    def noise(self, trial_id: int) -> Array:
        """A trial's standard normal draws, (horizon, noisy units), before any scaling."""
        units = self.undeveloped(trial_id).noise_units
        drawn = normals(self._noise_seeds(np.array([trial_id])), 0, self.target.task.horizon, units)
        return np.asarray(drawn[0])

    def undeveloped(self, trial_id: int = 0) -> Network:
        return self.shortened(self.evaluation.trials_per_block, 0).network(trial_id)

    def adjacency(self) -> Any:
        """Development removes synapses, so this has to run it."""
        return self.network().adjacency()

    def channel_orders(self, trial_ids: Array | None = None) -> Array | None:
        """Under shuffle_input, the stimulus channel that each input receives: (trials, channels)."""
        return routing_at(self.target.task.horizon, 1.0, self.interventions(trial_ids)).sources

    def interventions(self, trial_ids: Array | None = None) -> list[Timed]:
        """The target's interventions, with what each draws for these trials."""
        channels = len(self.target.task.channel_names)
        own_seeds = self.seeds(Stream.INTERVENTION, trial_ids)
        verbs = (
            (each.tick, installed("verb", each.definition)) for each in self.target.interventions
        )
        return [Timed(tick, verb, verb.draw(own_seeds, channels)) for tick, verb in verbs]

    def ceilings(self, elapsed: Iterable[int]) -> FloatArray:
        """An ideal observer's accuracy after each number of ticks, under the interventions."""
        task, done = cast(ProbeTask, self.target.task), self.target.interventions

        @cache
        def after(applied: int, seen: int) -> float | None:
            """Under the first so many interventions."""
            if not applied:
                return task.ceiling(seen if self._gain else 0)
            last, before = done[applied - 1], partial(after, applied - 1)
            verb: Verb = installed("verb", last.definition)
            return before(seen) if seen <= last.tick else verb.ceiling(before, last.tick, seen)

        return np.array([after(len(done), seen) for seen in elapsed], dtype=float)

    def batch(self, network: Network, trial_ids: Array) -> Batch:
        """These trials, ready for their first tick."""
        noise_seeds, spiking = self._noise_seeds(trial_ids), self.target.activity_type == np.int8
        return Batch(
            network, noise_seeds, self._gain, self.interventions(trial_ids), spiking=spiking
        )

    def shortened(self, trials: int, development_trials: int) -> "BlockPlan":
        """With only its first `trials`, after that much development."""
        evaluation = attrs.evolve(
            self.evaluation, trials_per_block=trials, development_trials=development_trials
        )
        return attrs.evolve(self, evaluation=evaluation)

    @property
    def _gain(self) -> float:
        return self.target.composition.input_gain if self.target.has_network else 1.0

    def _noise_seeds(self, trial_ids: Array) -> Array:
        return self.seeds(Stream.NOISE if self.target.has_network else Stream.CONTROL, trial_ids)

    def _checked(self, trial_id: int) -> int:
        return checks.whole("trial_id", trial_id, 0, self.evaluation.trials_per_block - 1)

    def _developed(self, network: Network, key: tuple[int, int]) -> Network:
        """Run the development trials back to back, with no reset and no intervention."""
        task, span = self.target.task, span_ticks(self.target.count)
        rng = seeds.generator(self.evaluation.root_seed, Stream.DEVELOPMENT, *key)
        agent = Agent(Batch(network, rng.bit_generator.random_raw(1), self._gain))
        total, step = self.evaluation.development_trials, max(1, span // task.horizon)
        for done in range(0, total, step):
            task.develop(rng.random((min(step, total - done), task.draws)), agent)
        return read_only(network.learned(agent.batch.state))


def block_plan(plan: Plan, target_id: str, block_id: int) -> BlockPlan:
    block = BlockPlan(target_id, block_id, plan.targets[target_id], plan.evaluation)
    own = block.target.development_trials
    return block if own is None else block.shortened(plan.evaluation.trials_per_block, own)
