"""Plans as plain data, which is what protocol files and records hold."""

from collections.abc import Mapping
from typing import Any

from brainlesslab import checks
from brainlesslab.errors import SpecError
from brainlesslab.protocol.plan import Plan, ablate, changed, compare, profile, sweep
from brainlesslab.protocol.specs import CompositionSpec, EvaluationSpec, Target

PLAN_KEYS = ("composition", "targets", "compare", "sweep", "ablate", "evaluation")


def plan_from(document: Mapping[str, Any]) -> Plan:
    """The plan of a document, as `plain` writes it or as people do.

    It starts from [composition] or [targets], then applies [compare], [sweep] and [ablate].
    """
    evaluation = checks.build(EvaluationSpec, document.get("evaluation", {}), "[evaluation]")
    plan = Plan(_targets(document), evaluation)
    if "sweep" in document:
        with checks.within("[sweep]"):
            plan = sweep(plan, _flattened(document["sweep"]))
    if "ablate" in document:
        given = checks.table("[ablate]", document["ablate"], ("verbs", "tick"))
        with checks.within("[ablate]"):
            plan = ablate(plan, given.get("verbs", []), tick=given.get("tick", 0))
    return plan


def _targets(document: Mapping[str, Any]) -> Mapping[str, Target]:
    if "targets" in document:
        if "composition" in document or "compare" in document:
            raise SpecError(
                "[targets] spells out every target, so leave out [composition] and [compare]."
            )
        listed = checks.table("[targets]", document["targets"])
        return compare(
            {name: _target(own, f"[targets.{name}]") for name, own in listed.items()}
        ).targets
    if "composition" not in document:
        raise SpecError(
            "there is no [composition]. `brainlesslab new TASK` prints a file to start from."
        )
    base = Target(checks.build(CompositionSpec, document["composition"], "[composition]"))
    if "compare" not in document:
        return profile(base).targets
    targets = {}
    for name, changes in checks.table("[compare]", document["compare"]).items():
        with checks.within(f"[compare.{name}]"):
            targets[name] = changed(base, _flattened(changes))
    return compare(targets).targets


def _target(value: object, place: str) -> Target:
    given = checks.table(place, value)
    given["composition"] = checks.build(CompositionSpec, given.get("composition", {}), place)
    return checks.build(Target, given, place)


def _flattened(value: object) -> dict[str, Any]:
    """TOML reads an unquoted task.delays as a nested table. Give it the quoted key's meaning."""
    flat: dict[str, Any] = {}
    for key, item in checks.table("this section", value).items():
        nested = isinstance(item, Mapping) and not {"kind", "verb"} & set(item)
        entries = {f"{key}.{name}": own for name, own in item.items()} if nested else {key: item}
        if twice := entries.keys() & flat.keys():
            raise SpecError(f"{min(twice)} is given twice.")
        flat |= entries
    return flat
