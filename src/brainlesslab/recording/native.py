"""Native scores and network health, summarised over blocks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.stats.intervals import BlockScores, bounds_of
from brainlesslab.protocol.specs import Absent
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.resolve import ResolvedTarget
from brainlesslab.tasks.probe.scoring import constant_score


def block_scores(blocks: Iterable[BlockRecording], task: Any, kind: str) -> list[dict[str, float]]:
    """Each block's means. Where chance was not measured, `task` knows it from all of their labels."""
    rows, counts = [], Counter[float]()
    chances = getattr(task, "measure_chances", {})
    for block in blocks:
        columns = block.columns
        values = {
            "score": columns["native_score"],
            "chance": columns.get("chance", np.zeros(0)),
            "activity": columns["activity"],
            "silent_fraction": columns["activity"] == 0,
        }
        if "label" in columns:
            labels = columns["label"]  # of which angles need no fine bins
            counts.update((labels if kind == "classes" else labels.round(2)).tolist())
        values |= {"tie_fraction": columns["tie"]} if counts else _measures(block, chances)
        values["repeated"] = columns.get("repeated", np.zeros(1))
        rows.append({name: _defined_mean(column) for name, column in values.items()})
    if not counts:
        return rows
    is_absent = isinstance(task, Absent)
    chance = constant_score(counts, kind, max(2, len(counts))) if is_absent else task.chance(counts)
    return [row | {"chance": chance} for row in rows]


def _measures(block: BlockRecording, chances: Mapping[str, float]) -> dict[str, FloatArray]:
    """A closed-loop task's measures, each followed by its chance if the task knows that."""
    measures = {}
    for name, values in block.variables.items():
        measures[name] = values
        if name in chances:
            measures[f"{name}_chance"] = np.array([chances[name]])
    return measures


def _defined_mean(values: FloatArray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def native_scores(
    target: ResolvedTarget, blocks: Sequence[dict[str, float]], wired: bool
) -> BlockScores:
    values, repeated = (np.array([row[name] for row in blocks]) for name in ("score", "repeated"))
    return BlockScores(
        values,
        bounds_of(values, target.score_range),
        repeated=repeated.mean(),
        single_trials=not target.points,
        wired=wired,
    )


def summary_row(
    target: ResolvedTarget, blocks: Sequence[dict[str, float]], wired: bool = True
) -> dict[str, Any]:
    columns = {name: np.array([row[name] for row in blocks]) for name in blocks[0]}
    values, chance, _ = (columns.pop(name) for name in ("score", "chance", "repeated"))
    scores = native_scores(target, blocks, wired)
    row = {"target_id": target.id, "blocks": len(blocks), "score": values.mean()}
    row["low"], row["high"] = scores.interval()
    row["chance"] = chance.mean()
    if not target.points:  # measured chance has an error of its own, so the gap needs an interval
        row["lead_low"], row["lead_high"] = scores.difference_interval(
            BlockScores(chance, scores.bounds)
        )
    return row | {name: _defined_mean(values) for name, values in columns.items()}
