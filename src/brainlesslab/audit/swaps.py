"""Which signal the answer follows, from targets that take it from a trial with another label."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.stats.intervals import LEVEL, sign_flip_p
from brainlesslab.errors import listed
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.verbs import Swap
from brainlesslab.recording.result import Result

MOST_NAMED = 4  # targets in a sentence
VERDICTS = {
    "follows": "The answer follows the swapped {}: the score falls below chance {}.",
    "disturbs": "Swapping {} lowers the mean score until it cannot be told from chance {}.",
    "lowers": "Swapping {} lowers the score {}. With a quantity or an angle, an answer that is "
    "only disturbed can fall as far as one that follows the donor.",
    "survives": "With {} swapped, the score stays above chance {}.",
    "unclear": "These blocks do not show whether the answer follows the swapped {} {}.",
}


def moment(tick: int | str) -> str:
    return tick if isinstance(tick, str) else f"tick {tick}"


def swaps(plan: Plan) -> dict[str, dict[str, str]]:
    """By what is swapped and then by intact twin, the targets that differ from it only in swaps."""
    twins = {
        name: twin
        for name, target in plan.targets.items()
        if (twin := plan.intact(name)) and all(i.verb == Swap.kind for i in target.interventions)
    }
    timed = len({each.tick for name in twins for each in plan.targets[name].interventions}) > 1
    found: dict[str, dict[str, str]] = {}
    for name, twin in twins.items():
        signals = (
            each.settings["signal"] + f" at {moment(each.tick)}" * timed
            for each in plan.targets[name].interventions
        )
        found.setdefault(" and ".join(signals), {})[twin] = name
    return found


def verdict(
    swapped: Mapping[str, float],
    contrast: Mapping[str, float],
    floor: float | None,
    scores: FloatArray,
) -> str:
    """From the intervals of the swapped score and of its difference from the intact twin's.

    A swap that only disturbs the network can bring its score down to `floor`, but no further.
    Only classes have such a floor. With many it lies inside any interval, so the blocks' `scores`
    are tested against it too.
    """
    if swapped["low"] > swapped["chance"]:
        return "survives"
    if contrast["high"] >= 0:
        return "unclear"
    if floor is None:
        return "lowers"
    is_always_below = scores.mean() < floor and sign_flip_p(scores - floor) <= LEVEL
    return "follows" if swapped["high"] < floor or is_always_below else "disturbs"


def swap_sentences(result: Result) -> list[str]:
    """A sentence for each swapped signal and verdict. One block has no intervals, and gives none."""
    swapped = swaps(result.plan)
    if not swapped or result.plan.evaluation.blocks == 1:
        return []
    rows = {row["target_id"]: row for row in result.tables()[0].rows()}
    twins = {twin for own in swapped.values() for twin in own}
    floors = {twin: _rarest_share(result, twin) for twin in twins}
    places: dict[str, dict[str, list[str]]] = {kind: {} for kind in VERDICTS}
    for signal, own in swapped.items():
        for row in result.contrast_table([(name, twin) for twin, name in own.items()]).rows():
            after, twin = rows[row["target_id"]], row["reference_id"]
            scores = np.array([block["score"] for block in result.block_scores[row["target_id"]]])
            kind, intact = verdict(after, row, floors[twin], scores), rows[twin]["score"]
            evidence = f'"{after["target_id"]}" ({after["score"]:.2f}, against {intact:.2f} intact)'
            places[kind].setdefault(signal, []).append(evidence)
    return [
        VERDICTS[kind].format(signal, f"in {listed(where, MOST_NAMED)}")
        for kind, signals in places.items()
        for signal, where in signals.items()
    ]


def _rarest_share(result: Result, target_id: str) -> float | None:
    """No way of answering that ignores the label scores less than always giving the rarest one."""
    if result.target(target_id).label_kind != "classes":
        return None
    counts = Counter[int]()
    for block in result.blocks_of(target_id):
        counts.update(block.labels(None).tolist())
    return min(counts.values()) / counts.total()
