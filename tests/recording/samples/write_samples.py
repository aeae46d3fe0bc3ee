"""Write a record for each kind of task and recording mode, with every node and task in it.

    python write_samples.py v1

Run it once for each format version, with the release that introduced that version installed. The
samples are then never written again. It prints what `test_versions.py` holds them to.
"""

import hashlib
import sys
from pathlib import Path

import brainlesslab as bl

NODES = [
    bl.NodeSpec("sorn", {"noise_sd": 0.05}),
    bl.NodeSpec("esn", {"noise_sd": 0.01}),
    bl.NodeSpec("falandays", {"link_probability": 0.5}),
]
TASKS = {
    "probe": {
        "delayed_cue": {"cue_ticks": 2, "delays": [0, 2], "response_ticks": 2},
        "delayed_xor": {"cue_ticks": 1, "gap": 1, "response_ticks": 2},
        "recall_interference": {"cue_ticks": 1, "delay": 5, "distractor_ticks": 1},
        "evidence_accumulation": {"pulse_count": 8, "response_ticks": 2},
        "context_integration": {"cue_ticks": 1, "pulse_count": 8, "response_ticks": 2},
        "temporal_order": {"cue_ticks": 1, "gap": 1, "terminal_ticks": 1},
    },
    "closed_loop": {
        "tracking": {"ticks": 12},
        "pong": {"ticks": 12},
        "reversal_adaptation": {
            "rounds": 9,
            "earliest_flip": 3,
            "latest_flip": 4,
            "scored_rounds": 2,
            "cue_ticks": 1,
            "response_ticks": 1,
            "feedback_ticks": 1,
        },
    },
}
SPLITS = {"fit_trials": 10, "validation_trials": 10, "evaluation_trials": 10, "permutations": 19}


def plan(kind):
    first, *others = (bl.TaskSpec(name, options) for name, options in TASKS[kind].items())
    sorn = bl.CompositionSpec(NODES[0], first, 6)
    targets = {node.kind: bl.CompositionSpec(node, first, 6) for node in NODES}
    targets |= {task.kind: bl.CompositionSpec(NODES[0], task, 6) for task in others}
    targets["policy"] = bl.Target(sorn, "oracle")
    verbs = ["freeze_weights", "freeze_thresholds", "freeze_plasticity", "shuffle_input"]
    done = [*(bl.Intervention(verb, 1) for verb in verbs), bl.Intervention("blind_input", 3)]
    targets["τ, altered"] = bl.Target(sorn, interventions=done, development_trials=2)
    trials = 30 if kind == "probe" else 2
    return bl.compare(targets, evaluation=bl.EvaluationSpec(1, trials, root_seed=3))


def content_hash(record):
    content = hashlib.sha256()
    for block in record.blocks:
        for group in (block.columns, block.variables, block.ceilings, block.totals, block.traces):
            for name, array in group.items():
                content.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return content.hexdigest()[:16]


if __name__ == "__main__":
    for kind in TASKS:
        for mode in ("summary", "probe_events", "trajectory"):
            folder = Path(__file__).with_name(f"{sys.argv[1]}-{kind}-{mode}")
            record = bl.execute(plan(kind), bl.ExecutionSpec(mode), record=folder)
            if kind == "probe" and mode != "summary":
                label = None if mode == "probe_events" else "label"
                bl.save_audit(bl.decode(record, label=label, **SPLITS), record)
            for lock in folder.rglob("writer.lock"):
                lock.unlink()
            print(f'"{folder.name}": "{content_hash(record)}",')
