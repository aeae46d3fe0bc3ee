"""`brainlesslab decode`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from brainlesslab import checks
from brainlesslab.cli.output import (
    FigurePath,
    Json,
    Overwrite,
    Threads,
    draw_and_show,
    figure_file,
    say,
    show,
)
from brainlesslab.cli.points import Points, ReplayBudget, Signals, points_named, split, target_ids
from brainlesslab.cli.records import Blocks, RecordPath, is_read_only
from brainlesslab.cli.run import Against, Scheduler
from brainlesslab.errors import SpecError

if TYPE_CHECKING:
    from brainlesslab.recording.record import Record


def _option(text: str, metavar: str = "N") -> Any:
    return typer.Option(metavar=metavar, help=text)


def decode(
    path: RecordPath,
    points: Points = None,
    signals: Signals = None,
    targets: Annotated[list[str] | None, _option("Those to decode; all by default.", "A,B")] = None,
    label: Annotated[str | None, _option("A task variable, not the answer.", "NAME")] = None,
    kind: Annotated[str | None, _option("The label's kind.", "classes|continuous|circular")] = None,
    fit_trials: Annotated[int | None, _option("Trials that fit the decoder.")] = None,
    validation_trials: Annotated[int | None, _option("Trials that choose its penalty.")] = None,
    evaluation_trials: Annotated[int | None, _option("Trials that score it.")] = None,
    splits: Annotated[
        str | None, _option("Those three as counts, or as shares of a block.", "fixed|proportional")
    ] = None,
    lambdas: Annotated[list[str] | None, _option("Ridge penalties to try.", "X,Y")] = None,
    permutations: Annotated[int | None, _option("Label shuffles for the nulls.")] = None,
    split_seed: Annotated[int | None, _option("Decides the split.")] = None,
    permutation_seed: Annotated[int | None, _option("Decides the shuffles.")] = None,
    memory_budget_bytes: Annotated[int | None, _option("The decoder's working memory.")] = None,
    replay_budget_bytes: ReplayBudget = None,
    blocks: Blocks = None,
    against: Against = None,
    store: Annotated[bool, typer.Option(help="Keep the result in the record.")] = True,
    over_time: Annotated[
        bool, typer.Option("--over-time", help="Decode every tick of one target.")
    ] = False,
    target: Annotated[str | None, _option("With --over-time: which target.", "TARGET")] = None,
    signal: Annotated[str | None, _option("With --over-time: which signal.", "NAME")] = None,
    align: Annotated[
        str | None, _option("With --over-time: count ticks from here.", "start|response")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    in_flight: Annotated[int, typer.Option(min=1, help="Blocks on the scheduler at once.")] = 64,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Audit a record. Split sizes are those of its latest audit; other settings, the defaults."""
    from brainlesslab.audit.storage import keep_audit
    from brainlesslab.nodes.base import ACTIVITY
    from brainlesslab.protocol.decoder_spec import DECODE_BUDGET_BYTES, DecoderSpec
    from brainlesslab.recording.record import open_record
    from brainlesslab.study.audits import audit_of, course_of, study_tables
    from brainlesslab.study.cluster import cluster
    from brainlesslab.study.contrasts import check_against

    output = figure_file(figure, overwrite)
    settings = _given(
        signals=split(signals),
        label=label,
        kind=kind,
        fit_trials=fit_trials,
        validation_trials=validation_trials,
        evaluation_trials=evaluation_trials,
        splits=splits,
        lambdas=lambdas and _numbers(lambdas),
        permutations=permutations,
        split_seed=split_seed,
        permutation_seed=permutation_seed,
    )
    DecoderSpec(**settings)  # refused before any file is read
    budget = DECODE_BUDGET_BYTES if memory_budget_bytes is None else memory_budget_bytes
    if over_time:
        _refuse("does not apply with --over-time", points=points, against=against)
        one = "does not apply with --over-time, which takes one --target and one --signal"
        _refuse(one, targets=targets, signals=signals)
    else:
        _refuse(
            "needs --over-time; an audit takes --targets and --signals",
            target=target,
            signal=signal,
        )
        _refuse("needs --over-time", align=align, figure=figure)
    record = open_record(path, blocks=blocks, memory_budget_bytes=replay_budget_bytes)
    settings |= _given(points=points_named(points, record), targets=target_ids(targets, record))
    settings = _latest_splits(record, settings) | settings
    spec = DecoderSpec(**settings)
    if over_time:
        with cluster(scheduler) as executor:
            course = course_of(
                record,
                spec,
                target,
                signal=ACTIVITY if signal is None else signal,
                align=align or "start",
                store=store,
                threads=threads,
                executor=executor,
                in_flight=in_flight,
                memory_budget_bytes=budget,
            )
        draw_and_show(course.plot, output, course.tables(), as_json)
        return
    check_against(record.plan, record.targets, spec.among(record.plan.targets), against)
    with cluster(scheduler) as executor:
        audit = audit_of(record, spec, budget, threads, executor=executor, in_flight=in_flight)
    try:
        if store and is_read_only(record.folder):
            say("The record is read-only, so the audit is not stored.")
        elif store:
            keep_audit(audit, record)
    except OSError as error:
        error.add_note("The audit was not stored. Pass --no-store to leave the record as it is.")
        raise
    finally:
        show(study_tables(record, audit, against, blocks=as_json), as_json)


def _latest_splits(record: "Record", given: dict[str, Any]) -> dict[str, int]:
    """The sizes of the latest audit, unless the given settings divide a block by themselves."""
    from brainlesslab.audit.storage import AUDITS, latest
    from brainlesslab.protocol.decoder_spec import DecoderSpec

    names = ("fit_trials", "validation_trials", "evaluation_trials")
    is_told = "splits" in given or (
        given.keys() & set(names)
        and sum(DecoderSpec(**given).sizes) == record.plan.evaluation.trials_per_block
    )
    head = None if is_told else latest(record, AUDITS.head)
    return dict(zip(names, head["settings"].sizes, strict=True)) if head else {}


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(why: str, **options: Any) -> None:
    if given := _given(**options):
        raise SpecError(f"--{next(iter(given))} {why}.")


def _numbers(lists: list[str]) -> list[float]:
    try:
        return [float(item) for item in split(lists) or ()]
    except ValueError:
        raise checks.refusal("--lambdas", ",".join(lists), "numbers such as 0.01,1") from None
