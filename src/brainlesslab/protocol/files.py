"""Protocol files: TOML that mirrors the specs."""

import re
import tomllib
from os import PathLike
from pathlib import Path

import attrs
import tomli_w

from brainlesslab import checks
from brainlesslab._core.files import Output, path_named
from brainlesslab.errors import SpecError
from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES, DecoderSpec
from brainlesslab.protocol.documents import PLAN_KEYS, plan_from
from brainlesslab.protocol.peer_plans import execution_for, translated
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.specs import ExecutionSpec
from brainlesslab.protocol.stored import plain

MAX_FILE_BYTES = 16 * 2**20


@attrs.frozen
class Protocol:
    """All that a protocol file says."""

    plan: Plan
    execution: ExecutionSpec
    decoder: DecoderSpec
    decode_budget_bytes: int


def read_protocol(path: str | PathLike[str]) -> Protocol:
    """The plan and the other settings in a protocol file, or in a BrainlessLab version 4 plan."""
    with checks.within(str(path)):
        document = checks.table("the file", _parsed(Path(path)))
        if "format" in document:
            plan = translated(document)
            return Protocol(plan, execution_for(plan), DecoderSpec(), DECODE_BUDGET_BYTES)
        checks.table("the file", document, (*PLAN_KEYS, "execution", "decode"))
        keys = (*attrs.fields_dict(DecoderSpec), "memory_budget_bytes")
        decoder = checks.table("[decode]", document.get("decode", {}), keys)
        budget = decoder.pop("memory_budget_bytes", DECODE_BUDGET_BYTES)
        return Protocol(
            plan_from(document),
            checks.build(ExecutionSpec, document.get("execution", {}), "[execution]"),
            checks.build(DecoderSpec, decoder, "[decode]"),
            checks.whole("[decode] memory_budget_bytes", budget, 1),
        )


def read_plan(path: str | PathLike[str]) -> Plan:
    """The plan in a protocol file, or in a BrainlessLab version 4 plan."""
    return read_protocol(path).plan


def write_plan(plan: Plan, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a protocol file with every default spelt out, which `read_plan` reads back equal.

    A file that says anything else is replaced only with `overwrite`.
    """
    content = plan_text(plan).encode()

    def is_the_same(old: Path) -> bool:
        return old.stat().st_size <= MAX_FILE_BYTES and old.read_bytes() == content

    with Output(path_named("path", path), overwrite, is_the_same).open() as file:
        file.write(content)


def plan_text(plan: Plan) -> str:
    return tomli_w.dumps(plain(checks.instance("plan", plan, Plan)))


def _parsed(path: Path) -> object:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SpecError(f"cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SpecError("is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    if len(text) > MAX_FILE_BYTES:
        raise SpecError(f"a protocol file may hold {MAX_FILE_BYTES // 2**20} MiB at most.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Spelt in ASCII, the line shows a curly quote or a no-break space for what it is.
        numbers = re.findall(r"at line (\d+)", str(error))
        lines = "".join(f" in {text.split(chr(10))[int(n) - 1][:80]!a}" for n in numbers[-1:])
        raise SpecError(f"is not valid TOML: {error}{lines}.") from None
