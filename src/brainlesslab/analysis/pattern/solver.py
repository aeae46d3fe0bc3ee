"""The penalised solve, by accelerated proximal gradient steps (Beck and Teboulle, 2009).

With H = inv(Psi) B, and up to a constant, the objective is

    tr(A' inv(Psi) A) / 2 - tr(C'H'A) + sparse * sum_j |A_j| + smooth * tr(A'LA) / 2

For any A the best C is the orthonormal factor of H'A, so C can follow A at every step. Each
feature has its own step length, from a diagonal bound on the curvature: no line search is needed,
and features of very different variance converge equally fast.

Matrices are stored transposed, (components, features), so that the inner loops are long.
"""

from typing import NamedTuple

import numpy as np

from brainlesslab._core.kernels import summing_kernel
from brainlesslab._core.types import Array, FloatArray

MAX_STEPS = 20_000


class Objective(NamedTuple):
    diagonal: FloatArray  # (features,): of inv(D) + smooth * L
    lengths: FloatArray  # (features,): step lengths
    factors: FloatArray  # (noise rank + directions, features): V' above H'
    edges: Array  # (edges, 2)
    sparse: float
    smooth: float


@summing_kernel
def descend(
    objective: Objective, patterns: FloatArray, loadings: FloatArray, hold: bool, tolerance: float
) -> bool:
    """Improve `patterns` in place, with C held at `loadings` or free; say whether they settled.

    They have settled when a step, which is 0 only at a stationary point, is under `tolerance` of
    their size. Momentum restarts whenever it points uphill (O'Donoghue and Candes, 2015).
    """
    diagonal, lengths, factors, edges, sparse, smooth = objective
    rank, features = patterns.shape
    noise_rank = len(factors) - len(loadings)
    ahead, moved = patterns.copy(), patterns.copy()
    shrink, metric = np.empty(features), np.empty(features)
    for j in range(features):
        metric[j] = 1 / lengths[j]
    run = 0
    for _ in range(MAX_STEPS):
        mix = np.dot(factors, ahead.T)
        if not hold:
            left, _values, right = np.linalg.svd(mix[noise_rank:], full_matrices=False)
            loadings = np.dot(left, right)
        for i in range(len(loadings)):
            for k in range(rank):
                mix[noise_rank + i, k] = loadings[i, k]
        np.dot(mix.T, factors, moved)

        shrink[:] = 0
        for e in range(len(edges)):
            a, b = edges[e, 0], edges[e, 1]
            for k in range(rank):
                moved[k, a] += smooth * ahead[k, b]
                moved[k, b] += smooth * ahead[k, a]
        for k in range(rank):
            for j in range(features):
                moved[k, j] = ahead[k, j] + lengths[j] * (moved[k, j] - diagonal[j] * ahead[k, j])
                shrink[j] += moved[k, j] * moved[k, j]
        for j in range(features):
            norm, cut = np.sqrt(shrink[j]), sparse * lengths[j]
            shrink[j] = 1 - cut / norm if norm > cut else 0.0

        change = size = progress = 0.0
        for k in range(rank):
            for j in range(features):
                new = moved[k, j] * shrink[j]
                step = new - ahead[k, j]
                change += metric[j] * step * step
                size += metric[j] * new * new
                progress += metric[j] * step * (new - patterns[k, j])
                moved[k, j] = new
        run = run + 1 if progress > 0 else 0
        momentum = run / (run + 3)
        for k in range(rank):
            for j in range(features):
                ahead[k, j] = moved[k, j] + momentum * (moved[k, j] - patterns[k, j])
                patterns[k, j] = moved[k, j]
        if change <= tolerance * tolerance * size:
            return True
    return False
