"""What the findings need to know of each target's networks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import attrs

from brainlesslab.audit.results import DecoderResult
from brainlesslab.protocol.specs import Absent
from brainlesslab.recording.events import ProbeTrial
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import block_plan


class Wiring(NamedTuple):
    shared: bool  # by all of several blocks
    synapses_kept: float | None = None  # by the first block's development

    def noted_in(self, result: DecoderResult) -> DecoderResult:
        kept = self.synapses_kept if result.block_id == 0 else None
        return attrs.evolve(result, shared_wiring=self.shared, synapses_kept=kept)


def of_result(result: Result, target_ids: Iterable[str]) -> dict[str, Wiring]:
    return {
        name: Wiring(result.shares_wiring(name), _synapses_kept(result, name))
        for name in target_ids
    }


def of_trials(trials: Iterable[ProbeTrial]) -> dict[str, Wiring]:
    by_block: dict[str, dict[int, Hashable]] = defaultdict(dict)
    for trial in trials:
        # A control policy has no wiring to share.
        wiring = trial.block_id if trial.control_policy else trial.wiring_id
        by_block[trial.target_id][trial.block_id] = wiring
    return {
        name: Wiring(len(blocks) > 1 and len(set(blocks.values())) == 1)
        for name, blocks in by_block.items()
    }


def _synapses_kept(result: Result, target_id: str) -> float | None:
    """A record holds no networks, so one is developed again to stand for all."""
    block = block_plan(result.plan, target_id, 0)
    composition = block.target.composition
    absent = Absent in map(type, (composition.node.definition, composition.task.definition))
    if absent or not (block.target.has_network and block.evaluation.development_trials):
        return None
    wired = block.undeveloped().adjacency()
    if wired is None or not (before := (wired != 0).sum()):
        return None
    return float((block.adjacency() != 0).sum() / before)
