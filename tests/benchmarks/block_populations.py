"""Populations of the simulator's own blocks, on which the interval rule is judged.

Targets of one family share their seeds, so any two of them are paired block by block.
"""

from pathlib import Path

import numpy as np

import brainlesslab as bl

BLOCKS = 120


def target(node, task, count, noise=None, interventions=(), development=0, **options):
    node = bl.NodeSpec(node, {} if noise is None else {"noise_sd": noise})
    composition = bl.CompositionSpec(node, bl.TaskSpec(task, options), count)
    return bl.Target(composition, interventions=interventions, development_trials=development)


def cue(count, noise, delay, node="sorn", **more):
    return target(node, "delayed_cue", count, noise, delays=[delay], **more)


def closed_loop(node, task, count, **options):
    return [
        target(node, task, count, interventions=verbs, **options)
        for verbs in ([], ["freeze_plasticity"])
    ]


# The rule's constants were chosen on these.
TUNING = {
    "noisy_200": [cue(200, 0.01, delay) for delay in (1, 4, 8)],
    "noisy_100": [cue(100, 0.01, 2), cue(100, 0.01, 16), cue(100, 0.1, 2)],
    "noisy_30": [cue(30, 0.01, 1), cue(30, 0.1, 1), cue(30, 0.01, 8)],
    "noiseless_200": [cue(200, 0, delay) for delay in (8, 32)],
    "noiseless_50": [cue(50, 0, delay) for delay in (1, 8, 32)],
    "developed": [cue(60, 0.03, 2), cue(60, 0.03, 2, development=300)],
    "esn": [cue(40, 0.1, 4, "esn"), cue(40, 0.1, 16, "esn"), cue(40, 0, 4, "esn")],
    "xor": [target("sorn", "delayed_xor", 60, noise, gap=2) for noise in (0, 0.02)],
    "evidence": [
        target("sorn", "evidence_accumulation", 60, 0, pulse_count=8, evidence_fraction=share)
        for share in (0.25, 0.75)
    ],
    "tracking": closed_loop("falandays", "tracking", 60, ticks=800),
    "reversal": closed_loop("sorn", "reversal_adaptation", 60),
}
# These were simulated once the rule was fixed.
HELD_OUT = {
    "held_noisy_150": [cue(150, 0.003, 3), cue(150, 0.003, 12), cue(150, 0.05, 3)],
    "held_noiseless_100": [cue(100, 0, 4), cue(100, 0, 64)],
    "held_order": [
        target("sorn", "temporal_order", 80, noise, gap=2, terminal_ticks=2) for noise in (0, 0.02)
    ],
    "held_recall": [
        target("esn", "recall_interference", 30, noise, delay=8) for noise in (0.02, 0.2)
    ],
    "held_falandays": [cue(50, None, delay, "falandays") for delay in (1, 8)],
    "held_pong": closed_loop("falandays", "pong", 60, ticks=2000),
}
FAMILIES = TUNING | HELD_OUT


def simulated(family, cache):
    """Arrays of (targets, blocks), or of (targets, points, blocks) for what is decoded."""
    path = Path(cache, f"{family}.npz")
    if not path.exists():
        seed = list(FAMILIES).index(family)
        found = [_blocks(each, seed) for each in FAMILIES[family]]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{name: [own[name] for own in found] for name in found[0]})
    return dict(np.load(path))


def _blocks(target, seed):
    is_probe = bool(bl.resolve(bl.compare({"own": target})).targets[0].points)
    evaluation = bl.EvaluationSpec(BLOCKS, 640 if is_probe else 1, root_seed=seed)
    result = bl.execute(bl.compare({"own": target}, evaluation=evaluation))
    found = {"bounds": result.target().score_range}
    for name in ("score", "chance", "repeated"):
        found[name] = [block[name] for block in result.block_scores["own"]]
    if is_probe:
        frame = bl.decode(result, permutations=0).to_frame()
        for name in ("accuracy", "seen_fraction"):
            found[name] = frame[name].to_numpy().reshape(BLOCKS, -1).T
    return found
