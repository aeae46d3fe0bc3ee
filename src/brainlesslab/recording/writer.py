"""Writing to a record: one writer at a time, and only blocks that belong there."""

import logging
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from brainlesslab.errors import RecordError, listed
from brainlesslab.protocol.resolve import ResolvedPlan, block_plan
from brainlesslab.recording import replay, sealed
from brainlesslab.recording.manifest import MANIFEST, Manifest, read_manifest, software
from brainlesslab.recording.record import (
    BLOCKS,
    Record,
    block_files,
    block_name,
    read_block,
    record_of,
)

LOCK = "writer.lock"
DAMAGED = "damaged"
WRITES_AT_ONCE = 4  # they wait on the disk, which serves several as quickly as one

log = logging.getLogger("brainlesslab")


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Be the folder's only writer. The system releases the lock when its holder dies."""
    from filelock import FileLock, Timeout  # slow to import, and readers never lock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK, wait_seconds).acquire()
    except Timeout:
        raise RecordError(
            f"another run is writing to {folder}. Wait for it to end, or use another folder."
        ) from None
    with held:
        _clear_partials(folder)
        yield


def _clear_partials(folder: Path) -> None:
    for path in folder.iterdir():
        if sealed.is_partial(path.name):
            path.unlink()


def set_aside(path: Path, folder: Path) -> None:
    """Keep a file that is about to be made again: it may be the only copy of something else."""
    (folder / DAMAGED).mkdir(exist_ok=True)
    kept = path.rename(folder / DAMAGED / f"{path.name}.{uuid.uuid4().hex[:8]}")
    log.warning(
        "%s failed its checks, so it is being made again. It is kept as %s.",
        path.name,
        kept.relative_to(folder),
    )


@contextmanager
def writing(folder: Path, resolved: ResolvedPlan) -> Iterator[Record]:
    """Start, resume or extend the record in `folder`. A refusal changes nothing there."""
    wanted = Manifest.of(resolved)
    _existing(folder, wanted)  # before the lock, which is a file too
    with locked(folder):
        found = _existing(folder, wanted)
        if found is not None:
            _check_repeats(folder, found, resolved)
        manifest = wanted if found is None else _extended(found, wanted)
        if manifest != found:
            manifest.write(folder)
        (folder / BLOCKS).mkdir(exist_ok=True)
        _clear_partials(folder / BLOCKS)
        yield record_of(folder, manifest, resolved.plan)


def _existing(folder: Path, wanted: Manifest) -> Manifest | None:
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise RecordError(f"{folder} is a file, but a record is a folder. Choose another name.")
    names = sorted(path.name for path in folder.iterdir())
    if MANIFEST in names:
        found, _ = read_manifest(folder)
        if difference := found.difference(wanted):
            raise RecordError(
                f"{folder / MANIFEST} describes another run: {difference}. Only the number of blocks "
                "may change, so record this run in a new folder."
            )
        return found
    if others := [name for name in names if name != LOCK and not sealed.is_partial(name)]:
        raise RecordError(
            f"{folder} holds {listed(others, 4)} and no {MANIFEST}, so it is not a record. Record "
            "in a new or empty folder."
        )
    return None


def _check_repeats(folder: Path, found: Manifest, resolved: ResolvedPlan) -> None:
    """Refuse to pass off old blocks as the work of code that has changed since."""
    present = block_files(folder)
    for position, (target_id, target) in enumerate(resolved.plan.targets.items()):
        if replay.is_built_in(target) and found.software == (software(),):
            continue
        block = None
        for block_id in range(found.blocks):
            if block_name(position, block_id) in present:
                with suppress(RecordError):
                    block = read_block(folder, found, position, block_id)
                    break
        if block and not replay.repeats(block_plan(resolved.plan, target_id, block_id), block):
            raise RecordError(
                f'block {block_id} of "{target_id}" in {folder} comes out differently now. Either '
                "the code of its node or task, or a library, has changed, or it does not repeat "
                "(see check_node and check_task). Record in a new folder, or resume with the "
                "code that made the record."
            )


def _extended(found: Manifest, wanted: Manifest) -> Manifest:
    return attrs.evolve(found, plan=wanted.plan) if wanted.blocks > found.blocks else found


def blocks_to_make(record: Record) -> list[int]:
    """The indices of the blocks that are missing or damaged. Every file is read to tell."""
    per_target = record.plan.evaluation.blocks
    present = {path.name for path in (record.folder / BLOCKS).iterdir()}
    needed = []
    for index in range(len(record.blocks)):
        name = block_name(*divmod(index, per_target))
        if name in present:
            try:
                record.blocks[index]
                continue
            except RecordError:
                set_aside(record.folder / BLOCKS / name, record.folder)
        needed.append(index)
    return needed


def signed(record: Record) -> Record:
    """`record` with this software in its manifest, before it adds any block."""
    if software() in record.manifest.software:
        return record
    manifest = attrs.evolve(record.manifest, software=(*record.manifest.software, software()))
    manifest.write(record.folder)
    return attrs.evolve(record, manifest=manifest)


def store(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Write each named block file as it comes, without making the simulation wait for the disk."""
    writes: deque[Future[None]] = deque()
    with ThreadPoolExecutor(WRITES_AT_ONCE) as pool:  # which finishes its writes, come what may
        writes.append(pool.submit(sealed.sync_names, folder))
        for name, data in files:
            writes.append(pool.submit(sealed.write, folder / BLOCKS / name, [data]))
            while writes and (len(writes) > WRITES_AT_ONCE or writes[0].done()):
                writes.popleft().result()
        for write in writes:
            write.result()
    sealed.sync_names(folder / BLOCKS)
