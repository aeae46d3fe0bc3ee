"""The pattern model and its runs: `python bench_pattern.py [DATA_FOLDER] [SECTION...]`.

The sections are fit, runs, searchlight, command and haxby. The last needs the folder that holds
haxby2001_slice.npz.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import against, best_seconds, compare, show

from brainlesslab._core.scheduler import thread_count
from brainlesslab.analysis import Dataset, PatternModel, run_global, run_regional, searchlight
from brainlesslab.analysis.pattern.graph import spatial_graph

GRIDS = {"small": (5, 5, 2), "usual": (10, 10, 5), "ten times": (25, 20, 10)}
RIDGE = make_pipeline(StandardScaler(), RidgeClassifier())
AUTO = PatternModel(sparse="auto", signed_smooth="auto")
CORES = thread_count(None)


def voxels(grid, rows=400):
    """Four classes in five runs, with a signal around one corner and noise that all voxels share."""
    rng, places = np.random.default_rng(0), np.argwhere(np.ones(grid))
    y, bumps = np.arange(rows) % 4, np.exp(-((places[:, None] - [[1], [3]]) ** 2).sum(axis=2) / 8)
    x = rng.normal(size=(rows, len(places))) + rng.normal(size=(4, 2))[y] @ bumps.T
    x += rng.normal(size=(rows, 3)) @ rng.normal(size=(3, len(places))) / 2
    return Dataset(x, y, np.arange(rows) * 5 // rows, kind="classes", coordinates=places)


def sizes():
    for grid in GRIDS.values():
        dataset = voxels(grid)
        yield f"400 x {np.prod(grid):,}", dataset


def validated(estimator, dataset):
    x, y, groups = dataset.features, dataset.labels, dataset.groups
    return cross_val_predict(estimator, x, y, groups=groups, cv=LeaveOneGroupOut())


def each_validated(estimator, dataset, regions):
    return [validated(estimator, dataset.columns(features)) for features in regions.values()]


def fit():
    for size, dataset in [*sizes(), ("200 x 50,000 (76 MiB)", voxels((50, 40, 25), 200))]:
        x, y, graph = dataset.features, dataset.labels, spatial_graph(dataset.coordinates)
        plain, penalised = PatternModel(3), PatternModel(2, 8, 0.2, 1, graph)
        lda = partial(LinearDiscriminantAnalysis().fit, x, y)
        repeats = 3 if x.size < 10**6 else 1
        yield compare(f"fit, {size}", partial(plain.fit, x, y), "scikit-learn LDA", lda, repeats)
        yield compare(f"penalised fit, {size}", partial(penalised.fit, x, y), repeats=repeats)
        yield compare(f"predict_proba, {size}", partial(plain.predict_proba, x))
        yield compare(f"encode, {size}", partial(plain.encode, y))


def runs():
    lda, name = LinearDiscriminantAnalysis(), "scikit-learn LDA"
    for size, dataset in sizes():
        ours, theirs = (
            partial(run_global, PatternModel(3), dataset),
            partial(validated, lda, dataset),
        )
        yield compare(f"run_global, {size}", ours, name, theirs, 1)
        yield compare(
            f"run_global, all auto, {size}", partial(run_global, AUTO, dataset), repeats=1
        )
        regions = dict(enumerate(np.split(np.arange(len(dataset.feature_ids)), 5)))
        ours = partial(run_regional, PatternModel(3), dataset, regions)
        theirs = partial(each_validated, lda, dataset, regions)
        yield compare(f"run_regional, 5 regions, {size}", ours, name, theirs, 1)


def nilearn_searchlight(dataset, estimator, radius, centres):
    """The accuracy around the first `centres` features."""
    from nibabel import Nifti1Image
    from nilearn.decoding import SearchLight

    places = tuple(dataset.coordinates.astype(int).T)
    volumes = np.zeros((*np.max(places, axis=1) + 1, len(dataset)))
    volumes[places] = dataset.features.T
    mask, process = np.zeros((2, *volumes.shape[:3]), np.int8)
    mask[places], process[places] = 1, np.arange(len(dataset.feature_ids)) < centres
    volumes, mask, process = (Nifti1Image(each, np.eye(4)) for each in (volumes, mask, process))
    light = SearchLight(mask, process, radius, estimator, n_jobs=CORES, cv=LeaveOneGroupOut())
    with warnings.catch_warnings(action="ignore"):
        return light.fit(volumes, dataset.labels, dataset.groups).scores_[places][:centres]


def beside_nilearn(case, dataset, estimator, radius, centres):
    """nilearn's time is scaled up from `centres` of the features, once the workers have started."""
    nilearn_searchlight(dataset, estimator, radius, 2 * CORES)
    ours = partial(searchlight, estimator, dataset, radius)
    row = {"case": case, "seconds": best_seconds(ours, 1)}
    seconds = best_seconds(partial(nilearn_searchlight, dataset, estimator, radius, centres), 1)
    share = centres / len(dataset.feature_ids)
    return row | against(row["seconds"], f"nilearn, {share:.0%} of centres", seconds / share)


def lights():
    for size, dataset in sizes():
        centres = min(len(dataset.feature_ids), 250)
        yield beside_nilearn(f"ridge, radius 2, {size}", dataset, RIDGE, 2, centres)
    usual = voxels(GRIDS["usual"])
    for name, estimator in [
        ("LDA", LinearDiscriminantAnalysis()),
        ("PatternModel(3)", PatternModel(3)),
    ]:
        yield beside_nilearn(f"{name}, radius 2, 400 x 500", usual, estimator, 2, 250)


def command():
    for size, dataset in sizes():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data.npz"
            np.savez(
                path,
                X=dataset.features,
                y=dataset.labels,
                run=dataset.groups,
                ijk=dataset.coordinates,
            )
            line = [sys.executable, "-m", "brainlesslab", "analyse", "pattern", path]
            line += "--label y --group run --features X --coordinates ijk --kind classes".split()  # noqa: SIM905
            for options in ([], ["--ridge", "--radius", "2"]):
                run = partial(subprocess.run, line + options, check=True, capture_output=True)
                case = " ".join(["analyse pattern", *options])
                yield {"case": f"{case}, {size}", "seconds": best_seconds(run, 1)}


def haxby(folder):
    with np.load(folder / "haxby2001_slice.npz") as data:
        x, labels, run, places = data["X"].astype(float), data["labels"], data["runs"], data["ijk"]
    for each in np.unique(run):
        x[run == each] = StandardScaler().fit_transform(x[run == each])
    dataset = Dataset(x, labels, run, coordinates=places).rows(labels != "rest")
    ours = searchlight(RIDGE, dataset, 2).map()[:10]
    np.testing.assert_allclose(ours, nilearn_searchlight(dataset, RIDGE, 2, 10))
    yield beside_nilearn("ridge searchlight, radius 2", dataset, RIDGE, 2, 530)
    run_global(PatternModel(1, sparse=0.5), dataset)  # loads the compiled solver
    seconds = best_seconds(partial(run_global, AUTO, dataset), 1)
    yield {"case": "run_global, all auto", "seconds": seconds}


if __name__ == "__main__":
    sections = {"fit": fit, "runs": runs, "searchlight": lights, "command": command}
    for argument in sys.argv[1:]:
        if Path(argument).is_dir():
            sections["haxby"] = partial(haxby, Path(argument))
    for name in [name for name in sections if name in sys.argv] or sections:
        show(f"Pattern model: {name}", sections[name]())
