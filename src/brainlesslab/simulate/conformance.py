"""Checks that a node or a task keeps the promises on which the engine relies."""

import pickle
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import SpecError
from brainlesslab.nodes.base import ACTIVITY, WIDTH, Network, read_only
from brainlesslab.nodes.signals import readable
from brainlesslab.protocol.specs import CompositionSpec, EvaluationSpec, NodeSpec, Target, TaskSpec
from brainlesslab.protocol.verbs import FreezePlasticity
from brainlesslab.simulate.batch import Batch, Timed
from brainlesslab.simulate.block_plan import BlockPlan
from brainlesslab.simulate.run_block import Work, run_block, runner_type, wiring_id
from brainlesslab.simulate.simulation import Simulation

TRIALS = WIDTH + 3  # a full group and a part of one
TICKS = 24
ROUNDING = 1e-9
ROUNDING_ADVICE = (
    " That is only rounding, which in a product such as `x @ w.T` depends on the batch's size. Write "
    "`(w @ x[..., None])[..., 0]`, or pass tolerance=1e-9 and accept that threads change last digits."
)


@attrs.frozen(eq=False, repr=False)
class Conformance(Tabular):
    """What was checked. A broken promise raises SpecError instead."""

    subject: str
    outcomes: dict[str, str]

    def tables(self) -> list[Table]:
        columns = {"check": list(self.outcomes), "outcome": list(self.outcomes.values())}
        return [Table("conformance", columns, f"The {self.subject} conforms")]


@attrs.define
class _Examiner:
    subject: str
    tolerance: float
    outcomes: dict[str, str] = attrs.Factory(lambda: {"shapes": "passed"})

    def require(self, check: str, holds: bool, fault: str) -> None:
        if not holds:
            raise SpecError(f"the {self.subject} fails the {check} check: {fault}")
        self.outcomes[check] = "passed"

    def same(self, check: str, found: Array, expected: Array, fault: str) -> None:
        def within(tolerance: float) -> bool:
            return found.shape == expected.shape and np.allclose(
                found, expected, 0, tolerance, True
            )

        advice = ROUNDING_ADVICE if within(ROUNDING) else ""
        self.require(check, within(self.tolerance), fault + advice)

    def batching(self, run: Callable[[Array], Array], together: Array) -> None:
        """`run` takes trial numbers, and returns a row for each."""
        for chosen in np.arange(TRIALS)[::-1], np.arange(2, 5), np.array([TRIALS - 1]):
            fault = "a trial changed with the other trials in its batch."
            self.same("batching", run(chosen), together[chosen], fault)

    def report(self, spec: NodeSpec | TaskSpec) -> Conformance:
        try:
            pickle.dumps(spec)
            processes = "passed"
        except (pickle.PicklingError, AttributeError):
            processes = "not available: define the class at the top level of a module"
        return Conformance(self.subject, self.outcomes | {"process pools": processes})


