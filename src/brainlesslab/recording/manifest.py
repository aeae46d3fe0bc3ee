"""A record's manifest: what was run, and by what. It names no file and no code."""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from brainlesslab import checks
from brainlesslab._core import checksummed
from brainlesslab._core.files import atomically
from brainlesslab._core.registry import Registry
from brainlesslab.errors import BudgetError, RecordError, SpecError
from brainlesslab.nodes import NODES
from brainlesslab.protocol.documents import plan_from
from brainlesslab.protocol.frozen import digest
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.specs import (
    Absent,
    CompositionSpec,
    EvaluationSpec,
    ExecutionSpec,
    Intervention,
    NodeSpec,
    Target,
    TaskSpec,
)
from brainlesslab.protocol.stored import NEW, stored_form, with_former_values
from brainlesslab.protocol.verbs import VERBS
from brainlesslab.simulate.resolve import MAX_BLOCKS, ResolvedPlan, ResolvedTarget
from brainlesslab.tasks import TASKS

FORMAT_VERSION = 1
SIMULATION_VERSION = 1  # raised by any change that gives a plan a different recording
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 64 * 2**20
RESOLVED = (
    "task",
    "controller",
    "count",
    "horizon",
    "channels",
    "closed_loop",
    "score_range",
    "point_names",
    "kinds",
)


@cache
def software() -> dict[str, str]:
    packages = {name: version(name) for name in ("brainlesslab", "numpy", "numba", "msgpack")}
    system = f"{platform.system()} {platform.machine()}"
    return packages | {"python": platform.python_version(), "system": system}


@attrs.frozen(slots=False)
class Manifest:
    simulation_version: int
    recording: str
    plan: dict[str, Any]  # as it was written, whatever defaults a later release adds
    described: list[dict[str, Any]]  # the resolved targets, likewise
    software: tuple[dict[str, str], ...]  # each set-up that has added blocks

    @classmethod
    def of(cls, resolved: ResolvedPlan, like: "Manifest | None" = None) -> "Manifest":
        """The manifest of a new record, or of this run in the words of an existing one."""
        plan = stored_form(resolved.plan, like.plan if like else NEW)
        # Through JSON, to equal what is read back: a user's task may count in NumPy's numbers.
        text = json.dumps([plan, stored_form(resolved.targets)], default=np.generic.item)
        plan, described = json.loads(text)
        return cls(SIMULATION_VERSION, resolved.execution.recording, plan, described, (software(),))

    def extended(self, blocks: int) -> "Manifest":
        """With at least `blocks` per target."""
        evaluation = self.plan["evaluation"] | {"blocks": max(blocks, self.blocks)}
        return attrs.evolve(self, plan=self.plan | {"evaluation": evaluation})

    @cached_property
    def targets(self) -> tuple[ResolvedTarget, ...]:
        return tuple(ResolvedTarget(**target) for target in self.described)

    @property
    def blocks(self) -> int:
        """Per target."""
        return int(self.plan["evaluation"]["blocks"])

    @property
    def trials(self) -> int:
        """Per block."""
        return int(self.plan["evaluation"]["trials_per_block"])

    @property
    def _identity(self) -> dict[str, Any]:
        """All that decides a block's content. The number of blocks does not."""
        return {
            "simulation_version": self.simulation_version,
            "recording": self.recording,
            "plan": self.plan | {"evaluation": self.plan["evaluation"] | {"blocks": None}},
            "targets": self.described,
        }

    @cached_property
    def record_id(self) -> str:
        """Every block and audit carries this."""
        return digest(self._identity)

    def difference(self, wanted: ResolvedPlan) -> str | None:
        """The first thing, other than their number, in which `wanted` asks for different blocks."""
        return next(_differences(self._in_words(), Manifest.of(wanted, self)._in_words(), ""), None)

    def _in_words(self) -> dict[str, Any]:
        return {
            "the simulation version": self.simulation_version,
            "the recording mode": self.recording,
            "the list of targets": [target.id for target in self.targets],
            **self._identity["plan"],
            # Signatures only restate the settings, in the words of one release.
            "resolved": {t["id"]: {key: t.get(key) for key in RESOLVED} for t in self.described},
        }

    def document(self) -> dict[str, Any]:
        content = {
            "format_version": FORMAT_VERSION,
            "simulation_version": self.simulation_version,
            "record_id": self.record_id,
            "plan_hash": digest(self.plan),
            "recording": self.recording,
            "software": self.software,
            "plan": self.plan,
            "targets": self.described,
        }
        return content | {"checksum": digest(content)}

    def write(self, folder: Path) -> None:
        text = json.dumps(self.document(), indent=1).encode()
        if len(text) > MAX_MANIFEST_BYTES:
            raise BudgetError(f"the manifest would pass its limit of {MAX_MANIFEST_BYTES:,} bytes.")
        with atomically(folder / MANIFEST) as file:
            file.write(text)

    def rebuilt_plan(self) -> Plan:
        """A node or task that would not simulate here as it did then is `Absent`."""
        targets = {}
        for target in self.targets:
            own = with_former_values(Target, self.plan["targets"][target.id])
            composition = with_former_values(CompositionSpec, own["composition"])
            node, task = composition["node"], composition["task"]
            composition["node"] = NodeSpec(*self._known(NODES, node["kind"], node["parameters"]))
            composition["task"] = TaskSpec(*self._known(TASKS, task["kind"], task["options"]))
            done = list(map(self._intervention, own["interventions"]))
            targets[target.id] = own | {"composition": composition, "interventions": done}
        evaluation = with_former_values(EvaluationSpec, self.plan["evaluation"])
        return plan_from({"targets": targets, "evaluation": evaluation})

    def _intervention(self, stored: Mapping[str, Any]) -> Intervention:
        settings = {
            key: value for key, value in stored.items() if key not in ("verb", "tick", "until")
        }
        verb, settings = self._known(VERBS, stored["verb"], settings)
        return Intervention(verb, stored["tick"], until=stored.get("until"), **settings)

    def _known(self, registry: Registry[Any], kind: str, settings: Any) -> tuple[Any, Any]:
        """What to build a spec from: the definition as it is today, or else a stand-in."""
        checks.text("kind", kind)
        if self.simulation_version == SIMULATION_VERSION:
            with suppress(SpecError):
                return registry.make(kind, with_former_values(registry.find(kind), settings)), {}
        return Absent(kind), settings


