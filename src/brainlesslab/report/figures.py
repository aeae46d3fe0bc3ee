"""The report's figures, in sections. Each is a public plot, drawn here to SVG."""

import base64
import io
import logging
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style

from brainlesslab._core.types import Axes
from brainlesslab.analysis.decoding.validated import kind_scored_by
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.plots import (
    MOST_BLOCKS,
    leading_point,
    metrics_of,
    swapped_twins,
)
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.plots import off_screen
from brainlesslab.display.scores import MEASURES, measure_of
from brainlesslab.display.table import printable
from brainlesslab.errors import BrainlessError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.specs import NETWORK
from brainlesslab.recording.plots import part_of
from brainlesslab.recording.result import Result
from brainlesslab.report.closed_loop import plot_behaviour

MOST_EXAMPLES = 4
ERROR_FIGURES = {
    "accuracy": "the confusion matrix, in trials",
    "r2": "prediction against truth",
    "cosine": "error against angle",
}
UNIT_FITS = {
    "accuracy": "separates the classes",
    "r2": "follows the label in a straight line",
    "cosine": "follows the angle's cosine and sine",
}
# None of the user's own settings, which may call for TeX or put images in files of their own.
STYLE: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "report"}]


class Figure(NamedTuple):
    caption: str
    image: str  # a data URI, or empty where the caption says why there is none
    wide: bool = False  # it takes a row of the gallery to itself


class Section(NamedTuple):
    title: str
    text: str
    figures: list[Figure]


def drawn(caption: str, plot: Callable[[], Axes | None]) -> Figure:
    svg = io.BytesIO()
    with off_screen(), matplotlib.style.context(STYLE):
        try:
            ax = plot()
        except BrainlessError as error:  # such as a node that is not installed here
            return left_out(caption, error)
        if ax is None:
            return Figure(f"{caption} (not drawn: its node or task is not installed)", "")
        with warnings.catch_warnings():
            # The browser's fonts will draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            ax.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return Figure(caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def summary_figures(result: Result, audit: Audit | None) -> list[Figure]:
    if audit is None:
        return _native_figures(result)
    # Fixed pools answer at chance, which the audit's figures mark for every decoded target.
    is_trained = any(target.readout for target in result.plan.targets.values())
    decoded = _decoding_figures(result, audit)
    if twins := swapped_twins(audit, result.plan):
        caption = (
            f"Left: {measure_of(map(metrics_of(audit).__getitem__, twins))} from each signal of the "
            "intact networks. Right: their score when a signal comes from a trial with another label. "
        )
        if all(result.target(name).label_kind == "classes" for name in twins):
            caption += "Below chance, the answer follows that signal."
        else:
            caption += "Where it falls, the answer depends on that signal."
        memory = drawn(caption, lambda: audit.plot_memory(result)[0])._replace(wide=True)
        return [memory, *decoded, drawn("Native scores.", result.plot)]
    if is_trained or len(audit.target_ids) < len(result.targets):
        return [*_native_figures(result), *decoded]
    return decoded


def _native_figures(result: Result) -> list[Figure]:
    axes = result.plan.curve_axes()
    curves = [drawn(f"Native score by {a}.", partial(result.plot_curve, a)) for a in axes]
    return [*curves, drawn("Native scores.", result.plot)]


def _decoding_figures(result: Result, audit: Audit) -> list[Figure]:
    measure = measure_of(metrics_of(audit).values()).capitalize()
    if len(result.targets) == 1:
        return [drawn(f"{measure} at each point.", audit.plot)]
    points, first = audit.settings.points, leading_point(audit)
    curves = [
        drawn(
            f"{measure} at {point}, by {axis}.", partial(audit.plot_curve, result.plan, axis, point)
        )
        for axis in part_of(result.plan, audit.target_ids).curve_axes()
        for point in sorted(points, key=lambda point: point != first)
    ]
    return [
        *curves,
        *(drawn(f"{measure} at {point}.", partial(audit.plot, point)) for point in points),
    ]


