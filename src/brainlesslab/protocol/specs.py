"""The specs: frozen, hashable and checked on construction."""

from collections.abc import Mapping
from typing import Any, cast

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core.registry import Component, Registry
from brainlesslab._core.scheduler import MAX_THREADS
from brainlesslab.checks import choice, option, optional, real, whole
from brainlesslab.errors import SpecError
from brainlesslab.nodes import NODES
from brainlesslab.nodes.base import Node
from brainlesslab.protocol.frozen import FrozenMap, frozen_setting, spelt
from brainlesslab.protocol.units import Units, selection_from
from brainlesslab.protocol.verbs import VERBS, Verb
from brainlesslab.tasks import TASKS
from brainlesslab.tasks.base import Task

MAX_SEED = 2**63 - 1  # the largest integer in TOML
MAX_DEVELOPMENT_TRIALS = 10**7
MAX_TRAINING_TRIALS = 10**6
MAX_PRECEDING_TRIALS = 10**4
NETWORK = "network"


@attrs.frozen
class Absent:
    """Stands in for the node, task or verb of a record whose package is not installed here."""

    kind: str


def installed(noun: str, definition: Any) -> Any:
    if isinstance(definition, Absent):
        raise SpecError(
            f"the {noun} {definition.kind!r} is not installed here, so its recordings can be read "
            "but it cannot be run."
        )
    return definition


def _fields(
    registry: Registry[Any], kind: Any, settings: object
) -> tuple[str, FrozenMap[Any], Any]:
    """A spec's kind, its settings with every default filled in, and the object that they make."""
    given = checks.table(f"the {registry.noun}'s settings", {} if settings is None else settings)
    definition: Absent | Component = (
        kind if isinstance(kind, Absent) else registry.make(kind, given)
    )
    values = given if isinstance(definition, Absent) else definition.settings()
    if isinstance(definition, Absent) and isinstance(values.get("units"), Mapping):
        values["units"] = selection_from("units", values["units"])
    frozen = {name: frozen_setting(name, value) for name, value in values.items()}
    return definition.kind, FrozenMap(frozen), definition


@attrs.frozen(init=False)
class NodeSpec:
    """A controller: a name from `brainlesslab list` or your own `Node` class, and its parameters."""

    kind: str
    parameters: Mapping[str, Any]
    definition: Any = attrs.field(eq=False, repr=False)

    def __init__(self, kind: Any, parameters: Mapping[str, Any] | None = None) -> None:
        self.__attrs_init__(*_fields(NODES, kind, parameters))


@attrs.frozen(init=False)
class TaskSpec:
    """A task: a name from `brainlesslab list` or your own `Task` class, and its options."""

    kind: str
    options: Mapping[str, Any]
    definition: Any = attrs.field(eq=False, repr=False)

    def __init__(self, kind: Any, options: Mapping[str, Any] | None = None) -> None:
        self.__attrs_init__(*_fields(TASKS, kind, options))


def _spec(name: str, value: Any, cls: type[NodeSpec | TaskSpec]) -> NodeSpec | TaskSpec:
    """A spec as it is, from its table in a file, or from its kind alone."""
    if isinstance(value, cls):
        return value
    if not isinstance(value, Mapping):
        return cls(value)
    given = checks.table(name, value, [field.name for field in attrs.fields(cls)[:2]])
    if "kind" not in given:
        raise SpecError(f"{name}: kind is missing.")
    return cls(**given)


@attrs.frozen
class TrainedReadout:
    """A ridge readout of the response, fitted on trials of its own and then fixed.

    Parameters
    ----------
    trials : int
        Run on the intact network before each block. Two thirds fit, and a third chooses the penalty.

    Examples
    --------
    >>> CompositionSpec("sorn", "delayed_cue", readout=TrainedReadout())
    """

    trials: int = option(384, "training trials", whole, 12, MAX_TRAINING_TRIALS)


