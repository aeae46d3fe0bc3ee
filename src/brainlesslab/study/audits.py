"""A whole study: the audit that a protocol asks for, and the tables that answer it."""

from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.audit_blocks import decode
from brainlesslab.audit.observed import settings_for
from brainlesslab.audit.storage import stored_audit
from brainlesslab.display.table import Table
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.plan import Plan
from brainlesslab.recording.record import Record
from brainlesslab.recording.result import Result
from brainlesslab.simulate.resolve import has_events


def reference_of(plan: Plan, against: str | None = None) -> str | None:
    """The target that the others are contrasted with: the first, unless they lie along a curve."""
    if against is not None:
        checks.choice("target", against, plan.targets)
    if len(plan.targets) == 1:
        return None
    differences = plan.differences()
    is_curve = any(len(set(differences[axis].values())) > 2 for axis in plan.curve_axes())
    return against or (None if is_curve else next(iter(plan.targets)))


def audit_of(
    result: Result,
    spec: DecoderSpec,
    budget: int,
    threads: int | None,
    **workers: Any,
) -> Audit | None:
    """None where the run leaves nothing to decode. A record's stored audit is not made again."""
    if not has_events(result.targets, result.recording):
        return None
    spec = settings_for(result, spec, spec.among(result.plan.targets))
    if isinstance(result, Record) and (stored := stored_audit(result, spec)):
        return stored
    settings = attrs.asdict(spec, recurse=False)
    return decode(result, **settings, memory_budget_bytes=budget, threads=threads, **workers)


def study_tables(
    result: Result, audit: Audit | None, reference: str | None, *, blocks: bool = False
) -> list[Table]:
    """With `blocks`, a row for every block and point follows the summaries."""
    if audit is None:
        return result.tables()
    summary, findings = audit.tables()
    contrasts = [] if reference is None else [audit.contrast_table(reference)]
    return [
        *result.tables(),
        summary,
        *contrasts,
        findings,
        *([audit.block_table()] if blocks else []),
    ]
