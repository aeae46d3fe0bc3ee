"""Answers from effectors, and what a constant answer scores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from brainlesslab._core.types import BoolArray, FloatArray, IntArray
from brainlesslab.tasks.base import TIE

UNEVEN = 1e-3  # labels that fair draws would give less often than this are taken to be unequal


def choices(effectors: FloatArray) -> tuple[IntArray, BoolArray]:
    """The strongest of each trial's effectors, the first if several are, and whether several are."""
    margin = TIE * np.abs(effectors).sum(axis=1, keepdims=True)
    strongest = effectors.max(axis=1, keepdims=True) - effectors <= margin
    return strongest.argmax(axis=1), strongest.sum(axis=1) > 1


def constant_score(counts: Mapping[Any, int], kind: str, classes: int) -> float:
    """Classes and angles are taken to be equally likely, unless their `counts` rule that out."""
    from scipy.special import bdtrc

    trials = sum(counts.values())
    if kind == "classes":
        even, most = 1 / classes, max(counts.values())
        return even if bdtrc(most - 1, trials, even) > UNEVEN * even else most / trials
    if kind == "continuous":
        return 0.0
    length = float(abs(np.exp(1j * np.array(list(counts))) @ list(counts.values()))) / trials
    return 0.0 if math.exp(-trials * length**2) > UNEVEN else length  # Rayleigh's test
