"""Finding the columns or arrays that a user means."""

import warnings
from collections.abc import Iterable
from fnmatch import fnmatchcase

from brainlesslab.errors import DataError, listed, unknown_name


def matching(what: str, pattern: str, names: Iterable[str]) -> list[str]:
    """The names that `pattern` means: itself, or else itself in any case, or else its wildcards."""
    names = list(names)
    if pattern in names:
        return [pattern]
    folded = pattern.strip().casefold()
    found = [name for name in names if name.casefold() == folded]
    if found := found or [name for name in names if fnmatchcase(name.casefold(), folded)]:
        return found
    raise DataError(unknown_name(what, pattern, names))


def only(what: str, pattern: str, names: Iterable[str]) -> str:
    """The one name that `pattern` means."""
    first, *others = matching(what, pattern, names)
    if others:
        raise DataError(
            f"{pattern!r} could be the {what} {listed([first, *others])}. Name just one."
        )
    return first


def note(message: str) -> None:
    """Tell the caller of `load_dataset` about a choice made on their behalf."""
    warnings.warn(message, stacklevel=5)
