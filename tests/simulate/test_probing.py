import hashlib
import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import attrs
import numpy as np
import pytest
from builders import POINTS, composition, content, make_plan
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl

EVERY_TICK = bl.ExecutionSpec("trajectory")
NOISY = {"noise_sd": 0.05}


class Echoing(bl.Network):
    """Emits its input, then the number of ticks elapsed."""

    readout = np.eye(2, 4)

    def start(self, trials):
        return np.zeros(trials)

    def advance(self, state, inputs, noise, learning):
        clock = state[:, None] + np.arange(1, inputs.shape[1] + 1)
        state += inputs.shape[1]
        return np.dstack([inputs, clock])


@attrs.frozen
class Echo(bl.Node):
    kind = "echo"

    def build(self, count, channels, rng):
        return Echoing()


def echo(options, gain=1.0, interventions=(), trials=40):
    target = bl.Target(
        bl.CompositionSpec(Echo, bl.TaskSpec("delayed_cue", options), 4, gain),
        interventions=interventions,
    )
    plan = bl.profile(target, evaluation=bl.EvaluationSpec(1, trials))
    return bl.execute(plan, EVERY_TICK), bl.resolve(plan).blocks[0].trials()


@pytest.mark.parametrize("delays", [[0], [2, 9], [70_000]])
def test_each_point_reads_its_own_ticks(delays):
    result, trials = echo({"delays": delays}, gain=2, trials=8)
    assert [event.point for event in result.events[:4]] == [*POINTS, "cue_end"]
    for i, delay in enumerate(trials.variables["delay"]):
        cue_end, delay_end, response = result.events[3 * i : 3 * i + 3]
        cue = [2, 0] if cue_end.label == 1 else [0, 2]
        assert (cue_end.tick, delay_end.tick, response.tick) == (8, 8 + delay, 16 + delay)
        assert cue_end.features.tolist() == [*cue, 0, 8]
        assert delay_end.features.tolist() == [*([0, 0] if delay else cue), 0, 8 + delay]
        assert response.features.tolist() == [0, 0, 2, 12.5 + delay]


def test_the_native_answer_is_the_larger_effector_and_left_on_a_tie():
    shown = echo({"cue_mode": "persistent"})[0].probe_trials
    assert {(trial.native_score, trial.tie) for trial in shown} == {(1, False)}
    result, trials = echo({"cue_mode": "hidden"})
    assert [trial.native_score for trial in result.probe_trials] == (trials.labels == 1).tolist()
    assert all(trial.tie for trial in result.probe_trials)


def test_equal_spike_counts_tie_whatever_the_rounding():
    plan = make_plan(node={"noise_sd": 0.3, "readout_fraction": 0.21}, count=60, trials=600)
    result, pools = bl.execute(plan), bl.resolve(plan).blocks[0].network().readout > 0
    left, right = pools.astype(int) @ result.blocks[0].totals["response"].T.astype(int)
    columns = result.blocks[0].columns
    assert columns["tie"].any()
    np.testing.assert_array_equal(columns["tie"], left == right)
    np.testing.assert_array_equal(
        columns["native_score"], np.where(right > left, 2, 1) == columns["label"]
    )


def test_blinding_and_shuffling_act_from_their_tick():
    options = {"delays": [2], "cue_mode": "persistent"}
    result, trials = echo(options, interventions=[bl.Intervention("blind_input", 5)])
    np.testing.assert_array_equal(
        result.trajectory(0)[..., :3], trials.stimuli * (np.arange(18) < 5)[:, None]
    )
    result, trials = echo(options, interventions=[bl.Intervention("shuffle_input", 5)])
    received, orders = (
        result.trajectory(0)[..., :3],
        bl.resolve(result.plan).blocks[0].channel_orders(),
    )
    np.testing.assert_array_equal(received[:, :5], trials.stimuli[:, :5])
    for got, stimulus, order in zip(received, trials.stimuli, orders, strict=True):
        np.testing.assert_array_equal(got[5:], stimulus[5:, order])
    assert len({tuple(order) for order in orders}) == 6


