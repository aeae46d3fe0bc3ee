"""The errors that brainlesslab raises on purpose."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BrainlessError(Exception):
    """Refused input. The message names the cause and the fix."""


class SpecError(BrainlessError, ValueError):
    """A protocol, option or argument is not valid."""


class DataError(BrainlessError, ValueError):
    """Data cannot be analysed as asked."""


class BudgetError(BrainlessError, MemoryError):
    """The job does not fit its memory budget, or is past a stated limit."""


class RecordError(BrainlessError):
    """A record is damaged, incomplete, in use, or belongs to another run."""


@contextmanager
def as_data_error(prefix: str = "") -> Iterator[None]:
    """Raise another library's refusal as ours."""
    try:
        yield
    except BrainlessError:
        raise
    except ValueError as error:
        raise DataError(f"{prefix}{error}") from error


def unknown_name(what: str, name: object, valid: Iterable[object]) -> str:
    """The message for a name that is not among `valid`, with the nearest ones first."""
    names = [str(each) for each in valid]
    if not names:
        return f"unknown {what} {name!r}: there are none to choose from."
    nearest = difflib.get_close_matches(str(name), names, n=3)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Choose from: {listed(names, 20)}."


def listed(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    """The first `most` items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more