def _differences(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{place}.{key}" if place else key)
    elif repr(old) != repr(new):
        there = "not set" if old is None else f"{old!r:.200}"
        yield f"{place} is {there} there and {new!r:.200} here"


def check_format(path: Path, found: object) -> None:
    if checks.whole("format_version", found, 1) > FORMAT_VERSION:
        raise RecordError(
            f"{path} has format version {found}, but this brainlesslab reads versions up to "
            f"{FORMAT_VERSION}. Upgrade brainlesslab."
        )


def read_manifest(folder: Path) -> tuple[Manifest, Plan]:
    path = folder / MANIFEST
    if not path.exists():
        raise RecordError(
            f"{folder} is not a record: there is no {path}. Give the folder that `run --out` or "
            "execute(record=...) wrote."
        )
    with checksummed.reading(path, "Restore it from a copy."):
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_MANIFEST_BYTES:,} bytes")
        document = json.loads(path.read_bytes())
        check_format(path, document["format_version"])
        if document.pop("checksum") != digest(document):
            raise ValueError("its checksum does not match, so it was altered")
        manifest = Manifest(
            checks.whole("simulation_version", document["simulation_version"]),
            ExecutionSpec(document["recording"]).recording,
            document["plan"],
            document["targets"],
            tuple(checks.table("software", each) for each in document["software"]),
        )
        checks.whole("the number of blocks", len(manifest.targets) * manifest.blocks, 1, MAX_BLOCKS)
        plan = manifest.rebuilt_plan()
        pairs = zip(plan.targets.values(), manifest.targets, strict=True)
        if (
            any(own.has_network and own.count != stored.count for own, stored in pairs)
            or document["record_id"] != manifest.record_id
        ):
            raise ValueError("it contradicts itself")
        return manifest, plan
