"""Loading ready-made RDMs from a user's file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainlesslab._core.types import Array
from brainlesslab.analysis.data.files import load_dataset, read_arrays
from brainlesslab.analysis.data.names import only
from brainlesslab.analysis.similarity.matrices import RDM, condensed, square
from brainlesslab.errors import DataError, listed


def load_rdms(
    path: str | os.PathLike[str], array: str | None = None, **table_options: Any
) -> dict[str, ArrayLike]:
    """The RDMs in a file, by name.

    A .csv or .tsv file holds one: a column "condition", and a column for each condition. It takes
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


def _from_table(path: Path, options: dict[str, Any]) -> RDM:
    table = load_dataset(path, label="condition", features="*", kind="classes", **options)
    rows, columns = table.labels.astype(str).tolist(), table.feature_ids.tolist()
    exact = {name: place for place, name in enumerate(columns)}
    any_case = {name.casefold(): place for name, place in exact.items()}
    places = [exact.get(name, any_case.get(name.casefold(), -1)) for name in rows]
    if sorted(places) != list(range(len(columns))):
        odd = listed(map(repr, sorted(set(rows) ^ set(columns)))) or "a repeated row"
        raise DataError(
            f"the rows and columns of {path.name} must name the same conditions, once each and "
            f"spelt alike, but they differ in {odd}."
        )
    return RDM(condensed(path.name, table.features[:, places]), rows)
