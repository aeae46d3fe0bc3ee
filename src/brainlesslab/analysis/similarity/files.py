"""Loading ready-made RDMs from a user's file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.analysis.data.files import read_arrays, require_size
from brainlesslab.analysis.data.names import only
from brainlesslab.analysis.similarity.matrices import RDM, condensed, square
from brainlesslab.errors import DataError, listed


def load_rdms(
    path: str | os.PathLike[str], array: str | None = None, **table_options: Any
) -> dict[str, ArrayLike]:
    """The RDMs in a file, by name.

    A .csv, .tsv or .txt file holds one square matrix. The conditions may be named by a header, by the
    first column (or one called "condition"), by both or not at all. It takes
    `decimal`, `skip_rows` and `encoding`, as `load_dataset` does.

    In an .npz, `array` names one RDM or a stack of them, square or condensed; by default every
    array of numbers is read. A text array "conditions" names their rows, and one such as
    "model_names" names the members of the stack "models".
    """
    path = Path(path)
    if not path.is_file():
        raise DataError(f"there is no file {str(path)!r}. Check the path.")
    if path.suffix.lower() != ".npz":
        return {path.stem: _from_table(path, table_options)}
    arrays = read_arrays(path)
    conditions = arrays.pop("conditions", None)
    keys = [key for key, values in arrays.items() if values.dtype.kind in "biuf"]
    if not keys:
        raise DataError(f"{path.name} has no array of numbers, so it holds no RDM.")
    rdms: dict[str, ArrayLike] = {}
    for key in keys if array is None else [only("array", array, keys)]:
        for name, values in _members(key, arrays).items():
            matrix = square(condensed(f"{name} in {path.name}", values))
            if name in rdms:
                raise DataError(f"{path.name} has two RDMs named {name!r}. Rename one.")
            rdms[name] = matrix if conditions is None else RDM(matrix, conditions.ravel())
    return rdms


def _members(key: str, arrays: dict[str, Array]) -> dict[str, Array]:
    values = arrays[key]
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    stacked = values.ndim - (2 if is_square else 1)
    if stacked > 1:
        raise DataError(
            f"{key} has shape {values.shape}, but a stack of RDMs must be (RDMs, n, n) or (RDMs, "
            "pairs). Average each subject's sessions first."
        )
    if stacked < 1:
        return {key: values}
    names = arrays.get(f"{key.removesuffix('s')}_names", [f"{key} {i}" for i in range(len(values))])
    if np.shape(names) != (len(values),) or len(set(names)) < len(values):
        raise DataError(f"the names of {key} must be {len(values)} different ones, one per RDM.")
    return dict(zip(map(str, names), values, strict=True))


def _from_table(path: Path, options: dict[str, Any]) -> ArrayLike:
    from brainlesslab.analysis.data.text_tables import TextTable

    checks.choice("file type", path.suffix.lower(), (".npz", ".csv", ".tsv", ".txt"))
    require_size(path, path.stat().st_size)
    table = TextTable(path, **options)
    cells = table.read(with_header=True)
    cells = cells.loc[:, (cells != "").any()].rename(columns=lambda place: place + 1)
    top = cells.iloc[0].str.normalize("NFC")
    # The rows' names are under "condition", or else under nothing, or else first.
    key = (2 * (top.str.casefold() == "condition") + (top == "")).idxmax()
    # A bare matrix is square and starts with a number. Names add a row, a column or both.
    height, width = cells.shape
    named_both = height == width and np.isnan(table.numbers([top[key]])[0])
    named_rows = named_both or (width == height + 1 and np.isnan(table.numbers(cells[key])).any())
    named_columns = named_both or height == width + 1
    if (height != width and not (named_rows or named_columns)) or (top == "").sum() > 1:
        raise DataError(
            f"{path.name} has {height:,} rows and {width:,} columns, but an RDM must be square, "
            "with a full first row. " + table.title_fix
        )
    body = cells.iloc[1:] if named_columns else cells
    numbers = body.drop(columns=key) if named_rows else body
    matrix = table.matrix(numbers, f"Give every distance, in both triangles. {table.title_fix}")
    rows = body[key].str.normalize("NFC").tolist() if named_rows else None
    columns = top[numbers.columns].tolist() if named_columns else None
    if rows and columns:
        # Numbers that name conditions are whole or in order; distances are neither.
        values = table.numbers(columns)
        distances = np.isfinite(values).all() and (values % 1).any() and (np.diff(values) < 0).any()
        if distances and top[key].casefold() != "condition":
            fix = 'Write 0 there if the line holds distances, or "condition" if it holds names.'
            raise table.bad_cell(cells[key], table.header_line, fix)
        matrix = matrix[:, _column_order(path, rows, columns)]
    pairs, names = condensed(path.name, matrix), rows or columns
    # pandas numbers the rows and columns of a matrix that has no names.
    counted = names == [str(i) for i in range(len(matrix))] and top[key] in ("", "0")
    return square(pairs) if names is None or counted else RDM(pairs, names)


def _column_order(path: Path, rows: list[str], columns: list[str]) -> list[int]:
    exact = {name: place for place, name in enumerate(columns)}
    any_case = {name.casefold(): place for name, place in exact.items()}
    places = [exact.get(name, any_case.get(name.casefold(), -1)) for name in rows]
    if sorted(places) != list(range(len(columns))):
        odd = listed(map(repr, sorted(set(rows) ^ set(columns)))) or "a repeated row"
        raise DataError(
            f"the rows and columns of {path.name} must name the same conditions, once each and "
            f"spelt alike, but they differ in {odd}."
        )
    return places
