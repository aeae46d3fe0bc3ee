"""One set of training rows, reduced to what every rank and penalty needs, and its solutions."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from brainlesslab._core.types import Array, BoolArray, FloatArray, IntArray
from brainlesslab.analysis.pattern.graph import Laplacian
from brainlesslab.analysis.pattern.noise import Noise, estimate_noise
from brainlesslab.analysis.pattern.settings import Penalty, Settings
from brainlesslab.analysis.pattern.targets import Evidence, Targets

LEAST_ROWS = 3
ROUGH = 1e-3  # tolerance of the first, convex stage of a solve
ROUNDING = 1e-14  # a feature that varies by less than this share of its mean is constant
CHUNK = 2**18  # values that a temporary array may hold


class Training(NamedTuple):
    x: Array  # (rows, features)
    y: FloatArray  # (rows, columns): one-hot classes or continuous targets
    weights: FloatArray  # (rows,)
    categorical: bool
    laplacian: Laplacian | None


class Solution(NamedTuple):
    patterns: FloatArray  # A: (kept features, rank)
    loadings: FloatArray  # C: (directions, rank)


@attrs.frozen(eq=False)
class Problem:
    """Everything about the training rows in X = ZCA' + E that does not depend on A and C."""

    targets: Targets
    centre: FloatArray  # (features,)
    kept: BoolArray  # (features,): finite and not constant
    scale: FloatArray  # (kept features,)
    noise: Noise
    laplacian: Laplacian | None
    cross: FloatArray  # B = X'Z / n: (kept features, directions)
    pull: FloatArray  # H = inv(Psi) B
    axes: FloatArray  # the unpenalised C at the highest rank; a lower rank takes its first columns

    @property
    def max_rank(self) -> int:
        return int(self.axes.shape[1])

    def prepared(self, x: Array) -> FloatArray:
        """New samples on the kept features, centred and scaled like the training rows."""
        centred = x.compress(self.kept, axis=1).astype(float, copy=False)
        centred -= self.centre[self.kept]
        centred /= self.scale
        return centred

    def evidence(self, prepared: FloatArray, solution: Solution) -> Evidence:
        filters = self.noise.solve(solution.patterns)
        return Evidence(prepared @ filters, solution.patterns.T @ filters, solution.loadings)

    def path(self, rank: int, penalties: Sequence[Penalty], tolerance: float) -> Iterator[Solution]:
        """The solution at each penalty.

        A is first solved with C held at its unpenalised value, starting where the last penalty
        left it. That stage is convex, so the warm start saves steps without changing where the
        second stage, which frees C, ends up.
        """
        axes = np.ascontiguousarray(self.axes[:, :rank])
        unpenalised = self.cross @ axes
        if rank == 0 or not any(map(any, penalties)):
            yield from [Solution(unpenalised, axes)] * len(penalties)
            return
        from brainlesslab.analysis.pattern.solver import Objective, descend

        factors = np.ascontiguousarray(np.vstack([self.noise.correction.T, self.pull.T]))
        emptying = float(np.linalg.norm(self.pull @ axes, axis=1).max())
        held = unpenalised.T.copy()
        for penalty in penalties:
            smooth, degrees, edges = 0.0, np.zeros(1), np.empty((0, 2), np.uint32)
            if penalty.smooth and self.laplacian and len(self.laplacian.edges):
                smooth = penalty.smooth * self.noise.curvature / self.laplacian.norm
                degrees, edges = self.laplacian.degrees, self.laplacian.edges
            if not (penalty.sparse or smooth):
                yield Solution(unpenalised, axes)
                continue
            diagonal = 1 / self.noise.private + smooth * degrees
            # inv(Psi) <= inv(D) and L <= 2 degree, so these steps never overshoot.
            lengths = 1 / (diagonal + smooth * degrees)
            sparse = penalty.sparse * emptying
            objective = Objective(diagonal, lengths, factors, edges, sparse, smooth)
            descend(objective, held, axes, True, ROUGH)
            patterns = held.copy()
            if not descend(objective, patterns, axes, rank == len(axes), tolerance):
                message = f"The patterns did not settle at rank {rank} with {penalty}."
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            left, _, right = np.linalg.svd((patterns @ self.pull).T, full_matrices=False)
            yield Solution(patterns.T, left @ right)

    def aligned(self, solution: Solution) -> Solution:
        """The same model, rotated so that its components are uncorrelated and strongest first."""
        patterns, loadings = solution
        if not patterns.size:
            return solution
        turn = _leading_axes(patterns.T @ self.noise.solve(patterns), patterns.shape[1])
        turned = patterns @ turn
        peaks = np.take_along_axis(turned, np.abs(turned).argmax(axis=0)[None], axis=0)
        signs = np.where(peaks < 0, -1, 1)
        return Solution(turned * signs, loadings @ turn * signs)


def prepare(training: Training, rows: IntArray, settings: Settings) -> Problem:
    """Centre, whiten and estimate the noise on `rows` alone, in one working copy of them.

    Weights are counts: their sum stands for the number of rows everywhere.
    """
    weights, y = training.weights[rows], training.y[rows]
    if training.categorical:
        y = y[:, y.any(axis=0)]
    n, root = weights.sum(), np.sqrt(weights)[:, None]
    targets = Targets.fit(y, weights)
    z = targets.whiten(y) * root

    x = training.x[rows].astype(float, copy=False)
    centre = x[0].copy()
    with np.errstate(invalid="ignore", over="ignore"):
        x -= centre  # which leaves a constant column exactly 0
        shift = weights @ x / n
        x -= shift
        centre += shift
        if (weights != 1).any():
            x *= root
        totals = np.einsum("ij,ij->j", x, x)
        # Scaling would blow a constant's rounding error up to the size of a signal.
        kept = np.isfinite(totals) & (np.sqrt(totals / n) > ROUNDING * np.abs(centre))
    if not kept.all():
        x, totals = x.compress(kept, axis=1), totals[kept]
    scale = np.ones(len(totals))
    if settings.scale:
        scale, totals = np.sqrt(totals / n), scale * n
        x /= scale

    cross = x.T @ z / n
    rank = min(settings.max_rank, *cross.shape, int(n) - 1)
    noise = Noise.independent(np.ones(len(totals)))
    if rank and settings.noise != "identity":
        pilot = _leading_axes(cross.T @ cross, rank)
        scores, patterns = z @ pilot, (cross @ pilot).T
        step = max(CHUNK // x.shape[1], 1)
        for start in range(0, len(x), step):
            x[start : start + step] -= scores[start : start + step] @ patterns
        shared = settings.noise_rank if settings.noise == "diag_lowrank" else 0
        noise = estimate_noise(x, totals, max(n - rank - 1, 1), shared)
    pull = noise.solve(cross)
    laplacian = training.laplacian and training.laplacian.among(kept)
    axes = _leading_axes(cross.T @ pull, rank)
    return Problem(targets, centre, kept, scale, noise, laplacian, cross, pull, axes)


def _leading_axes(gram: FloatArray, count: int) -> FloatArray:
    return np.linalg.eigh(gram)[1][:, ::-1][:, :count]
