"""Audits as files beside a record's blocks."""

from collections.abc import Callable
from itertools import groupby, product
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np

from brainlesslab import checks
from brainlesslab._core import checksummed
from brainlesslab._core.packing import room_for
from brainlesslab.audit import file_format
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.course_storage import check_course, store_course
from brainlesslab.audit.results import DecoderResult
from brainlesslab.audit.shelf import REMAKE, Shelf, ending_of
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.errors import DataError, RecordError
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.recording.record import Record, as_record
from brainlesslab.recording.replay import Replay, features_of, is_kept
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_recording import Means

AUDITS = Shelf("audit", "An audit", file_format.AUDIT_VERSION)

T = TypeVar("T")
Source = Result | str | PathLike[str]


def save_audit(audit: Audit | TimeCourse, record: Source) -> Path:
    """Store an audit or a time course in the record that it was made from, as its latest.

    It replaces only one of the same blocks with the same settings.

    Parameters
    ----------
    audit : Audit or TimeCourse
        One that was decoded from other blocks is refused.
    record : path or Result
        A record's folder, or what `open_record` gave for it.

    Returns
    -------
    Path
        The new file.

    Examples
    --------
    >>> save_audit(decode(record), record)
    """
    if not isinstance(audit, Audit | TimeCourse):
        raise checks.refusal("audit", audit, "an Audit or a TimeCourse")
    record = as_record(record)
    if isinstance(audit, TimeCourse):
        check_course(audit, record)
        return store_course(audit, record)
    check_made_from(audit, record)
    return _store(audit, record)


def _store(audit: Audit, record: Record) -> Path:
    blocks = list(dict.fromkeys((result.target_id, result.block_id) for result in audit))
    settings = file_format.stored_settings(audit.settings)
    about, items = (
        {"settings": settings, "blocks": len(blocks)},
        map(file_format.stored_result, audit),
    )
    return AUDITS.store(record, ending_of(settings, blocks), about, items, len(audit))


def keep_audit(audit: Audit, record: Record) -> None:
    """Store what was just decoded from all of the record's blocks, unless it is the latest."""
    ending, last = _whole_ending(record, audit.settings), AUDITS.paths(record)[-1:]
    if not any(path.name.endswith(ending) and AUDITS.is_sound(path, record) for path in last):
        _store(audit, record)


def check_made_from(audit: Audit, record: Result) -> None:
    """Names can agree by chance, and so can silent blocks, so every result is checked."""
    for (target_id, block_id), results in groupby(audit, lambda r: (r.target_id, r.block_id)):
        try:
            same = _comes_from(record.replay(block_id, target_id), list(results), audit.settings)
        except RecordError:
            raise
        except (ValueError, IndexError):
            same = False
        if not same:
            raise DataError(
                f'the audit\'s block {block_id} of "{target_id}" was not decoded from '
                f"{record.folder or 'this result'}. Use an audit only with the run that it was "
                "made from."
            )


def _comes_from(replay: Replay, results: list[DecoderResult], spec: DecoderSpec) -> bool:
    """Whether the block gives the results' accuracies and scalers. One replay is enough to tell."""
    block, points = replay.recorded, {str(point): point for point in spec.points}
    kept = [each for each in results if is_kept(block, points[each.point], each.signal)]
    kept = kept or results[:1]
    features = features_of(replay, [(points[each.point], each.signal) for each in kept])

    def has_scaler(result: DecoderResult, own: Means) -> bool:
        centre = own.totals[result.fit_trial_ids].mean(axis=0) / own.ticks
        return tuple(result.feature_ids) == tuple(range(len(centre))) and np.allclose(
            centre, result.fitted.centre, rtol=1e-6, atol=1e-9
        )

    def has_scores(result: DecoderResult) -> bool:
        native = block.columns["native_score"][result.evaluation_trial_ids].mean()
        labels = block.labels(spec.label)
        return result.was_scored_on(labels) and result.native_score in (None, native)

    return all(map(has_scores, results)) and all(map(has_scaler, kept, features))


def read_audit(path: Path, record: Record) -> Audit:
    with checksummed.reading(path, REMAKE):
        head, items = AUDITS.opened(path, record)
        reader = file_format.ResultReader(record, room_for(path.stat().st_size))
        return Audit(head["settings"], tuple(map(reader, items)))


def load_audits(record: Source) -> list[Audit]:
    """A record's audits, in the order in which they were saved."""
    record = as_record(record)
    return [read_audit(path, record) for path in AUDITS.paths(record)]


def latest(record: Record, read: Callable[[Path, Record], T]) -> T | None:
    """What `read` makes of the latest audit that can be read, if there is one."""
    return next(AUDITS.newest_first(record, read), None)


def _whole_ending(record: Record, settings: DecoderSpec) -> str:
    blocks = product(settings.among(record.plan.targets), range(record.plan.evaluation.blocks))
    return ending_of(file_format.stored_settings(settings), list(blocks))


def stored_audit(record: Record, settings: DecoderSpec) -> Audit | None:
    """The audit of all of the record's blocks with these settings, if it has a sound one."""
    record.require_complete()
    audit = next(AUDITS.newest_first(record, read_audit, _whole_ending(record, settings)), None)
    return audit if audit and audit.settings == settings else None