def left_out(caption: str, error: BrainlessError) -> Figure:
    logging.getLogger("brainlesslab").warning(
        "A figure is left out of the report: %s", printable(str(error))
    )
    return Figure(f"{caption} (not drawn: {error})", "")


def course_figures(course: TimeCourse) -> list[Figure]:
    name = course.target_id + f", {course.signal}" * (course.signal != ACTIVITY)
    figures = [drawn(f"{name}: {MEASURES[course.metric]} by tick.", course.plot)]
    if course.generalisation is not None:
        figures.append(drawn(f"{name}: generalisation.", course.plot_generalisation))
    return figures


def sections(result: Result, audit: Audit | None, courses: list[Figure]) -> Iterator[Section]:
    if courses:
        text = (
            "A decoder for every tick that all trials have, and each one tested at the others. A "
            "square of high scores is a stable code; a thin diagonal is a code that keeps changing."
        )
        yield Section("Over time", text, courses)
    examples = _examples(result, result.plan.targets)
    text = "The first trial of the first block."
    if any(result.target(name).points for name in examples):
        text += " The input is shown as received. Dashed lines end the cue and start the response."
        if any(result.plan.targets[name].interventions for name in examples):
            text += " Interventions are marked in orange."
    trials = [drawn(name, partial(_plot_example, result, name)) for name in examples]
    yield Section("Example trials", text, trials)
    if audit is None:
        return
    point, signal = leading_point(audit), audit.settings.signals[0]
    metrics = metrics_of(audit)
    # Two classes' errors say little that their accuracy does not.
    if graded := {each.target_id: each.metric for each in audit if len(each.classes) != 2}:
        errors = [
            drawn(f"{name}: {ERROR_FIGURES[metric]}.", partial(audit.plot_errors, result, name))
            for name, metric in graded.items()
        ]
        text = f"Decoded from the {signal} at {point}, on the evaluation trials of all blocks."
        yield Section("Errors", text, errors)
    examples = _examples(result, audit.target_ids)
    fits = ", or ".join(dict.fromkeys(UNIT_FITS[metrics[name]] for name in examples))
    yield Section(
        "Which units",
        f"How well each feature of the {signal} alone {fits} at {point} in the first block, as an "
        "ANOVA F. A map describes that one network, and is not a test.",
        [drawn(name, partial(_plot_units, result, name, audit)) for name in examples],
    )
    if audit.settings.permutations:
        text = "Each block's scores with shuffled labels, and the score observed."
        if result.plan.evaluation.blocks > MOST_BLOCKS:
            text += f" The first {MOST_BLOCKS} blocks are shown."
        nulls = [drawn(name, partial(audit.plot_nulls, name)) for name in audit.target_ids]
        yield Section("Nulls", text, nulls)


def _examples(result: Result, among: Collection[str]) -> list[str]:
    """The first target of each task and kind of network, and the very last."""
    targets = [target for target in result.targets if target.id in among]
    targets = [t for t in targets if result.plan.targets[t.id].controller == NETWORK] or targets
    firsts: dict[tuple[str, str], str] = {}
    for target in targets:
        firsts.setdefault((target.task, target.controller), target.id)
    return list(dict.fromkeys([*firsts.values(), targets[-1].id]))[:MOST_EXAMPLES]


def _plot_example(result: Result, target_id: str) -> Axes | None:
    if result.target(target_id).points:
        return result.plot_trial(target_id=target_id)
    return plot_behaviour(result, target_id)


def _plot_units(result: Result, target_id: str, audit: Audit) -> Axes:
    from brainlesslab.analysis import anova_f

    label, signal = audit.settings.label, audit.settings.signals[0]
    dataset = result.dataset(leading_point(audit), 0, target_id, label, signal)
    # The audit may have been told to take the label for another kind than the task's.
    kind = kind_scored_by(metrics_of(audit)[target_id])
    return anova_f(dataset.replaced(kind=kind)).plot()
