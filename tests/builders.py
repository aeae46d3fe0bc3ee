"""Short ways to make plans and hand-built recordings."""

import numpy as np

import brainlesslab as bl

POINTS = ("cue_end", "delay_end", "response")
SMALL = {"fit_trials": 32, "validation_trials": 16, "evaluation_trials": 32}
PROBE_TASKS = {
    "delayed_cue": {"delays": [2, 9]},
    "recall_interference": {"delay": 14, "distractors": 2, "distractor_ticks": 2},
    "delayed_xor": {"gap": 3},
    "evidence_accumulation": {"pulse_count": 8},
    "context_integration": {"pulse_count": 8, "cue_ticks": 3},
    "temporal_order": {"gap": 2, "terminal_ticks": 3},
}


def composition(task="delayed_cue", options=None, node=None, count=30, **rest):
    options = PROBE_TASKS[task] | (options or {})
    return bl.CompositionSpec(bl.NodeSpec("sorn", node), bl.TaskSpec(task, options), count, **rest)


def make_plan(
    task="delayed_cue", options=None, node=None, count=30, *, blocks=1, trials=80, **rest
):
    own = {key: rest.pop(key) for key in ("controller", "interventions") if key in rest}
    target = bl.Target(composition(task, options, node, count), **own)
    return bl.profile(target, evaluation=bl.EvaluationSpec(blocks, trials, **rest))


def by_hand(features, labels, block_id=0, target_id="mine", **trial_fields):
    """Events and trials. `features` is one matrix for every point, or a matrix by point."""
    by_point = features if isinstance(features, dict) else dict.fromkeys(POINTS, features)
    ids = tuple(range(next(iter(by_point.values())).shape[1]))
    events = [
        bl.ProbeEvent(target_id, "own", block_id, i, "v1", ids, point, 5, label, x[i])
        for i, label in enumerate(np.asarray(labels).tolist())
        for point, x in by_point.items()
    ]
    trials = [
        bl.ProbeTrial(
            target_id, "own", block_id, i, 1.0, "w", block_id << 32 | i, "n", "i", **trial_fields
        )
        for i in range(len(labels))
    ]
    return events, trials


def coins(trials, seed=0):
    return np.random.default_rng(seed).permutation(np.resize([1, 2], trials))


def content(result):
    """Every stored byte of a result."""
    return [
        (block.target_id, block.block_id, name, array.dtype.str, array.tobytes())
        for block in result.blocks
        for group in (block.columns, block.variables, block.ceilings, block.totals, block.traces)
        for name, array in group.items()
    ]
