"""A NeuroGym block, against generating its trials and then stepping them. It needs the extra."""

import time
import warnings

import neurogym
from timing import show

import brainlesslab as bl
from brainlesslab.simulate.run_block import Work, run_block
from brainlesslab.simulate.sampling import Sampler, chunks

NAMES = ["DelayMatchSample", "PerceptualDecisionMaking", "ContextDecisionMaking", "DelayComparison"]
TRIALS, TRAINING = 640, bl.TrainedReadout().trials


def best_cpu_seconds(job):
    times = []
    for _ in range(9):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def measured(name):
    node, task = bl.NodeSpec("sorn", {"noise_sd": 0.01}), bl.TaskSpec("neurogym", {"name": name})

    def planned(trials):
        evaluation = bl.EvaluationSpec(blocks=1, trials_per_block=trials)
        return bl.resolve(bl.profile(bl.CompositionSpec(node, task), evaluation=evaluation)).blocks[
            0
        ]

    block, env = planned(TRIALS), neurogym.make(name).unwrapped
    network, sampler = block.network(), Sampler(planned(TRIALS + TRAINING).cohort())

    def generate(seeded):
        for seed in range(TRIALS + TRAINING):
            if seeded:
                env.seed(seed)
            env.new_trial()

    def step():
        for group in sampler.groups(network, ()):
            for ids in chunks(group, 128):
                sampler.run(network, (), ids)

    whole = best_cpu_seconds(lambda: run_block(block, Work("probe_events", 2**40)))
    stepping = best_cpu_seconds(step)
    seeded, unseeded = (best_cpu_seconds(lambda s=s: generate(s)) for s in (True, False))
    return {
        "environment": name,
        "block seconds": whole,
        "stepping": stepping,
        "generating": seeded,
        "ratio": whole / (seeded + stepping),
        "with no seeding": whole / (unseeded + stepping),
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="gymnasium")
    show("NeuroGym blocks", [measured(f"{name}-v0") for name in NAMES])
