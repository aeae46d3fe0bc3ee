"""Signals, windows, interventions and their costs on the command line."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorded import SPLITS, small_plan

import brainlesslab as bl
from brainlesslab.cli.points import point_named
from brainlesslab.protocol.verbs import VERBS
from brainlesslab.recording import replay

SAMPLES = Path(__file__).parents[1] / "recording" / "samples"
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SPLITS.items()]
STUDY = """
[composition]
count = 20
node = { kind = "sorn", parameters = { noise_sd = 0.05 } }
task = { kind = "delayed_cue", options = { cue_ticks = 2, delays = [2], response_ticks = 2 } }
readout = { trials = 48 }
[evaluation]
blocks = 2
trials_per_block = 64
[execution]
recording = "probe_events"
[ablate]
verbs = [{ verb = "swap", tick = "delay_end", signal = "thresholds" }]
[decode]
splits = "proportional"
permutations = 10
"""
SWAP = "swap thresholds@delay_end"
SWEEP = ("[ablate]", '[sweep]\n"task.delays" = [[1], [2], [3]]\n[ablate]')
SUMMARY = ("probe_events", "summary")


@pytest.fixture
def study(tmp_path):
    def written(decode="", *changes):
        text = STUDY + decode
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return written


def printed(cli, *arguments):
    outcome = cli(*arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def pairs(rows):
    return list(dict.fromkeys((row["target_id"], row["reference_id"]) for row in rows))


@pytest.fixture(scope="module")
def sample():
    return bl.open_record(SAMPLES / "v1-probe-summary")


@given(st.sampled_from(["start", "delay_end"]), st.integers(-999, 999), st.integers(1, 999))
def test_a_window_is_read_back_from_each_of_its_spellings(sample, anchor, start, ticks):
    window, typed = bl.Window(anchor, start, start + ticks), f"{anchor}:{start}:{start + ticks}"
    assert point_named(typed, sample) == point_named(str(window), sample) == window
    assert point_named(f"late={typed}", sample) == attrs.evolve(window, name="late")


@pytest.mark.parametrize("mode", ["summary", "probe_events", "trajectory"])
def test_a_released_record_gives_signals_and_windows(cli, tmp_path, mode):
    folder = shutil.copytree(SAMPLES / f"v1-probe-{mode}", tmp_path / "record")
    record, window = bl.open_record(folder), bl.Window("delay_end", -2, 0, name="late")
    splits = {"fit_trials": 10, "validation_trials": 10, "evaluation_trials": 10, "permutations": 9}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in splits.items()]
    asked = ["--signals", "activity,weights", "--points", "late=delay_end:-2:0"]
    printed(cli, "decode", folder, *flags, *asked, "--targets", "falandays,τ, altered")
    assert bl.load_audits(folder)[-1] == bl.decode(
        bl.execute(record.plan),
        points=[window],
        signals=["activity", "weights"],
        targets=["falandays", "τ, altered"],
        **splits,
    )
    one = ["--target", "sorn", "--signal", "thresholds"]
    rows = printed(cli, "decode", folder, *flags, "--over-time", *one)["time_course"]
    [course] = bl.load_time_courses(folder)
    assert [row["accuracy"] for row in rows] == course.accuracy[0].tolist()
    assert printed(cli, "inspect", folder)["time_courses"][0]["signal"] == "thresholds"
    dataset = record.dataset(window, 0, "sorn", signal="thresholds")
    asked = ["--target", "sorn", "--signals", "thresholds", "--points", "late"]
    assert cli("export", folder, tmp_path / "x.csv", *asked).status == 0
    exported = pd.read_csv(tmp_path / "x.csv")
    np.testing.assert_allclose(exported.filter(like="thresholds_"), dataset.features, 1e-12)
    found = cli("analyse", "decode", folder, *one, "--point", "delay_end[-2:0]")
    assert found.out.strip() == repr(bl.analysis.cross_decode(dataset))


def test_a_sweep_by_ablation_sets_each_target_against_its_own_twin(cli, study):
    path = study('points = ["response"]', SWEEP)
    twins = [(f"delays={delay},{SWAP}", f"delays={delay}") for delay in (1, 2, 3)]
    found = printed(cli, "run", path)
    assert pairs(found["native_contrasts"]) == pairs(found["contrasts"]) == twins
    scores = {row["target_id"]: row["score"] for row in found["native"]}
    differences = [row["difference"] for row in found["native_contrasts"]]
    assert differences == pytest.approx([scores[a] - scores[b] for a, b in twins])


def test_only_decoded_targets_have_their_accuracies_contrasted(cli, study):
    path = study('targets = ["delays=2", "delays=3"]', SWEEP)
    found = printed(cli, "run", path)
    assert pairs(found["contrasts"]) == [("delays=3", "delays=2")]
    assert len(found["native_contrasts"]) == 3
    path = study('targets = ["delays=2"]', SWEEP, ("readout = { trials = 48 }", ""))
    assert not printed(cli, "run", path).keys() & {"contrasts", "native_contrasts"}
    assert "is not decoded" in cli("run", path, "--against", "delays=1").err


def test_a_closed_loop_contrasts_native_scores_and_a_summary_decodes_nothing(cli, study, tmp_path):
    assert list(printed(cli, "run", study("", SUMMARY))) == ["native", "native_contrasts", "notes"]
    plan = bl.ablate(
        bl.CompositionSpec("sorn", bl.TaskSpec("tracking", {"ticks": 20}), 10),
        ["blind_input"],
        evaluation=bl.EvaluationSpec(1, 2),
    )
    bl.write_plan(plan, tmp_path / "loop.toml")
    found = printed(cli, "run", tmp_path / "loop.toml")
    assert pairs(found["native_contrasts"]) == [("blind_input", "baseline")]


def test_check_counts_every_tick(cli, study):
    more = ("blocks = 2", "blocks = 2\npreceding_trials = 3\ndevelopment_trials = 5")
    found = printed(cli, "check", study(f'signals = ["weights"]\ntargets = ["{SWAP}"]', more))
    ticks = {row["part"]: row["ticks"] // (2 * 6) for row in found["ticks"]}  # blocks and horizon
    assert ticks == {
        "recorded trials": 2 * 64,
        "training trials": 2 * 48,
        "donors": 64,
        "preceding trials": 3 * (128 + 96 + 64),
        "development": 2 * 5,
        "replays": 4 * 2 * 64 + 5,
        "total": 4 * 288 + 10 + 517,
    }
    assert found["cost"][0]["ticks"] == 2 * 6 * (ticks["total"] - ticks["replays"])


def test_check_predicts_the_replays_that_a_small_budget_forces(cli, study, monkeypatch, tmp_path):
    def path(budget):
        limit = ("[execution]", f"[execution]\nthreads = 1\nmemory_budget_bytes = {budget}")
        wide = [("count = 20", "count = 100"), ("readout = { trials = 48 }", "")]
        return study('signals = ["weights"]\ntargets = ["baseline"]', limit, *wide)

    [ample] = printed(cli, "check", path(10**9))["replays"]
    [tight] = printed(cli, "check", path(ample["peak_bytes"] * 9 // 10), "--streamed")["replays"]
    runs, run_block = [], replay.run_block
    monkeypatch.setattr(replay, "run_block", lambda *given: runs.append(1) or run_block(*given))
    printed(cli, "run", tmp_path / "study.toml", "--out", tmp_path / "record", "--no-report")
    assert (ample["replays"], tight["replays"], len(runs)) == (2, 4, 4)


def test_a_pilot_times_replays_too(cli, study):
    path = study('signals = ["activity", "weights"]', ("trials = 48", "trials = 100"))
    seconds = {
        row["step"]: row["seconds"] for row in printed(cli, "check", path, "--measure")["time"]
    }
    assert list(seconds) == ["start-up", "simulation", "replays", "decoding", "total"]
    assert min(seconds["simulation"], seconds["replays"], seconds["decoding"]) > 0


@pytest.mark.parametrize("recording", ["probe_events", "summary"])
@pytest.mark.parametrize(
    ("decode", "change", "valid"),
    [
        ('signals = ["voltage"]', None, "thresholds"),
        ('targets = ["intact"]', None, "baseline"),
        ('points = ["late"]', None, "delay_end"),
        ('points = [{ anchor = "go", start = 0, stop = 1 }]', None, "start, cue_end"),
        ('points = [{ anchor = "delay_end", start = -5, stop = 0 }]', None, "between -4 and 2"),
        ("", ('signal = "thresholds"', 'signal = "voltage"'), "weights"),
        ("", ('tick = "delay_end"', 'tick = "late"'), "cue_end"),
        ("", ("verbs = [", 'verbs = [{ verb = "lesion", units = [20] }, '), "19"),
    ],
)
def test_a_bad_name_is_refused_before_any_step(
    cli, study, monkeypatch, recording, decode, change, valid
):
    monkeypatch.delattr("brainlesslab.simulate.probing.Probing.run")
    path = study(decode, ("probe_events", recording), *filter(None, [change]))
    for command in (["check"], ["check", "--measure"], ["run"]):
        outcome = cli(*command, path)
        assert (outcome.status, outcome.out) == (2, "")
        assert valid in outcome.err


def test_a_window_that_leaves_only_a_later_block_is_refused(cli, tmp_path):
    task = bl.TaskSpec("delayed_cue", {"delays": list(range(600))})
    plan = bl.profile(small_plan(task=task).targets["baseline"])
    shortest = [int(block.trials().response_start.min()) for block in bl.resolve(plan).blocks]
    assert min(shortest) < shortest[0]
    bl.write_plan(plan, path := tmp_path / "plan.toml")
    window = f'{{ anchor = "delay_end", start = {-shortest[0]}, stop = 0 }}'
    path.write_text(f"{path.read_text()}[decode]\npoints = [{window}]")
    assert "leaves trial" in cli("check", path).err


def test_check_costs_signals_and_swaps_without_a_compiler(study):
    program = (
        "import atexit, sys; from brainlesslab.cli.main import main; "
        "atexit.register(lambda: print({'numba', 'scipy'} & set(sys.modules))); main()"
    )
    command = [sys.executable, "-c", program, "check", study('signals = ["weights"]')]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


def test_list_gives_each_verb_and_a_users_own(cli, monkeypatch):
    @attrs.frozen
    class Dim(bl.Verb):
        """Weaken the input."""

        kind = "dim"
        factor: float = bl.option(0.5, "of the input", bl.checks.real)

    offered = type("EntryPoint", (), {"load": lambda: Dim})
    monkeypatch.setattr(VERBS, "_offered", lambda: {"dim": [offered]})
    listed = printed(cli, "list")
    assert [row["setting"] for row in listed["stimulate"]] == ["units", "strength"]
    assert listed["dim"] == [{"setting": "factor", "default": "0.5", "meaning": "of the input"}]
    assert "verb dim: Weaken the input." in cli("list").out


def test_the_examples_that_new_prints_work_once_uncommented(cli, tmp_path):
    lines = cli("new", "delayed_cue").out.splitlines()
    kept = [line for line in lines if not line.startswith(("points =", "signals ="))]
    text = "\n".join(line.removeprefix("# ") if " = " in line else line for line in kept)
    (path := tmp_path / "plan.toml").write_text(text)
    protocol = bl.read_protocol(path)
    assert protocol.plan.targets["baseline"].readout == bl.TrainedReadout()
    assert protocol.decoder.signals == ("activity", "thresholds", "weights")
    assert cli("check", path).status == 0
