"""The figure of one trial of a closed-loop task."""

import numpy as np

from brainlesslab._core.types import Axes
from brainlesslab.display.plots import COLOURS, axes, label
from brainlesslab.errors import DataError
from brainlesslab.protocol.specs import Absent
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.closed_loop import played


def plot_behaviour(
    result: Result, target_id: str | None = None, ax: Axes | None = None
) -> Axes | None:
    """Replay a target's first trial, which is an example and not its best, and draw it.

    None if its node or task is not installed, or has changed so that the score does not repeat.
    """
    target = result.target(target_id)
    if target.points:
        raise DataError(f"{target.task} is a probe task, so there is no behaviour to draw.")
    block, first = block_plan(result.plan, target.id, 0), np.arange(1)
    composition = block.target.composition
    task, node = composition.task.definition, composition.node.definition
    if isinstance(task, Absent) or (block.target.has_network and isinstance(node, Absent)):
        return None
    batch = block.batch(block.network(), first)
    measures = played(task, block.uniforms(first), batch, warmup=block.evaluation.warmup)
    recorded = result.block(0, target.id).columns
    score, chance = recorded["native_score"][0], recorded["chance"][0]
    if not np.isclose(measures["score"][0], score):
        return None
    ax = axes(ax, (7.5, 3.2))
    ax.set_prop_cycle(color=COLOURS)
    task.draw({name: values[0] for name, values in measures.items() if values.ndim == 2}, ax)
    if not ax.has_data():  # the task returns no courses
        ax.barh(["random policy", label(target.controller)], [chance, score], color=COLOURS[0])
        ax.set(xlabel="score")
    lines, names = ax.get_legend_handles_labels()
    if lines:
        names = [label(name) for name in names]
        ax.legend(lines, names, bbox_to_anchor=(1, 1), loc="upper left", frameon=False)
    title = f"{target.id}, first trial of {target.task}: score {score:.2f}, random {chance:.2f}"
    ax.set_title(label(title), fontsize="medium")
    return ax
