"""Audits as files beside a record's blocks."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby, product
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from brainlesslab import checks
from brainlesslab._core import checksummed
from brainlesslab._core.files import atomically, sync_names
from brainlesslab._core.packing import room_for
from brainlesslab.audit import file_format
from brainlesslab.audit.audit import Audit
from brainlesslab.audit.results import DecoderResult
from brainlesslab.errors import DataError, RecordError
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.protocol.frozen import digest
from brainlesslab.recording.locking import locked
from brainlesslab.recording.manifest import FORMAT_VERSION, software
from brainlesslab.recording.record import Record, as_record, check_owner
from brainlesslab.recording.replay import Replay, features_of, is_kept
from brainlesslab.recording.result import Result
from brainlesslab.recording.writer import set_aside
from brainlesslab.simulate.block_recording import Means

AUDITS = "audits"
NAME = re.compile(r"(\d+)-[0-9a-f]{16}\.msgpack")
REMAKE = "Delete it and decode again."
WAIT_SECONDS = 600  # for another process that is storing an audit

T = TypeVar("T")
Source = Result | str | PathLike[str]


def audit_paths(record: Record) -> list[Path]:
    """In the order of saving."""
    matches = {path: NAME.fullmatch(path.name) for path in (record.folder / AUDITS).glob("*")}
    return [path for _, path in sorted((int(m[1]), path) for path, m in matches.items() if m)]


def _ending(settings: DecoderSpec, blocks: list[tuple[str, int]]) -> str:
    """Audits whose names end alike hold the same numbers."""
    identity = [file_format.stored_settings(settings), blocks, software()["brainlesslab"]]
    return f"-{digest(identity)[:16]}.msgpack"


def save_audit(audit: Audit, record: Source) -> Path:
    """Store `audit` in the record that it was made from, as its latest, and return the file.

    It replaces only an audit of the same blocks with the same settings.
    """
    checks.instance("audit", audit, Audit)
    record = as_record(record)
    check_made_from(audit, record)
    return _store(audit, record)


def _store(audit: Audit, record: Record) -> Path:
    blocks = list(dict.fromkeys((result.target_id, result.block_id) for result in audit))
    ending, folder = _ending(audit.settings, blocks), record.folder / AUDITS
    head = {
        "format_version": FORMAT_VERSION,
        "record_id": record.manifest.record_id,
        "audit_version": file_format.AUDIT_VERSION,
        "settings": file_format.stored_settings(audit.settings),
        "blocks": len(blocks),
        "software": software(),
    }
    with locked(folder, WAIT_SECONDS):
        earlier = audit_paths(record)
        number = 1 + int(earlier[-1].name.split("-")[0]) if earlier else 1
        path = folder / f"{number:04}{ending}"
        items = chain([head], map(file_format.stored_result, audit))
        with atomically(path) as file:
            file.writelines(checksummed.pieces(items, 1 + len(audit)))
        sync_names(folder)
        for other in earlier:
            if not other.name.endswith(ending):
                continue
            if _is_sound(other, record):
                other.unlink()
            else:
                set_aside(other, record.folder)
    return path


def _is_sound(path: Path, record: Record) -> bool:
    try:
        audit_head(path, record)
    except RecordError:
        return False
    return True


def keep_audit(audit: Audit, record: Record) -> None:
    """Store what was just decoded from all of the record's blocks, unless it is the latest."""
    ending, last = _whole_ending(record, audit.settings), audit_paths(record)[-1:]
    if not any(path.name.endswith(ending) and _is_sound(path, record) for path in last):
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
    kept = [each for each in results if is_kept(block, points[each.point], each.signal)] or results[
        :1
    ]
    features = features_of(replay, [(points[each.point], each.signal) for each in kept])

    def has_scaler(result: DecoderResult, own: Means) -> bool:
        centre = own.totals[result.fit_trial_ids].mean(axis=0) / own.ticks
        return tuple(result.feature_ids) == tuple(range(len(centre))) and np.allclose(
            centre, result.fitted.centre, rtol=1e-6, atol=1e-9
        )

    def has_scores(result: DecoderResult) -> bool:
        tested = result.evaluation_trial_ids
        accuracy = np.mean(result.fitted.predictions == block.labels(spec.label)[tested])
        native = block.columns["native_score"][tested].mean()
        return accuracy == result.accuracy and result.native_accuracy in (None, native)

    return all(map(has_scores, results)) and all(map(has_scaler, kept, features))


def _opened(path: Path, record: Record) -> tuple[dict[str, Any], Iterator[Any]]:
    items = checksummed.items(path)
    head = next(items)
    check_owner(path, head, record.manifest, REMAKE)
    file_format.check_version(path, head)
    return head | {"settings": file_format.read_settings(head["settings"])}, items


def audit_head(path: Path, record: Record) -> dict[str, Any]:
    """An audit's settings, its number of blocks and the software that made it."""
    with checksummed.reading(path, REMAKE):
        head, _ = _opened(path, record)
        return {key: head[key] for key in ("settings", "blocks", "software")}


def read_audit(path: Path, record: Record) -> Audit:
    with checksummed.reading(path, REMAKE):
        head, items = _opened(path, record)
        reader = file_format.ResultReader(record, room_for(path.stat().st_size))
        return Audit(head["settings"], tuple(map(reader, items)))


def load_audits(record: Source) -> list[Audit]:
    """A record's audits, in the order in which they were saved."""
    record = as_record(record)
    return [read_audit(path, record) for path in audit_paths(record)]


def latest(record: Record, read: Callable[[Path, Record], T]) -> T | None:
    """What `read` makes of the latest audit that can be read, if there is one."""
    for path in reversed(audit_paths(record)):
        try:
            return read(path, record)
        except RecordError as error:
            _pass_over(error)
    return None


def _pass_over(error: RecordError) -> None:
    logging.getLogger("brainlesslab").warning("An audit is passed over: %s", error)


def _whole_ending(record: Record, settings: DecoderSpec) -> str:
    targets = settings.among(record.plan.targets)
    return _ending(settings, list(product(targets, range(record.plan.evaluation.blocks))))


def stored_audit(record: Record, settings: DecoderSpec) -> Audit | None:
    """The audit of all of the record's blocks with these settings, if it has a sound one."""
    record.require_complete()
    ending = _whole_ending(record, settings)
    for path in audit_paths(record):
        if path.name.endswith(ending):
            try:
                audit = read_audit(path, record)
            except RecordError as error:
                _pass_over(error)
            else:
                return audit if audit.settings == settings else None
    return None
