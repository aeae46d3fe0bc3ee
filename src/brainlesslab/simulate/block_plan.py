"""Block plans. Everything about a block follows from its plan, and is made only on demand."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import Network, built, read_only
from brainlesslab.protocol import seeds
from brainlesslab.protocol.cost import span_ticks
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import EvaluationSpec, Intervention, Target
from brainlesslab.protocol.verbs import Verb
from brainlesslab.simulate.batch import Batch, PolicyNetwork, Timed, routing_of
from brainlesslab.simulate.cohort import Cohort
from brainlesslab.simulate.compiled_loop import Agent
from brainlesslab.simulate.noise import normals
from brainlesslab.simulate.readout import Readout
from brainlesslab.simulate.subject import NetworkSubject
from brainlesslab.simulate.training import Training, training_labels
from brainlesslab.tasks.probe.task import ProbeTask, Trials


class Prepared(NamedTuple):
    """A network that is ready for recorded trials."""

    network: Network
    verbs: Sequence[Verb]  # bound to it
    readout: Readout | None


AMPLE_PER_CLASS = 48  # training trials, of which a third then all but never lacks a class


@attrs.frozen
class BlockPlan:
    """One network on many trials: the unit of seeding, scheduling, storage and inference."""

    target_id: str
    block_id: int
    target: Target = attrs.field(repr=False)
    evaluation: EvaluationSpec = attrs.field(repr=False)  # with this target's own numbers of trials

    def seeds(self, stream: Stream, trial_ids: Array | None = None) -> Array:
        ids = np.arange(self.evaluation.trials_per_block) if trial_ids is None else trial_ids
        return seeds.trial_seeds(self.evaluation.root_seed, stream, self.block_id, ids)

    def uniforms(self, trial_ids: Array | None = None) -> FloatArray:
        """The draws that decide each trial's world."""
        return seeds.uniforms(self.seeds(Stream.WORLD, trial_ids), self.target.task.draws)

    def trials(self) -> Trials:
        """The block's stimuli, before gain and interventions, with their labels and times."""
        return self.cohort().trials

    def network(self, trial_id: int = 0) -> Network:
        """The network that a trial starts from, after any development. It is read-only."""
        if not self.target.has_network:
            policy = self.target.task.policies()[self.target.controller]
            return read_only(PolicyNetwork(policy, self.target.count))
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
        own, channels = (
            self.seeds(Stream.INTERVENTION, trial_ids),
            len(self.target.task.channel_names),
        )
        return routing_of([Timed(0, v, v.draw(own, channels)) for v in self.target.verbs]).sources

    def readout(self) -> Readout:
        """What turns the response's mean activity into the answer: fixed pools, or trained weights."""
        return cast(Readout, self.prepared(self.network()).readout)

    def cohort(self) -> Cohort:
        """The recorded trials."""
        world, drawn = self.seeds(Stream.WORLD), self.seeds(Stream.INTERVENTION)
        noise = self._noise_seeds(np.arange(len(world)))
        return Cohort(self.target, self.evaluation.preceding_trials, world, noise, drawn)

    def subject(
        self, build: Callable[[], Network], ranking: Callable[[str], IntArray]
    ) -> NetworkSubject:
        target, task = self.target, self.target.task
        is_shared = self.evaluation.construction_scope == "evaluation"
        return NetworkSubject(
            target.node.kind if target.has_network else f"the policy {target.controller}",
            target.count,
            target.node.signals(target.count) if target.has_network else {},
            build,
            task.channel_names,
            task.has_go,
            (self.evaluation.root_seed, Stream.UNITS, 0 if is_shared else self.block_id),
            ranking,
        )

    def signals(self, asked: Sequence[str]) -> dict[str, int]:
        """About how many features each signal has. Refuses any `asked` that the node lacks."""
        return self.subject(self.undeveloped, self._any_ranking).signals(asked)

    def check(self) -> None:
        """Refuse, without a step, a readout or an intervention that could not work."""
        target = self.target
        if target.training_trials and self.evaluation.construction_scope == "trial":
            raise SpecError(
                'training trials need one network for the block, not the scope "trial".'
            )
        if target.readout:
            task = cast(ProbeTask, target.task)
            is_scarce = target.training_trials < AMPLE_PER_CLASS * len(task.classes)
            for block_id in range(self.evaluation.blocks if is_scarce else 1):
                training = attrs.evolve(self, block_id=block_id)._training_cohort()
                with checks.within(f"block {block_id}"):
                    training_labels(task, training.trials.labels)
        cohort = self.cohort()
        for each, verb in zip(target.interventions, self.checked_verbs(), strict=True):
            if verb.needs_donor or str in map(type, (each.tick, each.until)):
                _check_acts(each, cohort.donors if verb.needs_donor else cohort)

    def checked_verbs(self) -> list[Verb]:
        """Bound without any training, so that their decoded units are only stand-ins."""
        subject = self.subject(self.undeveloped, self._any_ranking)
        return [verb.bound(subject) for verb in self.target.verbs]

    def prepared(
        self, network: Network, room: int = 2**40, threads: int = 1, *, answers: bool = True
    ) -> Prepared:
        """With any training done. Without `answers` no readout is trained, which changes no spike."""
        training = cache(lambda: Training(self._training_cohort(), network, room, threads))
        verbs = self.target.verbs
        if verbs:
            subject = self.subject(lambda: network, lambda point: training().ranking(point))
            verbs = [verb.bound(subject) for verb in verbs]
        if not self.target.readout:
            return Prepared(network, verbs, Readout(network.readout))
        return Prepared(network, verbs, training().readout() if answers else None)

    def batch(self, network: Network, trial_ids: Array) -> Batch:
        """These trials, which have the same times, ready for their first tick."""
        return self.cohort().batch(network, self.prepared(network, answers=False).verbs, trial_ids)

    def _training_cohort(self) -> Cohort:
        own = self.seeds(Stream.TRAINING, np.arange(self.target.training_trials))
        intact = attrs.evolve(self.target, interventions=())
        return Cohort(intact, self.evaluation.preceding_trials, *seeds.children(own, 3).T)

    def _any_ranking(self, point: str) -> IntArray:
        checks.choice(f"point of {self.target.task.kind}", point, self.target.task.point_names)
        return np.arange(self.target.count)

    def shortened(self, trials: int, development_trials: int) -> "BlockPlan":
        """With only its first `trials`, after that much development."""
        evaluation = attrs.evolve(
            self.evaluation, trials_per_block=trials, development_trials=development_trials
        )
        return attrs.evolve(self, evaluation=evaluation)

    def _noise_seeds(self, trial_ids: Array) -> Array:
        return self.seeds(Stream.NOISE if self.target.has_network else Stream.CONTROL, trial_ids)

    def _checked(self, trial_id: int) -> int:
        return checks.whole("trial_id", trial_id, 0, self.evaluation.trials_per_block - 1)

    def _developed(self, network: Network, key: tuple[int, int]) -> Network:
        """Run the development trials back to back, with no reset and no intervention."""
        task, span = self.target.task, span_ticks(self.target.count)
        rng = seeds.generator(self.evaluation.root_seed, Stream.DEVELOPMENT, *key)
        agent = Agent(
            Batch(network, rng.bit_generator.random_raw(1), self.target.composition.input_gain)
        )
        total, step = self.evaluation.development_trials, max(1, span // task.horizon)
        for done in range(0, total, step):
            task.develop(rng.random((min(step, total - done), task.draws)), agent)
        return read_only(network.learned(agent.batch.state))


def _check_acts(intervention: Intervention, cohort: Cohort) -> None:
    ends = cohort.trials.response_end.tolist()
    extents = (cohort.extent(intervention, trial) for trial in range(len(ends)))
    if not any(tick < min(until, end) for (tick, until), end in zip(extents, ends, strict=True)):
        raise SpecError(
            f"{intervention} would act in no trial: it lasts no ticks, as over a delay of 0, or begins "
            "after the trial. A point stands for the ticks elapsed at its end, so the response "
            'lasts from "delay_end" until "response".'
        )


def block_plan(plan: Plan, target_id: str, block_id: int) -> BlockPlan:
    target, evaluation = plan.targets[target_id], plan.evaluation
    if target.development_trials is not None or target.preceding_trials is not None:
        evaluation = attrs.evolve(
            evaluation,
            development_trials=plan.development_trials(target_id),
            preceding_trials=plan.preceding_trials(target_id),
        )
    return BlockPlan(target_id, block_id, target, evaluation)
