"""One table type, shown as terminal text, HTML, JSON, CSV or a DataFrame."""

from __future__ import annotations

import html
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from brainlesslab._core.types import DataFrame

MOST_LISTED = 10  # rows that a long table prints
WIDTH = 100  # for notes; rows are never wrapped or cut, since half a number reads as another


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def csv_text(text: str) -> str:
    """`text` behind an apostrophe where a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def cell(value: object) -> str:
    """A value as tables show it: three decimals, or two significant digits where those hide it."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:,.3f}"
    return printable(str(value))


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _plain_columns(columns: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    return {str(name): [_plain(value) for value in values] for name, values in columns.items()}


@attrs.frozen(repr=False)
class Table:
    """Named columns of equal length, with a title above and sentences below."""

    name: str  # the table's key in JSON
    columns: dict[str, list[Any]] = attrs.field(converter=_plain_columns)
    title: str = ""
    notes: Sequence[str] = ()
    # Shorter names to show. None leaves a column out of the display, but not out of the data.
    headings: Mapping[str, str | None] = attrs.Factory(dict)

    @classmethod
    def of_rows(
        cls, name: str, rows: Iterable[Mapping[str, Any]], *rest: Any, **named: Any
    ) -> Table:
        rows = list(rows)
        names = dict.fromkeys(key for row in rows for key in row)
        return cls(name, {key: [row.get(key) for row in rows] for key in names}, *rest, **named)

    def rows(self) -> list[dict[str, Any]]:
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def to_frame(self) -> DataFrame:
        import pandas as pd

        return pd.DataFrame(
            {
                name: [math.nan if value is None else value for value in values]
                for name, values in self.columns.items()
            }
        )

    def _shown(self) -> list[tuple[list[str], bool]]:
        """Each shown column's heading and cells, and whether it is text, which aligns left."""
        return [
            ([printable(heading), *map(cell, values)], any(isinstance(v, str) for v in values))
            for name, values in self.columns.items()
            if (heading := self.headings.get(name, name)) is not None
        ]

    def __repr__(self) -> str:
        from rich.cells import cell_len

        padded = []
        for texts, is_text in self._shown():
            width = max(map(cell_len, texts))
            texts.insert(1, "-" * width)
            gaps = [" " * (width - cell_len(text)) for text in texts]
            pairs = (texts, gaps) if is_text else (gaps, texts)
            padded.append(["".join(pair) for pair in zip(*pairs, strict=True)])
        lines = [printable(self.title)] if self.title else []
        lines += ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        lines += [textwrap.fill(printable(n), WIDTH, subsequent_indent="  ") for n in self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def tagged(texts: list[str], is_text: bool) -> list[str]:
            style = f'style="text-align:{"left" if is_text else "right"}"'
            heading, *cells = map(html.escape, texts)
            return [f"<th {style}>{heading}</th>", *(f"<td {style}>{text}</td>" for text in cells)]

        columns = [tagged(*column) for column in self._shown()]
        rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<table>{caption}{rows}</table>{notes}"


class Tabular(ABC):
    """A result that prints as its tables, in a terminal and in a notebook."""

    __slots__ = ()

    @abstractmethod
    def tables(self) -> Sequence[Table]:
        """What to show, the main table first."""

    def to_frame(self) -> DataFrame:
        """The main table."""
        return self.tables()[0].to_frame()

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())
