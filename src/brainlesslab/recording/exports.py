"""A result as one file for other tools, written a block at a time."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from brainlesslab import checks
from brainlesslab._core.files import Output, path_named
from brainlesslab._core.packing import SLAB_VALUES, Packed, as_stored, slabs
from brainlesslab._core.types import Array
from brainlesslab.errors import SpecError
from brainlesslab.protocol.stored import plain
from brainlesslab.recording.csv_export import write_csv
from brainlesslab.recording.record import open_record
from brainlesslab.recording.result import Result
from brainlesslab.simulate.block_recording import BlockRecording
from brainlesslab.simulate.resolve import ResolvedTarget

SPOOL_BYTES = 2**19  # per array; the rest waits on the disk


def export(
    source: Result | str | PathLike[str],
    path: str | PathLike[str],
    *,
    rows: str | None = None,
    target_id: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a result or a record as .npz, or as a .csv whose `rows` are events, trials or ticks."""
    result = source if isinstance(source, Result) else open_record(source)
    output = Output(path_named("path", path), overwrite)
    kind = checks.choice("export format", output.path.suffix.lower(), (".npz", ".csv"))
    if kind == ".npz" and rows is not None:
        raise SpecError("rows applies to a .csv file; a .npz file holds everything. Leave it out.")
    targets = result.targets if target_id is None else (result.target(target_id),)
    result.require_complete()
    with output.open() as file:
        if kind == ".csv":
            write_csv(file, result, targets, rows)
        else:
            _write_npz(file, result, targets, Path(file.name).parent)
    return output.path


def _write_npz(
    file: BinaryIO, result: Result, targets: Sequence[ResolvedTarget], scratch: Path
) -> None:
    about = {
        "target_ids": [target.id for target in targets],
        "plan": json.dumps(plain(result.plan)),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in about.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, value, allow_pickle=False)
        for index, target in enumerate(targets):
            with ExitStack() as spools:
                stacks: dict[str, _Stack] = {}
                for block in result.blocks_of(target.id):
                    for name, array, divisor in _arrays(block):
                        if name not in stacks:
                            spool = SpooledTemporaryFile(SPOOL_BYTES, dir=str(scratch))  # noqa: SIM115
                            stacks[name] = _Stack(spools.enter_context(spool), array.shape, divisor)
                        stacks[name].add(array)
                for name, stack in stacks.items():
                    with archive.open(f"t{index}_{name}.npy", "w", force_zip64=True) as member:
                        stack.write(member)


def _arrays(block: BlockRecording) -> Iterator[tuple[str, Array | Packed, int | None]]:
    """Each array's name, and the ticks to divide it by where it is a sum."""
    groups = {
        "": block.columns,
        "variable_": block.variables,
        "ceiling_": block.ceilings,
        "trace_": block.traces,
    }
    for prefix, group in groups.items():
        yield from ((prefix + name, array, None) for name, array in as_stored(group).items())
    for point, totals in as_stored(block.totals).items():
        yield f"features_{point}", totals, block.averaged_ticks(point)


class _Stack:
    """One array of every block. A zip file takes its members in turn, so each has to wait."""

    def __init__(self, spool: IO[bytes], shape: tuple[int, ...], divisor: int | None) -> None:
        self.spool, self.shape, self.divisor = spool, shape, divisor
        self.types: list[np.dtype[np.generic]] = []

    def add(self, array: Array | Packed) -> None:
        for slab in slabs(array):  # `writelines` would hold them all before it went to the disk
            self.spool.write(slab.tobytes())
        self.types.append(np.dtype(array.dtype))

    def write(self, member: IO[bytes]) -> None:
        dtype = np.dtype(float) if self.divisor else np.result_type(*set(self.types))
        shape = (len(self.types), *self.shape)
        npy.write_array_header_1_0(
            member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        self.spool.seek(0)
        size = int(np.prod(self.shape))
        for own in self.types:
            for left in range(size, 0, -SLAB_VALUES):
                slab = np.frombuffer(self.spool.read(min(left, SLAB_VALUES) * own.itemsize), own)
                slab = slab / self.divisor if self.divisor else slab
                member.write(slab.astype(dtype, copy=False).view(np.uint8).data)
