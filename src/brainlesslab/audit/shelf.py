"""A record's folder of audits or of time courses: numbered files, each with a checksum."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import attrs

from brainlesslab import checks
from brainlesslab._core import checksummed
from brainlesslab._core.files import atomically, sync_names
from brainlesslab.audit.file_format import read_settings
from brainlesslab.errors import RecordError
from brainlesslab.protocol.frozen import digest
from brainlesslab.recording.locking import locked
from brainlesslab.recording.manifest import FORMAT_VERSION, software
from brainlesslab.recording.record import Record, check_owner
from brainlesslab.recording.writer import set_aside

NAME = re.compile(r"(\d+)-[0-9a-f]{16}\.msgpack")
REMAKE = "Delete it and decode again."
WAIT_SECONDS = 600  # for another process that is storing a file

T = TypeVar("T")


def ending_of(*identity: Any) -> str:
    """Files whose names end alike hold the same numbers."""
    return f"-{digest([*identity, software()['brainlesslab']])[:16]}.msgpack"


@attrs.frozen
class Shelf:
    """The files of one kind. Each is a head, which holds decoder settings, and then its items."""

    kind: str
    noun: str  # to begin a sentence with
    version: int  # of the layout that is written; every earlier one is read

    def paths(self, record: Record) -> list[Path]:
        """In the order of saving."""
        matches = {path: NAME.fullmatch(path.name) for path in self._folder(record).glob("*")}
        return [path for _, path in sorted((int(m[1]), path) for path, m in matches.items() if m)]

    def store(
        self,
        record: Record,
        ending: str,
        about: Mapping[str, Any],
        items: Iterable[Any],
        count: int,
    ) -> Path:
        """Write `count` items as the latest file, in place of any whose name has the same ending."""
        head = {
            "format_version": FORMAT_VERSION,
            "record_id": record.manifest.record_id,
            f"{self.kind}_version": self.version,
            **about,
            "software": software(),
        }
        folder = self._folder(record)
        with locked(folder, WAIT_SECONDS):
            earlier = self.paths(record)
            number = 1 + int(earlier[-1].name.split("-")[0]) if earlier else 1
            path = folder / f"{number:04}{ending}"
            with atomically(path) as file:
                file.writelines(checksummed.pieces(chain([head], items), 1 + count))
            sync_names(folder)
            for other in earlier:
                if not other.name.endswith(ending):
                    continue
                if self.is_sound(other, record):
                    other.unlink()
                else:
                    set_aside(other, record.folder)
        return path

    def opened(self, path: Path, record: Record) -> tuple[dict[str, Any], Iterator[Any]]:
        """A file's head and its items, to be used within `checksummed.reading`."""
        items = checksummed.items(path)
        head, key = next(items), f"{self.kind}_version"
        check_owner(path, head, record.manifest, REMAKE)
        if (found := checks.whole(key, head.get(key, 1), 1)) > self.version:
            raise RecordError(
                f"{path} has {key.replace('_', ' ')} {found}, but this brainlesslab reads versions "
                f"up to {self.version}. Upgrade brainlesslab."
            )
        return head | {"settings": read_settings(head["settings"])}, items

    def head(self, path: Path, record: Record) -> dict[str, Any]:
        """What a file says of itself, such as its settings and its number of blocks."""
        with checksummed.reading(path, REMAKE):
            head, _ = self.opened(path, record)
            checks.whole("blocks", head["blocks"], 0)
            return head

    def is_sound(self, path: Path, record: Record) -> bool:
        try:
            self.head(path, record)
        except RecordError:
            return False
        return True

    def newest_first(
        self, record: Record, read: Callable[[Path, Record], T], *endings: str
    ) -> Iterator[T]:
        """What `read` makes of each sound file, or of those with one of the `endings`."""
        for path in reversed(self.paths(record)):
            try:
                if path.name.endswith(endings or ""):
                    yield read(path, record)
            except RecordError as error:
                logging.getLogger("brainlesslab").warning("%s is passed over: %s", self.noun, error)

    def _folder(self, record: Record) -> Path:
        return record.folder / f"{self.kind}s"
