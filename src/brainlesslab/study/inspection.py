"""What a record holds, where it came from, and whether every file is sound."""

import hashlib
from pathlib import Path
from typing import Any

import attrs

from brainlesslab.audit.course_storage import COURSES, course_settings, read_course
from brainlesslab.audit.storage import AUDITS, Source
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import RecordError, listed
from brainlesslab.protocol.cost import size
from brainlesslab.protocol.decoder_spec import DEFAULT, DecoderSpec
from brainlesslab.protocol.frozen import spelt
from brainlesslab.recording.record import BLOCKS, Record, as_record, block_name
from brainlesslab.simulate.resolve import shared_points


@attrs.frozen(eq=False, repr=False)
class Inspection(Tabular):
    record: Record
    files: Table  # a row for each block that has a file
    audits: Table
    time_courses: Table
    problems: tuple[str, ...]  # empty for a complete and sound record

    def require_sound(self) -> None:
        if self.problems:
            raise RecordError(listed(self.problems, 20, "\n"))

    def tables(self) -> list[Table]:
        manifest = self.record.manifest
        document = manifest.document()
        keys = ("format_version", "simulation_version", "recording", "plan_hash", "record_id")
        about = {"folder": str(self.record.folder)} | {key: document[key] for key in keys}
        about |= manifest.plan["evaluation"]
        tables = [
            self._contents(),
            Table("record", {"field": about, "value": about.values()}, "Record"),
            Table.of_rows("software", manifest.software, "Recorded with"),
            self.audits,
            *[self.time_courses] * bool(self.time_courses.columns),
        ]
        return tables if self.problems else tables + self.record.tables()

    def _contents(self) -> Table:
        planned = self.record.plan.evaluation.blocks
        rows: dict[str, dict[str, Any]] = {
            target.id: {"target_id": target.id}
            | {key: getattr(target, key) for key in ("task", "controller", "count")}
            | {"blocks": planned, "sound": 0, "damaged": 0, "missing": planned}
            for target in self.record.targets
        }
        files = self.files.rows()
        for file in files:
            rows[file["target_id"]][file["state"]] += 1
            rows[file["target_id"]]["missing"] -= 1
        verdict = "The record is not sound." if self.problems else "Every checksum matches."
        note = f"The blocks take {size(sum(file['bytes'] for file in files))}. {verdict}"
        return Table.of_rows("targets", rows.values(), "Contents", [note])


def inspect_record(record: Source) -> Inspection:
    """Read and check every file of a record. Only a damaged manifest raises."""
    record = as_record(record)
    problems = [lack] if (lack := record.lack()) else []
    files = []
    for position, target in enumerate(record.targets):
        for block_id in range(record.plan.evaluation.blocks):
            path = record.folder / BLOCKS / block_name(position, block_id)
            if path.is_file():
                row = {"target_id": target.id, "block_id": block_id, "state": "sound"}
                try:
                    record.block(block_id, target.id)
                except RecordError as error:
                    problems.append(str(error))
                    row["state"] = "damaged"
                files.append(row | _described(path))
    audits: list[dict[str, Any]] = []
    courses: list[dict[str, Any]] = []
    for shelf, describe, rows in [(AUDITS, _audit_row, audits), (COURSES, _course_row, courses)]:
        for path in shelf.paths(record):
            try:
                rows.append({"file": path.name} | describe(path, record))
            except RecordError as error:
                problems.append(str(error))
    return Inspection(
        record,
        Table.of_rows("files", files, "Block files"),
        _listing("audits", audits),
        _listing("time_courses", courses),
        tuple(problems),
    )


def _described(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return {"file": path.name, "bytes": path.stat().st_size, "sha256": checksum}


def _audit_row(path: Path, record: Record) -> dict[str, Any]:
    head = AUDITS.head(path, record)
    spec, usual = head["settings"], DEFAULT.at(shared_points(record.targets))
    changed = _changed(attrs.asdict(spec, recurse=False), usual)
    return {"blocks": head["blocks"], "changed": changed, "settings": attrs.asdict(spec)}


def _course_row(path: Path, record: Record) -> dict[str, Any]:
    course = read_course(path, record)
    settings = course_settings(course.settings)
    return {key: getattr(course, key) for key in ("target_id", "signal", "align")} | {
        "blocks": len(course.score),
        "generalised": course.generalisation is not None,
        "changed": _changed(settings, DEFAULT),
        "settings": settings,
    }


def _changed(settings: dict[str, Any], usual: DecoderSpec) -> str:
    changed = [f"{k}={spelt(value)}" for k, value in settings.items() if value != getattr(usual, k)]
    return ", ".join(changed) or "none"


def _listing(name: str, rows: list[dict[str, Any]]) -> Table:
    headings = {"changed": "settings other than the defaults", "settings": None}
    title = f"Stored {name.replace('_', ' ')}, oldest first"
    return Table.of_rows(name, rows, title, [] if rows else ["None."], headings=headings)
