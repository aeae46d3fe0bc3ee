"""Is an RSA score above chance (shuffle the stimuli), and how precise is it (resample them)?"""

from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.scheduler import Workers, thread_count
from brainlesslab._core.types import Array, Axes, FloatArray, IntArray
from brainlesslab.analysis.similarity import kernels
from brainlesslab.analysis.similarity.matrices import aligned, side, square
from brainlesslab.analysis.similarity.scores import METHODS, correlation, levels, standardised
from brainlesslab.analysis.stats.permutation import MAX_PERMUTATIONS, permutation_p, shuffles
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

PAIRS_PER_JOB = 2**23  # at most, so that memory is bounded and Ctrl-C is not kept waiting


@attrs.frozen(eq=False, repr=False)
class RsaTest(Tabular):
    """A score, the scores of the shuffles (`null`), and the one-sided p."""

    score: float
    null: FloatArray
    p_value: float
    method: str

    def tables(self) -> list[Table]:
        row = {"score": self.score, **chance_columns(self.null), "p_value": self.p_value}
        return [Table.of_rows("test", [row], METHODS[self.method], [null_note(len(self.null))])]

    def plot(self, ax: Axes | None = None) -> Axes:
        return plots.null_histogram(self.null, self.score, METHODS[self.method], ax)


@attrs.frozen(eq=False, repr=False)
class RsaInterval(Tabular):
    """A score with its percentile interval. `samples` holds the resamples that have a score."""

    score: float
    low: float
    high: float
    samples: FloatArray
    resamples: int
    confidence: float
    method: str

    def tables(self) -> list[Table]:
        row = {"score": self.score, "low": self.low, "high": self.high}
        notes = [
            f"Low to high is a {100 * self.confidence:g}% interval from {self.resamples:,} "
            "resamples of the stimuli.",
            *constant_notes(self.resamples, len(self.samples)),
        ]
        return [Table.of_rows("interval", [row], METHODS[self.method], notes)]


def rsa_test(
    a: ArrayLike,
    b: ArrayLike,
    permutations: int = 10_000,
    *,
    method: str = "spearman",
    seed: int = 0,
    threads: int | None = None,
) -> RsaTest:
    """Test `rsa(a, b)` by shuffling the stimuli of `b`, rows and columns together."""
    checks.choice("method", method, METHODS)
    rdms = aligned({"a": a, "b": b})
    score = correlation(rdms[0], rdms[1], method)
    [null] = shuffled_scores(rdms, 1, method, permutations, seed, threads).T
    return RsaTest(score, null, correlation_p(score, null), method)


