"""What an audit shows, and what could mislead in it, in plain words."""

import math
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from brainlesslab._core.types import BoolArray, FloatArray
from brainlesslab.analysis.stats.intervals import LEVEL
from brainlesslab.analysis.stats.permutation import permutation_p
from brainlesslab.audit.inference import Blocks, column
from brainlesslab.audit.results import reading_name
from brainlesslab.display.table import cell
from brainlesslab.errors import listed
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DecoderSpec

LEAK_LEVEL = 0.001  # over the whole audit: it alleges a fault, so must rarely be chance
LEAST_GAIN = 0.01  # in score, for a wider grid to be worth a finding
FEW = 2

MEANINGS = {
    "leak": "The score is significantly above the ceiling, so the label has leaked into the features",
    "decodable": "The label is decodable, with a mean score above that of shuffled labels",
    "not_shown": "The mean score cannot be told from that of shuffled labels",
    "unused": "The label is decodable, yet no network's answers are seen to depend on it",
    "silent": "Some blocks have no active unit on most trials of a class. There, the score reflects "
    "which trials were silent, and another signal may still hold the label and drive the answer",
    "saturated": "Some blocks saturate, with nearly every unit fully active",
    "seen": "Most evaluation patterns also occur among the fit trials, so the score shows that a few "
    "fixed trajectories differ, not that a memory withstands noise",
    "shared_wiring": "All blocks share one wiring, so they are repeats of one network and the "
    "interval says nothing of others",
    "pruned": "Development removed most synapses",
    "penalty_edge": "A wider grid of lambdas decodes better",
}


@attrs.frozen(repr=False)
class Finding:
    kind: str  # a key of MEANINGS
    target_id: str
    point: str | None  # None for what concerns the wiring
    evidence: str
    signal: str = ACTIVITY

    @property
    def reading(self) -> str | None:
        return self.point and reading_name(self.point, self.signal)

    def __repr__(self) -> str:
        point = f" {self.reading}" if self.reading else ""
        return f"{MEANINGS[self.kind]}: {self.target_id}{point} ({self.evidence})."


def find(groups: Sequence[Blocks]) -> list[Finding]:
    """The findings for each target's blocks at each point, the gravest kind first."""
    best_nulls: dict[str, FloatArray] = {}
    for blocks in groups:
        null = sum(block.null_scores for block in blocks) / np.float64(len(blocks))
        best_nulls[blocks[0].target_id] = np.maximum(null, best_nulls.get(blocks[0].target_id, 0))
    found = [
        Finding(kind, blocks[0].target_id, blocks[0].point, evidence, blocks[0].signal)
        for blocks in groups
        for kind, evidence in _examine(
            blocks, best_nulls[blocks[0].target_id], LEAK_LEVEL / len(groups)
        )
    ]
    found += [
        Finding(kind, target_id, None, evidence)
        for target_id, blocks in {blocks[0].target_id: blocks for blocks in groups}.items()
        for kind, evidence in _examine_wiring(blocks)
    ]
    return sorted(found, key=lambda finding: list(MEANINGS).index(finding.kind))


def sentences(
    findings: Iterable[Finding], examined: Sequence[str], targets: int, spec: DecoderSpec
) -> list[str]:
    """A sentence for each kind of finding. `examined` are the `targets` that are not policies."""
    noun = "decoded " * bool(spec.targets) + ("target" if len(examined) == targets else "network")
    everyone, is_alone = f"every {noun}", targets == 1 and not spec.targets
    kinds: dict[str, dict[tuple[str | None, str], list[Finding]]] = {}
    for each in findings:
        kinds.setdefault(each.kind, {}).setdefault((each.point, each.signal), []).append(each)

    def where(own: list[Finding]) -> str:
        if is_alone:
            return f"({own[0].evidence})"
        if len(own) <= FEW or own[0].kind in ("leak", "silent", "saturated"):
            return "in " + listed((f'"{each.target_id}" ({each.evidence})' for each in own), FEW)
        named = {each.target_id: f'"{each.target_id}"' for each in own}
        others = [f'"{name}"' for name in examined if name not in named]
        if len(others) <= FEW:
            return f"in {everyone} but {' and '.join(others)}" if others else f"in {everyone}"
        return f"in {len(own)} of {len(examined)} targets, such as {named[own[0].target_id]}"

    def sentence(kind: str, readings: dict[tuple[str | None, str], list[Finding]]) -> str:
        alike: dict[tuple[str | None, str], list[str]] = {}  # signals that a clause can share
        for (point, signal), own in readings.items():
            if point is None:
                return f"{MEANINGS[kind]}{':' * (not is_alone)} {where(own)}."
            alike.setdefault((point, where(own)), []).append(signal)
        clauses = (
            f"from {joined(signals)} " * (spec.signals != (ACTIVITY,)) + f"at {point} {place}"
            for (point, place), signals in alike.items()
        )
        return f"{MEANINGS[kind]}: {'; '.join(clauses)}."

    return [sentence(kind, readings) for kind, readings in kinds.items()]


