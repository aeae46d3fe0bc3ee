"""Trials with seeds of their own: a block's recorded ones, their donors, or its training trials."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import cast

import attrs
import numpy as np

from brainlesslab._core.types import Array
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import Network
from brainlesslab.protocol import seeds
from brainlesslab.protocol.seeds import Stream
from brainlesslab.protocol.specs import Intervention, Target
from brainlesslab.protocol.verbs import Verb
from brainlesslab.simulate.batch import Batch, Timed
from brainlesslab.simulate.compiled_loop import Agent
from brainlesslab.tasks.probe.task import ProbeTask, Trials, window
from brainlesslab.tasks.probe.validation import checked_trials

MOST_CANDIDATES = 20_000  # for one trial's donor
CANDIDATE_VALUES = 2**18  # of stimuli, drawn at a time


@attrs.frozen(eq=False, slots=False)
class Cohort:
    """Each array has a 64-bit seed for each trial, from which all of that trial follows."""

    target: Target
    preceding_trials: int
    world: Array
    noise: Array
    intervention: Array

    @property
    def gain(self) -> float:
        return self.target.composition.input_gain if self.target.has_network else 1.0

    @cached_property
    def trials(self) -> Trials:
        return self._trials(self.world)

    @cached_property
    def donors(self) -> "Cohort":
        """For each trial, the first of its own candidates with the same times and another label."""
        task, own = self.target.task, self.trials
        found, waiting, tried = self.world.copy(), np.arange(len(self.world)), 0
        at_once = CANDIDATE_VALUES // (task.horizon * len(task.channel_names))
        while len(waiting):
            if tried >= MOST_CANDIDATES:
                raise SpecError(
                    f"swap needs a donor with a trial's times and another label, but {task.kind} "
                    f"gave none in {tried:,} draws. Give its trials fewer distinct times."
                )
            each = int(np.clip(at_once // len(waiting), 1, max(4, 2 * tried)))
            asking = waiting.repeat(each)
            numbers = np.tile(tried + np.arange(each), len(waiting))
            candidates = seeds.derived(self.world[asking], Stream.DONOR, numbers)
            drawn = self._trials(candidates)
            same = [times == own.times[name][asking] for name, times in drawn.times.items()]
            fits = np.all([*same, drawn.labels != own.labels[asking]], axis=0).reshape(-1, each)
            found[waiting] = candidates.reshape(-1, each)[np.arange(len(fits)), fits.argmax(axis=1)]
            waiting, tried = waiting[~fits.any(axis=1)], tried + each
        return attrs.evolve(self, world=found, noise=seeds.derived(self.noise, Stream.DONOR))

    def variables(self) -> dict[str, Array]:
        """The task's, and the labels of the `donor` and of the `previous` trial."""
        added = {"donor": self.donors.trials.labels} if self.target.donors else {}
        if self.preceding_trials:
            added["previous"] = self._trials(seeds.derived(self.world, Stream.PRECEDING, 1)).labels
        if taken := added.keys() & self.trials.variables.keys():
            raise SpecError(f"this plan adds the variable {min(taken)!r}. Rename the task's own.")
        return {**self.trials.variables, **added}

    def causes(self, verbs: Sequence[Verb]) -> list[Array]:
        """Rows that are equal for any two trials that run the same course when there is no noise."""
        if self.preceding_trials:
            return [self.world]
        channels, cohort = len(self.target.task.channel_names), self
        drawn = (verb.draw(self.intervention, channels) for verb in verbs)
        causes = [self.trials.stimuli, *(each for each in drawn if each is not None)]
        for _ in range(self.target.donors):
            cohort = cohort.donors
            causes.append(cohort.trials.stimuli)
        return causes

    def extent(self, intervention: Intervention, trial: int) -> tuple[int, float]:
        """The ticks, from and until, of an intervention in one trial."""

        def tick(moment: int | str) -> int:
            return (
                moment
                if isinstance(moment, int)
                else int(window(self.trials.times, moment)[1][trial])
            )

        until = intervention.until
        return tick(intervention.tick), np.inf if until is None else tick(until)

    def batch(self, network: Network, verbs: Sequence[Verb], ids: Array) -> Batch:
        """These trials, which have the same times, ready for their first tick."""
        spiking, state = self.target.activity_type == np.int8, None
        for back in range(self.preceding_trials * self.target.has_network, 0, -1):
            world, noise = (
                seeds.derived(x[ids], Stream.PRECEDING, back) for x in (self.world, self.noise)
            )
            earlier = Batch(network, noise, self.gain, spiking=spiking, state=state)
            self.target.task.rehearse(seeds.uniforms(world, self.target.task.draws), Agent(earlier))
            state = earlier.state
        donors = cache(lambda: self.donors.batch(network, verbs, ids))

        def donated(tick: int, signal: str) -> Array:
            Agent(donors()).watch(self.donors.trials.stimuli[ids, donors().tick : tick])
            return np.array(donors().read(signal))  # the donor may be stepped again

        timed = [
            each._replace(drawn=partial(donated, each.tick)) if each.verb.needs_donor else each
            for each in self.timed(verbs, ids)
        ]
        return Batch(network, self.noise[ids], self.gain, timed, spiking=spiking, state=state)

    def timed(self, verbs: Sequence[Verb], ids: Array) -> list[Timed]:
        """The target's interventions, with their ticks in these trials and what each draws for them."""
        channels = len(self.target.task.channel_names)
        extents = (self.extent(each, ids[0]) for each in self.target.interventions)
        return [
            Timed(tick, verb, verb.draw(self.intervention[ids], channels), until)
            for verb, (tick, until) in zip(verbs, extents, strict=True)
        ]

    def _trials(self, world: Array) -> Trials:
        task = self.target.task
        if not task.point_names:
            raise SpecError(f"{task.kind} is closed-loop, so it has no stimuli fixed in advance.")
        return checked_trials(cast(ProbeTask, task), seeds.uniforms(world, task.draws))
