import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import attrs
import numpy as np
import pytest

import brainlesslab as bl
from brainlesslab.protocol.template import template
from brainlesslab.simulate.compiled_loop import Agent

NODES = [
    bl.NodeSpec("sorn", {"noise_sd": 0.05}),
    bl.NodeSpec("esn", {"noise_sd": 0.05}),
    bl.NodeSpec("falandays"),
]
TASKS = [
    bl.TaskSpec("tracking", {"ticks": 150}),
    bl.TaskSpec("pong", {"ticks": 220}),
    bl.TaskSpec(
        "reversal_adaptation",
        {"rounds": 10, "earliest_flip": 2, "latest_flip": 5, "scored_rounds": 4},
    ),
    bl.TaskSpec("wall", {"ticks": 150, "scored_ticks": 100}),
]
EVERY_TICK = bl.ExecutionSpec("trajectory")
each_node = pytest.mark.parametrize("node", NODES, ids=lambda spec: spec.kind)
each_task = pytest.mark.parametrize("task", TASKS, ids=lambda spec: spec.kind)


def plan_of(node, task, blocks=1, trials=3, count=40, **target):
    composition = bl.CompositionSpec(node, task, count, input_gain=1.25)
    return bl.profile(
        bl.Target(composition, **target), evaluation=bl.EvaluationSpec(blocks, trials)
    )


def assert_same(block, other, trials=slice(None)):
    for group in "columns", "variables", "traces":
        assert getattr(block, group).keys() == getattr(other, group).keys()
        for name, values in getattr(block, group).items():
            np.testing.assert_array_equal(values[trials], getattr(other, group)[name], name)


@each_node
@each_task
def test_a_closed_loop_takes_the_same_steps_as_an_open_one(node, task, monkeypatch):
    monkeypatch.setattr("brainlesslab.protocol.cost.SPAN_VALUES", 40 * 13)
    starts = {
        "freeze_weights": 30,
        "shuffle_input": 51,
        "freeze_thresholds": 70,
        "blind_input": 130,
    }
    plan = plan_of(node, task, interventions=[bl.Intervention(*each) for each in starts.items()])
    recorded, block = bl.execute(plan, EVERY_TICK).block(0), bl.resolve(plan).blocks[0]
    network, trials, shown = block.network(), np.arange(3), []
    batch = block.batch(network, trials)

    class ByHand:
        def inhabit(self, world):
            stimuli = np.empty((3, world.channels))
            for tick in range(block.target.task.horizon):
                world.look(world.state, stimuli)
                shown.append(stimuli[:, None].copy())
                effectors = batch.advance(shown[-1])[:, 0] @ network.readout.T
                world.move(world.state, effectors, tick, world.courses)

    measures = block.target.task.play(block.uniforms(), ByHand())
    activity = block.batch(network, trials).advance(np.concatenate(shown, axis=1))
    assert activity.any()
    np.testing.assert_allclose(recorded.traces["activity"], activity, atol=1e-9)
    np.testing.assert_allclose(recorded.columns["native_score"], measures["score"], atol=1e-9)
    np.testing.assert_allclose(recorded.columns["activity"], abs(activity).mean(axis=(1, 2)))


@each_node
@each_task
def test_a_trial_depends_on_neither_its_batch_nor_threads_nor_what_is_kept(node, task):
    many = bl.execute(plan_of(node, task, trials=19), bl.ExecutionSpec("trajectory", 3)).block(0)
    alone = bl.execute(plan_of(node, task, trials=1), EVERY_TICK).block(0)
    assert_same(many, alone, slice(1))
    brief = bl.execute(plan_of(node, task, trials=19), bl.ExecutionSpec("summary", 1)).block(0)
    assert_same(attrs.evolve(many, traces={}), brief)


@each_task
def test_the_compiled_loop_gives_the_bytes_of_the_python_one(task, monkeypatch):
    plan = plan_of(NODES[1], task, interventions=[bl.Intervention("shuffle_input", 9)])
    compiled = bl.execute(plan, EVERY_TICK).block(0)
    network = type(bl.resolve(plan).blocks[0].network())
    step = network.compiled_step
    monkeypatch.setattr(network, "compiled_step", bl.Network.compiled_step)
    monkeypatch.setattr(
        network, "advance", lambda own, state, u, z, learning: step(own, state, learning)(u, z, 40)
    )
    assert_same(compiled, bl.execute(plan, EVERY_TICK).block(0))


