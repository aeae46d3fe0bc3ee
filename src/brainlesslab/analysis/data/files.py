"""Loading a dataset from a user's .npz, .csv or .tsv file."""

import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brainlesslab import checks
from brainlesslab._core.types import Array
from brainlesslab.analysis.data.arguments import EPISODE_RULES
from brainlesslab.analysis.data.dataset import Dataset
from brainlesslab.analysis.data.names import matching, only
from brainlesslab.errors import BudgetError, DataError, SpecError, listed, unknown_name

MAX_BYTES = 16 * 2**30  # of a table on disk, or of an archive's arrays once unpacked
FEATURE_KEYS = ("feature_ids", "coordinates", "adjacency", "unit_types")


def load_dataset(
    path: str | os.PathLike[str],
    *,
    label: str | Sequence[str],
    group: str | None = None,
    features: str | Sequence[str] | None = None,
    episodes: str | None = None,
    kind: str | None = None,
    classes: Sequence[object] | None = None,
    variables: str | Sequence[str] = (),
    coordinates: str | None = None,
    bins: slice | None = None,
    drop_missing: str | None = None,
    decimal: str = ".",
    skip_rows: int = 0,
    encoding: str = "utf-8",
) -> Dataset:
    """Read a table with a row per sample, or an .npz of named arrays.

    Args:
        label: the column or array to decode; several for a continuous outcome with several parts.
            It is also kept as a variable, under its own name.
        group: the one that names runs, sessions or subjects.
        features: column names or patterns such as "unit_*", needed unless the columns with no other
            role are one numbered family; or the array's name,
            by default "features", "X" or the only matrix with a row per label.
        episodes: the one that names episodes, or "stretches" or "independent"; see `Dataset`.
        kind: "classes", "continuous" or "circular" (radians).
        classes: keep only the rows with these labels.
        variables: columns that are neither label nor features, to keep in `Dataset.variables`.
        coordinates: the array of feature coordinates in an .npz.
        bins: for a (rows, features, bins) array in an .npz, the bins to sum.
        drop_missing: leave out the "rows" or the "features" with missing cells, and say how many.
        decimal, skip_rows, encoding: a table's decimal mark, lines above its header, and encoding.
    """
    path = Path(path)
    labels = _names("label", label)
    chosen = None if features is None else _names("features", features)
    named = {"groups": group, "episodes": None if episodes in EPISODE_RULES else episodes}
    roles = {role: name for role, name in named.items() if name is not None}
    checks.choice("file type", path.suffix.lower(), (".npz", ".csv", ".tsv", ".txt"))
    if not path.is_file():
        raise DataError(f"there is no file {str(path)!r}. Check the path.")
    if path.suffix.lower() == ".npz":
        roles |= {"coordinates": coordinates} if coordinates else {}
        parts = _from_arrays(read_arrays(path), labels, roles, chosen, bins)
    elif coordinates is not None or bins is not None:
        raise SpecError(
            "coordinates and bins apply to .npz files only. Leave them out for a table."
        )
    else:
        from brainlesslab.analysis.data.text_tables import TextTable
        from brainlesslab.analysis.data.trial_tables import dataset_parts

        require_size(path, path.stat().st_size)
        table = TextTable(path, decimal, skip_rows, encoding)
        others = _names("variables", variables)
        parts = dataset_parts(table, labels, roles, chosen, others, kind, drop_missing)
    if episodes in EPISODE_RULES:
        parts["episodes"] = episodes
    if classes is not None and kind in ("continuous", "circular"):
        raise SpecError(f'classes chooses among class labels, but kind is "{kind}". Drop one.')
    dataset = Dataset(
        **parts, kind=kind if classes is None else "classes", drop_missing=drop_missing
    )
    return dataset if classes is None else with_classes(dataset, classes)


def with_classes(dataset: Dataset, classes: Sequence[object]) -> Dataset:
    """The rows of `dataset` whose label is among `classes`, given as values or as text."""
    known: dict[object, object] = {str(each): each for each in dataset.classes}
    if dataset.labels.dtype.kind == "f":
        known |= {f"{each:.0f}": each for each in dataset.classes if each.is_integer()}
    wanted = checks.several("classes", classes, lambda _, each: str(each))
    if unknown := [name for name in wanted if name not in known]:
        raise DataError(unknown_name("class", unknown[0], dataset.classes))
    return dataset.rows(np.isin(dataset.labels, np.array([known[name] for name in wanted])))


