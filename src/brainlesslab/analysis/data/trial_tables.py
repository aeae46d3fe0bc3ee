"""Giving each column of a table its role in a dataset."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.data.columns import without_placeholders
from brainlesslab.analysis.data.names import all_matching, families, note, one_family, only
from brainlesslab.analysis.data.text_tables import COMMA_NUMBER, TextTable
from brainlesslab.errors import DataError, SpecError, listed

LARGE_FAMILY = 20  # so many numbered columns are measurements, and too slow to keep as text
DROP_ROWS = 'drop_missing="rows" (--drop-missing rows)'
FEATURE_FIX = (
    f'Correct the cell. Empty and NA cells can be left out with {DROP_ROWS} or "features". If the '
    "column is not a feature, name it in variables (--variables)."
)
CLASSES_FIX = ', or pass kind="classes" (--kind classes) to keep the labels as they are'


def dataset_parts(
    table: TextTable,
    labels: list[str],
    roles: dict[str, str],
    features: list[str] | None,
    variables: list[str],
    kind: str | None,
    drop_missing: str | None,
) -> dict[str, Any]:
    """The arguments of `Dataset`."""
    names = [name for name in table.header if name]
    try:
        outcomes = all_matching(labels, names)
        keys = {role: only("column", name, names) for role, name in roles.items()}
    except DataError as error:
        raise DataError(f"{error} {table.title_fix}") from None
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"the header names {listed(twice)} more than once. Rename the copies.")
    described = {*outcomes, *keys.values(), *all_matching(variables, names)}
    chosen = _feature_names(table, features, described)
    large = (name for each in families(names).values() if len(each) > LARGE_FAMILY for name in each)
    frame = _named_columns(table, {*chosen, *large} - described)

    gaps = drop_missing is not None
    x = table.matrix(frame[chosen], FEATURE_FIX, gaps=gaps)
    _refuse_false_samples(table, x, chosen, frame[outcomes[0]])
    kind = "continuous" if len(outcomes) > 1 else kind
    y = [_labels(table, frame[name], kind) for name in outcomes]
    others = frame.columns.difference([*chosen, *outcomes, *keys.values()], sort=False)
    return {role: _owners(table, frame[name], drop_missing) for role, name in keys.items()} | {
        "features": x,
        "feature_ids": chosen,
        "labels": y[0] if len(y) == 1 else np.column_stack(y),
        "variables": dict(zip(outcomes, y, strict=True))
        | {name: _typed(table, frame[name]) for name in others},
    }


def _feature_names(table: TextTable, features: list[str] | None, described: set[str]) -> list[str]:
    if features is not None and (clash := described.intersection(features)):
        raise SpecError(f"{listed(clash)} cannot be a feature as well. Take it out of features.")
    names = [name for name in table.header if name]
    wanted = names if features is None else all_matching(features, names)
    free = [name for name in wanted if name not in described]
    # pandas gives this name to a row index that it has saved and read back.
    if indices := [name for name in free if re.fullmatch(r"Unnamed: [\d.]+", name)]:
        note(f"{listed(indices)}: taken for a row index, and so not a feature.")
    if not (chosen := [name for name in free if name not in indices]):
        raise DataError(f"{table.path.name} has no feature columns beside {listed(described)}.")
    return one_family(chosen) if features is None else chosen


def _named_columns(table: TextTable, numeric: set[str]) -> pd.DataFrame:
    frame = table.read({place for place, name in enumerate(table.header) if name in numeric})
    frame.columns = table.header
    for place in (place for place, name in enumerate(table.header) if not name):
        if len(lines := frame.index[frame.iloc[:, place] != ""]) and place:
            raise table.misfit(f"line {lines[0]} has a value in the unnamed column {place + 1}")
        if len(lines):
            note("The first column has no name, so it is taken for a row index and not a feature.")
    return frame.loc[:, frame.columns != ""]


def _refuse_false_samples(
    table: TextTable, x: FloatArray, features: list[str], label: pd.Series
) -> None:
    """Refuse the two kinds of row that are all numbers and yet no sample."""
    name = table.path.name
    again = label == label.name  # joined files repeat their header
    if again.any() and (x[again] == table.numbers(features)).all(axis=1).any():
        raise DataError(f"line {again.idxmax()} of {name} repeats the header. Remove it.")
    # A few small counts may add up to the last row by chance.
    if np.allclose(x[-1], x[:-1].sum(axis=0), atol=0) and np.count_nonzero(x, axis=0).max() > 5:
        raise DataError(f"line {label.index[-1]} of {name} is the total of the others. Remove it.")


def _text(column: pd.Series) -> pd.Series:
    cells = column.fillna("").astype(str).str.normalize("NFC").to_numpy(dtype=str)
    return pd.Series(without_placeholders(cells), column.index, object, column.name)


def _typed(table: TextTable, column: pd.Series) -> Array:
    """Numbers where they tell apart all that the text does, and otherwise the text as written."""
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy())
    text = _text(column)
    numbers, filled = table.numbers(text), text != ""
    spellings = text[filled].str.replace(r"[.,]0+$", "", regex=True)  # 1.0 is only ever 1
    merged = spellings.nunique() > len(np.unique(numbers[filled]))
    if merged or not np.isfinite(numbers[filled]).all() or text.str.match(r"0\d").any():
        return np.asarray(text.to_numpy(dtype=str))
    whole = (numbers == numbers.round()).all() and np.abs(numbers).max() <= 2**53
    return numbers.astype(np.int64) if whole else numbers


def _owners(table: TextTable, column: pd.Series, drop_missing: str | None) -> Array:
    """A column of groups or episodes."""
    text = _text(column)
    if drop_missing != "rows" and (empty := text == "").any():
        raise table.bad_cell(text, empty.idxmax(), f"Fill it in, or pass {DROP_ROWS}.")
    _refuse_lookalikes(text)  # one subject under two names would leak
    return _typed(table, column)


def _labels(table: TextTable, column: pd.Series, kind: str | None) -> Array:
    text, fix = _text(column), f"Correct it{CLASSES_FIX}."
    if kind in ("continuous", "circular"):
        return table.matrix(text.to_frame(), fix, gaps=True).ravel()
    labels = _typed(table, column)
    if kind is not None or labels.dtype.kind != "U":
        return labels
    # These would be read as classes, although the user may well mean something else.
    numbers = pd.Series(table.numbers(text), text.index)
    words = text[numbers.isna() & (text != "")]
    if len(words) and all(map(COMMA_NUMBER.fullmatch, words)):
        raise table.bad_cell(text, words.index[0], fix)
    if len(words) and numbers.nunique() > words.nunique():
        raise DataError(
            f"the labels are mostly numbers, but line {words.index[0]} holds {words.iloc[0]!r}. "
            f"Write NA if that marks a missing value{CLASSES_FIX}."
        )
    if words.empty and (numbers % 1 > 0).any():
        raise DataError(
            f"the labels ({listed(text.unique())}) differ as names and as numbers. Pass "
            'kind="classes" to keep them as written, or kind="continuous" (--kind).'
        )
    _refuse_lookalikes(words, CLASSES_FIX)
    if 0 < len(alone := words.drop_duplicates(keep=False)) < len(words) / 4:
        raise DataError(
            f"line {alone.index[0]} is the only one labelled {alone.iloc[0]!r}, like a slip or a row "
            f"of totals. Correct or remove it{CLASSES_FIX}."
        )
    return labels


def _refuse_lookalikes(text: pd.Series, other_fix: str = "") -> None:
    distinct = text.drop_duplicates()
    plain = distinct.str.normalize("NFKC").str.casefold()
    if len(alike := distinct[plain.duplicated(keep=False)]):
        raise DataError(
            f"in column {text.name!r}, {listed(map(repr, alike))} differ only in letter case or "
            f"form. Spell each name one way{other_fix}."
        )
