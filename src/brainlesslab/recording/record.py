"""A record: a folder with a manifest and a file for each block, read on demand."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from brainlesslab import checks
from brainlesslab._core import checksummed
from brainlesslab._core.files import path_named
from brainlesslab._core.on_demand import OnDemand
from brainlesslab._core.packing import Packed, Unpacking, pack, room_for
from brainlesslab._core.types import Array
from brainlesslab.display.table import Table
from brainlesslab.errors import RecordError, listed
from brainlesslab.protocol.plan import Plan
from brainlesslab.recording.manifest import FORMAT_VERSION, Manifest, check_format, read_manifest
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_recording import BlockRecording

BLOCKS = "blocks"
GROUPS = ("columns", "variables", "ceilings", "totals", "traces")
RESUME = "Run the plan on this record again to restore it."


def folder_named(name: str, value: Any) -> Path:
    return path_named(name, value, "a folder").absolute()


def block_name(position: int, block_id: int) -> str:
    """By the target's position, since its ID is any text."""
    return f"t{position:04}-b{block_id:06}.msgpack"


def block_files(folder: Path) -> set[str]:
    """The names that lead to a file, as a link to data that was never fetched does not."""
    return {path.name for path in (folder / BLOCKS).glob("*.msgpack") if path.is_file()}


def block_file(block: BlockRecording, record_id: str) -> Iterator[checksummed.Piece]:
    """A block's file. It holds no time and no host, so that every run gives the same bytes."""
    head = {
        "format_version": FORMAT_VERSION,
        "record_id": record_id,
        "target_id": block.target_id,
        "block_id": block.block_id,
    }
    groups = {
        group: {name: pack(array) for name, array in getattr(block, group).items()}
        for group in GROUPS
    }
    return checksummed.pieces(
        [head, groups], 2, in_pieces=block.nbytes > checksummed.SMALL_FILE_BYTES
    )


def check_owner(path: Path, head: Mapping[str, Any], manifest: Manifest, advice: str) -> None:
    check_format(path, head["format_version"])
    if head["record_id"] != manifest.record_id:
        raise RecordError(f"{path} belongs to another record. {advice}")


@attrs.frozen(eq=False)
class StoredBlock(BlockRecording):
    totals: Mapping[str, Array] = attrs.field(repr=False)  # type: ignore[assignment]
    traces: Mapping[str, Array] = attrs.field(repr=False)  # type: ignore[assignment]


