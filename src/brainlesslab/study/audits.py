"""A whole study: the audits and time courses that are asked for, and the tables that answer it."""

import logging
import os
from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.audit_blocks import decode
from brainlesslab.audit.course_storage import course_settings, store_course, stored_course
from brainlesslab.audit.observed import settings_for
from brainlesslab.audit.over_time import decode_over_time
from brainlesslab.audit.storage import stored_audit
from brainlesslab.audit.swaps import swap_sentences
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.display.table import Table
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.recording.record import Record
from brainlesslab.recording.result import Result
from brainlesslab.study.contrasts import audit_contrasts, native_contrasts

log = logging.getLogger("brainlesslab")


def audit_of(
    result: Result,
    spec: DecoderSpec,
    budget: int,
    threads: int | None,
    **workers: Any,
) -> Audit:
    """A record's stored audit is not made again."""
    spec = settings_for(result, spec, spec.among(result.plan.targets))
    if isinstance(result, Record) and (stored := stored_audit(result, spec)):
        return stored
    settings = attrs.asdict(spec, recurse=False)
    return decode(result, **settings, memory_budget_bytes=budget, threads=threads, **workers)


def course_of(
    result: Result,
    spec: DecoderSpec,
    target_id: str | None = None,
    *,
    signal: str = ACTIVITY,
    align: str = "start",
    generalise: bool | str = False,
    store: bool = True,
    **resources: Any,
) -> TimeCourse:
    """A record's stored time course, or else a new one, which is stored if the record allows it.

    The points, signals and targets of `spec` are ignored, so it may be an audit's settings.
    `resources` go to `decode_over_time`.
    """
    target_id, settings = result.target(target_id).id, course_settings(spec)
    checks.choice("align", align, ("start", "response"))
    spec = settings_for(result, DecoderSpec(**settings, signals=(signal,)), [target_id])
    record = result if isinstance(result, Record) else None
    if record and (stored := stored_course(record, spec, target_id, align, generalise)):
        return stored
    course = decode_over_time(
        result, target_id, signal=signal, align=align, generalise=generalise, **settings | resources
    )
    if record and store and not os.access(record.folder, os.W_OK):
        log.warning("The record is read-only, so the time course is not stored.")
    elif record and store:
        try:
            store_course(course, record)
        except OSError as error:  # the course itself is still good
            log.warning("The time course was not stored: %s", error)
    return course


def study_tables(
    result: Result, audit: Audit | None, against: str | None, *, blocks: bool = False
) -> list[Table]:
    """With `blocks`, a row for every block and point follows the summaries."""
    native = [*result.tables(), *native_contrasts(result, against)]
    if audit is None:
        return native
    summary, findings = audit.tables(swap_sentences(result))
    return [
        *native,
        summary,
        *audit_contrasts(result.plan, audit, against),
        findings,
        *([audit.block_table()] if blocks else []),
    ]
