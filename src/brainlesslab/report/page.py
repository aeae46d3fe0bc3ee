"""One self-contained HTML file that reports a run."""

from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import jinja2
import tomli_w

from brainlesslab import checks
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.audit_blocks import decode
from brainlesslab.audit.storage import check_made_from, latest, read_audit, stored_audit
from brainlesslab.audit.swaps import swap_sentences
from brainlesslab.errors import BudgetError, DataError, RecordError
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES
from brainlesslab.protocol.stored import plain
from brainlesslab.recording.manifest import software
from brainlesslab.recording.record import Record, open_record
from brainlesslab.recording.result import Result
from brainlesslab.report import figures
from brainlesslab.report.destination import default_path, report_file
from brainlesslab.report.methods import methods
from brainlesslab.simulate.resolve import has_events
from brainlesslab.study.audits import course_of
from brainlesslab.study.contrasts import audit_contrasts, native_contrasts, reference_of

MOST_GENERALISED_TICKS = 1000

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_report(
    result: Result | str | PathLike[str],
    path: str | PathLike[str] | None = None,
    *,
    audit: Audit | None = None,
    against: str | None = None,
    memory_budget_bytes: int = DECODE_BUDGET_BYTES,
    threads: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the report of a result or a record, by default to report.html inside the record.

    Without `audit` it takes the record's latest, or else decodes with the default settings. The other
    targets are contrasted with `against`: by default the first, unless they lie along a curve.
    It replaces an earlier report, and any other file only with `overwrite`.
    """
    result = result if isinstance(result, Result) else open_record(result)
    path = default_path(result.folder, result.plan.evaluation.blocks) if path is None else path
    output = report_file(path, overwrite)
    result.require_complete()
    reference_of(result.plan, against)  # refuses an unknown one before any work
    resources: dict[str, Any] = {"memory_budget_bytes": memory_budget_bytes, "threads": threads}
    if audit is None:
        audit = _latest_audit(result, resources)
    if audit is None and has_events(result.targets, result.recording):
        audit = decode(result, **resources)
    if audit is not None:
        if not _covers(checks.instance("audit", audit, Audit), result):
            raise DataError(
                "the audit is not of this result's targets and blocks. Decode the result."
            )
        check_made_from(audit, result)
    courses = (
        _time_courses(result, audit, resources)
        if audit and result.recording == "trajectory"
        else []
    )
    page = _page(result, audit, against, courses)
    with output.open() as file:
        file.write(page.encode(errors="backslashreplace"))
    return output.path


def _covers(audit: Audit, result: Result) -> bool:
    blocks = range(result.plan.evaluation.blocks)
    asked = audit.settings.targets or result.plan.targets
    recorded = {(t.id, t.task, block) for t in result.targets if t.id in asked for block in blocks}
    return {(each.target_id, each.task, each.block_id) for each in audit} == recorded


def _latest_audit(result: Result, resources: dict[str, Any]) -> Audit | None:
    """If blocks have been added since, they are all decoded again with its settings."""
    if not isinstance(result, Record) or (audit := latest(result, read_audit)) is None:
        return None
    if _covers(audit, result):
        return audit
    return stored_audit(result, audit.settings) or decode(
        result, **attrs.asdict(audit.settings, recurse=False), **resources
    )


def _time_courses(result: Result, audit: Audit, resources: dict[str, Any]) -> list[figures.Figure]:
    """Each is drawn as soon as it is decoded, so that only one is held."""
    drawn = []
    for name, signal in product(audit.target_ids, audit.settings.signals):
        generalise = "mean" if result.target(name).horizon <= MOST_GENERALISED_TICKS else False
        try:
            drawn += figures.course_figures(
                course_of(
                    result,
                    audit.settings,
                    name,
                    signal=signal,
                    generalise=generalise,
                    store=False,
                    **resources,
                )
            )
        except (BudgetError, RecordError) as error:
            if isinstance(error, RecordError) and signal == ACTIVITY:  # damage, not a failed replay
                raise
            drawn.append(figures.left_out(f"{name}, {signal}: decoding by tick.", error))
    return drawn


def _page(
    result: Result, audit: Audit | None, against: str | None, courses: list[figures.Figure]
) -> str:
    set_ups = result.manifest.software if isinstance(result, Record) else (software(),)
    version = " and ".join(dict.fromkeys(each["brainlesslab"] for each in set_ups))
    contrasts = audit_contrasts(result.plan, audit, against) if audit else []
    pairs = native_contrasts(result, against)
    findings = swap_sentences(result) + (audit.sentences(audit.findings()) if audit else [])
    protocol = plain(result.plan) | {"execution": {"recording": result.recording}}
    if audit:
        protocol["decode"] = plain(audit.settings)
    return _TEMPLATES.get_template("page.html").render(
        tasks=list(dict.fromkeys(target.task for target in result.targets)),
        targets=len(result.targets),
        evaluation=result.plan.evaluation,
        findings=findings if audit or findings else None,
        summary=figures.summary_figures(result, audit),
        tables=[*([audit.summary_table()] if audit else []), *contrasts, *result.tables(), *pairs],
        sections=list(figures.sections(result, audit, courses)),
        methods=methods(
            result,
            audit,
            version,
            contrasts=bool(contrasts),
            courses=bool(courses),
            native_contrasts=bool(pairs),
        ),
        protocol=tomli_w.dumps(protocol),
        set_ups=set_ups,
    )
