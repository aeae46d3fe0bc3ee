"""`resolve` and `execute` with SORN: `python bench_simulation.py [sizes] [shapes] [threads]`."""

import sys

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits
from timing import against, best_seconds, compare, show

import brainlesslab as bl


def plan_of(task, count, blocks=1, trials=640, noise_sd=0.0, development=0, **options):
    node, task = bl.NodeSpec("sorn", {"noise_sd": noise_sd}), bl.TaskSpec(task, options)
    evaluation = bl.EvaluationSpec(blocks, trials, development_trials=development)
    return bl.profile(bl.CompositionSpec(node, task, count), evaluation=evaluation)


def numpy_sorn(net, stimuli):
    """The fastest NumPy that we know: only existing synapses, with trials side by side."""
    receivers, senders, start = net.synapses
    node, rng, count = net.node, np.random.default_rng(0), len(start)
    shape = len(net.threshold_e), len(stimuli)
    gather = sparse.csr_array((np.ones(count), (receivers, np.arange(count))), (shape[0], count))
    weights, thresholds = (np.tile(each[:, None], shape[1]) for each in (start, net.threshold_e))
    x, y = np.zeros(shape), np.zeros((len(net.threshold_i), shape[1]))
    for u in stimuli.transpose(1, 2, 0):
        before = x[senders]
        drive = gather @ (weights * before) - net.w_ei @ y + net.w_input @ u
        if node.noise_sd:
            drive += node.noise_sd * rng.standard_normal(shape)
        fired = (drive >= thresholds).astype(float)
        y = (net.w_ie @ x >= net.threshold_i[:, None]).astype(float)
        change = node.eta_stdp * (fired[receivers] * before - x[receivers] * fired[senders])
        weights = np.where(weights > 0, np.maximum(weights + change, 0), 0)
        totals = gather @ weights
        weights /= np.where(totals > 0, totals, 1)[receivers]
        thresholds += node.eta_ip * (fired - node.target_rate)
        x = fired
    return x


def row(case, plan, recording="probe_events"):
    """All of `execute`, against NumPy's stepping alone, scaled up from its best batch size."""
    resolved, one_thread = bl.resolve(plan), bl.ExecutionSpec(recording, threads=1)
    block = resolved.blocks[0]
    net, trials = block.network(), block.trials()

    def per_tick(stimuli):
        return best_seconds(lambda: numpy_sorn(net, stimuli)) / stimuli[..., 0].size

    with threadpool_limits(1):
        ours = compare(case, lambda: bl.execute(plan, one_thread), repeats=5)
        batches = (8, 32) if block.count > 1000 else (32, 64)
        ticks = trials.response_end.sum() + 0.0
        theirs = ticks * min(per_tick(trials.stimuli[:n, :40].astype(float)) for n in batches)
        if development := plan.evaluation.development_trials:
            theirs += development * trials.response_end.mean() * per_tick(trials.stimuli[:1] * 1.0)
    return ours | against(ours["seconds"], "NumPy", theirs * plan.evaluation.blocks)


def sizes():
    rows = [
        row(
            f"{count:,} units{', noise' * bool(sd)}",
            plan_of("evidence_accumulation", count, noise_sd=sd),
        )
        for count in (32, 200, 1000, 2000)
        for sd in (0, 0.01)
    ]
    show("execute, 640 trials of evidence_accumulation, one thread", rows)


def shapes():
    noisy = {"noise_sd": 0.02}
    rows = [
        row(
            "context_integration, 137 units, 333 trials",
            plan_of("context_integration", 137, trials=333),
        ),
        row("delayed_xor, 6,400 trials, noise", plan_of("delayed_xor", 200, trials=6400, **noisy)),
        row("delayed_cue, no noise", plan_of("delayed_cue", 200)),
        row(
            "delayed_cue, every tick kept, noise",
            plan_of("delayed_cue", 200, **noisy),
            "trajectory",
        ),
        row(
            "delay 5,000, 32 trials, noise",
            plan_of("delayed_cue", 200, trials=32, delays=[5000], **noisy),
        ),
        row(
            "500 blocks of 8 trials, 50 units, noise",
            plan_of("temporal_order", 50, 500, 8, **noisy),
        ),
        row(
            "1,000 development trials, noise",
            plan_of("delayed_cue", 200, development=1000, delays=[8], **noisy),
        ),
    ]
    composition = bl.CompositionSpec("sorn", "delayed_cue")
    for targets in (10, 100, 1000):
        axes = {"count": list(range(100, 100 + targets))}
        job = lambda axes=axes: bl.resolve(bl.sweep(composition, axes), streamed=True)  # noqa: E731
        rows.append(compare(f"sweep and resolve, {targets:,} targets", job))
    show("Other shapes of work, one thread", rows)


def threads():
    rows = []
    for case, plan in {
        "16 blocks, 200 units": plan_of("evidence_accumulation", 200, 16),
        "1 block, 200 units": plan_of("evidence_accumulation", 200),
        "1 block, 1,000 units": plan_of("evidence_accumulation", 1000),
    }.items():
        one, two = (
            lambda n=n, plan=plan: bl.execute(plan, bl.ExecutionSpec(threads=n)) for n in (1, 2)
        )
        rows.append(compare(case, two, "one thread", one, repeats=5))
    large = plan_of("evidence_accumulation", 5000)
    rows.append(
        compare(
            "1 block, 5,000 units, decoded too", lambda: bl.decode(bl.execute(large)), repeats=1
        )
    )
    show("execute on two threads", rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("sizes", "shapes", "threads"):
        globals()[name]()
