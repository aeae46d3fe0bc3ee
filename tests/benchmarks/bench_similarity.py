"""Representational similarity at three sizes: `python bench_similarity.py [SECTION...]`."""

import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.covariance import LedoitWolf
from sklearn.metrics import pairwise_distances
from timing import against, best_seconds, compare, show

from brainlesslab import analysis

RNG = np.random.default_rng(0)
STIMULI = (12, 92, 1000)
SHAPES = ((12, 50), (92, 500), (1000, 5000), (1000, 50_000))


def rdms(stimuli, count):
    shared = RNG.normal(size=(stimuli, 30))
    return [analysis.rdm(shared + RNG.normal(size=shared.shape)) for _ in range(count)]


def estimated(case, ours, alternative, part, share, repeats=3):
    """A row whose alternative is timed on one `share`th of its work."""
    row = compare(case, ours, repeats=repeats)
    name = f"{alternative} (1/{share:,} timed)"
    return row | against(row["seconds"], name, share * best_seconds(part, repeats))


def shuffle_loop(a, b, rounds, score=stats.spearmanr):
    upper = np.triu_indices(len(a), 1)
    for order in (RNG.permutation(len(a)) for _ in range(rounds)):
        score(a[upper], b[np.ix_(order, order)][upper])


def bootstrap_loop(a, b, rounds):
    first, second = np.triu_indices(len(a), 1)
    for draw in RNG.integers(0, len(a), (rounds, len(a))):
        i, j = draw[first], draw[second]
        i, j = i[i != j], j[i != j]
        stats.spearmanr(a[i, j], b[i, j])


