"""Writing to a record: one writer at a time, and only blocks that belong there."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from brainlesslab._core import checksummed
from brainlesslab._core.files import atomically, clear_partials, sync_names
from brainlesslab.errors import RecordError, listed
from brainlesslab.protocol.cost import QUEUED_FILE_BYTES, QUEUED_FILES
from brainlesslab.recording import replay
from brainlesslab.recording.locking import LEASE, LOCK, locked
from brainlesslab.recording.manifest import MANIFEST, Manifest, read_manifest, software
from brainlesslab.recording.record import (
    BLOCKS,
    Record,
    block_files,
    block_name,
    read_block,
    record_of,
)
from brainlesslab.simulate.block_plan import block_plan
from brainlesslab.simulate.resolve import ResolvedPlan

DAMAGED = "damaged"
# What systems leave in a folder that is empty to its owner, besides hidden files.
LITTER = (
    "lost+found",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "@eadir",
    "icon\r",
)

log = logging.getLogger("brainlesslab")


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
    _existing(folder, resolved)  # before the lock, which is a file too
    with locked(folder):
        found = _existing(folder, resolved)
        if found is not None:
            _check_repeats(folder, found, resolved)
        manifest = wanted if found is None else found.extended(wanted.blocks)
        if manifest != found:
            manifest.write(folder)
        (folder / BLOCKS).mkdir(exist_ok=True)
        clear_partials(folder / BLOCKS)
        yield record_of(folder, manifest, resolved.plan)


def _existing(folder: Path, wanted: ResolvedPlan) -> Manifest | None:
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
    ignored = (LOCK, LEASE, *LITTER)
    if others := [name for name in names if name[0] != "." and name.lower() not in ignored]:
        raise RecordError(
            f"{folder} holds {listed(others, 4)} and no {MANIFEST}, so it is not a record. Record "
            "in a new or empty folder."
        )
    return None


def _check_repeats(folder: Path, found: Manifest, resolved: ResolvedPlan) -> None:
    """Refuse to pass off old blocks as the work of code that has changed since."""
    present = block_files(folder)
    is_this_code = (
        found.software == (software(),) and found.record_id == Manifest.of(resolved).record_id
    )
    for position, (target_id, target) in enumerate(resolved.plan.targets.items()):
        if replay.is_built_in(target) and is_this_code:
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


@contextmanager
def storing(folder: Path) -> Iterator[Callable[[str, Iterable[checksummed.Piece]], None]]:
    """A function that writes a named block file, from any thread.

    A small file is queued, so that the simulation need not wait for the disk. A large one is written
    at once, straight from the block's arrays.
    """
    queue: deque[Future[None]] = deque()
    lock = threading.Lock()

    def write(name: str, pieces: Iterable[checksummed.Piece]) -> None:
        with atomically(folder / BLOCKS / name) as file:
            file.writelines(pieces)

    def store(name: str, pieces: Iterable[checksummed.Piece]) -> None:
        pieces = list(pieces)
        if sum(map(len, pieces)) > QUEUED_FILE_BYTES:
            write(name, pieces)
            return
        with lock:
            queue.append(pool.submit(write, name, [b"".join(pieces)]))
            while queue and (len(queue) >= QUEUED_FILES or queue[0].done()):
                queue.popleft().result()

    with ThreadPoolExecutor(QUEUED_FILES) as pool:  # which finishes its writes, come what may
        queue.append(pool.submit(sync_names, folder))
        yield store
        for waiting in queue:
            waiting.result()
    sync_names(folder / BLOCKS)
