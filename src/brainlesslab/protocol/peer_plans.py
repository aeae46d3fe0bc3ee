"""BrainlessLab's version 4 plan files, translated. Whatever has no equal here is refused by name."""

from collections.abc import Mapping
from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab.errors import SpecError
from brainlesslab.protocol.frozen import digest
from brainlesslab.protocol.peer_settings import check_fixed, composition_from, counterpart
from brainlesslab.protocol.plan import Plan, compare
from brainlesslab.protocol.specs import (
    NETWORK,
    EvaluationSpec,
    ExecutionSpec,
    Intervention,
    Target,
)

FORMAT, VERSION = "brainlesslab-plan", 4
NOTES = ("id", "operation", "question", "version", "evidence", "diagnostic")
SECTIONS = ("format", "format_version", "evaluation", "numerics", "targets")
NUMERICS = {"dtype": "float64", "fast_math": False, "reduction": "ordered", "rng": "philox-host-v1"}
EVALUATION_KEYS = ("blocks", "trials_per_block", "warmup", "construction_scope", "root_seed")
FIRST = "development"  # the seed partition that keeps its `root_seed`
STREAM_KEYS = {  # with their defaults. Targets that have the same key share random draws
    "pairing_key": "paired-worlds",
    "construction_key": "paired-construction",
    "mechanism_key": "paired-mechanism",
}
TARGET_KEYS = ("id", "label", "composition", "controller", "interventions", *STREAM_KEYS)
CONTROLLERS = {"reservoir": NETWORK, "reference_null": "random"}
VERBS = ("freeze_weights", "freeze_plasticity", "blind_input", "shuffle_input")
AUDITED_TRIALS = 640  # what the decoder's usual splits take


def translated(document: Mapping[str, Any]) -> Plan:
    """The plan that gives the same distribution of results."""
    checks.choice("format", document["format"], [FORMAT])
    if (version := document.get("format_version")) != VERSION:
        found = "missing" if version is None else f"{version!r:.80}"
        raise SpecError(
            f"format_version is {found}, but only BrainlessLab's version {VERSION} can be read. "
            "Write the plan with its Python package."
        )
    checks.table("the file", document, (*SECTIONS, *NOTES))
    numerics = checks.table("[numerics]", document.get("numerics", {}), NUMERICS)
    with checks.within("[numerics]"):
        check_fixed(numerics, NUMERICS)
    evaluation, horizon = _evaluation(document.get("evaluation", {}))
    listed = checks.several("[[targets]]", document.get("targets", []), checks.table, TARGET_KEYS)
    for key, default in STREAM_KEYS.items():
        if len({checks.text(key, each.get(key, default)) for each in listed}) > 1:
            raise SpecError(
                f"the targets differ in {key}, which has no equal here, where all targets share "
                "their random draws. Give them the same one, or run them apart with two root seeds."
            )
    targets = {}
    for each in listed:
        name = checks.text("a target's id", each.get("id"))
        if name in targets:
            raise SpecError(f"the target {name!r} is listed twice. Give each its own id.")
        with checks.within(f'the target "{name}"'):
            targets[name] = _target(each, horizon)
    plan = compare(targets, evaluation=evaluation)
    plan.check_warmup()
    return plan


def execution_for(plan: Plan) -> ExecutionSpec:
    """Those files do not say what to keep, so activity is kept where it can be decoded."""
    evaluation = plan.evaluation
    is_decodable = (
        evaluation.trials_per_block == AUDITED_TRIALS
        and evaluation.construction_scope == "block"
        and all(target.task.point_names for target in plan.targets.values())
    )
    return ExecutionSpec("probe_events" if is_decodable else "summary")


def _evaluation(table: object) -> tuple[EvaluationSpec, int | None]:
    """The evaluation, and its horizon, which here belongs to the task."""
    given = checks.table("[evaluation]", table, (*EVALUATION_KEYS, "horizon", "seed_partition"))
    horizon = checks.optional("[evaluation] horizon", given.get("horizon"), checks.whole, 1)
    ours = {"blocks": 1, "trials_per_block": 1}
    ours |= {key: given[key] for key in EVALUATION_KEYS if key in given}
    evaluation = checks.build(EvaluationSpec, ours, "[evaluation]")
    partition = checks.text("[evaluation] seed_partition", given.get("seed_partition", FIRST))
    if partition != FIRST:  # or a confirmation would run the very networks that it is to confirm
        own = int(digest([evaluation.root_seed, partition])[:15], 16)
        evaluation = attrs.evolve(evaluation, root_seed=own)
    return evaluation, horizon


def _target(given: Mapping[str, Any], horizon: int | None) -> Target:
    composition, learns = composition_from(given.get("composition", {}), horizon)
    task = composition.task.definition
    policies = {name: name for name in task.policies()} | CONTROLLERS
    if task.kind == "temporal_order":
        del policies["last"]  # theirs answers to the terminal cue, and ours to the second cue
    controller = counterpart("controller", given.get("controller", "reservoir"), policies)
    done: list[Intervention] = []
    if (listed := given.get("interventions", [])) != []:
        done += checks.several("interventions", listed, _intervention, task.horizon)
    if not learns and controller == NETWORK:
        done.insert(0, Intervention("freeze_plasticity"))
    return Target(composition, controller, tuple(dict.fromkeys(done)))


def _intervention(name: str, table: object, horizon: int) -> Intervention:
    given = checks.table(name, table, ("verb", "tick"))
    tick = checks.whole("tick, which counts from 1 in this file,", given.get("tick"), 1, horizon)
    return Intervention(checks.choice("verb", given.get("verb"), VERBS), tick - 1)