def joined(names: Sequence[str]) -> str:
    """Such as "activity, thresholds and weights"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _examine(blocks: Blocks, best_null: FloatArray, leak_level: float) -> Iterator[tuple[str, str]]:
    """`best_null` is each round's mean accuracy over blocks, at the point where that is highest."""
    trials = sum(len(block.evaluation_trial_ids) for block in blocks)
    score, ceiling = column(blocks, "score").mean(), column(blocks, "ceiling").mean()
    if score > ceiling and _luck(score, ceiling, trials, bool(blocks[0].classes)) < leak_level:
        yield "leak", f"{score:.3f} against {ceiling:.3f}"
    if blocks[0].control_policy:
        return
    if (1 + len(best_null)) * LEVEL >= 1:  # or no p could reach the level
        p_value = permutation_p(score, best_null)
        yield (
            "decodable" if p_value <= LEVEL else "not_shown",
            f"{score:.3f}, p = {cell(p_value)}",
        )
        if p_value <= LEVEL and _answers_ignore_label(blocks):
            yield "unused", f"{score:.3f} against {column(blocks, 'native_score').mean():.3f}"
    for kind in ("silent", "saturated"):
        shares = column(blocks, f"{kind}_fractions") > 0.5
        if shares.any() and blocks[0].signal == ACTIVITY:
            yield kind, _by_class(shares, blocks[0].classes)
    if (seen := column(blocks, "seen_fraction").mean()) > 0.5:
        yield "seen", f"{seen:.0%}"
    wider = column(blocks, "wider_grid_score").mean()
    # Two standard errors of an accuracy at chance, since another penalty also gains by luck.
    if wider - score > max(LEAST_GAIN, 1 / math.sqrt(trials)):
        yield "penalty_edge", f"{wider:.3f} against {score:.3f}"


def _luck(score: float, ceiling: float, trials: int, are_classes: bool) -> float:
    """Without a leak no trial does better than the ceiling on average, whatever its block's network."""
    from scipy.special import bdtrc

    if are_classes:
        return float(bdtrc(round(score * trials) - 1, trials, ceiling))
    return math.exp(-trials * (score - ceiling) ** 2 / 4)  # as if a trial's variance were 2


def _examine_wiring(blocks: Blocks) -> Iterator[tuple[str, str]]:
    if blocks[0].shared_wiring:
        yield "shared_wiring", f"{len(blocks)} blocks"
    if (kept := blocks[0].synapses_kept) is not None and kept < 0.5:
        yield "pruned", f"{1 - kept:.0%} in block 0"


def _answers_ignore_label(blocks: Blocks) -> bool:
    """A fixed readout has a random sign, so networks that use the label can cancel in the mean.

    The squares show a dependence of either sign, and the sum a faint one that all blocks share.
    """
    from scipy.special import chdtrc

    z = column(blocks, "native_z")
    either_sign, shared = chdtrc(len(z), z @ z), chdtrc(1, z.sum() ** 2 / len(z))
    return bool(either_sign > LEVEL / 2 and shared > LEVEL / 2)


def _by_class(flags: BoolArray, classes: Sequence[object]) -> str:
    """`flags` is (blocks, classes)."""
    if not classes:
        return f"{flags.sum()} of {len(flags)} blocks"
    several = flags.sum(axis=1) > 1
    counts = {"both classes" if len(classes) == 2 else "several classes": several.sum()}
    counts |= {f"only label {c}": (flags[:, k] & ~several).sum() for k, c in enumerate(classes)}
    return (
        ", ".join(f"{name} in {n}" for name, n in counts.items() if n) + f" of {len(flags)} blocks"
    )
