"""Rescalings and method comparisons at three sizes: `python bench_scalings.py [SECTION...]`."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import normalize
from sklearn.svm import SVR
from timing import best_seconds, compare, show

from brainlesslab import analysis

RNG = np.random.default_rng(0)


def study(samples, width):
    x = RNG.normal(size=(samples, width))
    return x, x[:, :5].sum(axis=1) + RNG.normal(size=samples), np.arange(samples) % 10


def precomputed_svr(x, y, groups):
    """The quickest way through scikit-learn: one kernel per rescaling, and folds in threads."""
    y, folds = stats.zscore(y, ddof=1), list(GroupKFold(5).split(x, y, groups))
    centred = x - x.mean(axis=1, keepdims=True)
    l2 = normalize(x) * np.sqrt(x.shape[1])
    for z in (x, centred, l2, normalize(centred) * np.sqrt(x.shape[1] - 1)):
        kernel = z @ z.T

        def predict(train, test, kernel=kernel):
            machine = SVR(kernel="precomputed").fit(kernel[np.ix_(train, train)], y[train])
            return machine.predict(kernel[np.ix_(test, train)])

        with ThreadPoolExecutor() as pool:
            list(pool.map(predict, *zip(*folds, strict=True)))


def scalings_at(samples, width):
    parts = study(samples, width)
    datasets = {"study": analysis.Dataset(*parts)}
    yield compare(
        f"compare_scalings, {samples:,} x {width:,}",
        lambda: analysis.compare_scalings(datasets),
        "SVR, precomputed kernel",
        lambda: precomputed_svr(*parts),
        repeats=3 if samples < 200 else 1,
    )


def scipy_statistics(scores):
    """Friedman's and Tukey's tests; SciPy has no exact post-hoc or repeated-measures ANOVA."""
    stats.friedmanchisquare(*scores.T)
    for a, b in combinations(scores.T, 2):
        t = abs(stats.ttest_rel(a, b).statistic)
        stats.studentized_range.sf(np.sqrt(2) * t, scores.shape[1], len(scores) - 1)


def methods_at(datasets, count):
    scores, size = RNG.normal(size=(datasets, count)), f"{datasets:,} x {count}"
    yield compare(
        f"compare_methods, {size}",
        lambda: analysis.compare_methods(scores).tables(),
        "SciPy",
        lambda: scipy_statistics(scores),
    )
    yield compare(f"rank_sum_p, {size}", lambda: analysis.rank_sum_p(5, count, datasets))


def command_at(samples, width):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.npz") for i in range(2)]
        for path in paths:
            x, y, groups = study(samples, width)
            np.savez(path, X=x, y=y, groups=groups)
        line = [sys.executable, "-m", "brainlesslab", "analyse", "scalings", *paths, "--label", "y"]
        seconds = best_seconds(lambda: subprocess.run(line, check=True, capture_output=True), 1)
        yield {"case": f"analyse scalings, {samples:,} x {width:,}", "seconds": seconds}


SECTIONS = {
    "scalings": (
        "One dataset, samples x features",
        scalings_at,
        ((60, 20), (300, 100), (300, 5000), (1000, 50_000)),
    ),
    "methods": ("Datasets x methods", methods_at, ((5, 3), (15, 4), (150, 12))),
    "command": ("Two files, samples x features", command_at, ((60, 20), (640, 200), (640, 20_000))),
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        title, rows_at, sizes = SECTIONS[section]
        show(title, [row for size in sizes for row in rows_at(*size)])
