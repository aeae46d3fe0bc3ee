"""What a run did not record is had by replay, and checked against what it did."""

import shutil
import tracemalloc
from pathlib import Path

import attrs
import numpy as np
import pytest
from builders import SMALL, make_plan
from own_components import Hebbian, HebbianNetwork

import brainlesslab as bl
from brainlesslab import Window
from brainlesslab.recording import replay

PLAN = make_plan(node={"noise_sd": 0.05, "eta_ip": 0.02}, blocks=2)
SIGNALS = ["activity", "thresholds", "weights"]


@pytest.fixture
def runs(monkeypatch):
    """The blocks that have been run again."""
    done, run_block = [], replay.run_block
    monkeypatch.setattr(replay, "run_block", lambda *a: done.append(a[0].block_id) or run_block(*a))
    return done


@pytest.mark.parametrize("recording", ["summary", "probe_events", "trajectory"])
def test_a_window_averages_activity_and_reads_other_signals_at_its_last_tick(recording):
    result, window = bl.execute(PLAN, bl.ExecutionSpec(recording)), Window("delay_end", -3, 2)
    rows, go = np.arange(80), result.block(1).columns["response_start"]
    ticks = result.trajectory(1)[rows[:, None], go[:, None] + np.arange(-3, 2)]
    assert (result.dataset(window, 1).features == ticks.mean(axis=1)).all()
    weights = result.trajectory(1, signal="weights")[rows, go + 1]
    assert (result.dataset(window, 1, signal="weights").features == weights).all()


def test_one_replay_serves_every_point_and_signal(runs):
    result = bl.execute(PLAN)
    points = ["delay_end", Window("delay_end", -1, 0, "same")]
    audit = bl.decode(result, points=points, signals=SIGNALS, permutations=19, threads=1, **SMALL)
    assert runs == [0, 1]
    assert [(each.point, each.signal) for each in audit[:4]] == [
        *(("delay_end", s) for s in SIGNALS),
        ("same", "activity"),
    ]
    for signal in SIGNALS:
        for named, window in zip(
            *(audit.blocks("baseline", p, signal) for p in points), strict=True
        ):
            assert attrs.evolve(window, point="delay_end") == named
    best = np.max([each.null_accuracies for each in audit[:6]], axis=0)
    assert audit[1].corrected_p_value == (1 + (best >= audit[1].accuracy).sum()) / 20
    alone = bl.decode(result, points=["delay_end"], permutations=19, **SMALL)
    assert (alone[0].null_totals == audit[0].null_totals).all()


@pytest.mark.parametrize("signal", ["activity", "weights"])
def test_a_time_course_needs_no_trajectory_and_no_large_budget(signal, runs):
    settings = {"signal": signal, "align": "response", "permutations": 9, **SMALL}
    kept = bl.execute(PLAN, bl.ExecutionSpec("trajectory"))
    expected = bl.decode_over_time(kept, **settings)
    runs.clear()
    least = (
        replay.replay_bytes(kept.replay(0).block) + 80 * 8 * (250 if signal == "weights" else 4) * 3
    )
    found = bl.decode_over_time(
        attrs.evolve(bl.execute(PLAN), memory_budget_bytes=least), **settings
    )
    assert len(runs) > 2 or signal == "activity"
    for name in ("accuracy", "p_values", "generalisation", "ceiling"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    at_go = bl.decode(kept, points=["delay_end"], signals=[signal], permutations=0, **SMALL)
    assert found.accuracy[:, found.ticks == -1].ravel().tolist() == [
        each.accuracy for each in at_go
    ]


def test_replays_stay_inside_the_simulations_budget():
    plan, budget = make_plan(node={"noise_sd": 0.05}, count=400, trials=320), 24 * 2**20
    result = bl.execute(plan, bl.ExecutionSpec(memory_budget_bytes=budget))
    result.dataset("response", 0, signal="weights")  # so that compiling is not counted
    tracemalloc.start()
    bl.decode(
        result,
        signals=["weights"],
        splits="proportional",
        permutations=0,
        memory_budget_bytes=2**23,
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget + 2**23
    with pytest.raises(bl.BudgetError, match="every tick of weights"):
        result.trajectory(0, signal="weights")


def test_a_record_of_the_first_format_gives_signals_and_keeps_their_audit(tmp_path):
    sample = Path(__file__).parent / "samples" / "v1-probe-probe_events"
    record = bl.open_record(shutil.copytree(sample, tmp_path / "record"))
    name, fresh = record.targets[0].id, bl.execute(record.plan)
    settings = {"points": [Window("cue_end", -2, 0)], "signals": SIGNALS, "targets": [name]}
    audit, expected = (
        bl.decode(each, splits="proportional", permutations=9, **settings)
        for each in (record, fresh)
    )
    bl.save_audit(audit, record)
    assert bl.load_audits(record)[-1] == audit == expected


def test_a_replay_that_disagrees_or_cannot_run_is_refused(tmp_path, monkeypatch):
    plan = bl.profile(
        bl.CompositionSpec(Hebbian, "delayed_xor", 8), evaluation=bl.EvaluationSpec(1, 80)
    )
    result, advance = bl.execute(plan, record=tmp_path), HebbianNetwork.advance
    assert result.dataset("response", 0, signal="weights").features.shape == (80, 64)
    monkeypatch.setattr(
        HebbianNetwork, "advance", lambda n, s, u, *rest: advance(n, s, 1.01 * u, *rest)
    )
    with pytest.raises(bl.RecordError, match=r"block 0 .* came out differently"):
        result.dataset("response", 0, signal="weights")
    elsewhere = bl.open_record(tmp_path)
    with pytest.raises(bl.RecordError, match="'hebbian' is not installed"):
        bl.decode(elsewhere, signals=["weights"], **SMALL)
    assert len(bl.decode(elsewhere, permutations=0, **SMALL)) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signals": ["weight"]}, "Did you mean 'weights'"),
        ({"targets": ["base"]}, "Choose from: baseline"),
        ({"points": [Window("delay", 0, 1)]}, "Choose from: start, cue_end"),
        ({"points": [Window("delay_end", -11, 0)]}, "fits every trial between -10 and 8"),
        ({"points": [Window("start", 0, 1, "response")]}, "another name"),
    ],
)
def test_a_bad_signal_or_window_is_refused_before_any_replay(settings, message, runs):
    with pytest.raises(bl.BrainlessError, match=message):
        bl.decode(bl.execute(PLAN), **settings, **SMALL)
    assert not runs
