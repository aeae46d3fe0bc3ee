"""Each fast path gives what fitting scikit-learn's estimator afresh gives."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab.analysis import Dataset, RidgeDecoder, cross_decode

ROWS = np.arange(96)


@pytest.mark.parametrize("features", [5, 120])
@pytest.mark.parametrize("classes", [2, 3, None])
def test_shuffles_that_share_a_factorisation_equal_separate_fits(features, classes):
    rng = np.random.default_rng(features)
    labels = rng.normal(size=48) if classes is None else rng.permutation(48) % classes
    kind, model = ("continuous", Ridge(3)) if classes is None else ("classes", RidgeClassifier(3))
    x = rng.normal(size=(96, features))
    dataset = Dataset(x, labels.repeat(2), ROWS // 24, episodes=ROWS // 2, kind=kind)
    fast, plain = (
        cross_decode(dataset, each, permutations=8)
        for each in (RidgeDecoder(3), make_pipeline(StandardScaler(), model))
    )
    np.testing.assert_allclose([fast.score, *fast.null], [plain.score, *plain.null])
