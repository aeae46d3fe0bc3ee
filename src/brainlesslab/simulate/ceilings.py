"""What an ideal observer of the inputs can score, given what the interventions leave of them."""

from functools import cache, partial
from typing import cast

import numpy as np

from brainlesslab._core.types import FloatArray, IntArray
from brainlesslab.protocol.verbs import Verb
from brainlesslab.simulate.cohort import Cohort
from brainlesslab.tasks.probe.task import ProbeTask


def ceilings(cohort: Cohort, trials: IntArray, elapsed: IntArray) -> FloatArray:
    """The accuracy after `elapsed` ticks, (any, len(trials)), of each of `trials`. NaN if unknown."""
    task, verbs = cast(ProbeTask, cohort.target.task), cohort.target.verbs
    gain = cohort.gain  # `after` refers to itself, so what it holds outlives this call

    @cache
    def after(extents: tuple[tuple[int, float], ...], seen: int) -> float | None:
        """Under the first interventions, which have these `extents`."""
        if not extents:
            return task.ceiling(seen if gain else 0)
        if any(v.needs_donor and tick < seen for v, (tick, _) in zip(verbs, extents, strict=False)):
            return None  # a donor's state is no input, so no later verb can take it away
        (tick, until), verb = extents[-1], verbs[len(extents) - 1]
        before = partial(after, extents[:-1])
        if seen <= tick or until <= tick:
            return before(seen)
        lasting = verb.ceiling(before, tick, seen)
        if seen <= until or type(verb).inputs is Verb.inputs:
            return lasting
        # Ending early leaves the observer between the two, which is known only where they meet.
        return lasting if lasting == before(seen) else None

    found = []
    for trial, own in zip(trials.tolist(), elapsed.T.tolist(), strict=True):
        extents = tuple(cohort.extent(each, trial) for each in cohort.target.interventions)
        found.append([after(extents, seen) for seen in own])
    return np.array(found, dtype=float).T
