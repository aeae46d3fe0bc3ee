import hashlib
import json
import os

import attrs
import pandas as pd
import pytest
from recorded import SPLITS, block_path, files, small_plan, write_protocol

import brainlesslab as bl
from brainlesslab.protocol.decoder_spec import DecoderSpec
from brainlesslab.study import audits as study

FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SPLITS.items()]


@pytest.fixture
def run(cli, tmp_path):
    def run(*more, plan=None, recording="probe_events"):
        path = write_protocol(plan or small_plan(), tmp_path / "p.toml", recording)
        return cli("run", path, "--out", tmp_path / "record", "--no-report", *more)

    return run


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "record"


def test_run_prints_the_same_with_a_record_and_stores_its_audit(cli, run, folder, tmp_path):
    outcome = run("--json")
    assert outcome.out == cli("run", tmp_path / "p.toml", "--json").out
    [audit] = bl.load_audits(folder)
    assert audit == bl.decode(bl.execute(small_plan()), **SPLITS)
    printed = json.loads(outcome.out)["blocks"]
    assert [row["accuracy"] for row in printed] == [result.accuracy for result in audit]
    assert not (folder / "report.html").exists()


def test_a_rerun_decodes_again_only_for_new_blocks_or_a_damaged_audit(run, folder, monkeypatch):
    first, before, calls = run().out, files(folder), []
    monkeypatch.setattr(study, "decode", lambda *a, **k: calls.append(1) or bl.decode(*a, **k))
    assert (run().out, files(folder), len(calls)) == (first, before, 0)
    next(folder.glob("audits/*.msgpack")).write_bytes(b"damaged")
    assert (run().out, len(calls)) == (first, 1)
    run(plan=small_plan(4))
    assert [len(audit) for audit in bl.load_audits(folder)] == [9, 12]


def test_run_and_report_write_a_page(cli, run, folder, tmp_path):
    assert run("--report").status == 0
    assert cli("report", folder, "--out", tmp_path / "x.html").status == 0
    for path in (folder / "report.html", tmp_path / "x.html"):
        assert "delayed_cue" in path.read_text()


def test_decode_takes_every_setting_and_keeps_earlier_audits(cli, run, folder):
    printed = run().out
    more = [
        "--points",
        "response, cue_end",
        "--lambdas",
        "0.5,2",
        "--lambdas",
        "8",
        "--label",
        "delay",
    ]
    more += ["--split-seed", 0, "--permutation-seed", 4, "--memory-budget-bytes", 10**7]
    more += ["--signals", "thresholds,activity", "--targets", "baseline", "--kind", "classes"]
    assert cli("decode", folder, *FLAGS, *more, "--replay-budget-bytes", 10**8).status == 0
    earlier, latest = bl.load_audits(folder)
    settings = {"points": ["response", "cue_end"], "lambdas": [0.5, 2, 8], "label": "delay"}
    settings |= SPLITS | {"split_seed": 0, "permutation_seed": 4, "splits": "fixed"}
    settings |= {"signals": ["thresholds", "activity"], "targets": ["baseline"], "kind": "classes"}
    assert settings.keys() == attrs.fields_dict(DecoderSpec).keys()
    assert latest == bl.decode(bl.open_record(folder), **settings)
    assert cli("decode", folder, *FLAGS, "--split-seed", 9, "--no-store").status == 0
    assert cli("decode", folder, *FLAGS).out == printed
    assert bl.load_audits(folder) == [latest, earlier]


def test_an_audit_that_cannot_be_stored_is_still_printed(cli, folder):
    bl.execute(small_plan(), record=folder)
    (folder / "audits").write_text("in the way")
    outcome = cli("decode", folder, *FLAGS)
    assert outcome.status == 1
    assert "cue_end" in outcome.out
    assert "--no-store" in outcome.err


def test_decoding_without_storing_changes_nothing(cli, run, folder, monkeypatch):
    run()
    next(folder.glob("audits/*.msgpack")).write_bytes(b"damaged")
    before = files(folder)
    assert cli("decode", folder, *FLAGS, "--no-store").status == 0
    monkeypatch.setattr("os.access", lambda _, mode: mode != os.W_OK)  # the tests may run as root
    outcome = cli("decode", folder, *FLAGS)
    assert (outcome.status, files(folder)) == (0, before)
    assert "read-only" in outcome.err
    assert "--out FILE" in cli("report", folder).err