@each_task
def test_chance_is_the_random_policy_on_the_same_worlds(task):
    composition = bl.CompositionSpec("esn", task, 20)
    targets = {
        "blinded": bl.Target(composition, interventions=["blind_input"]),
        "random": bl.Target(composition, "random"),
    }
    result = bl.execute(bl.compare(targets, evaluation=bl.EvaluationSpec(3, 5)))
    for block in range(3):
        chance = result.block(block, "blinded").columns["chance"]
        np.testing.assert_array_equal(chance, result.block(block, "random").columns["native_score"])
    summary = result.summary().set_index("target_id")
    assert summary.chance.tolist() == [summary.score["random"]] * 2
    assert summary.silent_fraction.tolist() == [1, 0]


def test_development_starts_every_trial_from_what_the_loop_taught():
    plan = plan_of("falandays", TASKS[0], development_trials=2)
    naive = bl.resolve(plan_of("falandays", TASKS[0])).blocks[0].network()
    developed = bl.resolve(plan).blocks[0].network()
    assert not np.allclose(naive.w, developed.w)
    assert ((naive.w != 0) == (developed.w != 0)).all()
    assert len(set(bl.execute(plan).block(0).columns["wiring_id"])) == 1


def test_each_trial_can_have_its_own_wiring():
    evaluation = bl.EvaluationSpec(1, 3, "trial")
    plan = bl.profile(bl.CompositionSpec("esn", TASKS[0], 20), evaluation=evaluation)
    assert len(set(bl.execute(plan).block(0).columns["wiring_id"])) == 3


@each_task
@pytest.mark.parametrize("recording", ["summary", "probe_events", "trajectory"])
def test_a_record_holds_what_memory_does_and_decode_refuses_it(task, recording, tmp_path):
    plan, execution = plan_of("esn", task, blocks=2), bl.ExecutionSpec(recording)
    bl.execute(plan, execution, record=tmp_path / "record")
    record, result = bl.open_record(tmp_path / "record"), bl.execute(plan, execution)
    assert_same(record.block(1), result.block(1))
    assert record.summary().equals(result.summary())
    with pytest.raises(bl.DataError, match=f"{task.kind} is a closed-loop task"):
        bl.decode(record.events, record.probe_trials)


@each_task
def test_the_ready_protocol_prints_native_scores_alone(task, cli, tmp_path):
    text = (Path(__file__).parents[2] / "tasks" / f"{task.kind}.toml").read_text()
    assert text == template(task.kind, "falandays")
    path = tmp_path / "protocol.toml"
    path.write_text(text.replace("blocks = 100", "blocks = 2"))
    outcome = cli("run", path, "--json")
    assert outcome.status == 0
    assert '"chance"' in outcome.out and set(json.loads(outcome.out)) == {"native", "notes"}


@each_node
@pytest.mark.parametrize("recording", ["summary", "trajectory"])
def test_memory_stays_within_the_estimate(node, recording):
    execution = bl.ExecutionSpec(recording, threads=1)
    task = bl.TaskSpec("pong", {"ticks": 600})
    bl.execute(plan_of(node, task), execution)
    plan = plan_of(node, task, trials=16, count=150)
    tracemalloc.start()
    bl.execute(plan, execution)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= bl.resolve(plan, execution).cost.peak_bytes


def test_a_second_process_compiles_nothing_and_gives_the_same_scores():
    script = """
import brainlesslab as bl
task = bl.TaskSpec("tracking", {"ticks": 50})
targets = {node: bl.CompositionSpec(node, task, 40) for node in ("sorn", "esn", "falandays")}
result = bl.execute(bl.compare(targets, evaluation=bl.EvaluationSpec(1, 1)))
scores = [block.columns["native_score"].item() for block in result.blocks]
"""
    exec(script, here := {})
    command = [sys.executable, "-c", script + "print(scores)"]
    there = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (there.stdout, there.stderr) == (f"{here['scores']}\n", "")


def test_one_long_call_of_respond_equals_many_short_ones(monkeypatch):
    block = bl.resolve(plan_of(NODES[1], TASKS[0])).blocks[0]
    network, stimuli = block.network(), np.random.default_rng(0).random((3, 50, 62))
    expected = block.batch(network, np.arange(3)).advance(stimuli) @ network.readout.T
    monkeypatch.setattr("brainlesslab.protocol.cost.SPAN_VALUES", 40 * 13)
    effectors = Agent(block.batch(network, np.arange(3)))(stimuli)
    np.testing.assert_allclose(effectors, expected, atol=1e-15)