def ceiling_loop(subjects):
    pairs = np.array([squareform(each) for each in subjects])
    ranked = stats.rankdata(pairs, axis=1)
    for i, own in enumerate(ranked):
        stats.spearmanr(own, np.delete(ranked, i, axis=0).mean(axis=0))
        stats.spearmanr(own, ranked.mean(axis=0))
    for half in combinations(range(len(pairs) - 1), len(pairs) // 2):
        stats.spearmanr(pairs[list(half)].mean(axis=0), np.delete(pairs, half, axis=0).mean(axis=0))


def gram_cka(x, y):
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    a, b = x @ x.T, y @ y.T
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def whitened_fold(x, label, run):
    means = np.array([x[(run > 0) & (label == c)].mean(axis=0) for c in np.unique(label)])
    tested = np.array([x[(run == 0) & (label == c)].mean(axis=0) for c in np.unique(label)])
    precision = LedoitWolf(assume_centered=True).fit((x - means[label])[run > 0]).precision_
    return means @ precision @ tested.T


def distances_at(stimuli, width):
    x, size = RNG.normal(size=(stimuli, width)), f"{stimuli:,} x {width:,}"
    repeats = 1 if width > 5000 else 3
    rivals = {
        "correlation": ("numpy.corrcoef", lambda: 1 - np.corrcoef(x)),
        "euclidean": ("scikit-learn", lambda: pairwise_distances(x)),
        "cosine": ("scikit-learn", lambda: pairwise_distances(x, metric="cosine")),
    }
    if stimuli < 50:
        rivals = {m: ("pdist", lambda m=m: squareform(pdist(x, m))) for m in rivals}
    for metric, rival in rivals.items():
        yield compare(f"rdm {metric}, {size}", lambda m=metric: analysis.rdm(x, m), *rival, repeats)
    y = x[:, : width // 10]
    yield compare(
        f"cka, {size}",
        lambda: analysis.cka(x, y),
        "NumPy, Gram form",
        lambda: gram_cka(x, y),
        repeats,
    )


def conditions_at(trials, width):
    x, label = RNG.normal(size=(trials, width)), np.arange(trials) % 8
    run, size = np.arange(trials) * 5 // trials, f"{trials:,} x {width:,}"
    dataset = analysis.Dataset(x, label, run, kind="classes")
    yield compare(f"condition_rdm, {size}", lambda: analysis.condition_rdm(dataset))
    case = f"crossnobis, {size}", lambda: analysis.condition_rdm(dataset, "crossnobis")
    if width > 2000:  # the alternative's covariance alone would take 20 GB
        yield compare(*case, repeats=1)
    else:
        yield estimated(*case, "LedoitWolf", lambda: whitened_fold(x, label, run), 5, repeats=1)


def inference_at(stimuli):
    a, b = rdms(stimuli, 2)
    rounds, repeats = (1, 1) if stimuli > 100 else (100, 3)
    yield compare(
        f"rsa, {stimuli:,}",
        lambda: analysis.rsa(a, b),
        "SciPy",
        lambda: stats.spearmanr(squareform(a), squareform(b)),
    )
    yield estimated(
        f"rsa_test, {stimuli:,}",
        lambda: analysis.rsa_test(a, b),
        "SciPy loop",
        lambda: shuffle_loop(a, b, rounds),
        10_000 // rounds,
        repeats,
    )
    yield estimated(
        f"rsa_interval, {stimuli:,}",
        lambda: analysis.rsa_interval(a, b),
        "SciPy loop",
        lambda: bootstrap_loop(a, b, rounds),
        1000 // rounds,
        repeats,
    )
    shuffles = 10 * rounds
    yield estimated(
        f"rsa_test, tau-a, {shuffles:,} shuffles, {stimuli:,}",
        lambda: analysis.rsa_test(a, b, shuffles, method="kendall_tau_a"),
        "SciPy loop",
        lambda: shuffle_loop(a, b, rounds, stats.kendalltau),
        10,
        repeats,
    )


def models_at(stimuli):
    *subjects, first, second = rdms(stimuli, 6)
    rounds, repeats = (1000, 1) if stimuli > 100 else (10_000, 3)
    yield compare(
        f"noise_ceiling, {stimuli:,}",
        lambda: analysis.noise_ceiling(subjects),
        "SciPy loop",
        lambda: ceiling_loop(subjects),
        repeats,
    )
    yield estimated(
        f"compare_models, {rounds:,} shuffles, {stimuli:,}",
        lambda: analysis.compare_models(
            subjects, {"a": first, "b": second}, permutations=rounds, resamples=rounds // 10
        ).tables(),
        "SciPy loop",
        lambda: (shuffle_loop(first, second, 10), bootstrap_loop(first, second, 1)),
        8 * rounds // 10,
        repeats,
    )
    if stimuli == 92:
        eight = dict(zip("abcdefgh", rdms(stimuli, 8), strict=True))
        yield compare(
            "the same, 8 models", lambda: analysis.compare_models(subjects, eight).tables()
        )


def command_at(stimuli):
    with tempfile.TemporaryDirectory() as folder:
        paths, image = [Path(folder, f"{i}.npz") for i in range(4)], np.arange(2 * stimuli) // 2
        for path in paths:
            np.savez(path, X=RNG.normal(size=(len(image), 500)), image=image, animate=image % 2)
        line = [sys.executable, "-m", "brainlesslab", "analyse", "rsa", *paths]
        line += ["--label", "image", "--model", "animate"]
        seconds = best_seconds(lambda: subprocess.run(line, check=True, capture_output=True), 1)
        yield {"case": f"analyse rsa, {stimuli:,}", "seconds": seconds}


SECTIONS = {
    "distances": ("Stimuli x features", distances_at, SHAPES),
    "conditions": (
        "8 conditions, 5 runs; trials x features",
        conditions_at,
        ((80, 50), (640, 200), (1000, 2000), (1000, 50_000)),
    ),
    "inference": ("10,000 shuffles or 1,000 resamples, by stimuli", inference_at, zip(STIMULI)),
    "models": ("4 subjects and 2 models, by stimuli", models_at, zip(STIMULI)),
    "command": ("4 files of 500 features and a model, by stimuli", command_at, zip(STIMULI)),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        title, rows_at, sizes = SECTIONS[section]
        show(title, [row for size in sizes for row in rows_at(*size)])
