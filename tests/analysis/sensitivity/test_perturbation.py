from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import DataError, SpecError
from brainlesslab.analysis import (
    Dataset,
    RidgeDecoder,
    TunedDecoder,
    cross_decode,
    noise_perturbation,
)
from brainlesslab.analysis.sensitivity import perturbation

ROWS = np.arange(36)


def planted(labels, count, kind):
    x = np.random.default_rng(5).normal(size=(36, count))
    x[:, 1] += 4 * labels.reshape(36, -1)[:, 0]
    x[:, 2] = 14.62
    x[18:, 3] = 0  # constant in one fold's training rows
    return Dataset(x, labels, ROWS // 18, kind=kind)


@pytest.mark.parametrize("count", [5, 24])
@pytest.mark.parametrize(
    ("labels", "kind"),
    [(ROWS % 2, "classes"), (ROWS % 3, "classes"), (np.sin(np.c_[ROWS, ROWS**2]), "continuous")],
)
def test_updating_the_fit_equals_refitting_scikit_learn(labels, kind, count, monkeypatch):
    def refitted(data):
        model = make_pipeline(StandardScaler(), RidgeClassifier() if kind == "classes" else Ridge())
        cv = LeaveOneGroupOut()
        found = cross_val_predict(model, data.features, labels, groups=data.groups, cv=cv)
        if kind == "classes":
            return np.mean(found == labels)
        return np.mean(1 - ((found - labels) ** 2).mean(axis=0) / labels.var(axis=0))

    monkeypatch.setattr(perturbation, "COLUMNS", 4)
    data = planted(labels, count, kind)
    ours = noise_perturbation(data, estimator=RidgeDecoder(), noise=3)
    np.testing.assert_allclose(ours, noise_perturbation(data, refitted, noise=3), atol=1e-9)
    assert ours.ranking[0] == 1
    assert ours[2] == 0


def test_repeats_average_alike_for_a_measure_and_an_estimator_and_leave_the_data_alone():
    data = planted(ROWS % 2, 4, "classes")
    before, ours = (
        data.features.copy(),
        noise_perturbation(data, estimator=RidgeDecoder(), repeats=2),
    )
    model = make_pipeline(StandardScaler(), RidgeClassifier())
    np.testing.assert_allclose(
        ours,
        noise_perturbation(data, partial(cross_decode, estimator=model), repeats=2),
        atol=1e-12,
    )
    np.testing.assert_allclose(
        ours, noise_perturbation(data, estimator=model, repeats=2), atol=1e-12
    )
    np.testing.assert_array_equal(data.features, before)


def test_noise_is_sized_by_each_feature_and_a_rise_ranks_last():
    x = np.random.default_rng(1).normal(size=(4000, 2)) * [1, 10]
    found = noise_perturbation(
        Dataset(x, np.arange(4000) % 2), lambda d: d.features.var(0).sum(), noise=2
    )
    np.testing.assert_allclose(found, [-4, -400], rtol=0.1)
    assert found.ranking.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": lambda data: data.labels}, "one finite number"),
        ({"measure": RidgeClassifier()}, "pass estimator="),
        ({"measure": len, "cv": 2}, "default measure"),
        ({"noise": 0}, "noise is 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((DataError, SpecError), match=message):
        noise_perturbation(planted(ROWS % 2, 4, "classes"), **options)


def test_the_default_decoder_is_refitted_at_the_penalty_that_it_tuned():
    data, train = planted(np.sin(ROWS**2), 5, "continuous"), ROWS % 4 > 0
    data, cv = Dataset(data.features, data.labels), [(train, ~train)]
    penalty = TunedDecoder("continuous").fit(data.features[train], data.labels[train]).penalty_
    expected = noise_perturbation(data, estimator=RidgeDecoder(penalty), cv=cv)
    np.testing.assert_allclose(noise_perturbation(data, cv=cv), expected, atol=1e-9)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "auc"])
def test_the_default_decoder_misses_only_the_informative_feature(scoring):
    drops = noise_perturbation(planted(ROWS % 3, 5, "classes"), scoring=scoring, noise=3)
    assert drops[1] > 0.2 > np.abs(np.delete(drops.values, 1)).max()