def read_block(folder: Path, manifest: Manifest, position: int, block_id: int) -> BlockRecording:
    path, target = folder / BLOCKS / block_name(position, block_id), manifest.targets[position]
    with checksummed.reading(path, RESUME):
        items = checksummed.items(path, lazily=True)
        head = next(items)
        check_owner(path, head, manifest, RESUME)
        if (head["target_id"], head["block_id"]) != (target.id, block_id):
            raise ValueError(f'it holds block {head["block_id"]} of "{head["target_id"]}"')
        [stored] = items
        groups = [{name: Packed(**a) for name, a in stored[group].items()} for group in GROUPS]
        arrays = [array for group in groups for array in group.values()]
        if sum(array.nbytes for array in arrays) > room_for(path.stat().st_size):
            raise ValueError("it claims more data than a file of its size can hold")
        has_totals = manifest.recording != "summary" and target.points
        if {array.shape for array in groups[0].values()} != {(manifest.trials,)} or (
            has_totals
            and {a.shape for a in groups[3].values()} != {(manifest.trials, target.count)}
        ):
            raise ValueError("its arrays do not have the plan's trials and units")
        columns, variables, ceilings, totals, traces = map(Unpacking, groups)
        return StoredBlock(target.id, block_id, columns, variables, ceilings, totals, traces)


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class Record(Result):
    """A result whose blocks are files. Each is checked whenever it is read."""

    folder: Path
    manifest: Manifest

    def first_blocks(self, blocks: int) -> "Record":
        """With only so many of each target."""
        first = checks.whole("blocks", blocks, 1, self.manifest.blocks)
        plan = attrs.evolve(self.plan, evaluation=attrs.evolve(self.plan.evaluation, blocks=first))
        record = record_of(self.folder, self.manifest, plan)
        return attrs.evolve(record, memory_budget_bytes=self.memory_budget_bytes)

    def missing(self) -> dict[str, list[int]]:
        """The IDs of the blocks that have no file, for each target that lacks any."""
        present = block_files(self.folder)
        ids = range(self.plan.evaluation.blocks)
        absent = {
            target.id: [each for each in ids if block_name(position, each) not in present]
            for position, target in enumerate(self.targets)
        }
        return {target_id: own for target_id, own in absent.items() if own}

    def require_complete(self) -> None:
        if lack := self.lack():
            raise RecordError(lack)

    def lack(self) -> str:
        """What is missing, in words; empty for a complete record."""
        missing = self.missing()
        if not missing:
            return ""
        places = [f'{listed(spans(ids))} of "{target_id}"' for target_id, ids in missing.items()]
        target_id, ids = next(iter(missing.items()))
        first = self.folder / BLOCKS / block_name(self._positions[target_id], ids[0])
        whole = min(own[0] for own in missing.values())
        fewer = f", or read only the first {whole} of each target (--blocks {whole})" * (whole > 0)
        return (
            f"the record lacks {sum(map(len, missing.values())):,} of its {len(self.blocks):,} "
            f"blocks: {listed(places, separator='; ')}. The first missing file is {first}. Run the "
            f"plan on this record again to add them{fewer}."
        )

    def _incomplete(self) -> Table | None:
        lack = self.lack()
        return Table("incomplete", {}, notes=[f"Incomplete: {lack}"]) if lack else None

    def __repr__(self) -> str:
        return repr(table) if (table := self._incomplete()) else super().__repr__()

    def _repr_html_(self) -> str:
        return table._repr_html_() if (table := self._incomplete()) else super()._repr_html_()


def spans(ids: list[int]) -> Iterator[str]:
    """Rising IDs as "0", "3-7"."""
    for _, pairs in groupby(enumerate(ids), lambda pair: pair[1] - pair[0]):
        run = [each for _, each in pairs]
        yield str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}"


def _block_at(folder: Path, manifest: Manifest, per_target: int, index: int) -> BlockRecording:
    return read_block(folder, manifest, *divmod(index, per_target))


def record_of(folder: Path, manifest: Manifest, plan: Plan) -> Record:
    """The blocks of `plan`, which may be fewer than the folder holds."""
    per_target = plan.evaluation.blocks
    blocks = OnDemand(
        len(manifest.targets) * per_target, partial(_block_at, folder, manifest, per_target)
    )
    return Record(
        plan, manifest.targets, manifest.recording, blocks, folder=folder, manifest=manifest
    )


def as_record(record: Result | str | PathLike[str]) -> Record:
    if not isinstance(record, Result):
        return open_record(record)
    if not isinstance(record, Record):
        raise RecordError("this result is only in memory. Give execute a folder: record=DIR.")
    return record


def open_record(
    path: str | PathLike[str], *, blocks: int | None = None, memory_budget_bytes: int | None = None
) -> Record:
    """The `Result` that was recorded in a folder. Only the manifest is read now.

    With `blocks`, it has only the first so many of each target, which suits an unfinished run.
    `memory_budget_bytes` bounds the replays that give what was not recorded; 512 MiB by default.
    """
    folder = folder_named("path", path)
    record = record_of(folder, *read_manifest(folder))
    if blocks is not None:
        record = record.first_blocks(blocks)
    if memory_budget_bytes is None:
        return record
    budget = checks.whole("memory_budget_bytes", memory_budget_bytes, 1)
    return attrs.evolve(record, memory_budget_bytes=budget)
