"""Trained readouts, and the experiments that they allow."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import attrs
import numpy as np
import pytest
from builders import content
from oracles import ridge_loop
from own_components import Brighter
from scipy import stats

import brainlesslab as bl
from brainlesslab import Intervention, Units
from brainlesslab.simulate.sampling import Sampler

SIGNALS = ["activity", "thresholds", "weights"]
SWAPS = [Intervention("swap", "delay_end", signal=signal) for signal in SIGNALS]
NODE = bl.NodeSpec("sorn", {"noise_sd": 0.01, "eta_ip": 0.01})


def trained(count=200, trials=384, **options):
    task = bl.TaskSpec("delayed_cue", options)
    return bl.CompositionSpec(NODE, task, count, readout=bl.TrainedReadout(trials))


def lesions(count):
    choices = (Units(choice, count) for choice in ("decoded", "random"))
    return [Intervention("lesion", "cue_end", until="delay_end", units=each) for each in choices]


def test_the_answers_are_those_of_scikit_learns_ridge_on_the_training_trials():
    plan = bl.profile(trained(60, 96, delays=[2, 20]), evaluation=bl.EvaluationSpec(1, 200))
    block, result = bl.resolve(plan).blocks[0], bl.execute(plan)
    training = Sampler(block._training_cohort())
    for ids in training.groups(block.network(), ()):
        training.run(block.network(), (), ids)
    recorded = result.dataset("response", 0)
    x = np.vstack([training.totals["response"] / 8, recorded.features])
    labels = np.append(training.cohort.trials.labels, recorded.labels)
    answers = ridge_loop(x, labels, *np.split(np.arange(296), [64, 96]))[-1]
    assert (result.block(0).columns["native_score"] == (answers == recorded.labels)).all()
    assert not set(training.cohort.world) & set(block.cohort().world)
    untrained = bl.profile(
        attrs.evolve(trained(60, delays=[2, 20]), readout=None), evaluation=plan.evaluation
    )
    assert (bl.execute(untrained).trajectory(0) == result.trajectory(0)).all()


def test_no_recorded_label_and_no_intervention_reaches_the_readout():
    @attrs.frozen(kw_only=True)
    class Relabelled(Brighter):
        kind = "relabelled"

        def trials(self, uniforms):
            trials = super().trials(uniforms)
            return attrs.evolve(trials, labels=3 - trials.labels) if len(uniforms) == 50 else trials

    def block(task, **target):
        composition = bl.CompositionSpec("esn", task, 20, readout=bl.TrainedReadout(48))
        plan = bl.profile(bl.Target(composition, **target), evaluation=bl.EvaluationSpec(1, 50))
        return bl.resolve(plan).blocks[0], bl.execute(plan).block(0).columns["native_score"]

    (plain, right), (relabelled, wrong) = block(Brighter), block(Relabelled)
    assert (right == 1 - wrong).all()
    for other in (relabelled, block(Brighter, interventions=lesions(5))[0]):
        np.testing.assert_array_equal(other.readout(), plain.readout())


def test_the_answer_follows_activity_and_then_thresholds_and_never_weights():
    delays = bl.sweep(trained(), {"task.delays": [[0], [32]]}, evaluation=bl.EvaluationSpec(3, 160))
    result = bl.execute(bl.ablate(delays, SWAPS))
    short, long = result.summary().score.to_numpy().reshape(2, 4)
    assert max(short[1], long[2]) < 0.25
    assert min(*short[[0, 2, 3]], *long[[0, 1, 3]]) > 0.8
    audit = bl.decode(
        result,
        points=["delay_end"],
        signals=SIGNALS,
        targets=["delays=32"],
        splits="proportional",
        permutations=0,
    )
    activity, *hidden = audit.summary().accuracy
    assert activity < 0.7 < 0.95 < min(hidden)
    swapped = "delays=32,swap thresholds@delay_end"
    assert result.plan.intact(swapped) == "delays=32"
    [row] = result.contrast(swapped, "delays=32").itertuples()
    assert row.low < row.difference == pytest.approx(long[2] - long[0])


def test_with_a_hidden_cue_everything_is_at_chance():
    evaluation = bl.EvaluationSpec(12, 160)
    result = bl.execute(
        bl.ablate(trained(40, 96, delays=[4], cue_mode="hidden"), lesions(8), evaluation=evaluation)
    )
    assert result.summary().score.tolist() == pytest.approx([0.5] * 3, abs=0.035)
    [row] = result.contrast(*list(result.plan.targets)[1:]).itertuples()
    assert row.low < 0 < row.high
    points = ["delay_end", bl.Window("start", 0, 9)]
    audit = bl.decode(
        result,
        points=points,
        signals=SIGNALS,
        targets=["baseline"],
        splits="proportional",
        permutations=39,
    )
    assert audit.summary().accuracy.tolist() == pytest.approx([0.5] * 6, abs=0.055)
    assert (audit.to_frame().groupby("block_id").corrected_p_value.min() <= 0.05).sum() <= 2


def test_results_are_the_same_for_any_threads_budget_and_executor_and_after_a_loss(tmp_path):
    evaluation = bl.EvaluationSpec(2, 90, preceding_trials=1)
    plan = bl.ablate(
        trained(40, 48, delays=[1, 5]), [SWAPS[2], lesions(5)[0]], evaluation=evaluation
    )
    expected = content(bl.execute(plan, bl.ExecutionSpec(threads=1)))
    assert content(bl.execute(plan, bl.ExecutionSpec(threads=5))) == expected
    assert content(bl.execute(plan, bl.ExecutionSpec(memory_budget_bytes=700_000))) == expected
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert content(bl.execute(plan, executor=pool, record=tmp_path)) == expected
        audits = [
            bl.decode(
                bl.open_record(tmp_path),
                signals=SIGNALS,
                splits="proportional",
                permutations=5,
                executor=each,
            )
            for each in (pool, None)
        ]
    assert audits[0] == audits[1]
    max((tmp_path / "blocks").iterdir()).unlink()
    assert bl.open_record(tmp_path).plan == plan
    assert content(bl.execute(plan, record=tmp_path)) == expected


def test_the_previous_label_is_that_of_the_last_preceding_trial():
    composition = bl.CompositionSpec(
        bl.NodeSpec("esn", {"noise_sd": 0.001}), bl.TaskSpec("delayed_cue", {"delays": [0]}), 40
    )
    result = bl.execute(
        bl.profile(bl.Target(composition, preceding_trials=3), evaluation=bl.EvaluationSpec(1))
    )
    [found] = bl.decode(result, points=[bl.Window("start", 0, 1)], label="previous", permutations=0)
    assert found.accuracy > 0.95
    variables = result.block(0).variables
    assert np.mean(variables["previous"] == variables["cue"]) == pytest.approx(0.5, abs=0.06)


def test_the_number_of_blocks_gives_the_power_that_was_asked_for():
    plan = bl.sweep(
        trained(40, delays=[2]), {"count": [40, 60]}, evaluation=bl.EvaluationSpec(6, 80)
    )
    audit = bl.decode(bl.execute(plan), points=["delay_end"], splits="proportional", permutations=0)
    spread = np.std(audit.contrast("count=60", "count=40").differences[0], ddof=1)
    blocks = audit.blocks_for(spread / 2, "count=60", "count=40", "delay_end")
    studies = np.random.default_rng(0).normal(0.5, 1, (blocks, 4000))
    assert np.mean(stats.ttest_1samp(studies, 0).pvalue < 0.05) == pytest.approx(0.8, abs=0.025)
    assert audit.blocks_for(1, "count=60", "count=40", "delay_end") == 6  # for a sign-flip test


def test_new_settings_pass_through_a_protocol_file(tmp_path):
    verbs = [
        *SWAPS,
        *lesions(3),
        Intervention("ping", 2, until=4, strength=1),
        Intervention("lesion", units=[]),
    ]
    plan = bl.sweep(
        bl.ablate(trained(), verbs), {"preceding_trials": [0, 2], "readout.trials": [0, 48]}
    )
    bl.write_plan(plan, tmp_path / "plan.toml")
    assert bl.read_plan(tmp_path / "plan.toml") == plan
    assert "lesion 3 decoded@cue_end..delay_end,preceding_trials=2,readout=48" in plan.targets


def test_a_readout_needs_labels_and_one_network():
    with pytest.raises(bl.SpecError, match="closed-loop"):
        bl.Target(bl.CompositionSpec("sorn", "pong", readout=bl.TrainedReadout()))
    with pytest.raises(bl.SpecError, match="one network for the block"):
        bl.resolve(bl.profile(trained(), evaluation=bl.EvaluationSpec(construction_scope="trial")))
