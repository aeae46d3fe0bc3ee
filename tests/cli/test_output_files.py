"""Every file that a user names is written by one rule, and nothing that was computed is lost."""

import errno
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from recorded import SPLITS, files, small_plan, write_protocol

import brainlesslab as bl
from brainlesslab._core.files import Output
from brainlesslab.audit import over_time
from brainlesslab.cli import main
from brainlesslab.report import figures
from brainlesslab.study import audits as study

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared") / "record"
    result = bl.execute(small_plan(1), bl.ExecutionSpec("trajectory"), record=folder)
    bl.save_audit(bl.decode(result, **SPLITS), result)
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "drawn", lambda caption, _: figures.Figure(caption, ""))


@pytest.fixture(params=["report", "export", "time course", "analysis"])
def writer(request, record, tmp_path, no_figures):
    """A path, and the command that writes to it."""
    *line, name = {
        "report": ["report", record, "--out", "x.html"],
        "export": ["export", record, "x.npz"],
        "time course": ["decode", record, "--over-time", "--permutations", 0, "--figure", "x.svg"],
        "analysis": ["analyse", "sensitivity", record, "--figure", "x.png"],
    }[request.param]
    return tmp_path / name, [*line, tmp_path / name]


@posix
def test_a_file_is_replaced_only_when_told_and_keeps_its_link_and_mode(cli, writer, tmp_path):
    (path, line), target = writer, tmp_path / "target"
    target.write_text("mine")
    target.chmod(0o640)
    path.symlink_to(target)
    refused = cli(*line)
    assert (refused.status, refused.out, target.read_text()) == (2, "", "mine")
    assert "--overwrite" in refused.err
    assert cli(*line, "--overwrite").status == 0
    assert path.is_symlink()
    assert (target.stat().st_size > 500, target.stat().st_mode & 0o777) == (True, 0o640)


def test_a_full_disk_leaves_the_old_file_and_no_other(cli, writer, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path, line = writer
    path.write_text("good")
    monkeypatch.setattr(os, "fsync", full)
    outcome = cli(*line, "--overwrite")
    assert (outcome.status, files(tmp_path)) == (1, {path.name: b"good"})
    assert path.name in outcome.err
    assert bool(outcome.out) == ("--figure" in line)


@posix
def test_the_next_write_clears_a_killed_writers_partial_file_and_no_other(tmp_path):
    writers = [Output(tmp_path / name).open() for name in "aab"]
    killed, living, elsewhere = (each.__enter__() for each in writers)
    killed.close()
    elsewhere.close()
    with Output(tmp_path / "a").open() as file:
        file.write(b"whole")
    kept = {"a", Path(living.name).name, Path(elsewhere.name).name}
    assert set(files(tmp_path)) == kept


def test_a_plan_replaces_only_itself(tmp_path):
    for _ in range(2):
        bl.write_plan(small_plan(), tmp_path / "p.toml")
    with pytest.raises(bl.SpecError, match="overwrite=True"):
        bl.write_plan(small_plan(2), tmp_path / "p.toml")
    assert bl.read_plan(tmp_path / "p.toml") == small_plan()


def test_a_report_of_fewer_blocks_leaves_the_full_one(cli, tmp_path, no_figures):
    def run(blocks):
        protocol = write_protocol(small_plan(blocks), tmp_path / "p.toml")
        return cli("run", protocol, "--out", tmp_path / "r")

    run(2)
    assert run(3).status == 0
    assert "Blocks per target: 3" in (full := (tmp_path / "r" / "report.html").read_text())
    assert "report-first-2.html" in run(2).err
    assert "report-first-1.html" in cli("report", tmp_path / "r", "--blocks", 1).err
    assert (tmp_path / "r" / "report.html").read_text() == full
    (tmp_path / "r" / "report.html").write_text("<title>brainlesslab: my notes</title>")
    assert run(2).status == 0
    assert (run(4).status, bl.open_record(tmp_path / "r").plan.evaluation.blocks) == (2, 3)


def test_a_damaged_older_audit_does_not_block_the_report(cli, tmp_path, no_figures):
    result = bl.execute(small_plan(1), record=tmp_path)
    older = bl.save_audit(bl.decode(result, **SPLITS), result)
    bl.save_audit(bl.decode(result, **SPLITS, split_seed=77), result)
    older.write_bytes(b"damaged")
    assert cli("report", tmp_path).status == 0
    assert "split_seed = 77" in (tmp_path / "report.html").read_text()


def test_a_users_matplotlib_settings_do_not_reach_our_files(cli, record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False}):
        monkeypatch.setenv("PATH", "")  # so that there is no TeX
        assert cli("report", record, "--out", "x.html").status == 0
        assert cli("analyse", "decode", record, "--figure", "x.svg").status == 0
    assert sorted(files(tmp_path)) == ["x.html", "x.svg"]


