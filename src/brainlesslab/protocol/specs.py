"""The specs: frozen, hashable and checked on construction."""

from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab.analysis.parallel import MAX_THREADS
from brainlesslab.checks import choice, option, optional, real, whole
from brainlesslab.components import Component, Registry
from brainlesslab.errors import SpecError
from brainlesslab.nodes import NODES
from brainlesslab.protocol.frozen import FrozenMap, frozen_setting
from brainlesslab.tasks import TASKS

MAX_SEED = 2**63 - 1  # the largest integer in TOML
MAX_DEVELOPMENT_TRIALS = 10**7
NETWORK = "network"
VERBS = ("freeze_weights", "freeze_thresholds", "freeze_plasticity", "blind_input", "shuffle_input")


@attrs.frozen
class Absent:
    """Stands in for the node or task of a record whose package is not installed here."""

    kind: str


def _fields(
    registry: Registry[Any], kind: Any, settings: object
) -> tuple[str, FrozenMap[Any], Any]:
    """A spec's kind, its settings with every default filled in, and the object that they make."""
    given = checks.table(f"the {registry.noun}'s settings", {} if settings is None else settings)
    made: Absent | Component = kind if isinstance(kind, Absent) else registry.make(kind, given)
    values = given if isinstance(made, Absent) else made.settings()
    frozen = {name: frozen_setting(name, value) for name, value in values.items()}
    return made.kind, FrozenMap(frozen), made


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
class CompositionSpec:
    """A network of `count` units on a task."""

    node: NodeSpec = option(attrs.NOTHING, "the controller", _spec, NodeSpec)
    task: TaskSpec = option(attrs.NOTHING, "the task", _spec, TaskSpec)
    count: int = option(200, "units in the network", whole, 1, 10**15)
    input_gain: float = option(1.0, "multiplies the stimulus", real, -(10**6), 10**6)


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


@attrs.frozen
class ExecutionSpec:
    """What to keep and what to spend. Threads and budget never change a result."""

    recording: str = option(
        "probe_events", "what is kept", choice, ("summary", "probe_events", "trajectory")
    )
    threads: int | None = option(None, "every core if left out", optional, whole, 1, MAX_THREADS)
    memory_budget_bytes: int = option(512 * 2**20, "for simulation and recordings", whole, 1)


@attrs.frozen
class Intervention:
    """Acts from `tick` to the end of each recorded trial."""

    verb: str = option(attrs.NOTHING, "what is done", choice, VERBS)
    tick: int = option(0, "the first tick affected", whole)

    def __str__(self) -> str:
        return f"{self.verb}@{self.tick}" if self.tick else self.verb


def _intervention(name: str, value: Any) -> Intervention:
    if isinstance(value, Mapping):
        return checks.build(Intervention, value, name)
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

    def __attrs_post_init__(self) -> None:
        task = self.composition.task.definition
        if isinstance(task, Absent):
            return
        if self.controller != NETWORK:
            choice(f"controller for {task.kind}", self.controller, [NETWORK, *task.policies()])
        for intervention in self.interventions:
            if intervention.tick >= task.horizon:
                raise SpecError(
                    f"{intervention.verb} starts at tick {intervention.tick}, but a trial of "
                    f"{task.kind} has only ticks 0 to {task.horizon - 1}, so it would never act."
                )

    def starts(self, *verbs: str) -> int | None:
        """The first tick at which any of `verbs` acts."""
        return min((each.tick for each in self.interventions if each.verb in verbs), default=None)