def check_node(
    node: Any,
    parameters: Mapping[str, Any] | None = None,
    *,
    count: int = 40,
    channels: int = 3,
    tolerance: float = 0.0,
) -> Conformance:
    """Check a node's shapes, determinism, reset and independence from batching, or raise SpecError.

    Activity must repeat to within `tolerance`, which by default is exactly.
    """
    spec = NodeSpec(node.definition if isinstance(node, NodeSpec) else node, parameters)
    exam = _Examiner(f"node {spec.kind!r}", checks.real("tolerance", tolerance, 0))
    stimuli = np.random.default_rng(0).integers(2, size=(TRIALS, TICKS, channels))
    everyone = np.arange(TRIALS)

    def start(network: Network, trials: Array = everyone, *done: Timed) -> Batch:
        seeds, spiking = trials.astype(np.uint64), spec.definition.spiking
        return Batch(network, seeds, 1.0, done, spiking=spiking)

    def run(network: Network, trials: Array = everyone) -> Array:
        return np.array(start(network, trials).advance(stimuli[trials]), dtype=float)

    try:
        network, twin, other = (
            Simulation(spec, channels=channels, count=count, seed=seed).network
            for seed in (0, 0, 1)
        )
        wiring, activity = wiring_id(network), run(network)
    except ValueError as error:
        fault = (
            "it wrote to the network's own arrays. Keep all that changes in the state, as a copy."
        )
        exam.require("reset", "read-only" not in str(error), fault)
        raise
    exam.require("shapes", bool(np.isfinite(activity).all()), "its activity is not finite.")
    exam.require(
        "shapes",
        bool(activity.any()),
        "it stayed silent, so nothing could be checked. Change `count`.",
    )
    fault = "one seed gave two results. Draw only from `rng` in build, and from `noise` in advance."
    exam.same("determinism", run(twin), activity, fault)
    fault = "a second start differs from the first. Keep all that changes in the state, as a copy."
    exam.same("reset", run(network), activity, fault)
    exam.require("reset", wiring_id(network) == wiring, "running changed the network's own arrays.")

    def in_spans(between: Callable[[], object]) -> Array:
        batch, spans = start(network), []
        for span in np.split(stimuli, [1, 2, 9], axis=1):
            spans.append(batch.advance(span))
            between()
        return np.concatenate(spans, axis=1, dtype=float)

    fault = "short calls differ from one long one. Change the state in place; return new arrays."
    exam.same("spans", in_spans(lambda: None), activity, fault)
    fault = "one batch disturbed another. Keep all that changes in the state, not on the network."
    exam.same("threads", in_spans(lambda: run(network, everyone[::-1])), activity, fault)
    exam.batching(lambda trials: run(network, trials), activity)
    exam.require(
        "wiring",
        wiring_id(other) != wiring or np.array_equal(run(other), activity),
        "two different networks have one wiring_id. Return their arrays from a `wiring` method.",
    )
    if type(network).learned is Network.learned:
        exam.outcomes["freezing"] = "not checked: without `learned`, it cannot be developed"
    else:
        frozen = start(network, everyone[:1], Timed(0, FreezePlasticity()))
        frozen.advance(stimuli[:1])
        unchanged = np.allclose(
            run(read_only(network.learned(frozen.state))), activity, 0, ROUNDING + tolerance
        )
        exam.require("freezing", unchanged, "it learned while frozen. Obey `learning` in advance.")
    _check_signals(exam, spec.definition.signals(count), partial(start, network), stimuli, activity)
    return exam.report(spec)


def _check_signals(
    exam: _Examiner,
    declared: Mapping[str, int] | None,
    start: Callable[[], Batch],
    stimuli: Array,
    activity: Array,
) -> None:
    network, half = start().network, TICKS // 2
    names = list(declared or readable(network))
    if not names or type(network).write is Network.write:
        exam.outcomes["signals"] = (
            "not checked: it needs `read` and `write` to be swapped or lesioned"
        )
        return
    for name in names:
        batch = start()
        latest = batch.advance(stimuli[:, :half])[:, -1]
        values = np.array(batch.read(name))
        if name == ACTIVITY:
            exam.same(
                "signals", values, latest, "its signal activity is not that of the latest step."
            )
        network.write(batch.state, name, values.copy())
        fault = f"writing the {name} that was read changed what followed."
        exam.same("signals", batch.advance(stimuli[:, half:]), activity[:, half:], fault)
        network.write(batch.state, name, values.copy())
        fault = f"the {name} that was written is not what is then read. Change the state in place."
        exam.same("signals", batch.read(name), values, fault)


def check_task(
    task: Any, options: Mapping[str, Any] | None = None, *, tolerance: float = 0.0
) -> Conformance:
    """Check a task's shapes, determinism, batching and policies, or raise SpecError."""
    spec = TaskSpec(task.definition if isinstance(task, TaskSpec) else task, options)
    exam = _Examiner(f"task {spec.kind!r}", checks.real("tolerance", tolerance, 0))
    own = spec.definition
    uniforms = np.random.default_rng(0).random((TRIALS, own.draws))
    uniforms[0], uniforms[1] = 0, np.nextafter(1, 0)  # the extremes of what a task may be given

    def run(trials: Array) -> Array:
        columns = runner_type(own).outcomes(own, uniforms[trials], trials)
        return np.hstack([_as_numbers(column).reshape(len(trials), -1) for column in columns])

    together = run(np.arange(TRIALS))
    fault = (
        "the same uniforms gave two results. Draw only from them, and keep nothing between calls."
    )
    exam.same("determinism", run(np.arange(TRIALS)), together, fault)
    exam.batching(run, together)
    evaluation = EvaluationSpec(blocks=1, trials_per_block=4 * WIDTH)
    for policy in own.policies():
        block = BlockPlan(
            policy, 0, Target(CompositionSpec(NodeSpec("sorn"), spec), policy), evaluation
        )
        scores = run_block(block, Work("summary", 2**40)).columns["native_score"]
        exam.outcomes[f"policy {policy}"] = f"scores {scores.mean():.3f} on {len(scores)} trials"
    return exam.report(spec)


def _as_numbers(column: Array) -> Array:
    return (
        column if column.dtype.kind in "biuf" else np.array([hash(each) % 2**32 for each in column])
    )
