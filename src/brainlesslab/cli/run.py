"""`brainlesslab run`."""

from typing import Annotated

import typer

from brainlesslab.cli.output import Json, Threads, show
from brainlesslab.cli.protocols import PlanPath

Against = Annotated[
    str | None, typer.Option(metavar="TARGET", help="Contrast the other targets with this one.")
]


def run(
    path: PlanPath, against: Against = None, threads: Threads = None, as_json: Json = False
) -> None:
    """Record a protocol's blocks, decode them, and print the audit."""
    from brainlesslab.audit.preflight import prepare
    from brainlesslab.audit.study import audit_of, reference_of, study_tables
    from brainlesslab.engine.execute import execute

    protocol, _ = prepare(path, threads, streamed=False)
    reference = reference_of(protocol.plan, against)
    result = execute(protocol.plan, protocol.execution)
    audit = audit_of(
        result, protocol.decoder, protocol.decode_budget_bytes, protocol.execution.threads
    )
    show(study_tables(result, audit, reference), as_json)