def test_the_first_blocks_of_an_unfinished_run_can_be_used(cli, folder, tmp_path):
    bl.execute(small_plan(), record=folder)
    block_path(folder, 2).unlink()
    assert "--blocks 2" in cli("decode", folder, *FLAGS).err
    assert cli("decode", folder, *FLAGS, "--blocks", 2).status == 0
    assert bl.load_audits(folder) == [bl.decode(bl.execute(small_plan(2)), **SPLITS)]
    assert cli("export", folder, tmp_path / "x.csv", "--blocks", 2).status == 0
    assert set(pd.read_csv(tmp_path / "x.csv").block_id) == {0, 1}


def test_decode_over_time_prints_each_tick_and_draws(cli, run, folder, tmp_path):
    run(recording="trajectory")
    more = ["--over-time", "--align", "response", "--figure", tmp_path / "x.svg", "--json"]
    rows = json.loads(cli("decode", folder, *FLAGS, *more).out)["time_course"]
    course = bl.decode_over_time(bl.open_record(folder), align="response", **SPLITS)
    assert [row["accuracy"] for row in rows] == course.accuracy.mean(axis=0).tolist()
    assert "<svg" in (tmp_path / "x.svg").read_text()


@pytest.mark.parametrize(("more", "message"), [
    ([], "the splits need 640"),
    (["--lambdas", "big"], "numbers such as"),
    (["--align", "response"], "--align needs --over-time"),
    (["--over-time", "--points", "response"], "--points does not apply"),
    (["--over-time", "--signals", "weights"], "one --signal"),
    (["--signal", "weights"], "an audit takes --targets and --signals"),
    (["--over-time", "--signal", "weight", *FLAGS], "Did you mean 'weights'"),
    (["--signals", "threshold", *FLAGS], "Did you mean 'thresholds'"),
    (["--targets", "basline", *FLAGS], "Did you mean 'baseline'"),
    (["--points", "delay_end:-8", *FLAGS], "ANCHOR:START:STOP"),
    (["--points", "delay:-1:0", *FLAGS], "unknown anchor"),
    (["--points", "delay_end:-80:0", *FLAGS], "fits every trial between"),
    (["--signals", "weights", "--replay-budget-bytes", 9, *FLAGS], "--replay-budget-bytes"),
    (["--against", "basline"], "Did you mean 'baseline'"),
    (["--points", "respons", *FLAGS], "Did you mean 'response'"),
])  # fmt: skip
def test_decode_refuses_what_it_cannot_do(cli, folder, more, message):
    bl.execute(small_plan(1), record=folder)
    outcome = cli("decode", folder, *more)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_run_decodes_no_summary_record_but_decode_replays_it(cli, run, folder):
    assert run(recording="summary").out in cli("inspect", folder).out
    assert bl.load_audits(folder) == []
    assert cli("decode", folder, *FLAGS).status == 0
    assert bl.load_audits(folder) == [bl.decode(bl.execute(small_plan()), **SPLITS)]


def test_inspect_gives_provenance_and_checksums(cli, run, folder):
    run()
    outcome = cli("inspect", folder, "--json")
    found = json.loads(outcome.out)
    assert outcome.status == 0
    assert (
        found["files"][2]["sha256"]
        == hashlib.sha256(block_path(folder, 2).read_bytes()).hexdigest()
    )
    assert found["audits"][0]["settings"]["permutations"] == 20
    assert found["software"][0]["brainlesslab"]


def test_inspect_names_every_file_that_is_wrong(cli, run, folder):
    run()
    block_path(folder, 0).unlink()
    wrong = [block_path(folder, 1), next(folder.glob("audits/*.msgpack"))]
    for path in wrong:
        path.write_bytes(path.read_bytes()[:50])
    outcome = cli("inspect", folder, "--json")
    [target] = json.loads(outcome.out)["targets"]
    assert (outcome.status, target["sound"], target["damaged"], target["missing"]) == (2, 1, 1, 1)
    assert all(str(path) in outcome.err for path in (block_path(folder, 0), *wrong))


def test_export_writes_what_is_asked_and_overwrites_only_when_told(cli, folder, tmp_path):
    bl.execute(small_plan(), record=folder)
    path = tmp_path / "x.csv"
    assert cli("export", folder, path).status == 0
    assert cli("export", folder, path, "--rows", "trials").status == 2
    assert len(pd.read_csv(path)) == 3 * 64 * 3
    assert cli("export", folder, path, "--rows", "trials", "--overwrite").status == 0
    assert len(pd.read_csv(path)) == 3 * 64
    assert "Choose from: .npz, .csv" in cli("export", folder, tmp_path / "x.xlsx").err