def _readout(name: str, value: Any) -> TrainedReadout | None:
    if isinstance(value, Mapping):
        return checks.build(TrainedReadout, value, name)
    return optional(name, value, checks.instance, TrainedReadout)


@attrs.frozen
class CompositionSpec:
    """A network of `count` units on a task."""

    node: NodeSpec = option(attrs.NOTHING, "the controller", _spec, NodeSpec)
    task: TaskSpec = option(attrs.NOTHING, "the task", _spec, TaskSpec)
    count: int = option(200, "units in the network", whole, 1, 10**15)
    input_gain: float = option(1.0, "multiplies the stimulus", real, -(10**6), 10**6)
    readout: TrainedReadout | None = option(
        None, "trained; for two classes, fixed pools by default", _readout
    )


@attrs.frozen
class EvaluationSpec:
    """How many networks and trials, and from which seed."""

    blocks: int = option(8, "independent repeats, the unit of inference", whole, 1, 10**15)
    trials_per_block: int = option(640, "trials, each from a full reset", whole, 1, 10**15)
    construction_scope: str = option(
        "block", "a new network is wired per", choice, ("evaluation", "block", "trial")
    )
    root_seed: int = option(0, "decides all wiring, stimuli and noise", whole, 0, MAX_SEED)
    development_trials: int = option(
        0, "trials that shape the network before any is recorded", whole, 0, MAX_DEVELOPMENT_TRIALS
    )
    preceding_trials: int = option(
        0,
        "unrecorded trials that run into each recorded one",
        whole,
        0,
        MAX_PRECEDING_TRIALS,
        formerly=0,
    )
    warmup: int = option(
        0, "first ticks of a closed loop, which run but are not scored", whole, formerly=0
    )


@attrs.frozen
class ExecutionSpec:
    """What to keep and what to spend. Threads and budget never change a result."""

    recording: str = option(
        "probe_events", "what is kept", choice, ("summary", "probe_events", "trajectory")
    )
    threads: int | None = option(None, "every core if left out", optional, whole, 1, MAX_THREADS)
    memory_budget_bytes: int = option(512 * 2**20, "for simulation and recordings", whole, 1)


def _moment(name: str, value: Any) -> int | str:
    """A tick, or the name of a point."""
    return checks.text(name, value) if isinstance(value, str) else whole(name, value)


@attrs.frozen(init=False)
class Intervention:
    """Something that is done in each recorded trial, before the step of `tick`.

    Parameters
    ----------
    verb : str or Verb
        "swap" or "reset" (which take `signal`), "lesion" (`units`), "stimulate" (`units`,
        `strength`), "ping" (`strength`, `channels`), "freeze_weights", "freeze_thresholds",
        "freeze_plasticity", "blind_input", "shuffle_input", or your own.
    tick, until : int or str
        Ticks, or points, which stand for the ticks elapsed there in each trial. A verb that lasts
        acts from `tick` until `until`, by default to the trial's end.
    **settings
        The verb's own.

    Examples
    --------
    >>> Intervention("swap", "delay_end", signal="thresholds")
    """

    verb: str
    tick: int | str
    until: int | str | None
    settings: Mapping[str, Any]
    definition: Any = attrs.field(eq=False, repr=False)

    def __init__(
        self, verb: Any, tick: int | str = 0, *, until: int | str | None = None, **settings: Any
    ) -> None:
        given = {name: value for name, value in settings.items() if value is not None}
        kind, values, definition = _fields(VERBS, verb, given)
        tick, until = _moment("tick", tick), optional("until", until, _moment)
        if until is not None and not getattr(definition, "lasts", True):
            raise SpecError(f"{kind} acts once, so it takes no `until`. Leave that out.")
        if until == tick or (isinstance(tick, int) and isinstance(until, int) and until < tick):
            raise SpecError(f"{kind} would never act from {tick} until {until}. End it later.")
        self.__attrs_init__(kind, tick, until, values, definition)

    def __str__(self) -> str:
        """Such as "swap thresholds@delay_end" or "ping strength=0.5@12..14"."""
        words = [
            spelt(value) if name in ("signal", "units") else f"{name}={spelt(value)}"
            for name, value in self.settings.items()
            if value != () or name == "units"
        ]
        when = f"@{self.tick}" * bool(self.tick or self.until) + f"..{self.until}" * bool(
            self.until
        )
        return " ".join([self.verb, *words]) + when


