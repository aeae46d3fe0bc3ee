import numpy as np
import pandas as pd
import pytest

from brainlesslab import DataError
from brainlesslab.analysis import Dataset, PatternModel, run_global

IDS = [f"unit_{k}" for k in range(40)]


def shuffled(values, seed=0, axis=0):
    return values.sample(frac=1, random_state=seed, axis=axis)


def test_rows_are_matched_by_their_index(planted):
    data, weights = planted(), np.arange(120) % 7
    plain = PatternModel().fit(data.x, data.y, data.groups, weights)
    x = pd.DataFrame(data.x)
    y, groups, counts = (
        shuffled(pd.Series(each), seed) for seed, each in enumerate([data.y, data.groups, weights])
    )
    named = PatternModel().fit(x, y, groups, counts)
    np.testing.assert_allclose(named.losses_, plain.losses_)
    assert named.score(x, y, counts) == plain.score(data.x, data.y, weights)
    with pytest.raises(DataError, match=r"sample_weight are matched by name"):
        named.fit(x, y, sample_weight=counts.set_axis(counts.index + 1))
    with pytest.raises(DataError, match="uses a name twice"):
        named.fit(x.set_axis(x.index // 2), y.set_axis(y.index // 2))


def test_targets_are_matched_by_their_columns(planted):
    data = planted()
    y = pd.DataFrame(data.continuous, columns=["speed", "angle"])
    model, swapped = PatternModel().fit(data.x, y), y[["angle", "speed"]]
    np.testing.assert_allclose(model.encode(swapped), model.encode(data.continuous))
    assert model.score(data.x, swapped) == model.score(data.x, data.continuous)
    with pytest.raises(DataError, match="only one of them has"):
        model.encode(y.rename(columns={"angle": "heading"}))


def test_a_graph_is_matched_to_the_features_by_name(planted):
    data = planted()
    graph = shuffled(shuffled(pd.DataFrame(data.graph.toarray(), IDS, IDS)), 1, axis=1)
    x = pd.DataFrame(data.x, columns=IDS)
    expected = PatternModel(2, signed_smooth=4, graph=data.graph).fit(data.x, data.y).patterns_
    for given in (graph, pd.DataFrame(data.graph.toarray())):
        model = PatternModel(2, signed_smooth=4, graph=given)
        np.testing.assert_allclose(model.fit(x, data.y).patterns_, expected)
        run = run_global(model, Dataset(x, data.y, kind="classes"), refit=True)
        np.testing.assert_allclose(run.refit.patterns_, expected)
    with pytest.raises(DataError, match="features and graph are matched by name"):
        model.set_params(graph=graph).fit(data.x, data.y)
