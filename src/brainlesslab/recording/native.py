"""Native scores and network health, summarised over blocks."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from brainlesslab.analysis.arrays import FloatArray
from brainlesslab.analysis.intervals import block_interval, difference_interval
from brainlesslab.protocol.resolve import ResolvedTarget
from brainlesslab.recording.block import BlockRecording

PROBE_CHANCE = 0.5
SUMMARY_COLUMNS = (
    *("target_id", "blocks", "score", "low", "high", "chance", "lead_low", "lead_high"),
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
    scores, chance, repeated = (columns.pop(name) for name in ("score", "chance", "repeated"))
    worst, best = bounds = target.score_range
    extreme = np.isin(scores, bounds)
    # Probe trials that are copies of a few make a block's score all or nothing. A closed-loop block
    # is often one trial, and a few of those at an extreme are just the tail of a spread of scores.
    all_or_nothing = (
        extreme.mean() >= 0.5 if target.closed_loop else extreme.any() or repeated.mean() > 0.5
    )
    row = {"target_id": target.id, "blocks": len(rows), "score": scores.mean()}
    row["low"], row["high"] = block_interval(scores, bounds, bounds if all_or_nothing else None)
    row["chance"] = chance.mean()
    if target.closed_loop:
        # Measured chance has an error of its own, so the score's interval cannot judge the gap.
        span = best - worst
        row["lead_low"], row["lead_high"] = difference_interval(
            scores - chance, (-span, span), span if all_or_nothing else None
        )
    return row | {name: _defined_mean(values) for name, values in columns.items()}