def greek(tmp_path):
    plan = bl.compare(
        {"τ=8": small_plan().targets["baseline"]}, evaluation=small_plan(1).evaluation
    )
    return ["run", str(write_protocol(plan, tmp_path / "p.toml")), "--out", str(tmp_path / "r")]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_a_character_that_the_terminal_lacks_is_spelt_out(
    encoding, tmp_path, monkeypatch, no_figures
):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "argv", ["brainlesslab", *greek(tmp_path)])
    monkeypatch.setattr(sys, "stdout", terminal)
    with pytest.raises(SystemExit, match="0"):
        main.main()
    assert rb"\u03c4=8" in terminal.buffer.getvalue()
    assert "τ=8" in (tmp_path / "r" / "report.html").read_text(encoding="utf-8")


@posix
def test_a_closed_pipe_loses_neither_audit_nor_report(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "brainlesslab", *greek(tmp_path)]
    subprocess.run(line, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert len(bl.load_audits(tmp_path / "r")) == 1
    assert (tmp_path / "r" / "report.html").exists()


@posix
def test_a_closed_pipe_does_not_hide_a_failure(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    (tmp_path / "r").mkdir()
    line = [sys.executable, "-m", "brainlesslab", *greek(tmp_path), "--no-report"]
    bl.execute(bl.read_plan(tmp_path / "p.toml"), record=tmp_path / "r")
    (tmp_path / "r" / "audits").write_text("in the way")
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, "audits" in done.stderr) == (1, True)


def test_native_scores_are_shown_although_the_audit_fails(cli, tmp_path, monkeypatch):
    def fail(*given, **named):
        raise bl.DataError("no audit")

    monkeypatch.setattr(study, "decode", fail)
    outcome = cli("run", write_protocol(small_plan(), tmp_path / "p.toml"))
    assert (outcome.status, "no audit" in outcome.err) == (2, True)
    assert "Native scores" in outcome.out


def test_check_finds_a_label_that_only_a_later_block_lacks(cli, tmp_path):
    protocol = tmp_path / "p.toml"
    text = (
        '[composition]\nnode = "sorn"\n'
        f'task = {{kind = "delayed_cue", options.delays = {[1] * 49 + [2]}}}\n'
        '[decode]\nlabel = "delay"\n[evaluation]\nblocks = '
    )
    protocol.write_text(text + "1")
    assert cli("check", protocol).status == 0
    protocol.write_text(text + "60")
    assert "each split needs at least two classes" in cli("check", protocol).err


def test_the_report_generalises_over_any_number_of_blocks(cli, tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr(over_time, "MAX_GENERALISATION_BYTES", 8 * 17**2)  # room for one matrix
    protocol = write_protocol(small_plan(3), tmp_path / "p.toml", "trajectory")
    assert cli("run", protocol, "--out", tmp_path / "r").status == 0
    page = (tmp_path / "r" / "report.html").read_text()
    assert "baseline: generalisation." in page
    assert "not drawn" not in page


def test_windows_expands_wildcards_in_file_names_but_not_in_column_names(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("unit_a.csv", "unit_b.csv"):
        table = np.column_stack([rng.normal(size=(20, 2)), np.arange(20) % 2])
        np.savetxt(name, table, delimiter=",", header="unit_1,unit_2,y", comments="")
    app, given = main.app, {}
    monkeypatch.setattr(main, "app", lambda **named: given.update(named) or app(**named))
    outcome = cli("analyse", "scalings", "unit_*", "--label", "y", "--features", "unit_*")
    assert (outcome.status, given) == (0, {"windows_expand_args": False})
    assert "2 datasets" in outcome.out


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 99), (10, 12), (10, 14), (6, 99)])
def test_a_damaged_archive_is_named(offset, value, tmp_path):
    """The bytes say that it is encrypted, compressed in three other ways, or of a later version."""
    np.savez(path := tmp_path / "x.npz", features=np.eye(4), y=[0, 1, 0, 1])
    content = bytearray(path.read_bytes())
    content[content.index(zipfile.stringCentralDir) + offset] = value
    path.write_bytes(content)
    with pytest.raises(bl.DataError, match=r"x\.npz is not a sound"):
        bl.analysis.load_dataset(path, label="y")
