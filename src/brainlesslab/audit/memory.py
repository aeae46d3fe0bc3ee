"""Dividing the decoder's memory budget between threads and rounds. No result depends on it."""

from typing import NamedTuple

from brainlesslab import checks
from brainlesslab._core.scheduler import thread_count
from brainlesslab.analysis.decoding.ridge import COLUMNS, SLAB_VALUES
from brainlesslab.errors import BudgetError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.plan import Plan
from brainlesslab.recording.record import Record
from brainlesslab.recording.replay import replay_bytes, require_runnable
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import block_plan

FEWEST_ROUNDS, MOST_ROUNDS = 16, 256  # at once; more would only leave the processor's cache
USABLE = 7 / 8  # of the budget, for going faster; the rest is for BLAS and the allocator


class Allowance(NamedTuple):
    threads: int
    rounds_at_once: int


def allowance(
    features: int,
    spec: DecoderSpec,
    threads: int | None,
    budget: int,
    extra_bytes: int = 0,
    input_bytes: int = 0,
    classes: int = 2,
) -> Allowance:
    """As many threads as fit, each working on one block and holding `extra_bytes` besides.

    `input_bytes` is what a thread reads from a record. One thread's is the input, which is not counted.
    """
    checks.whole("memory_budget_bytes", budget, 1)
    fit, trials = spec.fit_trials, sum(spec.sizes)
    rank, penalties = min(fit, features), len(spec.lambdas)
    outputs, stored = (1, trials // 8) if classes == 2 else (classes, trials * 2)
    labels = (1 + spec.permutations) * (stored + 160)  # and the tallies of each round
    held = (
        extra_bytes + labels + 8 * (16 * trials + 8 * features * outputs + rank * penalties) + 2**16
    )
    loadings = trials * rank + rank**2
    eigensolver = 5 * rank**2
    if features > fit:
        factorising = 3 * trials * min(features, COLUMNS) + 2 * trials * fit + eigensolver
    else:
        slab = min(trials * features, max(COLUMNS * features, SLAB_VALUES))
        factorising = max(
            fit * rank + max(fit * rank + 2 * rank**2, eigensolver), loadings + 3 * slab
        )
    comparing_patterns = 6 * min(trials * features, max(trials, SLAB_VALUES))
    per_round = (
        outputs * (19 * max(spec.sizes) + 24 * rank)
        + 2 * trials
        + penalties * (48 + 3 * spec.validation_trials)
    )
    shuffling = 8 * loadings + FEWEST_ROUNDS * per_round
    needed = held + max(8 * factorising, 8 * comparing_patterns, shuffling)
    if needed > budget:
        raise BudgetError(
            f"decoding {features:,} features from {fit:,} fit trials with {spec.permutations:,} "
            f"permutations needs {size(needed)}, but the decoder's memory_budget_bytes is "
            f"{size(budget)}. Raise it to {needed}."
        )
    usable = int(USABLE * budget)
    threads = max(1, min(thread_count(threads), usable // (needed + input_bytes)))
    spare_rounds = (
        max(0, usable // threads - input_bytes * (threads > 1) - held - shuffling) // per_round
    )
    return Allowance(threads, min(MOST_ROUNDS, FEWEST_ROUNDS + spare_rounds))


def input_bytes(result: Result, spec: DecoderSpec) -> int:
    """What one point of one block takes, where it has to be read from a record."""
    if not isinstance(result, Record):
        return 0
    return max(8 * sum(spec.sizes) * target.count for target in result.targets)


class Replays(NamedTuple):
    """What decoding a run's signals takes."""

    widest: int  # features
    least_bytes: int  # for one replay at a time; 0 if none is needed
    whole_bytes: int  # for one replay to give all that is asked

    def threads(self, most: int, budget: int) -> int:
        """As many as can each replay a block just once."""
        return max(1, min(most, budget // max(1, self.whole_bytes)))


def replays(plan: Plan, spec: DecoderSpec, recording: str, ticks: int = 1) -> Replays:
    """Each of the spec's readings is wanted at so many `ticks`."""
    widest = least = whole = 0
    for target_id in spec.among(plan.targets):
        block, trials = block_plan(plan, target_id, 0), plan.evaluation.trials_per_block
        lacking = [
            signal
            for point, signal in spec.readings
            if signal != ACTIVITY
            or not (
                recording == "trajectory" or (recording != "summary" and isinstance(point, str))
            )
        ]
        if not lacking:
            widest = max(widest, block.target.count)
            continue
        require_runnable(block)
        widths, running = block.signals(spec.signals), replay_bytes(block)
        sizes = [8 * trials * widths[signal] for signal in lacking]
        widest = max(widest, *(widths[signal] for signal in spec.signals))
        least, whole = max(least, running + max(sizes)), max(whole, running + ticks * sum(sizes))
    return Replays(widest, least, whole)
