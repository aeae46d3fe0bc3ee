"""Checks of single values, and attrs fields that apply them and carry their own documentation.

Each check returns a plain Python value, so NumPy scalars and arrays are valid input.
"""

import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import attrs
import numpy as np

from brainlesslab.errors import DataError, SpecError, unknown_name

T = TypeVar("T")


def refusal(name: str, value: object, requirement: str) -> SpecError:
    shown = f"the text {reprlib.repr(value)}" if isinstance(value, str) else reprlib.repr(value)
    return SpecError(f"{name} is {shown}, but must be {requirement}.")


def _span(value: Any, low: float, high: float) -> str:
    """A remote upper bound is mentioned only to someone who has passed it."""
    if high < 10**6 or (high < math.inf and isinstance(value, int | float) and value > high):
        return f" from {low:,} to {high:,}"
    return f" of at least {low:,}" if low > -math.inf else ""


def whole(name: str, value: object, low: int = 0, high: float = 2**63 - 1) -> int:
    """An integer from `low` to `high`. True and 3.0 are refused."""
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if is_integer and low <= (number := int(value)) <= high:  # type: ignore[call-overload]
        return int(number)
    raise refusal(name, value, f"a whole number{_span(value, low, high)}")


def real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and abs(value) < 1e308 and low <= (number := float(value)) <= high:  # type: ignore[arg-type]
        return number + 0.0  # so that -0.0 and 0.0 hash alike
    raise refusal(name, value, f"a finite number{_span(value, low, high)}")


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise refusal(name, value, "true or false")


def choice(name: str, value: object, valid: Collection[str]) -> str:
    if isinstance(value, str) and value in valid:
        return str(value)
    raise SpecError(unknown_name(name, value, valid))


def several(name: str, values: object, each: Callable[..., T], *bounds: Any) -> tuple[T, ...]:
    """A non-empty list whose items pass the check `each`."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(items, str | bytes) or not isinstance(items, Sequence) or not items:
        raise refusal(name, values, "a list with at least one item")
    item_name = name if each is choice else f"an item of {name}"
    return tuple(each(item_name, item, *bounds) for item in items)


def option(
    default: Any,
    doc: str,
    check: Callable[..., object],
    *bounds: Any,
    formerly: Any = attrs.NOTHING,
) -> Any:
    """An attrs field that passes through `check(name, value, *bounds)` and is described by `doc`.

    A setting that is added to a released class names as `formerly` the value that gives the old
    behaviour. A record leaves that value out, so old records have it and new ones keep their bytes.
    """

    def convert(value: object, field: "attrs.Attribute[Any]") -> object:
        return check(field.name, value, *bounds)

    choices = bounds[-1] if choice in (check, *bounds) else ()
    return attrs.field(
        default=default,
        converter=attrs.Converter(convert, takes_field=True),
        metadata={"doc": f"{doc}: {', '.join(choices)}" if choices else doc, "formerly": formerly},
    )


def optional(name: str, value: object, check: Callable[..., T], *bounds: Any) -> T | None:
    return None if value is None else check(name, value, *bounds)


def text(name: str, value: object) -> str:
    if isinstance(value, str) and value.strip():
        return str(value)
    raise refusal(name, value, "a name")


def instance(name: str, value: object, cls: type[T]) -> T:
    if isinstance(value, cls):
        return value
    raise refusal(name, value, f"a {cls.__name__}")


def table(name: str, value: object, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A mapping, with no key outside `keys`."""
    if not isinstance(value, Mapping):
        raise refusal(name, value, "a table of names and values")
    for key in value:
        if keys is not None and key not in keys:
            raise SpecError(f"{name}: {unknown_name('key', key, keys)}")
    return dict(value)


def build(cls: type[T], values: object, name: str) -> T:
    """The attrs class `cls` from a mapping. Errors begin with `name`."""
    fields = {field.alias: field for field in attrs.fields(cls) if field.init}  # type: ignore[arg-type]
    given = table(name, values, fields)
    for key, field in fields.items():
        if field.default is attrs.NOTHING and key not in given:
            raise SpecError(f"{name}: {key} is missing.")
    with within(name):
        return cls(**given)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Begin the message of any refusal with where it arose."""
    try:
        yield
    except (SpecError, DataError) as error:
        raise type(error)(f"{place}: {error}") from None
