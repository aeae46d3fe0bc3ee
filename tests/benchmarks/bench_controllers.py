"""Other nodes, closed loops and stepping by hand: `python bench_controllers.py [PART ...]`."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import against, best_seconds, compare, show

import brainlesslab as bl
from brainlesslab.report.closed_loop import plot_behaviour
from brainlesslab.simulate.compiled_loop import Agent

NODES = ("sorn", "esn", "falandays")
TASKS = {
    "tracking": {},
    "pong": {"ticks": 2000},
    "wall": {"ticks": 2000},
    "reversal_adaptation": {},
}
ONE_THREAD = bl.ExecutionSpec(threads=1)


def plan_of(node, task, count=200, blocks=1, trials=640, **options):
    composition = bl.CompositionSpec(node, bl.TaskSpec(task, options), count)
    return bl.profile(composition, evaluation=bl.EvaluationSpec(blocks, trials))


def esn():
    """All of `execute`, wiring included, against reservoirpy's stepping alone. No trial repeats."""
    from reservoirpy.nodes import Reservoir

    rows = []
    for count in (50, 200, 1000, 2000):
        plan = plan_of("esn", "evidence_accumulation", count)
        block = bl.resolve(plan).blocks[0]
        network, stimuli = block.network(), block.trials().stimuli.astype(float)
        matrices = [network.links.sparse(), *([network.w] if count <= 200 else [])]
        theirs = [Reservoir(W=w, Win=network.w_input, lr=network.node.leak) for w in matrices]
        ours = bl.Simulation("esn", channels=3, count=count).run(stimuli[0])
        assert np.allclose(theirs[0].run(stimuli[0]), ours, rtol=0, atol=1e-12)
        row = compare(f"{count:,} units", partial(bl.execute, plan, ONE_THREAD))
        seconds = min(best_seconds(partial(each.run, stimuli), 2) for each in theirs)
        rows.append(row | against(row["seconds"], "reservoirpy", seconds))
    show("The ESN on 640 trials of evidence_accumulation, one thread", rows)


def stimuli_met(block):
    """What the network was shown in the closed loop, for an open loop to do the same work."""
    network, shown = block.network(), []

    class Witness(bl.Network):
        readout, start = network.readout, staticmethod(network.start)

        def advance(self, state, inputs, noise, learning):
            shown.append(inputs)
            return network.advance(state, inputs, noise, learning)

    trials = np.arange(block.evaluation.trials_per_block)
    block.target.task.play(block.uniforms(), Agent(block.batch(Witness(), trials)))
    return np.concatenate(shown, axis=1)


def open_loop(block, network, stimuli, span):
    batch = block.batch(network, np.arange(len(stimuli)))
    for start in range(0, stimuli.shape[1], span):
        batch.advance(stimuli[:, start : start + span])


def ticks():
    """All of `execute`, with the world and the run that measures chance, against stepping alone.

    The open loop takes whichever length of call is fastest.
    """
    rows = []
    for node in NODES:
        for task, options in TASKS.items():
            plan = plan_of(node, task, trials=32, **options)
            block = bl.resolve(plan).blocks[0]
            stimuli = stimuli_met(block)
            closed = best_seconds(partial(bl.execute, plan, ONE_THREAD), 4)
            stepping = partial(open_loop, block, block.network(), stimuli)
            opened = min(best_seconds(partial(stepping, span)) for span in (16, 64, 256))
            microseconds = 1e6 / stimuli[..., 0].size
            times = {"closed us": closed * microseconds, "open us": opened * microseconds}
            rows.append({"node": node, "task": task, **times, "ratio": f"{closed / opened:.2f}"})
    show("One trial's tick in a block of 32 trials, 200 units, one thread", rows)


def numpy_ticks(network, ticks):
    """The Falandays equations in dense NumPy, with no world around them."""
    w, targets = network.w, network.targets.copy()
    linked, (activation, spikes) = w != 0, np.zeros((2, len(targets)))
    for u in np.random.default_rng(0).random((ticks, network.channels)) < 0.05:
        activation = 0.75 * activation + network.w_input @ u + w @ spikes
        fired = activation >= 2 * targets
        activation -= 2 * targets * fired
        error, senders = activation - targets, np.flatnonzero(spikes)
        heard = linked[:, senders]
        w[:, senders] -= heard * (error / np.maximum(heard.sum(axis=1), 1))[:, None]
        targets, spikes = np.maximum(1, targets + 0.01 * error), fired.astype(float)


def single_trials():
    """The NumPy baseline is estimated from 1,000 ticks."""
    rows = []
    for node in NODES:
        for task in TASKS:
            plan = plan_of(node, task, blocks=100, trials=1)
            resolved = bl.resolve(plan)
            bl.execute(plan_of(node, task, trials=1))
            seconds = best_seconds(partial(bl.execute, plan), 1)
            row = {"node": node, "task": task, "seconds": seconds}
            row["us per tick"] = 1e6 * seconds / resolved.cost.ticks
            if node == "falandays":
                theirs = best_seconds(partial(numpy_ticks, resolved.blocks[0].network(), 1000))
                row |= against(seconds, "NumPy, one thread", theirs * resolved.cost.ticks / 1000)
            rows.append(row)
    show("100 blocks of one trial, 200 units, every core", rows)


def sizes():
    rows = []
    for count in (20, 200, 2000):
        inputs = np.eye(6)[np.random.default_rng(0).integers(6, size=1000)]
        for node in NODES:
            simulation = bl.Simulation(node, channels=6, count=count)
            jobs = {
                "run": partial(simulation.run, inputs),
                "step": lambda s=simulation, inputs=inputs: [s.step(row) for row in inputs],
                "tracking": partial(bl.execute, plan_of(node, "tracking", count, 1, 1, ticks=1000)),
            }
            jobs["tracking"]()
            times = {f"{name} ms": 1e3 * best_seconds(job, 2) for name, job in jobs.items()}
            rows.append({"node": node, "units": count, **times})
    show("1,000 ticks of one trial", rows)


def tools():
    result = bl.execute(plan_of("falandays", "pong", blocks=2, trials=1))
    rows = [
        compare("check_node esn", partial(bl.check_node, "esn")),
        compare("check_task delayed_cue", partial(bl.check_task, "delayed_cue")),
        compare("check_task tracking", partial(bl.check_task, "tracking"), repeats=1),
        compare("plot_behaviour pong", partial(plot_behaviour, result)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for blocks in (2, 100, 1000):
            path = Path(folder) / f"{blocks}.toml"
            bl.write_plan(plan_of("falandays", "tracking", blocks=blocks, trials=1), path)
            command = [sys.executable, "-m", "brainlesslab", "run", path]
            seconds = best_seconds(
                partial(subprocess.run, command, check=True, capture_output=True), 1
            )
            rows.append(
                {"case": f"brainlesslab run, tracking, {blocks:,} blocks", "seconds": seconds}
            )
    show("Checks, the figure and the command line", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (esn, ticks, single_trials, sizes, tools)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
