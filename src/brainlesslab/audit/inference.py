"""Inference over blocks, for one target at one point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.stats.intervals import (
    LEVEL,
    BlockScores,
    bounds_of,
    smallest_sign_flip_p,
)
from brainlesslab.analysis.stats.permutation import holm
from brainlesslab.audit.results import DecoderResult

Blocks = Sequence[DecoderResult]


def column(blocks: Blocks, name: str) -> FloatArray:
    """One attribute of each block, with NaN for None."""
    return np.array([getattr(block, name) for block in blocks], dtype=float)


def block_scores(values: FloatArray, seen: FloatArray, classes: int, policy: bool) -> BlockScores:
    """Of each block, with its share of evaluation trials that were `seen` in the fit."""
    bounds, nothing = ((0.0, 1.0), 1 / classes) if classes else (bounds_of(values, (-1, 1)), 0)
    return BlockScores(values, bounds, nothing, repeated=seen.mean(), wired=not policy)


def _scores(blocks: Blocks) -> BlockScores:
    values, seen = column(blocks, "score"), column(blocks, "seen_fraction")
    return block_scores(values, seen, len(blocks[0].classes), blocks[0].control_policy)


def significant_blocks(blocks: Blocks) -> int | None:
    if not len(blocks[0].null_totals):
        return None
    return int((column(blocks, "corrected_p_value") <= LEVEL).sum())


def summary_row(blocks: Blocks, measure: str = "score") -> dict[str, Any]:
    scores, metric = column(blocks, "score"), blocks[0].metric
    low, high = _scores(blocks).interval()
    return {
        "target_id": blocks[0].target_id,
        "point": blocks[0].point,
        "signal": blocks[0].signal,
        "blocks": len(blocks),
        "accuracy": column(blocks, "accuracy").mean(),
        "metric": metric,
        "score": scores.mean(),
        "low": low,
        "high": high,
        "lowest": scores.min(),
        "highest": scores.max(),
        "chance": column(blocks, "chance").mean(),
        "ceiling": column(blocks, "ceiling").mean(),
        f"native_{measure}": column(blocks, "native_score").mean(),
        "distinct_patterns": round(column(blocks, "distinct_patterns").mean()),
        "seen_fraction": column(blocks, "seen_fraction").mean(),
        "significant_blocks": significant_blocks(blocks),
    }


def contrast_rows(pairs: Sequence[tuple[Blocks, Blocks]]) -> list[dict[str, Any]]:
    """A row for each pair of (target, reference) blocks, with Holm's correction over the pairs."""
    rows = [
        {"target_id": target[0].target_id, "reference_id": reference[0].target_id}
        | {"point": target[0].point, "signal": target[0].signal}
        | _scores(target).contrast(_scores(reference))
        for target, reference in pairs
    ]

    def smallest(blocks: int) -> float:
        return min(1.0, len(pairs) * smallest_sign_flip_p(blocks))

    needed = next((n for n in range(1, 100) if smallest(n) <= LEVEL), None)
    return [
        row
        | {
            "adjusted_p": adjusted,
            "smallest_adjusted_p": smallest(len(pair[0])),
            "blocks_needed": needed,
        }
        for row, pair, adjusted in zip(
            rows, pairs, holm([row["p_value"] for row in rows]), strict=True
        )
    ]
