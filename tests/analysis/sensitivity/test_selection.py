from functools import partial

import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import SpecError
from brainlesslab.analysis import (
    Dataset,
    RidgeDecoder,
    accuracy_by_units,
    anova_f,
    cross_decode,
    linear_weights,
    select_features,
)

ROWS = np.arange(90)


def planted(classes=3, count=20, signal=1.0):
    x = np.random.default_rng(0).normal(size=(90, count))
    x[:, 4] -= signal * (ROWS % classes)
    return Dataset(x, ROWS % classes, ROWS // 30, kind="classes")


@pytest.mark.parametrize(
    ("ours", "selector"),
    [
        (select_features(estimator=RidgeDecoder(), k=5), SelectKBest(k=5)),
        (select_features(estimator=RidgeDecoder(), fraction=0.1), SelectKBest(k=2)),
        (
            select_features(
                partial(linear_weights, estimator=RidgeDecoder()), RidgeDecoder(), k=3, step=4
            ),
            RFE(RidgeClassifier(), n_features_to_select=3, step=4),
        ),
    ],
)
def test_selection_matches_the_same_pipeline_in_scikit_learn(ours, selector):
    data, theirs = planted(), make_pipeline(StandardScaler(), selector, RidgeClassifier())
    expected = cross_val_predict(
        theirs, data.features, data.labels, groups=data.groups, cv=LeaveOneGroupOut()
    )
    np.testing.assert_array_equal(cross_decode(data, ours).predictions, expected)


@pytest.mark.parametrize(
    "decoder", [select_features(k=20), select_features(linear_weights, k=20, step=0.3)]
)
def test_selection_on_pure_noise_gives_chance_where_selecting_first_would_not(decoder):
    data = planted(2, 2000, signal=0)
    assert cross_decode(data.columns(anova_f(data).ranking[:20])).accuracy > 0.75
    assert cross_decode(data, decoder).accuracy == pytest.approx(0.5, abs=0.12)


def test_a_sensitivity_sees_only_the_training_rows_with_their_groups():
    seen = []

    def negative(training):
        seen.append(set(training.groups))
        return -anova_f(training).values

    assert cross_decode(planted(2, signal=9), select_features(negative, k=1)).accuracy == 1
    assert seen == [{1, 2}, {0, 2}, {0, 1}]


def test_continuous_labels_need_no_setting():
    data = planted()
    continuous = Dataset(data.features, data.features[:, 7] * 2)
    assert cross_decode(continuous, select_features(k=1)).score > 0.99


@pytest.mark.parametrize(
    "options", [{}, {"k": 2, "fraction": 0.5}, {"k": 21}, {"fraction": 0}, {"k": 2, "step": 1.5}]
)
def test_an_unclear_amount_is_refused(options):
    with pytest.raises(SpecError, match=r"either k|k is 21|fraction is 0|step is 1\.5"):
        cross_decode(planted(), select_features(**options))


def test_accuracy_by_units_agrees_with_selection_inside_the_fold():
    data = planted(signal=3)
    curve = accuracy_by_units(data, repeats=3)
    assert curve.counts.tolist() == [1, 2, 4, 8, 16, 20]
    expected = [cross_decode(data, select_features(k=k)).accuracy for k in curve.counts]
    np.testing.assert_allclose(curve.best, expected)
    assert curve.random[0].mean() < curve.best[0]
    assert (curve.random[-1] == curve.best[-1]).all()
    np.testing.assert_array_equal(curve.plot().lines[0].get_ydata(), curve.to_frame()["best"])
