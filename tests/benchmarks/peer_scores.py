"""BrainlessLab's published scores beside ours, from plans in its format: `python peer_scores.py`."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats
from timing import show

import brainlesslab as bl

PLAN = """
format = "brainlesslab-plan"
format_version = 4
id = "published"
evaluation = {{ blocks = 96, horizon = 7200, warmup = 1200 }}

[[targets]]
id = "baseline"
composition = {{ input_gain = {gain}, node.kind = "{node}", task.kind = "{task}" }}
"""
PUBLISHED = {  # by btgaskin/brainless-lab, each the mean of 16 networks
    ("sorn", "tracking", 0.25): 0.096,
    ("sorn", "tracking", 0.5): 0.349,
    ("sorn", "tracking", 1): 0.584,
    ("sorn", "pong", 1): 0.499,
    ("falandays", "tracking", 1): 0.473,
}


def scores(plan):
    result = bl.execute(plan, bl.ExecutionSpec("summary"))
    return np.array([block.columns["native_score"].mean() for block in result.blocks])


def with_margin(values):
    """The mean, and the half-width of its 95% t interval."""
    return f"{values.mean():.3f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.3f}"


def translated(path):
    rows, distances = [], []
    for (node, task, gain), published in PUBLISHED.items():
        path.write_text(PLAN.format(node=node, task=task, gain=gain))
        plan = bl.read_plan(path)
        ours = scores(plan)
        disjoint = scores(bl.sweep(plan, {"pools": ["disjoint"]})) if node == "sorn" else None
        # The published mean has a sampling error too, which our networks' spread estimates.
        distances.append((ours.mean() - published) / (ours.std(ddof=1) * (1 / 16 + 1 / 96) ** 0.5))
        rows.append(
            {"node": node, "task": task, "gain": gain, "published": published}
            | {"translated": with_margin(ours), "standard errors off": distances[-1]}
            | {"disjoint pools": "-" if disjoint is None else with_margin(disjoint)}
        )
    show("96 networks of 200 units, 7,200 ticks with a warm-up of 1,200", rows)
    assert np.abs(distances).max() < 2


def wall():
    node = bl.NodeSpec("falandays", {"input_weight": 4})
    usual, longer = (
        bl.CompositionSpec(node, bl.TaskSpec("wall", {"ticks": ticks})) for ticks in (1000, 2000)
    )
    targets = {
        "plastic": usual,
        "plastic, 2,000 ticks": longer,
        "frozen": bl.Target(usual, interventions=["freeze_plasticity"]),
        "random": bl.Target(usual, "random"),
        "oracle": bl.Target(usual, "oracle"),
    }
    rows = []
    for name, target in targets.items():
        own = scores(bl.profile(target, evaluation=bl.EvaluationSpec(400, 1)))
        rows.append({"target": name, "score": with_margin(own), "perfect": np.mean(own == 1)})
    show("wall, 400 blocks. Published: 0.993 plastic and 0.776 random", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        translated(Path(folder) / "plan.toml")
    wall()
