"""One writer to a folder at a time, on any file system.

A system lock answers at once and dies with its holder, but cluster file systems may lack it, or keep
it to one machine. So a writer also holds a lease: a file that it touches every second.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from brainlesslab._core.files import UNSUPPORTED, clear_partials
from brainlesslab.errors import RecordError

LOCK, LEASE = "writer.lock", "writer.lease"
LEASE_SECONDS = 10.0  # a lease that is left untouched for so long has no holder


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Be the folder's only writer, or raise RecordError after `wait_seconds`."""
    from filelock import FileLock, SoftFileLease, Timeout  # slow to import, and readers never lock

    folder.mkdir(parents=True, exist_ok=True)
    busy = RecordError(
        f"another run is writing to {folder}. Wait for it to end, or use another folder."
    )
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / LOCK, wait_seconds, fallback_to_soft=False))
        except Timeout:
            raise busy from None
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        lease = SoftFileLease(
            folder / LEASE,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=LEASE_SECONDS / 10,
            timeout=wait_seconds + 1.2 * LEASE_SECONDS,
        )
        try:
            held.enter_context(lease)
        except Timeout:
            if lease.owner is not None:
                raise busy from None
            lease.force_break()  # a power cut left it empty, and such a lease never expires
            held.enter_context(lease)
        clear_partials(folder)
        yield
