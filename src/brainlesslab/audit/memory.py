"""Dividing the decoder's memory budget between threads and rounds. No result depends on it."""

from typing import NamedTuple

from brainlesslab import checks
from brainlesslab.analysis.parallel import thread_count
from brainlesslab.analysis.ridge import COLUMNS
from brainlesslab.errors import BudgetError
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder import DecoderSpec

FEWEST_ROUNDS, MOST_ROUNDS = 16, 256  # at once; more would only leave the processor's cache


class Allowance(NamedTuple):
    threads: int
    rounds_at_once: int


def allowance(
    features: int, spec: DecoderSpec, threads: int | None, budget: int, extra_bytes: int = 0
) -> Allowance:
    """As many threads as fit, each working on one block and holding `extra_bytes` besides."""
    checks.whole("memory_budget_bytes", budget, 1)
    fit, trials = spec.fit_trials, sum(spec.sizes)
    rank = min(fit, features)
    width = features if features <= fit else min(features, COLUMNS)
    labels = (1 + spec.permutations) * (trials // 8 + 16)
    held = (
        extra_bytes + labels + 8 * (trials * (rank + 16) + 4 * features + rank * len(spec.lambdas))
    )
    # Three copies of a run of columns, and five matrices for the eigensolver.
    factorising = 8 * (3 * trials * width + 5 * rank**2 + (trials * fit if features > fit else 0))
    per_round = 19 * max(spec.sizes) + 16 * rank + 24 * len(spec.lambdas)
    needed = held + factorising + FEWEST_ROUNDS * per_round + 2**16
    if needed > budget:
        raise BudgetError(
            f"decoding {features:,} features from {fit:,} fit trials with {spec.permutations:,} "
            f"permutations needs {size(needed)}, but the decoder's memory_budget_bytes is "
            f"{size(budget)}. Raise it to {needed}."
        )
    threads = min(thread_count(threads), budget // needed)
    spare_rounds = (budget // threads - needed) // per_round
    return Allowance(threads, min(MOST_ROUNDS, FEWEST_ROUNDS + spare_rounds))