def read_arrays(path: Path) -> dict[str, Array]:
    """Every array in an .npz file. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_size(path, sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays}
    except BudgetError:
        raise
    except MemoryError as error:
        raise BudgetError(
            f"{path.name} is damaged, or too large for this machine's memory ({error}). Save the "
            "rows and features that you need to a smaller file."
        ) from None
    except Exception as error:  # zipfile, its decompressors and NumPy each raise their own kinds
        if "allow_pickle" in str(error):
            raise DataError(
                f"{path.name} holds pickled objects, which could run code when read. Save numbers "
                "and plain text only, for instance np.asarray(labels, dtype=str)."
            ) from None
        raise DataError(
            f"{path.name} is not a sound .npz ({error}). Save it with np.savez."
        ) from None


def _names(option: str, names: str | Sequence[str]) -> list[str]:
    if not isinstance(names, Iterable):
        raise checks.refusal(option, names, "a name or a list of names")
    return [names] if isinstance(names, str) else [str(name) for name in names]


def require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BudgetError(
            f"{path.name} holds {size / 2**30:,.0f} GiB, but the limit is {MAX_BYTES // 2**30} GiB. "
            "Save the rows and features that you need to a smaller file."
        )


def _from_arrays(
    arrays: dict[str, Array],
    labels: list[str],
    roles: dict[str, str],
    features: list[str] | None,
    bins: slice | None,
) -> dict[str, Any]:
    keys = {role: role for role in ("groups", "episodes", *FEATURE_KEYS) if role in arrays}
    keys |= {role: only("array", name, arrays) for role, name in roles.items()}
    label_keys = [key for name in labels for key in matching("array", name, arrays)]
    outcomes = [_flat(arrays[key]) for key in label_keys]
    rows = len(outcomes[0])
    if any(len(outcome) != rows for outcome in outcomes):
        raise DataError(f"the label arrays {listed(label_keys)} must all have the same length.")
    free = {key: array for key, array in arrays.items() if key not in (*label_keys, *keys.values())}
    key = _feature_key(free, rows, features)
    features_array = _summed(key, free.pop(key), bins)
    named = {name: _flat(arrays[name]) for name in (*label_keys, *free)}
    return {role: arrays[name] for role, name in keys.items()} | {
        "features": features_array,
        "labels": outcomes[0] if len(outcomes) == 1 else np.column_stack(outcomes),
        "variables": {name: each for name, each in named.items() if each.shape == (rows,)},
    }


def _flat(array: Array) -> Array:
    """A row or column vector, as MATLAB saves them, in one dimension."""
    return (
        array.ravel()
        if array.ndim < 2 or array.shape in ((1, array.size), (array.size, 1))
        else array
    )


def _feature_key(free: dict[str, Array], rows: int, features: list[str] | None) -> str:
    if features is not None:
        if len(features) != 1:
            raise checks.refusal("features", features, "the name of one array, for an .npz")
        return only("feature array", features[0], free)
    usual: list[str] = [key for key in ("features", "X") if key in free]
    fitting = usual or [
        key for key, array in free.items() if _flat(array).ndim > 1 and len(array) == rows
    ]
    if len(fitting) != 1:
        shapes = listed(f"{key} {array.shape}" for key, array in free.items()) or "none"
        raise DataError(
            f"it is not clear which array holds the features of the {rows:,} labels. Name one with "
            f"features= (--features). The other arrays are: {shapes}."
        )
    return fitting[0]


def _summed(key: str, array: Array, bins: slice | None) -> Array:
    if bins is None and array.ndim == 3:
        raise DataError(
            f"{key} has shape {array.shape}. If that is (rows, features, bins), choose the bins to "
            f"sum: bins=slice(0, {array.shape[2]}) (--bins 0:{array.shape[2]})."
        )
    if bins is None:
        return array
    if not isinstance(bins, slice) or array.ndim != 3 or array.dtype.kind not in "biuf":
        raise checks.refusal("bins", bins, "a slice of a (rows, features, bins) array of numbers")
    if not array[:, :, bins].size or (bins.stop or 0) > array.shape[2]:
        raise checks.refusal("bins", bins, f"some of the {array.shape[2]} bins of {key}")
    return np.asarray(array[:, :, bins].sum(axis=2, dtype=float))
