"""Sensitivity maps beside scikit-learn: `python bench_sensitivity.py DATA_FOLDER [PART...]`.

The parts are haxby, maps, selection, wide and commands.
"""

from functools import partial

import numpy as np
from bench_grouped_decoding import (
    SCALED_RIDGE,
    SIZES,
    by_group,
    command,
    haxby,
    main,
    planted,
    tables,
)
from sklearn.feature_selection import RFE, SelectKBest, f_classif
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import against, best_seconds, compare

from brainlesslab import analysis


def perturbation_row(name, data):
    """Refitting per feature is estimated from one cross-validation, as each costs the same."""
    row = compare(
        f"{name}, noise_perturbation", partial(analysis.noise_perturbation, data), repeats=1
    )
    refits = best_seconds(partial(by_group, cross_val_predict, data)) * (1 + data.features.shape[1])
    return row | against(row["seconds"], "refit per feature, from 1", refits)


def haxby_part(folder):
    yield perturbation_row("face, house", haxby(folder, ["face", "house"]))
    yield perturbation_row("8 classes", haxby(folder))


def map_rows(name, data, repeats=3):
    x, y = data.features, data.labels
    for ours, alternative, theirs in [
        (analysis.anova_f, "f_classif", lambda: f_classif(x, y)),
        (analysis.linear_weights, "RidgeClassifierCV", lambda: SCALED_RIDGE.fit(x, y)),
        (
            analysis.activation_pattern,
            "RidgeClassifierCV, X's",
            lambda: (x - x.mean(axis=0)).T @ SCALED_RIDGE.fit(x, y).decision_function(x),
        ),
    ]:
        yield compare(f"{name}, {ours.__name__}", partial(ours, data), alternative, theirs, repeats)


def anova_by_hand(data):
    parts = (data.groups != group for group in np.unique(data.groups))
    return np.mean([f_classif(data.features[part], data.labels[part])[0] for part in parts], axis=0)


def maps_part(_):
    for rows, count in SIZES:
        name, data = f"{rows} x {count}", planted(rows, count)
        yield from map_rows(name, data)
        ours = partial(analysis.across_splits(analysis.anova_f), data)
        yield compare(
            f"{name}, across_splits", ours, "f_classif loop", partial(anova_by_hand, data)
        )
        yield perturbation_row(name, data)


def selected(data, *selectors):
    for selector in selectors:
        model = make_pipeline(StandardScaler(), selector, SCALED_RIDGE[-1])
        cross_val_predict(
            model, data.features, data.labels, groups=data.groups, cv=LeaveOneGroupOut()
        )


def selection_part(_):
    for rows, count in SIZES:
        name, data, counts = f"{rows} x {count}", planted(rows, count), [1, 4, 16, count]
        recursive = analysis.select_features(analysis.linear_weights, k=5, step=0.1)
        for case, ours, selectors in [
            (
                "top 5",
                partial(analysis.cross_decode, data, analysis.select_features(k=5)),
                [SelectKBest(k=5)],
            ),
            (
                "recursive",
                partial(analysis.cross_decode, data, recursive),
                [RFE(SCALED_RIDGE[-1], n_features_to_select=5, step=0.1)],
            ),
            (
                "by units",
                partial(analysis.accuracy_by_units, data, counts, repeats=0),
                [SelectKBest(k=k) for k in counts],
            ),
        ]:
            yield compare(
                f"{name}, {case}", ours, "Pipeline", partial(selected, data, *selectors), 2
            )


def wide_part(_):
    yield from map_rows("1000 x 50000", planted(1000, 50_000), 1)
    yield perturbation_row("200 x 50000", planted(200, 50_000))


def commands_part(_):
    for name, path in tables():
        for method in ("anova", "noise"):
            run = partial(command, "sensitivity", path, f"--method={method}")
            yield {
                "case": f"{name}, analyse sensitivity, {method}",
                "seconds": best_seconds(run, 1),
            }


if __name__ == "__main__":
    main(
        {
            "haxby": haxby_part,
            "maps": maps_part,
            "selection": selection_part,
            "wide": wide_part,
            "commands": commands_part,
        }
    )