def _intervention(name: str, value: Any) -> Intervention:
    if isinstance(value, Mapping):
        if "verb" not in value:
            raise SpecError(f"{name}: verb is missing.")
        with checks.within(name):
            return Intervention(**value)
    return value if isinstance(value, Intervention) else Intervention(value)


def interventions_from(name: str, value: Any) -> tuple[Intervention, ...]:
    """From a list of verbs, tables or `Intervention`s, or from one alone."""
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(_intervention(name, each) for each in listed)


@attrs.frozen
class Target:
    """One condition of a study."""

    composition: CompositionSpec = option(
        attrs.NOTHING, "what runs", checks.instance, CompositionSpec
    )
    controller: str = option(NETWORK, "the network, or a control policy in its place", checks.text)
    interventions: tuple[Intervention, ...] = option((), "what is done to it", interventions_from)
    development_trials: int | None = option(
        None, "in place of the evaluation's", optional, whole, 0, MAX_DEVELOPMENT_TRIALS
    )
    preceding_trials: int | None = option(
        None, "in place of the evaluation's", optional, whole, 0, MAX_PRECEDING_TRIALS
    )

    def __attrs_post_init__(self) -> None:
        task = self.composition.task.definition
        if isinstance(task, Absent):
            return
        if self.controller != NETWORK:
            choice(f"controller for {task.kind}", self.controller, [NETWORK, *task.policies()])
        if self.composition.readout and not task.point_names:
            raise SpecError(
                f"{task.kind} is closed-loop, so it has no labels to train a readout on."
            )
        for intervention in self.interventions:
            for moment in (intervention.tick, intervention.until):
                if isinstance(moment, str):
                    choice(f"point of {task.kind}", moment, task.point_names)
            if isinstance(intervention.tick, int) and intervention.tick >= task.horizon:
                raise SpecError(
                    f"{intervention.verb} starts at tick {intervention.tick}, but a trial of "
                    f"{task.kind} has only ticks 0 to {task.horizon - 1}, so it would never act."
                )

    @property
    def node(self) -> Node:
        return cast(Node, installed("node", self.composition.node.definition))

    @property
    def task(self) -> Task:
        return cast(Task, installed("task", self.composition.task.definition))

    @property
    def has_network(self) -> bool:
        return self.controller == NETWORK

    @property
    def readout(self) -> TrainedReadout | None:
        """Trained by default where two pools could not answer. A control policy answers for itself."""
        needed = getattr(self.composition.task.definition, "needs_training", False)
        readout = self.composition.readout or (TrainedReadout() if needed else None)
        return readout if self.has_network else None

    @property
    def verbs(self) -> list[Verb]:
        return [installed("verb", each.definition) for each in self.interventions]

    @property
    def training_trials(self) -> int:
        """Those that fit a readout, or rank units for an intervention."""
        chosen = (value for each in self.interventions for value in each.settings.values())
        ranks = any(isinstance(each, Units) and each.choice == "decoded" for each in chosen)
        return (self.readout or TrainedReadout()).trials if self.readout or ranks else 0

    @property
    def donors(self) -> int:
        """Trials that run for each recorded one. A donor needs its own for any earlier swap."""
        swaps = zip(self.interventions, self.verbs, strict=True)
        return len({each.tick for each, verb in swaps if verb.needs_donor})

    @property
    def count(self) -> int:
        """Units that emit activity. A control policy has one per effector."""
        effectors: int = getattr(self.composition.task.definition, "effector_count", 2)
        return self.composition.count if self.has_network else effectors

    @property
    def activity_type(self) -> np.dtype[Any]:
        return np.dtype(np.int8 if self.has_network and self.node.spiking else float)
