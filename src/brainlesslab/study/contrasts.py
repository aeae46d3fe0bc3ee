"""Which targets a study contrasts with which."""

from collections.abc import Sequence

import attrs

from brainlesslab import checks
from brainlesslab.audit.audit import Audit
from brainlesslab.display.table import Table
from brainlesslab.errors import SpecError, listed
from brainlesslab.protocol.plan import Plan
from brainlesslab.recording.result import Result
from brainlesslab.simulate.resolve import ResolvedTarget


def reference_of(plan: Plan, against: str | None = None) -> str | None:
    """The target that the others are contrasted with: the first, unless they lie along a curve."""
    if against is not None:
        checks.choice("target", against, plan.targets)
    if len(plan.targets) == 1:
        return None
    differences = plan.differences()
    is_curve = any(len(set(differences[axis].values())) > 2 for axis in plan.curve_axes())
    return against or (None if is_curve else next(iter(plan.targets)))


def check_against(
    plan: Plan, targets: Sequence[ResolvedTarget], decoded: Sequence[str], against: str | None
) -> None:
    """Refuse a reference that no contrast could use."""
    if against is None or checks.choice("target", against, plan.targets) in decoded or not decoded:
        return
    if against not in _answering(plan, targets):
        raise SpecError(
            f"{against!r} is not decoded, so nothing can be contrasted with it. Add it to the "
            f"targets that are decoded, or choose from them: {listed(decoded)}."
        )


def _answering(plan: Plan, targets: Sequence[ResolvedTarget]) -> dict[str, tuple[str, str]]:
    """The task, and kind of label, of each target that can perform it. Fixed pools do only by luck."""
    able = (t for t in targets if t.closed_loop or plan.targets[t.id].readout)
    return {t.id: (t.task, t.label_kind) for t in able}


def native_contrasts(result: Result, against: str | None = None) -> list[Table]:
    """Each intervened target's score less its intact twin's, and every score less that of `against`."""
    tasks = _answering(result.plan, result.targets)
    pairs = [(name, twin) for name in tasks if (twin := result.plan.intact(name))]
    if against in tasks:
        pairs += [(n, against) for n in tasks if n != against and tasks[n] == tasks[against]]
    return [result.contrast_table(list(dict.fromkeys(pairs)))] if pairs else []


def audit_contrasts(plan: Plan, audit: Audit, against: str | None = None) -> list[Table]:
    """Each decoded target less `against`, or else its intact twin, or else the usual reference."""
    decoded = Plan({name: plan.targets[name] for name in audit.target_ids}, plan.evaluation)
    against = against if against in decoded.targets else None
    usual = reference_of(decoded, against)
    metrics = {each.target_id: each.metric for each in audit}
    by_reference: dict[str, list[str]] = {}
    for name in decoded.targets:
        # An intact target is its twins' reference, so it is not set against one of them in turn.
        reference = against or decoded.intact(name) or usual
        if (
            reference
            and metrics[reference] == metrics[name]
            and reference != name
            and (against or decoded.intact(reference) != name)
        ):
            by_reference.setdefault(reference, []).append(name)
    tables = [audit.contrast_table(*each) for each in by_reference.items()]
    if len(tables) < 2:
        return tables
    first, rows = tables[0], [row for table in tables for row in table.rows()]
    return [
        attrs.evolve(
            first,
            columns={name: [row[name] for row in rows] for name in first.columns},
            title=f"Differences in {audit.measure}, with 95% intervals over paired blocks",
            headings={**first.headings, "reference_id": "reference"},
        )
    ]
