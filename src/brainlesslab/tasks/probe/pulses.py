"""Streams of left and right pulses with a fixed majority, and what an observer can learn of them."""

import math

import attrs
import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.checks import option, real, whole
from brainlesslab.errors import SpecError
from brainlesslab.tasks.probe.cues import LEFT
from brainlesslab.tasks.probe.task import ProbeTask


@attrs.frozen(kw_only=True)
class PulseTask(ProbeTask):
    pulse_count: int = option(32, "pulses in a stream", whole, 3)
    evidence_fraction: float = option(
        0.25, "the majority's lead, as a share of the pulses", real, 0, 1
    )
    pulse_ticks: int = option(1, "ticks per pulse", whole, 1)

    def __attrs_post_init__(self) -> None:
        n, m = self.pulse_count, self.majority
        exact = n * (1 + self.evidence_fraction) / 2
        if not (math.isclose(exact, m, rel_tol=1e-9) and n / 2 < m < n):
            nearest = min(max(m, n // 2 + 1), n - 1)
            raise SpecError(
                f"evidence_fraction {self.evidence_fraction} puts {exact:g} of {n} pulses on the "
                f"majority side, but that must be a whole number above half and below all. "
                f"Try evidence_fraction = {2 * nearest / n - 1:.12g}."
            )

    @property
    def majority(self) -> int:
        return round(self.pulse_count * (1 + self.evidence_fraction) / 2)

    @property
    def stream_ticks(self) -> int:
        return self.pulse_count * self.pulse_ticks

    def show_stream(self, pair: Array, sides: Array, uniforms: FloatArray) -> None:
        """Fill `pair`, (trials, stream ticks, 2), with each trial's majority on its side.

        The last of the `pulse_count` draws is a fair coin for the last pulse, so that recency predicts
        nothing. The lowest of the others make up the majority.
        """
        last = uniforms[:, -1] < 0.5
        ranked = np.sort(uniforms[:, :-1], axis=1)
        highest = np.where(last, ranked[:, self.majority - 2], ranked[:, self.majority - 1])
        on_majority = uniforms <= highest[:, None]
        on_majority[:, -1] = last
        left = on_majority == (sides == LEFT)[:, None]
        for tick in range(self.pulse_ticks):
            pair[:, tick :: self.pulse_ticks, 0], pair[:, tick :: self.pulse_ticks, 1] = left, ~left

    def left_counts(self, ticks: int) -> FloatArray:
        """How many pulses were left after `ticks` of a left stream: a distribution.

        Reversed, it is the same for a right stream. Counts that neither reaches are left out.
        """
        n, m = self.pulse_count, self.majority
        seen = max(0, math.ceil(ticks / self.pulse_ticks))
        if seen >= n:
            return np.array([0.0, 1.0])
        chances = np.array(
            [
                sum(_hypergeometric(n - 1, total, seen, count) for total in (m - 1, m)) / 2
                for count in range(seen + 1)
            ]
        )
        return chances.compress(chances + chances[::-1] > 1e-18)


def ideal_accuracy(given_left: FloatArray) -> float:
    """The Bayes accuracy, where `given_left` reversed on every axis is the likelihood given right."""
    best = np.maximum(given_left, np.flip(given_left)).sum()
    return round(float(best) / float(2 * given_left.sum()), 12)


def _hypergeometric(size: int, marked: int, drawn: int, found: int) -> float:
    def log_choose(n: int, k: int) -> float:
        if not 0 <= k <= n:
            return -math.inf
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    ways = log_choose(marked, found) + log_choose(size - marked, drawn - found)
    return math.exp(ways - log_choose(size, drawn))