@given(
    st.integers(1, 5),
    st.integers(600_000, 5_000_000),
    st.sampled_from([0, 0.05]),
    st.integers(1, 5),
)
def test_threads_and_budget_change_no_byte(threads, budget, noise_sd, blocks):
    plan = make_plan("evidence_accumulation", node={"noise_sd": noise_sd}, blocks=blocks, trials=43)
    tight = bl.execute(plan, bl.ExecutionSpec("trajectory", threads, budget + 30_000 * blocks))
    assert content(tight) == content(bl.execute(plan, bl.ExecutionSpec("trajectory", 1)))


@pytest.mark.parametrize("node", [{}, NOISY])
def test_more_trials_or_blocks_leave_the_earlier_ones_unchanged(node):
    few = bl.execute(make_plan("context_integration", node=node, trials=1), EVERY_TICK)
    more = bl.execute(make_plan("context_integration", node=node, blocks=2, trials=37), EVERY_TICK)
    np.testing.assert_array_equal(few.trajectory(0), more.trajectory(0)[:1])
    assert (few.events[:3], few.probe_trials[0]) == (more.events[:3], more.probe_trials[0])


def test_two_fresh_processes_give_the_same_bytes_and_compile_nothing():
    plan = make_plan(node=NOISY, development_trials=2)
    script = (
        "import hashlib, os, numpy, builders, brainlesslab as bl\n"
        "numpy.random.seed(int(os.environ['PYTHONHASHSEED']))\n"
        "plan = builders.make_plan(node={'noise_sd': 0.05}, development_trials=2)\n"
        "print(hashlib.sha256(repr(builders.content(bl.execute(plan))).encode()).hexdigest())"
    )
    here = hashlib.sha256(repr(content(bl.execute(plan))).encode()).hexdigest()
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
        assert (done.stdout.strip(), done.stderr) == (here, "")


def test_targets_share_worlds_and_wiring():
    axes = {"task.delays": [[1], [5]], "node.noise_sd": [0, 0.1], "count": [20, 25]}
    result = bl.execute(bl.sweep(composition(), axes, evaluation=bl.EvaluationSpec(2, 10)))
    for block in result.blocks:
        twin = result.block(
            block.block_id, f"delays=1,noise_sd=0,count={result.target(block.target_id).count}"
        )
        for name in ("label", "world_seed", "wiring_id"):
            np.testing.assert_array_equal(block.columns[name], twin.columns[name])
    stimuli = [block.trials().stimuli for block in bl.resolve(result.plan).blocks[:8:2]]
    assert all(np.array_equal(each, stimuli[0]) for each in stimuli)
    assert len({trial.world_seed for trial in result.probe_trials}) == 20


@pytest.mark.parametrize(("scope", "wirings"), [("evaluation", 1), ("block", 3), ("trial", 12)])
def test_the_scope_decides_how_many_networks_are_wired(scope, wirings):
    result = bl.execute(make_plan(blocks=3, trials=4, construction_scope=scope))
    assert len({trial.wiring_id for trial in result.probe_trials}) == wirings


def test_recording_modes_agree_and_keep_only_what_they_say():
    plan = make_plan(node=NOISY, blocks=2)
    summary, events, ticks = (
        bl.execute(plan, bl.ExecutionSpec(m)) for m in ("summary", "probe_events", "trajectory")
    )
    assert list(summary.probe_trials) == list(events.probe_trials) == list(ticks.probe_trials)
    assert (len(summary.events), len(events.events)) == (0, 480)
    assert list(events.events) == list(ticks.events)
    last = ticks.events[-1]
    np.testing.assert_array_equal(
        last.features, ticks.trajectory(1)[-1, last.tick - 8 : last.tick].mean(axis=0)
    )
    assert (summary.trajectory(0) == ticks.trajectory(0)).all()


