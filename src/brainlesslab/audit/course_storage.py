"""Time courses as files beside a record's blocks."""

from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from brainlesslab._core import checksummed
from brainlesslab.audit import file_format
from brainlesslab.audit.over_time import decode_over_time
from brainlesslab.audit.shelf import REMAKE, Shelf, ending_of
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.errors import DataError, SpecError
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.recording.record import Record, as_record
from brainlesslab.recording.result import Result

COURSES = Shelf("time_course", "A time course", file_format.TIME_COURSE_VERSION)


def course_settings(spec: DecoderSpec) -> dict[str, Any]:
    """Those of an audit's settings that `decode_over_time` takes."""
    settings = attrs.asdict(spec, recurse=False)
    return {k: v for k, v in settings.items() if k not in ("points", "signals", "targets")}


def _about(
    spec: DecoderSpec, target_id: str, align: str, blocks: int, matrices: int
) -> dict[str, Any]:
    """All that decides a course's numbers. `matrices` counts those of its generalisation."""
    settings = file_format.stored_settings(spec)
    return {"settings": settings, "target_id": target_id, "align": align} | {
        "blocks": blocks,
        "matrices": matrices,
    }


def store_course(course: TimeCourse, record: Record) -> Path:
    matrices = 0 if course.generalisation is None else len(course.generalisation)
    about = _about(course.settings, course.target_id, course.align, len(course.score), matrices)
    return COURSES.store(record, ending_of(about), about, [file_format.stored_course(course)], 1)


def check_course(course: TimeCourse, record: Record) -> None:
    """A course keeps no decoders to know its blocks by, so it is fitted again without shuffles."""
    settings = course_settings(course.settings)
    settings["permutations"] = 0
    try:
        again = decode_over_time(
            record.first_blocks(len(course.score)),
            course.target_id,
            signal=course.signal,
            align=course.align,
            generalise=False,
            memory_budget_bytes=2**40,  # it needs no more than it did when it was made
            **settings,
        )
    except (DataError, SpecError):
        again = None
    if again is None or not all(
        np.shape(own := getattr(again, name)) == np.shape(getattr(course, name))
        and np.allclose(
            own, getattr(course, name), 0, 1e-7
        )  # shuffles change an R squared's rounding
        for name in ("ticks", "score", "seen_fraction")
    ):
        raise DataError(
            f'the time course of "{course.target_id}" was not decoded from {record.folder}. Use a '
            "time course only with the run that it was made from."
        )


def read_course(path: Path, record: Record) -> TimeCourse:
    with checksummed.reading(path, REMAKE):
        head, [stored] = COURSES.opened(path, record)
        record.target(head["target_id"])
        return file_format.read_course(head, stored, path.stat().st_size)


def load_time_courses(record: Result | str | PathLike[str]) -> list[TimeCourse]:
    """A record's time courses, in the order in which they were saved.

    Parameters
    ----------
    record : path or Result
        A record's folder, or what `open_record` gave for it.

    Returns
    -------
    list of TimeCourse
        A file that is damaged, or of another record, raises a RecordError that names it.

    Examples
    --------
    >>> save_audit(decode_over_time(record, signal="thresholds"), record)
    >>> load_time_courses(record)[-1].plot()
    """
    record = as_record(record)
    return [read_course(path, record) for path in COURSES.paths(record)]


def stored_course(
    record: Record, spec: DecoderSpec, target_id: str, align: str, generalise: bool | str
) -> TimeCourse | None:
    """The course of all of a target's blocks with these settings, if the record has a sound one."""
    blocks = record.plan.evaluation.blocks
    enough = [1] if generalise == "mean" else [blocks] if generalise else [0, 1, blocks]
    endings = (ending_of(_about(spec, target_id, align, blocks, each)) for each in enough)
    course = next(COURSES.newest_first(record, read_course, *endings), None)
    wanted = spec, target_id, align, blocks
    if course is None or (
        (course.settings, course.target_id, course.align, len(course.score)) != wanted
    ):
        return None
    return course if generalise else attrs.evolve(course, generalisation=None)
