import json
import re

import numpy as np
import pandas as pd
import pytest
from recorded import block_path, small_plan

import brainlesslab as bl
from brainlesslab.recording import csv_export, exports
from brainlesslab.recording.exports import export

FEW = bl.EvaluationSpec(blocks=2, trials_per_block=6)
TRAJECTORY = bl.ExecutionSpec("trajectory")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Spikes and real values, of two sizes, on tasks with different variables."""
    cue = bl.TaskSpec("delayed_cue", {"delays": [1, 3], "response_ticks": 3})
    targets = {
        "spikes": bl.CompositionSpec("sorn", cue, 20),
        'real, "é"\nvalues': bl.CompositionSpec("esn", "delayed_xor", 5),
        "narrow": bl.CompositionSpec("sorn", cue, 10),
    }
    folder = tmp_path_factory.mktemp("mixed")
    return bl.execute(bl.compare(targets, evaluation=FEW), TRAJECTORY, record=folder)


def table(source, folder, **options):
    path = export(source, folder / "x.csv", overwrite=True, **options)
    reals = pd.read_csv(path).select_dtypes(float)  # pandas' own parser may round the last digit
    return pd.read_csv(path, converters=dict.fromkeys(reals, lambda text: float(text or "nan")))


def test_a_csv_has_a_row_for_each_event(mixed, tmp_path):
    frame = table(mixed, tmp_path).set_index(["target_id", "block_id", "trial_id", "point"])
    assert len(frame) == len(mixed.events)
    trials = {(t.target_id, t.block_id, t.trial_id): t for t in mixed.probe_trials}
    for event in mixed.events:
        key = event.target_id, event.block_id, event.trial_id
        row, trial = frame.loc[(*key, event.point)], trials[key]
        units = row.filter(like="unit_").to_numpy(float)
        assert units[: len(event.features)].tolist() == event.features.tolist()
        assert np.isnan(units[len(event.features) :]).all()
        assert (row["label"], row["tick"], row["tie"]) == (event.label, event.tick, trial.tie)
        assert int(row["world_seed"][1:], 16) == trial.world_seed
        assert row["ceiling"] == trial.ceilings[event.point]
        assert {name: row[name] for name in trial.variables} == trial.variables
    assert frame["tie"].dtype == bool


def test_rows_of_ticks_stop_where_each_trial_does(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_export, "CELLS_AT_ONCE", 500)
    frame = table(mixed, tmp_path, rows="ticks", target_id="spikes")
    assert frame.groupby(["block_id", "trial_id"]).size().nunique() == 2
    for (block_id, trial_id), own in frame.groupby(["block_id", "trial_id"]):
        end = mixed.block(block_id, "spikes").columns["response_end"][trial_id]
        assert own["tick"].tolist() == list(range(end))
        expected = mixed.trajectory(block_id, "spikes")[trial_id, :end]
        assert np.array_equal(own.filter(like="unit_"), expected)


def test_a_npz_holds_every_array_by_block(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "SPOOL_BYTES", 100)
    with np.load(export(mixed.folder, tmp_path / "x.npz")) as arrays:
        assert arrays["target_ids"].tolist() == list(mixed.plan.targets)
        assert json.loads(arrays["plan"].item())["evaluation"]["blocks"] == 2
        for event in mixed.events:
            target = f"t{list(mixed.plan.targets).index(event.target_id)}"
            where = event.block_id, event.trial_id
            assert np.array_equal(arrays[f"{target}_features_{event.point}"][where], event.features)
            assert arrays[f"{target}_label"][where] == event.label
        assert np.array_equal(arrays["t0_trace_activity"][1], mixed.trajectory(1, "spikes"))
        assert arrays["t0_trace_activity"].dtype == np.int8
        assert np.array_equal(arrays["t2_variable_delay"][1], mixed.blocks[-1].variables["delay"])
    assert [path.name for path in tmp_path.iterdir()] == ["x.npz"]


def test_a_summary_gives_a_row_for_each_trial(tmp_path):
    result = bl.execute(small_plan(), bl.ExecutionSpec("summary"))
    frame = table(result, tmp_path)
    assert frame["native_score"].tolist() == [trial.native_score for trial in result.probe_trials]
    assert len(pd.read_csv(tmp_path / "x.csv")) == 3 * 64


@pytest.mark.parametrize("task", ["reversal_adaptation", "tracking"])
def test_closed_loop_measures_are_all_exported(tmp_path, task):
    evaluation = bl.EvaluationSpec(blocks=1, trials_per_block=2)
    plan = bl.profile(bl.CompositionSpec("sorn", task, 10), evaluation=evaluation)
    [block] = (result := bl.execute(plan, TRAJECTORY)).blocks
    trials, ticks = table(result, tmp_path), table(result, tmp_path, rows="ticks")
    for name, values in (block.columns | block.variables).items():
        if values.dtype == float:
            assert np.array_equal(trials[name], values, equal_nan=True)
    assert len(block.traces) > 1
    for name, values in block.traces.items():
        own = "unit" if name == "activity" else name
        found = (
            ticks[own]
            if own in ticks
            else (ticks if own == "unit" else trials).filter(regex=rf"^{own}_\d+$")
        )
        assert np.array_equal(found.to_numpy().ravel(), values.ravel(), equal_nan=True)


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("delayed_xor", "events"),
        ("delayed_xor", "ticks"),
        (bl.TaskSpec("pong", {"ticks": 9}), "ticks"),
    ],
)
@pytest.mark.parametrize("name", ["x.csv", "x.npz"])
def test_a_summary_exports_by_replay_what_a_trajectory_holds(tmp_path, task, rows, name):
    node = bl.NodeSpec("sorn", {"noise_sd": 0.05})
    plan = bl.profile(bl.CompositionSpec(node, task, 10), evaluation=FEW)
    replayed, kept = (
        export(bl.execute(plan, bl.ExecutionSpec(mode)), tmp_path / mode / name, rows=rows)
        for mode in ("summary", "trajectory")
    )
    if name == "x.csv":
        assert replayed.read_bytes() == kept.read_bytes()
    else:
        with np.load(replayed) as own, np.load(kept) as theirs:
            np.testing.assert_equal(dict(own), dict(theirs))


def test_signals_and_windows_are_those_of_a_network_stepped_by_hand(tmp_path):
    task = bl.TaskSpec("delayed_cue", {"delays": [1, 3], "response_ticks": 3})
    plan = bl.profile(bl.CompositionSpec("sorn", task, 30), evaluation=FEW)
    result, late = bl.execute(plan), bl.Window("delay_end", -3, 0, name="late")
    signals = ["weights", "activity", "thresholds"]
    events = table(result, tmp_path, signals=signals, points=["cue_end", late])
    ticks = table(result, tmp_path, signals=signals, rows="ticks")
    at_points = dict(np.load(export(result, tmp_path / "a.npz", signals=signals, points=[late])))
    by_tick = dict(np.load(export(result, tmp_path / "b.npz", signals=signals, rows="ticks")))
    widths = set()
    for block_id, block in enumerate(bl.resolve(plan).blocks):
        trials, simulation = block.trials(), bl.Simulation(block.network())
        steps = {"unit": [], "thresholds": [], "weights": []}
        for inputs in trials.stimuli[4, : trials.response_end[4]]:
            steps["unit"].append(simulation.step(inputs))
            for signal in ("thresholds", "weights"):
                steps[signal].append(simulation.read(signal))
        stop, own = trials.response_start[4], f"block_id == {block_id} and trial_id == 4"
        row = events.query(f"{own} and point == 'late'")
        assert row["tick"].item() == stop
        for name, values in steps.items():
            values = np.array(values, float)
            expected = values[stop - 3 : stop].mean(axis=0) if name == "unit" else values[stop - 1]
            keys = ("features_late", "trace_activity")
            keys = keys if name == "unit" else (f"signal_{name}_at_late", f"signal_{name}")
            for found, wanted in [
                (row.filter(regex=rf"^{name}_\d").to_numpy()[0], expected),
                (ticks.query(own).filter(regex=rf"^{name}_\d").to_numpy(), values),
                (at_points[f"t0_{keys[0]}"][block_id, 4], expected),
                (by_tick[f"t0_{keys[1]}"][block_id, 4, : len(values)], values),
            ]:
                assert np.array_equal(found[..., : values.shape[1]], wanted)
                assert np.isnan(found[..., values.shape[1] :]).all()
        widths.add(len(steps["weights"][0]))
    assert len(widths) == 2  # so one block was filled out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signals": ["thresholds"]}, r"(?s)values.*signal of esn"),
        ({"points": ["delay"]}, "Did you mean 'delay_end'"),
        ({"points": ["response"], "rows": "ticks"}, "do not apply"),
        ({"signals": ["activity"], "rows": "trials"}, "holds no signals"),
    ],
)
def test_a_bad_choice_is_refused_before_any_replay(mixed, tmp_path, monkeypatch, options, message):
    monkeypatch.delattr("brainlesslab.recording.replay.run_block")
    with pytest.raises(bl.BrainlessError, match=message):
        export(mixed, tmp_path / "x.npz", **options)
    assert not list(tmp_path.iterdir())


def test_the_budget_that_a_refusal_names_is_enough(mixed, tmp_path):
    def within(budget):
        record = bl.open_record(mixed.folder, memory_budget_bytes=budget)
        table(record, tmp_path, target_id="spikes", signals=["thresholds", "weights"], rows="ticks")

    with pytest.raises(bl.BudgetError, match="--replay-budget-bytes") as refusal:
        within(1000)
    within(int(re.search(r"raise it to (\d+)", str(refusal.value))[1]))


def test_a_name_that_a_spreadsheet_would_run_stays_text(tmp_path):
    plan = bl.compare({"=1+1": small_plan().targets["baseline"]}, evaluation=FEW)
    assert set(table(bl.execute(plan), tmp_path)["target_id"]) == {"'=1+1"}


def test_a_failed_export_leaves_the_old_file(tmp_path):
    record = bl.execute(small_plan(), record=tmp_path / "record")
    (path := tmp_path / "x.csv").write_text("mine")
    with pytest.raises(bl.SpecError, match="exists"):
        export(record, path)
    block_path(record.folder, 2).write_bytes(b"damaged")
    with pytest.raises(bl.RecordError, match="b000002"):
        export(record, path, overwrite=True)
    assert path.read_text() == "mine"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["record", "x.csv"]
