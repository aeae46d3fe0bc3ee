"""The nodes and tasks of BrainlessLab's plan files, and what each of their settings is here."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from brainlesslab import checks
from brainlesslab.errors import SpecError
from brainlesslab.protocol.specs import CompositionSpec, NodeSpec, TaskSpec

EE_PROBABILITY = 10 / 166  # its SORN's default, whatever the number of units
PROBE_TASKS = (
    *("delayed_cue", "recall_interference", "delayed_xor"),
    *("evidence_accumulation", "context_integration", "temporal_order"),
)


class Glossary(NamedTuple):
    """The settings of one kind of node or task, by BrainlessLab's names."""

    shared: tuple[str, ...] = ()  # with the same name and meaning here
    renamed: Mapping[str, str] = {}
    fixed: Mapping[str, Any] = {}  # the one value that is built in here; None if it must be unset
    converted: tuple[str, ...] = ()  # by the functions below


NODES = {
    "falandays": Glossary(
        shared=("leak", "input_weight"),
        renamed={
            "lrate_wmat": "eta_weight",
            "lrate_targ": "eta_target",
            "targ_min": "target_min",
            "link_p": "link_probability",
        },
        fixed={
            "threshold_mult": 2,
            "weight_init_std": 1,
            "recurrent_init_scale": 1,
            "input_link_p": None,
            "rectify": False,
            "repair_masks": False,
            "axis": "unsigned",
            "inhibitory_frac": 0.25,
            "drive": "none",
            "membrane_noise": 0,
            "noise_gain": 0,
        },
        converted=("weight_init_mode", "learn_on"),
    ),
    "sorn": Glossary(
        shared=("eta_stdp", "eta_ip"),
        renamed={
            "inhibitory_fraction": "inhibitory_ratio",
            "p_input": "input_fraction",
            "p_output": "readout_fraction",
            "T_E_max": "threshold_e_max",
            "T_I_max": "threshold_i_max",
            "H_ip": "target_rate",
        },
        fixed=dict.fromkeys(
            ("p_ei", "p_ie", "ee_row_sum", "ei_row_sum", "ie_row_sum", "input_row_sum"), 1
        ),
        converted=("p_ee", "learn_on"),
    ),
}
TASKS = {
    **{kind: Glossary(shared=tuple(TaskSpec(kind).options)) for kind in PROBE_TASKS},
    "reversal_adaptation": Glossary(
        shared=("rounds", "cue_ticks", "response_ticks", "feedback_ticks", "feedback_mode"),
        converted=("reversal_range",),
    ),
    "tracking": Glossary(
        fixed={
            "movement_amp": 10,
            "eye_offset_deg": 30,
            "sensor_offsets_deg": list(range(-60, 61, 4)),
            "randomize_start": True,
            **dict.fromkeys(("theta0", "phi0", "direction0")),
        },
        converted=("stim_speed_rad", "sensory_gain"),
    ),
    "pong": Glossary(converted=("sensory_gain",)),
    "wall": Glossary(),
}
WEIGHT_INITS = {"excitatory": "excitatory", "pong_mixed": "mixed"}


def counterpart(name: str, value: Any, ours: Mapping[str, Any]) -> Any:
    """What `ours` holds for one of BrainlessLab's values."""
    if not isinstance(value, str) or value not in ours:
        raise SpecError(
            f"{name} is {value!r:.80}, which has no equal here. Choose from: {', '.join(ours)}."
        )
    return ours[value]


def check_fixed(given: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
    for name, value in given.items():
        built_in = fixed.get(name, value)
        if name in fixed and (
            value != built_in or isinstance(value, bool) != isinstance(built_in, bool)
        ):
            only = "" if built_in is None else f"Only {built_in!r} has. "
            raise SpecError(
                f"{name} is {value!r:.80}, which has no equal here. {only}Leave it out."
            )


def composition_from(table: object, horizon: int | None) -> tuple[CompositionSpec, bool]:
    """A target's composition, and whether its network learns."""
    given = checks.table("composition", table, ("node", "task", "count", "input_gain"))
    count = checks.whole("count", given.get("count", 200), 1, 10**15)
    node, learns = _node(given.get("node", {}), count)
    task, sensory_gain = _task(given.get("task", {}), horizon)
    gain = checks.real("input_gain", given.get("input_gain", 1), 0) * sensory_gain
    return CompositionSpec(node, task, count, gain), learns


def _settings(kind: str, table: object, glossary: Glossary) -> tuple[dict[str, Any], ...]:
    """The settings as they were given, and those that need only a name of ours."""
    shared, renamed, fixed, converted = glossary
    given = checks.table(kind, table, (*shared, *renamed, *fixed, *converted))
    check_fixed(given, fixed)
    names = {name: name for name in shared} | dict(renamed)
    return given, {names[name]: value for name, value in given.items() if name in names}


def _node(table: object, count: int) -> tuple[NodeSpec, bool]:
    spec = checks.table("node", table, ("kind", "parameters"))
    kind = spec.get("kind", "falandays")
    glossary = counterpart("the node", kind, NODES)
    given, ours = _settings(kind, spec.get("parameters", {}), glossary)
    for theirs, name in glossary.renamed.items():
        if name in ours:
            with checks.within(theirs):  # so that a refusal has the name that the file does
                NodeSpec(kind, {name: ours[name]})
    if "weight_init_mode" in given:
        ours["weight_init"] = counterpart(
            "weight_init_mode", given["weight_init_mode"], WEIGHT_INITS
        )
    if kind == "sorn":
        senders = NodeSpec(kind, ours).definition.excitatory(count) - 1
        probability = checks.real("p_ee", given.get("p_ee", EE_PROBABILITY), 0, 1)
        ours |= {"ee_in_degree": probability * senders, "pools": "independent"}
    return NodeSpec(kind, ours), checks.flag("learn_on", given.get("learn_on", True))


def _task(table: object, horizon: int | None) -> tuple[TaskSpec, float]:
    """The task, and the gain of its sensors."""
    spec = checks.table("task", table, ("kind", "options"))
    kind = spec.get("kind", "delayed_cue")
    given, ours = _settings(kind, spec.get("options", {}), counterpart("the task", kind, TASKS))
    if "stim_speed_rad" in given:
        radians = checks.real("stim_speed_rad", given["stim_speed_rad"], 0, math.pi)
        ours["stimulus_speed"] = math.degrees(radians)
    if "reversal_range" in given:
        rounds = checks.several("reversal_range", given["reversal_range"], checks.whole, 2)
        if len(rounds) != 2:
            raise checks.refusal("reversal_range", list(rounds), "a first and a last round")
        ours["earliest_flip"], ours["latest_flip"] = rounds
    if horizon is not None and "ticks" in TaskSpec(kind).options:
        ours["ticks"] = horizon
    task = TaskSpec(kind, ours)
    if horizon is not None and horizon < task.definition.horizon:
        raise SpecError(
            f"horizon is {horizon:,}, but a trial of {kind} can take {task.definition.horizon:,} "
            "ticks. Raise it, or leave it out."
        )
    return task, checks.real("sensory_gain", given.get("sensory_gain", 1), 0)
