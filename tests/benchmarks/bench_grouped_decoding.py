"""Grouped decoding beside scikit-learn: `python bench_grouped_decoding.py DATA_FOLDER [PART...]`.

The parts are haxby, sizes, wide, files, errors and svm. The last two count false positives and
correct volumes, not seconds.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import ThreadpoolController
from timing import against, best_seconds, compare, show

from brainlesslab.analysis import Dataset, cross_decode, cross_generalise, load_dataset

SIZES = [(100, 20), (640, 200), (6400, 200)]
POOLS = ThreadpoolController()
SCALED_RIDGE = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-2, 5, 15)))


def planted(rows, count, groups=5):
    rng = np.random.default_rng(0)
    labels, x = rng.permutation(rows) % 2, rng.normal(size=(rows, count))
    x[:, :5] += 0.5 * labels[:, None]
    return Dataset(x, labels, np.arange(rows) % groups)


def haxby(folder, classes=None, episodes="stretches"):
    path = folder / "haxby2001_slice.npz"
    data = load_dataset(path, label="labels", group="runs", episodes=episodes, classes=classes)
    return data.rows(data.labels != "rest")


def by_group(function, data, **options):
    x, y, cv = data.features, data.labels, LeaveOneGroupOut()
    # With BLAS on one thread scikit-learn is faster here: NumPy's and SciPy's pools compete.
    with POOLS.limit(limits=1):
        return function(SCALED_RIDGE, x, y, groups=data.groups, cv=cv, **options)


def decoding_rows(name, data, repeats=3):
    """scikit-learn's 1,001 labellings are estimated from 3, each of which costs the same."""
    predict = partial(by_group, cross_val_predict, data)
    yield compare(name, partial(cross_decode, data), "cross_val_predict", predict, repeats)
    row = compare(
        f"{name}, 1,000 shuffles", partial(cross_decode, data, permutations=1000), repeats=repeats
    )
    three = best_seconds(partial(by_group, permutation_test_score, data, n_permutations=2), 1)
    yield row | against(row["seconds"], "permutation_test_score, from 3", three * 1001 / 3)


def haxby_part(folder):
    yield from decoding_rows("face, house", haxby(folder, ["face", "house"]))
    yield from decoding_rows("8 classes", haxby(folder))
    yield from decoding_rows("8 classes, single rows", haxby(folder, episodes="independent"), 1)


def generalise_by_hand(data, conditions):
    for condition in np.unique(conditions):
        inside = data.rows(conditions == condition)
        by_group(cross_val_predict, inside)
        SCALED_RIDGE.fit(inside.features, inside.labels).predict(
            data.features[conditions != condition]
        )


def sizes_part(_):
    for rows, count in SIZES:
        data = planted(rows, count)
        yield from decoding_rows(f"{rows} x {count}", data)
        conditions, plain = np.arange(rows) % 3, Dataset(data.features, data.labels)
        ours = partial(cross_generalise, plain, conditions)
        theirs = partial(generalise_by_hand, data, conditions)
        yield compare(f"{rows} x {count}, cross_generalise", ours, "scikit-learn loop", theirs)


def wide_part(_):
    data = planted(1000, 50_000)
    row = compare(
        "1000 x 50000, 1,000 shuffles", partial(cross_decode, data, permutations=1000), repeats=1
    )
    first = data.groups == 0

    def one_fold():
        SCALED_RIDGE.fit(data.features[~first], data.labels[~first]).predict(data.features[first])

    yield row | against(
        row["seconds"], "no shuffles, from 1 of 5 folds", 5 * best_seconds(one_fold, 1)
    )


def command(kind, path, *options):
    program = [sys.executable, "-m", "brainlesslab", "analyse", kind, path]
    subprocess.run(
        [*program, "--label=cue", "--group=run", *options], check=True, capture_output=True
    )


def tables():
    """A CSV file of each size, with its name."""
    with tempfile.TemporaryDirectory() as folder:
        for rows, count in SIZES:
            data, path = planted(rows, count), Path(folder) / "data.csv"
            frame = pd.DataFrame(data.features).assign(cue=data.labels, run=data.groups)
            frame.to_csv(path, index=False, float_format="%.5f")
            yield f"{rows} x {count}", path


def files_part(_):
    for name, path in tables():
        ours = partial(load_dataset, path, label="cue", group="run")
        yield compare(
            f"{name}, load_dataset", ours, "read_csv, unchecked", partial(pd.read_csv, path)
        )
        run = partial(command, "decode", path, "--permutations=1000")
        yield {"case": f"{name}, analyse decode", "seconds": best_seconds(run, 1)}


def errors_part(folder, tests=200):
    """Face and house are swapped in a random half of the runs, so that no label is informative."""
    data, rng = haxby(folder, ["face", "house"]), np.random.default_rng(0)
    swaps = rng.random((tests, 12)) < 0.5
    for episodes in ("stretches", "independent"):
        p = [
            cross_decode(
                Dataset(
                    data.features,
                    (data.labels == "face") ^ swap[data.groups],
                    data.groups,
                    episodes=episodes,
                ),
                permutations=199,
                seed=seed,
            ).p_value
            for seed, swap in enumerate(swaps)
        ]
        yield {
            "episodes": episodes,
            "tests": tests,
            "share with p <= 0.05": np.mean(np.array(p) <= 0.05),
        }


def svm_part(folder):
    """Too slow for the test suite. scikit-learn's own cross-validation gets 447 of 864 right."""
    model = make_pipeline(StandardScaler(), LinearSVC())
    correct = cross_decode(haxby(folder), model).confusion.trace()
    assert abs(correct - 447) <= 2
    yield {"case": "8 classes, LinearSVC", "correct": correct}


def main(parts):
    for name in sys.argv[2:] or parts:
        show(name, parts[name](Path(sys.argv[1])))


if __name__ == "__main__":
    main(
        {
            "haxby": haxby_part,
            "sizes": sizes_part,
            "wide": wide_part,
            "files": files_part,
            "errors": errors_part,
            "svm": svm_part,
        }
    )
