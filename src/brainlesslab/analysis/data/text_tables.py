"""The cells of a CSV or TSV file, with the lines that they came from."""

import codecs
import csv
import re
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from brainlesslab import checks
from brainlesslab._core.types import FloatArray
from brainlesslab.analysis.data.columns import NO_NUMBER, NUMBER, TRUTH
from brainlesslab.errors import DataError

SEPARATORS = "\t;|,"
COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?")
# From 3.1 pandas keeps every digit unasked, and deprecates the option.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
EVERY_DIGIT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


class TextTable:
    """A file's first row, `header`, and the means to read the rest."""

    def __init__(
        self, path: Path, decimal: str = ".", skip_rows: int = 0, encoding: str = "utf-8"
    ) -> None:
        self.path = path
        self.decimal = checks.choice("decimal", decimal, (".", ","))
        skipped = checks.whole("skip_rows", skip_rows, 0, 10**9)
        try:
            self.encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            with path.open(encoding=self.encoding) as file:
                lines = islice(enumerate(file, 1), skipped, None)
                filled = (each for each in lines if each[1].strip(f'{SEPARATORS}" \n'))
                self.header_line, line = next(filled)
                if declared := re.match(rf'"?sep=([{SEPARATORS}])', line):  # Excel's first line
                    self.header_line, line = next(filled)
            self.separator = declared[1] if declared else _separator(line)
            [cells] = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
        except StopIteration:
            raise DataError(f"{path.name} is empty. It needs a header and some rows.") from None
        except LookupError:
            raise checks.refusal("encoding", encoding, 'one such as "utf-8" or "cp1252"') from None
        except (UnicodeError, csv.Error) as error:
            raise self._unreadable(error) from None
        self.header = [cell.strip() for cell in cells]

    def read(self, numeric: Collection[int] = (), *, with_header: bool = False) -> pd.DataFrame:
        """The filled rows by line number, and the columns by position.

        Only the columns in `numeric` are parsed. The others stay text, with "" for an empty cell.
        """
        width = len(self.header)
        first = self.header_line + (not with_header)
        try:
            # We skip the lines, since pandas would count a quoted two-line title as one.
            with self.path.open(encoding=self.encoding) as file:
                for _ in range(first - 1):
                    file.readline()
                frame = pd.read_csv(
                    file,
                    sep=self.separator,
                    decimal=self.decimal,
                    names=range(width + 1),  # the spare column catches a row that is too long
                    converters={i: str.strip for i in range(width + 1) if i not in numeric},
                    keep_default_na=False,
                    na_values=dict.fromkeys(numeric, NO_NUMBER),
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    **EVERY_DIGIT,
                ).copy()  # joins the columns in memory, which speeds all that follows
        except ValueError as error:
            raise self._unreadable(error, first) from None
        if not isinstance(frame.index, pd.RangeIndex):  # pandas takes surplus cells for an index
            raise self.misfit(f"line {first} has more cells than the header")
        parsed = frame[list(numeric)].select_dtypes(["number", "bool"])
        text = frame.drop(columns=parsed.columns)
        text = text.astype(str).where(text.notna(), "")
        frame = pd.concat([parsed, text], axis=1)[frame.columns]
        frame.index = self._line_numbers(text, first)
        frame = frame[(text != "").any(axis=1).to_numpy() | parsed.notna().any(axis=1).to_numpy()]
        if frame.empty:
            raise DataError(f"{self.path.name} has a header but no rows.")
        if len(long := frame.index[frame[width] != ""]):
            raise self.misfit(f"line {long[0]} has a value in column {width + 1}, past the last")
        return frame.iloc[:, :width]

    def _line_numbers(self, text: pd.DataFrame, first: int) -> pd.Index:
        """The line on which each row starts. A cell may span lines, but not swallow rows."""
        heights = np.ones(len(text), dtype=int)
        for row, cells in enumerate(text.to_numpy(dtype=object)):
            for cell in (cell for cell in cells if "\n" in cell):
                if 2 * cell.count(self.separator) >= sum(map(bool, self.header)) - 1:
                    raise DataError(
                        f"a quote on line {first + heights[:row].sum()} of {self.path.name} makes "
                        'one cell of the rows below it. Remove the quote, or write it as """".'
                    )
                heights[row] += cell.count("\n")
        return pd.Index(first + heights.cumsum() - heights)

    def numbers(self, cells: Iterable[str]) -> FloatArray:
        """The number in each of `cells`, or NaN."""
        if self.decimal == ",":
            swap = str.maketrans(",.", ".,")
            cells = (cell.translate(swap) for cell in cells)
        return np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in cells])

    def matrix(self, frame: pd.DataFrame, fix: str, *, gaps: bool = False) -> FloatArray:
        """Some columns of `read` as finite numbers; with `gaps`, NaN where a value is missing."""
        values = np.empty(frame.shape)
        parsed = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
        values[:, parsed] = frame.loc[:, parsed].to_numpy(dtype=float)
        for place in np.flatnonzero(~parsed):
            cells = [str(cell).strip() for cell in frame.iloc[:, place].tolist()]
            if {cell.casefold() for cell in cells if cell not in NO_NUMBER} <= TRUTH.keys():
                cells = [TRUTH.get(cell.casefold(), cell) for cell in cells]
            values[:, place] = self.numbers(cells)
            values[np.isnan(values[:, place]) & ~np.isin(cells, NO_NUMBER), place] = np.inf
        if (bad := np.isinf(values)).any() or (not gaps and (bad := np.isnan(values)).any()):
            row, place = np.unravel_index(bad.argmax(), bad.shape)
            raise self.bad_cell(frame.iloc[:, place], frame.index[row], fix)
        return values

    def bad_cell(self, column: pd.Series, line: int, fix: str) -> DataError:
        value = str(column[line]).strip()
        if self.decimal == "." and COMMA_NUMBER.fullmatch(value):
            fix = 'If its comma is a decimal mark, pass decimal="," (--decimal ,).'
        fault = "has no value" if value in NO_NUMBER else f"holds {value!r}, not a finite number"
        return DataError(f"line {line} of {self.path.name}, column '{column.name}', {fault}. {fix}")

    def misfit(self, cause: str) -> DataError:
        return DataError(
            f"the rows of {self.path.name} do not fit its header: {cause}. Name every column, a row "
            f"index too, and quote any cell that holds the separator {self.separator!r}. "
            + self.title_fix
        )

    @property
    def title_fix(self) -> str:
        return (
            f"If line {self.header_line} is a title, pass the number of lines above the header as "
            "skip_rows (--skip-rows)."
        )

    def _unreadable(self, error: Exception, first: int = 1) -> DataError:
        if isinstance(error, UnicodeError | csv.Error):
            return DataError(
                f"{self.path.name} cannot be read as text ({error}). Save it as UTF-8, or name its "
                'encoding, such as encoding="utf-16" or "cp1252" (--encoding).'
            )
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            line = first + int(unclosed[1])
            return DataError(f"a quote on line {line} of {self.path.name} never closes. Remove it.")
        # pandas counts lines from the first that it was given, and our spare column too.
        long = re.search(r"in line (\d+)", str(error))
        return self.misfit(f"line {first + int(long[1]) - 1} is too long" if long else str(error))


def _separator(line: str) -> str:
    """The commonest separator outside quotes. Commas count half, since they have other uses."""
    bare = re.sub(r'"[^"]*"', "", line)
    counts = {mark: bare.count(mark) / (2 if mark == "," else 1) for mark in SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else " "
