"""Reading a CSV or TSV table into the parts of a dataset, without guessing where it is ambiguous."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brainlesslab import checks
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.analysis.data.names import matching, note, only
from brainlesslab.errors import DataError, SpecError, listed, unknown_name

SEPARATORS = ",\t;|"
HEADER_SEARCH = 30  # lines in which a header below a title is looked for
LONGEST_LINE = 2**24  # characters; a file without line ends is then not read whole
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none")
FEATURE_FIX = (
    "Correct the cell or remove the row. If the column is not a feature, name it in variables "
    "(--variables) or list the features (--features)."
)
CLASSES_FIX = ', or pass kind="classes" (--kind classes) to keep the labels as they are'
COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?")
# A column with such a name describes the experiment, and decoding from it would look like a result.
DESIGN_NAME = re.compile(
    r"(index|idx|id|row|sample|trial|episode|block|run|chunk|fold|group|session|subject|participant"
    r"|animal|repetition)s?([ _.]?(id|index|no|number))?"
)


class TextTable:
    """A table whose header has a column called `label`, which also reveals the separator."""

    def __init__(self, path: Path, label: str, decimal: str, skip_rows: int, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        self.decimal = checks.choice("decimal", decimal, (".", ","))
        try:
            with path.open(encoding=encoding) as file:
                first = checks.whole("skip_rows", skip_rows, 0, 10**9)
                lines = list(
                    islice(
                        iter(lambda: file.readline(LONGEST_LINE), ""), first, first + HEADER_SEARCH
                    )
                )
        except UnicodeError as error:
            raise self._undecodable(error) from None
        except LookupError:
            raise checks.refusal("encoding", encoding, 'one such as "utf-8" or "cp1252"') from None
        self.separator, above, self.names = self._header(lines, label, first)
        self.first_line = first + above + 2  # of the data, counting from 1 as editors do

    def _undecodable(self, error: UnicodeError) -> DataError:
        return DataError(
            f"{self.path.name} is not {self.encoding} text ({error}). Save it as UTF-8, or name its "
            'encoding, such as encoding="utf-16" or "cp1252" (--encoding).'
        )

    def _header(self, lines: list[str], label: str, skipped: int) -> tuple[str, int, list[str]]:
        """The separator, the blank lines above the header, and the column names."""
        if any("\0" in line for line in lines):
            raise self._undecodable(UnicodeError("it holds zero bytes"))
        lines = [line.lstrip("\ufeff") for line in lines]
        filled = [number for number, line in enumerate(lines) if line.strip(f"{SEPARATORS} \n")]
        if not filled:
            raise DataError(f"{self.path.name} is empty. It needs a header and a row per sample.")
        for number in filled:
            for separator, names in _splits(lines[number]):
                if len(names) < 2 or not _has(label, names):
                    continue
                if number == filled[0]:
                    return separator, number, names
                raise DataError(
                    f"the header of {self.path.name} seems to be on line {skipped + number + 1}, "
                    f"below a title. Pass skip_rows={skipped + number} "
                    f"(--skip-rows {skipped + number})."
                )
        names = _splits(lines[filled[0]])[0][1]
        if len(names) < 2:
            raise DataError(
                f"the header of {self.path.name} has one column. Separate the label and the "
                "features by commas, tabs or semicolons."
            )
        raise DataError(unknown_name("column", label, names))

    def parts(
        self,
        labels: list[str],
        roles: dict[str, str],
        features: list[str] | None,
        variables: list[str],
        kind: str | None,
    ) -> dict[str, Any]:
        """The arguments of `Dataset`."""
        if twice := [name for name, count in Counter(self.names).items() if name and count > 1]:
            raise DataError(f"the header names {listed(twice)} more than once. Rename the copies.")
        outcomes = _all_matching(labels, self.names)
        keys = {role: only("column", name, self.names) for role, name in roles.items()}
        described = {*outcomes, *keys.values(), *_all_matching(variables, self.names)}
        if features is not None and (clash := described.intersection(features)):
            raise SpecError(
                f"{listed(clash)} cannot be a feature as well. Take it out of features."
            )
        wanted = self.names if features is None else _all_matching(features, self.names)
        chosen = [name for name in wanted if name and name not in described]
        frame = self._read(described)
        chosen = self._without_indices(frame, chosen) if features is None else chosen
        if not chosen:
            raise DataError(f"{self.path.name} has no feature columns beside {listed(described)}.")
        kind = "continuous" if len(outcomes) > 1 else kind
        y = [self._labels(frame[name], kind) for name in outcomes]
        others = frame.columns.difference([*chosen, *outcomes, *keys.values()], sort=False)
        return {role: self._filled(frame[name]) for role, name in keys.items()} | {
            "features": self._features(frame[chosen]),
            "feature_ids": chosen,
            "labels": y[0] if len(y) == 1 else np.column_stack(y),
            "variables": dict(zip(outcomes, y, strict=True))
            | {name: self._typed(frame[name]) for name in others},
        }

    def _read(self, verbatim: set[str]) -> pd.DataFrame:
        """The named columns, indexed by line. Those in `verbatim` stay text."""
        # One column more than the header has catches rows that are too long.
        names = [*self.names, ""]
        try:
            frame = pd.read_csv(
                self.path,
                sep=self.separator,
                decimal=self.decimal,
                encoding=self.encoding,
                skiprows=self.first_line - 1,
                names=range(len(names)),
                converters={place: _cell for place, name in enumerate(names) if name in verbatim},
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except UnicodeError as error:
            raise self._undecodable(error) from None
        except ValueError as error:
            raise self._ragged(str(error).strip()) from None
        if not isinstance(frame.index, pd.RangeIndex):  # pandas takes surplus cells for an index
            raise self._ragged(f"line {self.first_line} has more cells than the header")
        frame.index += self.first_line
        frame = frame.dropna(how="all").copy()  # the copy joins the columns, which speeds all else
        if frame.empty:
            raise DataError(f"{self.path.name} has a header but no rows.")
        for place, name in enumerate(names):
            if name or (line := frame[place].first_valid_index()) is None:
                continue
            if place:
                raise self._ragged(
                    f"line {line} has a value in column {place + 1}, which has no name"
                )
            note("The first column has no name, so it is taken for a row index and not a feature.")
        named = [place for place, name in enumerate(names) if name]
        return frame[named].set_axis([name for name in names if name], axis=1)

    def _ragged(self, cause: str) -> DataError:
        return DataError(
            f"the rows of {self.path.name} do not fit its header: {cause}. Name every column, a row "
            f"index too, and quote any cell that holds the separator {self.separator!r}."
        )

    def _without_indices(self, frame: pd.DataFrame, chosen: list[str]) -> list[str]:
        whole = frame[chosen].select_dtypes("number")
        values = whole.to_numpy(dtype=float)
        counts = (np.diff(values, axis=0) == 1).all(axis=0) & (len(frame) > 5)
        indices = {
            *whole.columns[counts],
            *(name for name in chosen if name.startswith("Unnamed: ")),
        }
        if indices:
            note(f"{listed(sorted(indices))}: taken for a row index, and so not a feature.")
        kept = [name for name in chosen if name not in indices]
        if design := [name for name in kept if DESIGN_NAME.fullmatch(name.casefold())]:
            raise DataError(
                f"the column {design[0]!r} seems to describe the experiment, but would be read as a "
                "feature. Name it as group, episodes or one of the variables (--group, --episodes, "
                "--variables), or list the features (--features)."
            )
        return kept

    def _numbers(self, column: pd.Series) -> pd.Series:
        """`column` as numbers, with NaN for what is not one."""
        text = column.astype(str).str.strip()
        if self.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        return pd.to_numeric(text, errors="coerce")

    def _not_a_number(self, column: pd.Series, line: int, fix: str) -> DataError:
        value = "" if pd.isna(column[line]) else str(column[line]).strip()
        if self.decimal == "." and COMMA_NUMBER.fullmatch(value):
            fix = 'If its comma is a decimal mark, pass decimal="," (--decimal ,).'
        holds = f"holds {value!r}, which is not a finite number" if value else "is empty"
        return DataError(f"line {line} of {self.path.name}, column {column.name!r}, {holds}. {fix}")

    def _features(self, frame: pd.DataFrame) -> FloatArray:
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            numbers = self._numbers(frame[name])
            if numbers.isna().any():
                raise self._not_a_number(frame[name], numbers.isna().idxmax(), FEATURE_FIX)
            frame[name] = numbers
        values = np.ascontiguousarray(frame.to_numpy(dtype=float))
        if (bad := ~np.isfinite(values)).any():
            row, place = np.unravel_index(bad.argmax(), bad.shape)
            raise self._not_a_number(frame.iloc[:, place], frame.index[row], FEATURE_FIX)
        return values

    def _typed(self, column: pd.Series) -> Array:
        """Numbers if every filled cell is plainly one, and otherwise the text as written."""
        if column.dtype.kind in "iuf":
            return np.asarray(column.to_numpy())
        text, numbers = _text(column), self._numbers(column)
        filled = text != ""
        padded = text.str.match(r"0\d").any()
        merged = numbers[filled].nunique() < text[filled].nunique() and numbers.abs().max() > 2**53
        if not np.isfinite(numbers[filled]).all() or padded or merged:
            return np.asarray(text.to_numpy(dtype=str))
        if (numbers % 1 == 0).all() and numbers.abs().max() <= 2**53:
            return np.asarray(numbers.to_numpy(dtype=np.int64))
        return np.asarray(numbers.to_numpy())

    def _filled(self, column: pd.Series) -> Array:
        if (empty := _text(column) == "").any():
            raise self._not_a_number(column, empty.idxmax(), "Fill it in or remove the row.")
        _refuse_lookalikes(_text(column))  # one subject under two names would leak
        return self._typed(column)

    def _labels(self, column: pd.Series, kind: str | None) -> Array:
        text, numbers = _text(column), self._numbers(column)
        absent = text.str.casefold().isin(NO_VALUE)
        words = numbers.isna() & ~absent
        commas = text[words].str.fullmatch(COMMA_NUMBER.pattern)
        if words.any() and (kind == "continuous" or (kind is None and commas.all())):
            fix = 'Correct it, or pass kind="classes" (--kind classes).'
            raise self._not_a_number(column, words.idxmax(), fix)
        if kind == "continuous":
            return np.asarray(numbers.to_numpy(dtype=float))
        if kind is None:
            _require_evident_classes(text, numbers)
        return self._typed(column)


def _require_evident_classes(text: pd.Series, numbers: pd.Series) -> None:
    """Refuse labels that would be read as classes when the user may well mean something else."""
    words = text[numbers.isna() & (text != "")]
    if len(words) and numbers.nunique() > max(2, words.nunique()):
        raise DataError(
            f"the labels are mostly numbers, but line {words.index[0]} holds {words.iloc[0]!r}. "
            'Pass kind="continuous" if that marks a missing value, or kind="classes" (--kind).'
        )
    _refuse_lookalikes(words, CLASSES_FIX)
    if 0 < len(alone := words.drop_duplicates(keep=False)) < len(words) / 4:
        raise DataError(
            f"line {alone.index[0]} is the only one labelled {alone.iloc[0]!r}, like a slip or a row "
            f"of totals. Correct or remove it{CLASSES_FIX}."
        )


def _refuse_lookalikes(text: pd.Series, other_fix: str = "") -> None:
    distinct = text.drop_duplicates()
    plain = distinct.str.normalize("NFKC").str.casefold()
    if len(alike := distinct[plain.duplicated(keep=False)]):
        raise DataError(
            f"in column {text.name!r}, {listed(map(repr, alike))} differ only in letter case or "
            f"form. Spell each name one way{other_fix}."
        )


def _cell(text: str) -> str | None:
    return text.strip() or None


def _text(column: pd.Series) -> pd.Series:
    return column.fillna("").astype(str).str.strip().str.normalize("NFC")


def _splits(line: str) -> list[tuple[str, list[str]]]:
    """`line` split by each separator, the one that gives the most cells first."""
    splits = []
    for separator in SEPARATORS:
        try:
            [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True)
        except csv.Error:  # under the wrong separator, a long header is one overlong cell
            cells = [line]
        splits.append((separator, [cell.strip() for cell in cells]))
    return sorted(splits, key=lambda split: -len(split[1]))


def _has(pattern: str, names: list[str]) -> bool:
    try:
        return bool(matching("column", pattern, names))
    except DataError:
        return False


def _all_matching(patterns: list[str], names: list[str]) -> list[str]:
    exact = set(names)  # so that a long list of names is not searched once per name
    found = ([p] if p in exact else matching("column", p, names) for p in patterns)
    return list(dict.fromkeys(name for each in found for name in each if name))
