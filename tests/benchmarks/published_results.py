"""The long runs behind the counting figure and the chance levels: `python published_results.py`.

It runs the code of docs/stepping.md, and redraws docs/images/counting.svg.
"""

import re
from pathlib import Path

import numpy as np
from scipy import stats
from timing import show

import brainlesslab as bl
from brainlesslab.display.plots import COLOURS, axes

DOCS = Path(__file__).parents[2] / "docs"
LENGTHS, SEEDS = (2, 4, 8, 14, 20), 10
PUBLISHED = {  # by BrainlessLab (btgaskin/brainless-lab), but for reversal, which is a fair coin
    "tracking": "-0.0055 to 0.0076",
    "pong": "0.2592 to 0.2688",
    "reversal_adaptation": "0.5",
}


def counting():
    page = {}
    exec(
        "".join(re.findall(r"```python\n(.*?)```", (DOCS / "stepping.md").read_text(), re.S)), page
    )
    scores = {
        name: np.array(
            [[page["counting"](n, seed, plastic) for seed in range(SEEDS)] for n in LENGTHS]
        )
        for name, plastic in (("plastic", True), ("static", False))
    }
    rows = []
    for n, plastic, static in zip(LENGTHS, *scores.values(), strict=True):
        low, high = stats.ttest_rel(plastic, static).confidence_interval()
        means = {
            "plastic": plastic.mean(),
            "static": static.mean(),
            "shuffled": np.mean([page["counting"](n, seed, True, True) for seed in range(SEEDS)]),
            "gain": (plastic - static).mean(),
        }
        rows.append({"n": n, **means, "low": low, "high": high})
    show(f"Counting, {SEEDS} paired seeds, with a 95% interval for the gain", rows)
    ax = axes(None)
    for (name, own), colour, shift in zip(scores.items(), COLOURS, (-0.15, 0.15), strict=False):
        ax.plot(np.add(LENGTHS, shift), own, ".", color=colour, alpha=0.35, markeredgewidth=0)
        ax.plot(LENGTHS, own.mean(axis=1), color=colour, linewidth=2, label=name)
    ax.set(
        xlabel="repeated letters, n", ylabel="normalised accuracy", xticks=LENGTHS, ylim=(0, 1.05)
    )
    ax.legend(frameon=False, loc="lower left")
    ax.figure.savefig(DOCS / "images" / "counting.svg", metadata={"Date": None})
    assert all(row["gain"] >= 0.1 for row in rows if row["n"] in (8, 14))


def chance():
    rows = []
    for task, published in PUBLISHED.items():
        target = bl.Target(bl.CompositionSpec("sorn", task), "random")
        result = bl.execute(bl.profile(target, evaluation=bl.EvaluationSpec(40, 100)))
        own = {name: f"{result.summary()[name].item():.4f}" for name in ("score", "low", "high")}
        rows.append({"task": task, **own, "published": published})
    show("The random policy on 4,000 trials", rows)


if __name__ == "__main__":
    counting()
    chance()
