"""Compiled loops over the pairs of an RDM, for shuffles and bootstrap resamples.

Nothing here sorts. An RDM is ranked once, into levels (`scores.levels`), and every shuffle or
resample only counts how much weight falls on each level. Indices are unsigned, which spares Numba a
check for negative ones on every look-up.
"""

import numpy as np
from numpy.typing import NDArray

from brainlesslab._core.kernels import kernel, summing_kernel
from brainlesslab._core.types import FloatArray, IntArray

Indices = NDArray[np.uint32]


@summing_kernel
def shuffled_products(pairs: FloatArray, matrix: FloatArray, orders: Indices) -> FloatArray:
    """The dot product of `pairs` with the triangle of `matrix[order][:, order]`, for each order."""
    products = np.zeros(len(orders))
    for shuffle, order in enumerate(orders):
        start, total = 0, 0.0
        for i in range(len(order) - 1):
            row, later, own = matrix[order[i]], order[i + 1 :], pairs[start:]
            for j in range(len(later)):
                total += own[j] * row[later[j]]
            start += len(later)
        products[shuffle] = total
    return products


@kernel
def tau_a(a: Indices, b: Indices, weights: IntArray) -> float:
    """Kendall's tau-a of two lists of levels, where item i occurs `weights[i]` times.

    An item is not compared with its own copies. The result is NaN where either list is constant.
    """
    if a.min() == a.max() or b.min() == b.max():
        return np.nan
    if b.max() > a.max():
        a, b = b, a  # the tree below is quicker with few levels
    ends = np.zeros(a.max() + 2, np.int64)
    for level in a:
        ends[level + 1] += 1
    ends = ends.cumsum()
    order = np.empty(len(a), np.uint32)
    for item, level in enumerate(a):
        order[ends[level]] = item
        ends[level] += 1
    # Items enter in order of a, ties together. A Fenwick tree holds their weight below each level of b.
    tree, at_level = np.zeros(b.max() + 2, np.int64), np.zeros(b.max() + 1, np.int64)
    balance = entered = start = 0
    for end in ends[:-1]:
        for place in range(start, end):
            item = order[place]
            below, node = 0, np.int64(b[item])
            while node:
                below += tree[np.uint64(node)]
                node &= node - 1
            balance += weights[item] * (2 * below + at_level[b[item]] - entered)
        for place in range(start, end):
            item = order[place]
            node = np.int64(b[item]) + 1
            while node < len(tree):
                tree[np.uint64(node)] += weights[item]
                node += node & -node
            at_level[b[item]] += weights[item]
            entered += weights[item]
        start = end
    return float(2 * balance / (entered * entered - (weights * weights).sum()))


@kernel
def shuffled_taus(subjects: Indices, matrix: Indices, orders: Indices) -> FloatArray:
    """The subjects' mean tau-a with the triangle of `matrix[order][:, order]`, for each order."""
    taus = np.zeros(len(orders))
    model, once = np.empty(subjects.shape[1], np.uint32), np.ones(subjects.shape[1], np.int64)
    for shuffle, order in enumerate(orders):
        pair = 0
        for i in range(len(order)):
            for j in range(i + 1, len(order)):
                model[pair] = matrix[order[i], order[j]]
                pair += 1
        for subject in subjects:
            taus[shuffle] += tau_a(subject, model, once) / len(subjects)
    return taus


@kernel
def _drawn_pairs(draw: IntArray) -> tuple[Indices, IntArray]:
    """The pairs of different stimuli in a resample, and how often each occurs."""
    counts = np.bincount(draw, minlength=len(draw))
    drawn = np.flatnonzero(counts)
    size = len(drawn) * (len(drawn) - 1) // 2
    pairs, weights = np.empty(size, np.uint32), np.empty(size, np.int64)
    pair = 0
    for place, i in enumerate(drawn):
        row = i * (2 * len(draw) - i - 3) // 2 - 1
        for j in drawn[place + 1 :]:
            pairs[pair], weights[pair] = row + j, counts[i] * counts[j]
            pair += 1
    return pairs, weights


@kernel
def _ranks(levels: Indices, count: int, pairs: Indices, weights: IntArray) -> FloatArray:
    """Twice the mid-rank of each drawn pair, among `count` levels."""
    below = np.zeros(count + 1, np.int64)
    above = below[1:]
    for k in range(len(pairs)):
        above[levels[pairs[k]]] += weights[k]
    running = 0
    for level in range(count):
        running += above[level]
        above[level] = running
    ranks = np.empty(len(pairs))
    for k in range(len(pairs)):
        level = levels[pairs[k]]
        ranks[k] = below[level] + above[level]
    return ranks


@summing_kernel
def _standardise(values: FloatArray, weights: IntArray, length: float, into: FloatArray) -> None:
    """Weighted deviations over `length`, or over their own if that is 0; NaN if there are none."""
    total = squares = 0.0
    for k in range(len(values)):
        into[k] = values[k] - values[0]
        total += weights[k] * into[k]
    mean = total / weights.sum()
    for k in range(len(values)):
        into[k] -= mean
        squares += weights[k] * into[k] * into[k]
    into *= 1 / (length or np.sqrt(squares)) if squares > 0 else np.nan


@summing_kernel
def resampled_correlations(
    values: FloatArray, levels: Indices, subjects: int, draws: IntArray, rho_a: bool
) -> FloatArray:
    """Each subject's correlation with each model in each draw of stimuli: (draws, subjects, models).

    `values` is (RDMs, pairs), subjects first. They are ranked in each draw if `levels` has rows.
    """
    models = len(values) - subjects
    scores = np.full((len(draws), subjects, models), np.nan)
    counts = [int(row.max()) + 1 for row in levels]
    for resample, draw in enumerate(draws):
        pairs, weights = _drawn_pairs(draw)
        if len(pairs) < 2:
            continue
        length = 0.0
        if rho_a:  # the length of doubled ranks in which only a pair's own copies tie
            copies = weights.astype(np.float64)
            length = np.sqrt((copies.sum() ** 3 - (copies**3).sum()) / 3)
        z, weighted = np.empty(len(pairs)), np.empty((models, len(pairs)))
        for i in range(len(values) - 1, -1, -1):  # the models first
            drawn = _ranks(levels[i], counts[i], pairs, weights) if counts else values[i][pairs]
            _standardise(drawn, weights, length, z)
            if i >= subjects:
                for k in range(len(z)):
                    weighted[i - subjects, k] = weights[k] * z[k]
                continue
            for model in range(models):
                total = 0.0
                for k in range(len(z)):
                    total += weighted[model, k] * z[k]
                scores[resample, i, model] = total
    return scores


@kernel
def resampled_taus(levels: Indices, subjects: int, draws: IntArray) -> FloatArray:
    """As `resampled_correlations`, for Kendall's tau-a."""
    scores = np.full((len(draws), subjects, len(levels) - subjects), np.nan)
    for resample, draw in enumerate(draws):
        pairs, weights = _drawn_pairs(draw)
        if len(pairs) < 2:
            continue
        drawn = [row[pairs] for row in levels]
        for subject in range(subjects):
            for model, candidate in enumerate(drawn[subjects:]):
                scores[resample, subject, model] = tau_a(drawn[subject], candidate, weights)
    return scores
