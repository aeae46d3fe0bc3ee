"""Inference over blocks, for one target at one point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.analysis.intervals import (
    LEVEL,
    block_interval,
    difference_interval,
    sign_flip_p,
    smallest_sign_flip_p,
)
from brainlesslab.analysis.permutation import holm
from brainlesslab.audit.results import DecoderResult

Blocks = Sequence[DecoderResult]


def column(blocks: Blocks, name: str) -> FloatArray:
    """One attribute of each block, with NaN for None."""
    return np.array([getattr(block, name) for block in blocks], dtype=float)


def all_or_nothing(blocks: Blocks) -> bool:
    """Whether blocks may score only 0.5 or 1, even if those at hand do not show it."""
    if blocks[0].control_policy:  # it has no wiring to be lucky in
        return False
    return bool(
        (column(blocks, "accuracy") == 1).any() or column(blocks, "seen_fraction").mean() > 0.5
    )


def accuracy_interval(accuracies: FloatArray, widen: bool) -> tuple[float, float]:
    # Blocks that all score the same would give Student's t no width at all.
    return block_interval(
        accuracies, (0, 1), (0.5, 1) if widen or np.ptp(accuracies) == 0 else None
    )


def significant_blocks(blocks: Blocks) -> int | None:
    if not len(blocks[0].null_correct):
        return None
    return int((column(blocks, "corrected_p_value") <= LEVEL).sum())


def summary_row(blocks: Blocks) -> dict[str, Any]:
    accuracies = column(blocks, "accuracy")
    low, high = accuracy_interval(accuracies, all_or_nothing(blocks))
    return {
        "target_id": blocks[0].target_id,
        "point": blocks[0].point,
        "blocks": len(blocks),
        "accuracy": accuracies.mean(),
        "low": low,
        "high": high,
        "lowest": accuracies.min(),
        "highest": accuracies.max(),
        "chance": column(blocks, "constant_accuracy").mean(),
        "ceiling": column(blocks, "ceiling_accuracy").mean(),
        "native_accuracy": column(blocks, "native_accuracy").mean(),
        "distinct_patterns": round(column(blocks, "distinct_patterns").mean()),
        "seen_fraction": column(blocks, "seen_fraction").mean(),
        "significant_blocks": significant_blocks(blocks),
    }


def contrast_rows(pairs: Sequence[tuple[Blocks, Blocks]]) -> list[dict[str, Any]]:
    """A row for each point's (target, reference) blocks, with Holm's correction over the points."""
    rows = []
    for target, reference in pairs:
        differences = column(target, "accuracy") - column(reference, "accuracy")
        widen = all_or_nothing(target) or all_or_nothing(reference) or np.ptp(differences) == 0
        low, high = difference_interval(differences, (-1, 1), 0.5 if widen else None)
        rows.append(
            {
                "target_id": target[0].target_id,
                "reference_id": reference[0].target_id,
                "point": target[0].point,
                "blocks": len(target),
                "difference": differences.mean(),
                "low": low,
                "high": high,
                "p_value": sign_flip_p(differences),
                "differences": tuple(differences.tolist()),
            }
        )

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