def rsa_interval(
    a: ArrayLike,
    b: ArrayLike,
    resamples: int = 1000,
    *,
    method: str = "spearman",
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> RsaInterval:
    """A bootstrap interval for `rsa(a, b)`, from stimuli drawn with replacement.

    A stimulus drawn twice is at distance 0 from its copy in both RDMs. Such pairs would agree
    whatever the RDMs hold and raise the score, so they are left out.
    """
    checks.choice("method", method, METHODS)
    confidence = checks.real("confidence", confidence, 0.5, 0.9999)
    rdms = aligned({"a": a, "b": b})
    samples = resampled_scores(rdms, 1, method, resamples, seed, threads).ravel()
    low, high = percentile_interval(samples, confidence)
    score, scored = correlation(rdms[0], rdms[1], method), samples[~np.isnan(samples)]
    return RsaInterval(score, low, high, scored, len(samples), confidence, method)


def shuffled_scores(
    rdms: FloatArray, subjects: int, method: str, permutations: int, seed: int, threads: int | None
) -> FloatArray:
    """Each model's mean score over subjects with its stimuli shuffled: (permutations, models).

    `rdms` is (RDMs, pairs): the subjects, then the models. Shuffling moves distances about without
    changing them, so they are ranked and standardised once.
    """
    rounds = checks.whole("permutations", permutations, 1, MAX_PERMUTATIONS)
    rng = np.random.default_rng(checks.whole("seed", seed))
    stimuli = np.arange(side(rdms.shape[1]))
    kernel: Callable[[Array, Array, Array], FloatArray]
    prepared: Array
    if method == "kendall_tau_a":
        prepared = np.array([levels(pairs) for pairs in rdms])
        kernel, data = kernels.shuffled_taus, prepared[:subjects]
    else:
        prepared = np.array([standardised(pairs, method) for pairs in rdms])
        kernel, data = kernels.shuffled_products, prepared[:subjects].mean(axis=0)
    models = [square(pairs) for pairs in prepared[subjects:]]

    def score(orders: Array) -> FloatArray:
        return np.column_stack([kernel(data, model, orders) for model in models])

    def draw(count: int) -> Array:
        return shuffles(rng, stimuli, count).astype(np.uint32)

    return _in_jobs(draw, score, rounds, rdms.shape[1], threads)


def resampled_scores(
    rdms: FloatArray, subjects: int, method: str, resamples: int, seed: int, threads: int | None
) -> FloatArray:
    """The scores with the stimuli drawn with replacement: (resamples, subjects, models).

    `rdms` is as for `shuffled_scores`. A score is NaN where the draw left an RDM constant.
    """
    rounds = checks.whole("resamples", resamples, 1, MAX_PERMUTATIONS)
    rng = np.random.default_rng(checks.whole("seed", seed))
    if (stimuli := side(rdms.shape[1])) < 4:
        raise DataError(
            "a bootstrap over stimuli needs at least 4 of them, but there are 3. Add conditions, "
            'or take the interval over="subjects" in compare_models.'
        )
    ranked = [] if method == "pearson" else [levels(pairs) for pairs in rdms]
    places = np.array(ranked, np.uint32).reshape(-1, rdms.shape[1])

    def score(draws: IntArray) -> FloatArray:
        if method == "kendall_tau_a":
            return kernels.resampled_taus(places, subjects, draws)
        return kernels.resampled_correlations(rdms, places, subjects, draws, method == "rho_a")

    def draw(count: int) -> IntArray:
        return rng.integers(0, stimuli, (count, stimuli))

    return _in_jobs(draw, score, rounds, rdms.shape[1], threads)


def _in_jobs(
    draw: Callable[[int], Array],
    score: Callable[[Array], FloatArray],
    rounds: int,
    pairs: int,
    threads: int | None,
) -> FloatArray:
    """Draw in this thread and score in the others, so that their number changes no result."""
    workers = thread_count(threads)
    size = 1 + min(PAIRS_PER_JOB // pairs, rounds // (2 * workers))
    jobs = (draw(min(size, rounds - done)) for done in range(0, rounds, size))
    return np.concatenate(list(Workers(workers).map(score, jobs))).clip(-1, 1)


def correlation_p(score: float, null: FloatArray) -> float:
    # A correlation's rounding error does not shrink near 0, so ties are judged on a scale of 1.
    return permutation_p(score + 2, null + 2)


def chance_columns(null: FloatArray) -> dict[str, float]:
    """Over all orders of the stimuli each of the correlations averages exactly 0."""
    return {"chance": 0.0, "chance_95": float(np.quantile(null, 0.95))}


def percentile_interval(samples: FloatArray, confidence: float) -> tuple[float, float]:
    if np.isnan(samples).all():
        raise DataError(
            f"an RDM was constant in each of the {len(samples):,} resamples, so there is no "
            "interval. Use more resamples or more stimuli."
        )
    low, high = np.nanquantile(samples, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def null_note(permutations: int) -> str:
    return (
        f"Chance is the mean over all shuffles of the stimuli, and chance_95 the 95th percentile of "
        f"{permutations:,}. p is one-sided and at least {1 / (permutations + 1):.2g}, or more for a "
        "model that many shuffles leave unchanged."
    )


def constant_notes(resamples: int, scored: int) -> list[str]:
    if scored == resamples:
        return []
    return [f"Up to {resamples - scored:,} of them left an RDM constant, and are not counted."]
