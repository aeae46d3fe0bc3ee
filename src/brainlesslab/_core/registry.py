"""What nodes and tasks share: a kind, typed settings, and a registry that finds them by name."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import attrs

from brainlesslab import checks
from brainlesslab.errors import SpecError, unknown_name


class Component:
    """A frozen attrs class whose fields are its settings and whose `kind` names it."""

    __slots__ = ()
    kind: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ()  # further attributes that a subclass must set

    def settings(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)  # type: ignore[arg-type]


C = TypeVar("C", bound=Component)


class Registry(Mapping[str, type[C]], Generic[C]):
    """The built-in kinds, then those that installed packages offer as entry points in `group`.

    A name is only ever looked up here, so a protocol file or a record cannot choose code to import.
    """

    def __init__(self, base: Any, group: str, built_in: list[type[C]]) -> None:
        self.base: type[C] = base
        self.group = group
        self.noun = base.__name__.lower()
        self.built_in = {cls.kind: cls for cls in built_in}

    def _offered(self) -> dict[str, list[Any]]:
        from importlib.metadata import entry_points

        points = entry_points(group=self.group)
        return {name: list(points.select(name=name)) for name in sorted(points.names)}

    def __getitem__(self, kind: str) -> type[C]:
        if kind in self.built_in:
            return self.built_in[kind]
        point, *rivals = self._offered()[kind]
        if rivals:
            raise SpecError(
                f"the {self.noun} {kind!r} is offered by both {point.dist.name} and "
                f"{rivals[0].dist.name}. Uninstall one."
            )
        try:
            loaded = point.load()
        except Exception as error:  # importing another package can raise anything
            raise SpecError(
                f"the {self.noun} {kind!r} of the package {point.dist.name} cannot be loaded: {error}"
            ) from error
        cls = self._checked(loaded)
        if cls.kind != kind:
            raise SpecError(
                f"the entry point {kind!r} leads to a {self.noun} of kind {cls.kind!r}."
            )
        return cls

    def __contains__(self, kind: object) -> bool:
        return kind in self.built_in or kind in self._offered()

    def __iter__(self) -> Iterator[str]:
        return iter(self.built_in | self._offered())

    def __len__(self) -> int:
        return len(list(iter(self)))

    def find(self, kind: str) -> type[C]:
        if kind not in self:
            raise SpecError(unknown_name(self.noun, kind, self))
        return self[kind]

    def make(self, kind: object, settings: object) -> C:
        """An instance from a name, a class or another instance, with `settings` applied."""
        if isinstance(kind, str):
            cls, given = self.find(kind), {}
        elif isinstance(kind, self.base):
            cls, given = self._checked(type(kind)), kind.settings()
        else:
            cls, given = self._checked(kind), {}
        return checks.build(
            cls, given | checks.table(f"the settings of {cls.kind}", settings), cls.kind
        )

    def _checked(self, cls: Any) -> type[C]:
        if not (isinstance(cls, type) and issubclass(cls, self.base)):
            raise checks.refusal(self.noun, cls, f"a name or a subclass of {self.base.__name__}")
        if "__attrs_attrs__" not in vars(cls) or not isinstance(getattr(cls, "kind", None), str):
            raise SpecError(f"{cls.__name__} needs @attrs.frozen above it and a `kind` string.")
        missing = [name for name in cls.required if not hasattr(cls, name)]
        if missing or inspect.isabstract(cls):
            missing += sorted(cls.__abstractmethods__)  # type: ignore[attr-defined]
            raise SpecError(f"{cls.__name__} must define {', '.join(missing)}.")
        if self.built_in.get(cls.kind, cls) is not cls:
            raise SpecError(f"{cls.__name__} needs its own `kind`: {cls.kind!r} is built in.")
        return cls
