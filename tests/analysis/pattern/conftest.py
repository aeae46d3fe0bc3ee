from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from brainlesslab.analysis import Dataset


@pytest.fixture(scope="session")
def planted():
    """Makes classes whose means lie in two smooth bumps on a chain of features, in shared noise."""

    def make(rows=120, features=40, classes=4, signal=1.0, seed=0):
        rng = np.random.default_rng(seed)
        place = np.arange(features)
        patterns = np.maximum(1 - ((place[:, None] - [7, 22]) / 5) ** 2, 0)
        y = np.arange(rows) % classes
        angle = 2 * np.pi * y / classes
        means = signal * np.column_stack([np.cos(angle), np.sin(angle)]) @ patterns.T
        noise = rng.normal(size=(rows, features)) * rng.uniform(0.7, 1.3, features)
        noise += rng.normal(size=(rows, 1)) * rng.normal(size=features) * 0.7
        x, groups = means + noise, np.arange(rows) * 5 // rows
        return SimpleNamespace(
            x=x,
            y=y,
            groups=groups,
            means=means,
            patterns=patterns,
            continuous=np.column_stack([np.cos(angle), 3 * np.sin(angle) + 10])
            + 0.2 * rng.normal(size=(rows, 2)),
            graph=sparse.eye_array(features, k=1),
            dataset=Dataset(x, y, groups, kind="classes", coordinates=place),
        )

    return make