def test_each_event_owns_its_features():
    result = bl.execute(make_plan(options={"delays": [0]}))
    result.events[0].features[:] = 7
    assert result.events[0].features.max() == 1
    source = np.zeros(2)
    event = bl.ProbeEvent("t", "own", 0, 0, "e", ["a", "b"], "cue_end", 1, 1, source)
    source[0] = 1
    assert event.features.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("recording", "count", "options", "budget"),
    [
        ("probe_events", 200, {}, 6 * 2**20),
        ("trajectory", 60, {"delays": [100]}, 26 * 2**20),
        ("summary", 900, {}, 24 * 2**20),
        ("probe_events", 40, {"delays": [3000]}, 40 * 2**20),
    ],
)
def test_measured_memory_is_within_the_budget_and_recordings_are_as_predicted(
    recording, count, options, budget
):
    bl.execute(make_plan(node=NOISY))
    plan = make_plan("delayed_cue", options, NOISY, count, blocks=2, trials=640)
    execution = bl.ExecutionSpec(recording, 2, budget)
    cost = bl.resolve(plan, execution).cost
    tracemalloc.start()
    result = bl.execute(plan, execution)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= cost.peak_bytes <= budget
    assert cost.recording_bytes == pytest.approx(held, rel=0.25)
    assert cost.recording_bytes == pytest.approx(
        sum(block.nbytes for block in result.blocks), rel=0.25
    )


def test_the_summary_gives_native_scores_and_health():
    result = bl.execute(make_plan(node=NOISY, blocks=3), EVERY_TICK)
    [row] = result.summary().to_dict("records")
    responses = [event.features for event in result.events if event.point == "response"]
    assert row["score"] == pytest.approx(
        np.mean([trial.native_score for trial in result.probe_trials])
    )
    assert row["low"] < row["score"] < row["high"]
    assert row["activity"] == pytest.approx(np.mean(responses))
    silent = bl.execute(make_plan(node={"threshold_e_max": 1e9})).summary().iloc[0]
    assert (silent.activity, silent.silent_fraction, silent.tie_fraction) == (0, 1, 1)


def test_progress_goes_to_standard_error_when_asked(capsys):
    bl.execute(make_plan(), progress=True)
    out, err = capsys.readouterr()
    assert (out, "Simulating" in err) == ("", True)


def test_many_task_variables_count_toward_the_cost():
    options = {"distractors": 300, "distractor_ticks": 1, "delay": 700}
    plan, summary = (
        make_plan("recall_interference", options, count=3, trials=640),
        bl.ExecutionSpec("summary"),
    )
    real = bl.execute(plan, summary).blocks[0].nbytes
    assert real <= bl.resolve(plan, summary).cost.recording_bytes <= 1.3 * real


def test_a_plan_that_mixes_kinds_of_task_has_the_probe_targets_events():
    loop = bl.CompositionSpec("sorn", "reversal_adaptation", 5)
    result = bl.execute(
        bl.compare({"loop": loop, "probe": composition()}, evaluation=bl.EvaluationSpec(2, 1))
    )
    assert [(event.target_id, event.block_id) for event in result.events[::3]] == [
        ("probe", 0),
        ("probe", 1),
    ]
    assert len(result.probe_trials) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_ctrl_c_stops_blocks_that_would_run_for_hours():
    bl.execute(make_plan())
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bl.execute(
            make_plan(count=500, blocks=2, development_trials=10**7), bl.ExecutionSpec(threads=2)
        )


def test_repeated_compares_rows_and_not_their_sums():
    @attrs.frozen
    class Lopsided(bl.Node):
        """One huge unit hides from any sum the difference that a tiny one makes."""

        kind = "lopsided"

        def build(self, count, channels, rng):
            return LopsidedNetwork()

    class LopsidedNetwork(bl.Network):
        readout, noise_units = np.eye(2), 1

        def start(self, trials):
            return None

        def advance(self, state, inputs, noise, learning):
            return np.dstack([np.full(noise.shape, 1e20), 0.0 * noise + (noise > 0)])

    composition = bl.CompositionSpec(Lopsided, "delayed_xor", 2)
    [block] = bl.execute(bl.profile(composition, evaluation=bl.EvaluationSpec(1, 40))).blocks
    rows = block.totals["response"].tolist()
    assert block.columns["repeated"].tolist() == [row in rows[:k] for k, row in enumerate(rows)]
