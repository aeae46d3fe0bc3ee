"""Native scores and network health, summarised over blocks."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.analysis.intervals import block_interval
from brainlesslab.protocol.resolve import ResolvedTarget
from brainlesslab.recording.block import BlockRecording

PROBE_CHANCE = 0.5
SUMMARY_COLUMNS = (
    *("target_id", "blocks", "score", "low", "high", "chance"),
    *("activity", "silent_fraction", "tie_fraction", "repeated"),
)


def block_scores(block: BlockRecording, target: ResolvedTarget) -> dict[str, float]:
    """A block's means. A further measure is averaged over the trials in which it is defined."""
    columns = block.columns
    values = {
        "score": columns["native_score"],
        "chance": columns["chance"] if target.closed_loop else np.array([PROBE_CHANCE]),
        "activity": columns["activity"],
        "silent_fraction": columns["activity"] == 0,
    }
    values |= block.variables if target.closed_loop else {"tie_fraction": columns["tie"]}
    values["repeated"] = columns.get("repeated", np.zeros(1))
    return {name: _defined_mean(column) for name, column in values.items()}


def _defined_mean(values: FloatArray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def summary_row(target: ResolvedTarget, blocks: Iterable[dict[str, float]]) -> dict[str, Any]:
    rows = list(blocks)
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    scores, repeated = columns.pop("score"), columns.pop("repeated")
    # Trials that are copies of a few make a block's score all or nothing.
    all_or_nothing = repeated.mean() > 0.5 or np.isin(scores, target.score_range).any()
    low, high = block_interval(
        scores, target.score_range, target.score_range if all_or_nothing else None
    )
    row = {
        "target_id": target.id,
        "blocks": len(rows),
        "score": scores.mean(),
        "low": low,
        "high": high,
    }
    return row | {name: _defined_mean(values) for name, values in columns.items()}
