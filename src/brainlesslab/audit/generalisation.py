"""Testing decoders at other ticks than their own, where activity may have quite another scale."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.decoding.ridge import COLUMNS, SLAB_VALUES, Scaler, product
from brainlesslab.audit.observed import Split
from brainlesslab.audit.results import Fitted

MOST_CANCELLED = 1e5  # terms this large round by 1e-11, well below what counts as a tie
FARTHEST = 600  # no trial is scored from further out than 2 to this power, in fit spreads


class TickDecoder(NamedTuple):
    """The decoder fitted at one tick. It keeps the whole scaler, as centre and scale are rounded."""

    weights: FloatArray  # (outputs, units), on standardised activity
    intercept: FloatArray  # (outputs, 1)
    scaler: Scaler

    @classmethod
    def of(cls, fitted: Fitted, features: Array, split: Split) -> "TickDecoder":
        sign = -1 if len(split.classes) == 2 else 1  # see `Fitted`
        scalers = [
            Scaler.fit(features[split.fit, start : start + COLUMNS].astype(float))
            for start in range(0, features.shape[1], COLUMNS)
        ]
        return cls(
            sign * np.atleast_2d(fitted.weights.T),
            sign * np.reshape(fitted.intercept, (-1, 1)),
            Scaler(*map(np.concatenate, zip(*scalers, strict=True))),
        )

    def scores(self, features: Array) -> FloatArray:
        """(outputs, trials), standardising first as the fit did."""
        # Dividing fractions and powers of 2 apart cannot overflow. A trial that would is drawn in
        # along its line, which keeps its answer.
        offsets, powers = np.frexp(features - self.scaler.low)
        spreads, spread_powers = np.frexp(self.scaler.spread)
        powers -= spread_powers
        powers -= powers.max(1, keepdims=True, where=offsets != 0, initial=FARTHEST) - FARTHEST
        z = (np.ldexp(offsets / spreads, powers) - self.scaler.mean) / self.scaler.deviation
        return np.asarray(self.weights @ z.T + self.intercept)


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def cross_scores(decoders: list[TickDecoder], tested: Iterator[Array], split: Split) -> Array:
    """(decoders, ticks): what each decoder, with its own scaler, scores there, as `Split.totals`.

    With each scaler folded into its weights, one product tests all the decoders at a tick. That
    overflows where activity has all but vanished, and cancels where it varies only in its last
    digits. Those decoders are scored one by one instead.
    """
    labels = split.labels
    weights = np.array([each.weights / each.scaler.scale for each in decoders])
    centres = np.array([each.scaler.centre for each in decoders])[..., None]
    intercepts = np.array([each.intercept for each in decoders]) - weights @ centres
    foldable = (abs(weights) @ abs(centres) < MOST_CANCELLED).all(axis=(1, 2))

    def at_tick(features: Array) -> Array:
        scores = intercepts.repeat(len(features), axis=-1)
        for start in range(0, weights.shape[-1], COLUMNS):
            run = slice(start, start + COLUMNS)
            scores += product(weights[..., run], features[:, run].astype(float).T)
        step = max(1, SLAB_VALUES // features.shape[1])
        for k in np.flatnonzero(~(foldable & np.isfinite(scores).all(axis=(1, 2)))):
            for start in range(0, len(features), step):
                trials = slice(start, start + step)
                scores[k, :, trials] = decoders[k].scores(features[trials])
        return split.totals(split.score(labels.answers(scores)))

    return np.column_stack([at_tick(features) for features in tested])
