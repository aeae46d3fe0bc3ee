"""One self-contained HTML file that reports a run."""

from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import jinja2
import tomli_w

from brainlesslab import checks
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.decode import decode
from brainlesslab.audit.over_time import decode_over_time
from brainlesslab.audit.preflight import is_audited
from brainlesslab.audit.storage import check_made_from, load_audits
from brainlesslab.audit.study import reference_of
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.progress import tracked
from brainlesslab.errors import DataError, SpecError
from brainlesslab.protocol.decoder import DECODE_BUDGET_BYTES
from brainlesslab.protocol.documents import plain
from brainlesslab.recording.manifest import software
from brainlesslab.recording.record import Record, open_record
from brainlesslab.recording.result import Result
from brainlesslab.report import figures
from brainlesslab.report.methods import methods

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
) -> Path:
    """Write the report of a result or a record, by default to report.html inside the record.

    Without `audit` it takes the record's latest, or else decodes with the default settings. The other
    targets are contrasted with `against`: by default the first, unless they lie along a curve.
    """
    result = result if isinstance(result, Result) else open_record(result)
    if path is None and result.folder is None:
        raise SpecError("this result is only in memory, so write_report needs a path.")
    path = Path(path or result.folder / "report.html")  # type: ignore[operator]
    checks.choice("report format", path.suffix.lower(), (".html", ".htm"))
    result.require_complete()
    reference = reference_of(result.plan, against)
    resources: dict[str, Any] = {"memory_budget_bytes": memory_budget_bytes, "threads": threads}
    if audit is None and is_audited(result.targets, result.recording):
        audit = _latest_audit(result, resources) or decode(result, **resources)
    courses = []
    if audit is not None:
        if not _covers(checks.instance("audit", audit, Audit), result):
            raise DataError(
                "the audit is not of this result's targets and blocks. Decode the result."
            )
        check_made_from(audit, result)
        if result.recording == "trajectory":
            courses = _time_courses(result, audit, resources)
    page = _page(result, audit, reference, courses)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
    return path


def _covers(audit: Audit, result: Result) -> bool:
    blocks = range(result.plan.evaluation.blocks)
    recorded = {(target.id, target.task, block) for target in result.targets for block in blocks}
    return {(each.target_id, each.task, each.block_id) for each in audit} == recorded


def _latest_audit(result: Result, resources: dict[str, Any]) -> Audit | None:
    """If blocks have been added since, they are all decoded again with its settings."""
    stored = load_audits(result) if isinstance(result, Record) else []
    if not stored or _covers(stored[-1], result):
        return stored[-1] if stored else None
    return decode(result, **attrs.asdict(stored[-1].settings), **resources)


def _time_courses(result: Result, audit: Audit, resources: dict[str, Any]) -> list[TimeCourse]:
    settings = attrs.asdict(audit.settings) | resources
    del settings["points"]
    return [
        decode_over_time(
            result,
            target.id,
            generalise=target.horizon <= MOST_GENERALISED_TICKS,
            progress=False,
            **settings,
        )
        for target in tracked(result.targets, len(result.targets), "Decoding over time", None)
    ]


def _page(
    result: Result, audit: Audit | None, reference: str | None, courses: list[TimeCourse]
) -> str:
    set_ups = result.manifest.software if isinstance(result, Record) else (software(),)
    version = " and ".join(dict.fromkeys(each["brainlesslab"] for each in set_ups))
    contrasts = [audit.contrast_table(reference)] if audit and reference else []
    protocol = plain(result.plan) | {"execution": {"recording": result.recording}}
    return _TEMPLATES.get_template("page.html").render(
        tasks=list(dict.fromkeys(target.task for target in result.targets)),
        targets=len(result.targets),
        evaluation=result.plan.evaluation,
        findings=audit.sentences(audit.findings()) if audit else None,
        summary=figures.summary_figures(result, audit),
        tables=[*([audit.summary_table()] if audit else []), *contrasts, *result.tables()],
        sections=list(figures.sections(result, audit, courses)),
        methods=methods(result, audit, version, contrasts=bool(contrasts), courses=bool(courses)),
        protocol=tomli_w.dumps(protocol | ({"decode": plain(audit.settings)} if audit else {})),
        set_ups=set_ups,
    )
