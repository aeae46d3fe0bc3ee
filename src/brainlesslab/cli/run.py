"""`brainlesslab run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from brainlesslab.cli.output import Json, Overwrite, Threads, say, show
from brainlesslab.cli.protocols import PlanPath
from brainlesslab.errors import SpecError

Against = Annotated[
    str | None, typer.Option(metavar="TARGET", help="Contrast the other targets with this one.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask scheduler.")
]


def run(
    path: PlanPath,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep a record in this folder, or resume the one there."),
    ] = None,
    report: Annotated[bool, typer.Option(help="With --out, write report.html there.")] = True,
    overwrite: Overwrite = False,
    against: Against = None,
    scheduler: Scheduler = None,
    in_flight: Annotated[int, typer.Option(min=1, help="Blocks on the scheduler at once.")] = 64,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Record a protocol's blocks, decode them, and print the audit."""
    from brainlesslab.audit.storage import keep_audit
    from brainlesslab.recording.record import Record
    from brainlesslab.report.destination import default_path, report_file
    from brainlesslab.study.audits import audit_of, study_tables
    from brainlesslab.study.cluster import cluster
    from brainlesslab.study.contrasts import check_against
    from brainlesslab.study.costs import decoded_targets
    from brainlesslab.study.execute import execute
    from brainlesslab.study.preflight import prepare

    protocol, resolved = prepare(path, threads, streamed=out is not None)
    decoded, execution = decoded_targets(protocol, resolved), protocol.execution
    check_against(protocol.plan, resolved.targets, decoded, against)
    budget, report = protocol.decode_budget_bytes, report and out is not None
    if out is not None and report:
        try:
            report_file(default_path(out, protocol.plan.evaluation.blocks), overwrite)
        except SpecError as error:
            error.add_note(
                "The report is named by the record: move that file, or pass --no-report."
            )
            raise
    result = audit = None
    try:
        with cluster(scheduler) as executor:
            workers: dict[str, Any] = {"executor": executor, "in_flight": in_flight}
            result = execute(protocol.plan, execution, record=out, **workers)
            if decoded:
                audit = audit_of(result, protocol.decoder, budget, execution.threads, **workers)
        if audit and isinstance(result, Record):
            keep_audit(audit, result)
        if report:
            from brainlesslab.report.page import write_report

            resources: dict[str, Any] = {
                "memory_budget_bytes": budget,
                "threads": execution.threads,
            }
            page = write_report(
                result, audit=audit, against=against, overwrite=overwrite, **resources
            )
    except KeyboardInterrupt as stop:
        say(" ".join(["Stopped.", *getattr(stop, "__notes__", [])]))
        raise
    finally:
        if result is not None:  # what was computed is shown, whatever failed after it
            show(study_tables(result, audit, against, blocks=as_json), as_json)
    if report:
        say(f"Wrote {page}")
