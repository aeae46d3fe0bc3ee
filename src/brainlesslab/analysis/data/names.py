"""Finding the columns or arrays that a user means."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from brainlesslab.analysis.data.columns import NUMBER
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


def all_matching(patterns: list[str], names: list[str]) -> list[str]:
    """The columns that any of `patterns` means, once each."""
    exact = set(names)  # so that a long list of names is not searched once per name
    found = ([p] if p in exact else matching("column", p, names) for p in patterns)
    return list(dict.fromkeys(name for each in found for name in each))


def families(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that hold a number, gathered under patterns such as "unit_*"."""
    found = defaultdict(list)
    for name in names:
        pattern = "*" if NUMBER.fullmatch(name) else re.sub(r"\d+", "*", name.casefold())
        if pattern != name.casefold():
            found[pattern].append(name)
    return found


def one_family(names: list[str]) -> list[str]:
    """`names`, if only their numbers differ. Any other column might give the label away."""
    pattern, family = max(families(names).items(), key=lambda f: len(f[1]), default=("", []))
    if len(family) == len(names):
        return names
    members = set(family)
    others = [name for name in names if name not in members]
    if any(fnmatchcase(name.casefold(), pattern) for name in others):
        pattern = pattern.replace("*", "[-0-9]*")
    beside = f", beside {listed(family, 3)}" if family else ""
    example = pattern or ",".join(names[:2])
    value = repr(pattern or names[:2])
    raise DataError(
        f"it is not clear which columns are features: {listed(others, 20)} "
        f"{'have' if len(others) > 1 else 'has'} no role{beside}. Name the features, as in "
        f"features={value} (--features '{example}'), or pass features='*' to take them all."
    )


def note(message: str) -> None:
    """Tell the user about a choice made on their behalf."""
    # Python shows a warning once per text and place, which would hide a second file's equal count.
    warnings.warn_explicit(message, UserWarning, "brainlesslab", 0)
