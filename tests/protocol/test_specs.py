import pickle
import subprocess
import sys

import numpy as np
import pytest
from builders import composition, make_plan

import brainlesslab as bl


def test_specs_are_hashable_picklable_and_equal_to_their_spelt_out_defaults():
    plan = bl.ablate(composition(), ["blind_input"], tick=3)
    assert hash(pickle.loads(pickle.dumps(plan))) == hash(plan)
    assert (
        bl.NodeSpec("sorn")
        == bl.NodeSpec("sorn", {"noise_sd": 0})
        != bl.NodeSpec("sorn", {"noise_sd": 1})
    )
    with pytest.raises(AttributeError):
        plan.evaluation.blocks = 1
    with pytest.raises(TypeError):
        bl.NodeSpec("sorn").parameters["noise_sd"] = 1


def test_numpy_values_are_valid_and_the_callers_list_is_not_kept():
    delays = [2, 9]
    spec = bl.TaskSpec("delayed_cue", {"delays": delays})
    delays.append(1)
    assert spec == bl.TaskSpec(
        "delayed_cue", {"delays": np.array([2, 9]), "cue_ticks": np.int16(8)}
    )
    assert bl.EvaluationSpec(blocks=np.uint8(8)) == bl.EvaluationSpec()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.TaskSpec("delayd_cue"), "Did you mean 'delayed_cue'"),
        (
            lambda: bl.TaskSpec("delayed_cue", {"delay": 3}),
            "unknown key 'delay'. Did you mean 'delays'",
        ),
        (lambda: bl.TaskSpec("delayed_cue", {"delays": [-1]}), "delays is -1"),
        (lambda: bl.TaskSpec("delayed_cue", {"delays": []}), "at least one"),
        (lambda: bl.TaskSpec("delayed_cue", {"delays": 8}), "must be a list"),
        (lambda: bl.TaskSpec("delayed_cue", {"cue_mode": "hiden"}), "Did you mean 'hidden'"),
        (lambda: bl.NodeSpec("sorn", {"noise_sd": float("nan")}), "noise_sd is nan"),
        (lambda: bl.NodeSpec("sorn", {"normalise": 1}), "true or false"),
        (lambda: bl.NodeSpec("sorn", [1]), "table of names"),
        (lambda: composition(count=True), "count is True"),
        (lambda: composition(count=2.5), "whole number"),
        (lambda: composition(input_gain=10**400), "finite"),
        (lambda: bl.EvaluationSpec(construction_scope="blocks"), "Did you mean 'block'"),
        (lambda: bl.ExecutionSpec(threads=0), "threads is 0"),
        (lambda: bl.Target(composition(), controller="orcale"), "Did you mean 'oracle'"),
        (
            lambda: bl.Target(composition(), controller="context_blind"),
            "controller for delayed_cue",
        ),
        (lambda: bl.ablate(composition(), ["blind_input"], tick=25), "would never act"),
        (lambda: bl.sweep(composition(), {"delay": [[1]]}), "Did you mean 'task.delays'"),
        (lambda: bl.sweep(composition(), {"count": [5, 5]}), "listed twice"),
        (lambda: bl.sweep(composition(), {"count": 5}), "must be a list"),
        (lambda: bl.compare({}), "at least one"),
        (lambda: bl.resolve(composition()), "must be a Plan"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, message):
    with pytest.raises(bl.SpecError, match=message):
        make()


@pytest.mark.parametrize(
    "size",
    [
        {"count": 10**9},
        {"trials": 10**9},
        {"trials": 10**7},
        {"blocks": 10**9},
        {"options": {"delays": [10**9]}},
        {"options": {"delays": [10**7]}},
        {"task": "evidence_accumulation", "options": {"pulse_count": 10**9}},
    ],
)
def test_a_size_that_cannot_fit_is_refused_before_any_work(size):
    with pytest.raises(bl.BudgetError, match=r"limit is|memory_budget_bytes"):
        bl.execute(make_plan(**size))


def test_the_budget_that_a_refusal_names_is_enough():
    plan = make_plan(count=300)
    with pytest.raises(bl.BudgetError) as refusal:
        bl.resolve(plan, bl.ExecutionSpec(memory_budget_bytes=1000))
    needed = int(str(refusal.value).split()[-1].rstrip("."))
    assert bl.execute(plan, bl.ExecutionSpec(memory_budget_bytes=needed)).blocks[0].trials == 80


def test_resolving_counts_the_work_and_loads_no_heavy_library():
    script = """
import sys
import brainlesslab as bl
composition = bl.CompositionSpec("sorn", bl.TaskSpec("delayed_cue", {"delays": [32]}), 32)
evaluation = bl.EvaluationSpec(2, 640, development_trials=10)
resolved = bl.resolve(bl.profile(composition, evaluation=evaluation))
[target] = resolved.targets
print(target.horizon, target.channels, resolved.cost.trials, resolved.cost.ticks)
print({"numba", "scipy", "sklearn", "pandas", "matplotlib"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == f"48 3 1280 {48 * 1300}\nset()\n"


def test_builders_give_readable_ids():
    swept = bl.sweep(composition(), {"task.delays": [[0], [2, 9]], "node.noise_sd": [0, 0.01]})
    assert list(swept.targets)[1:3] == ["delays=0,noise_sd=0.01", "delays=2+9,noise_sd=0"]
    assert swept.targets["delays=0,noise_sd=0.01"].composition == composition(
        options={"delays": [0]}, node={"noise_sd": 0.01}
    )
    assert swept.curve_axes() == ["node.noise_sd"]
    ablated = bl.ablate(bl.sweep(composition(), {"count": [5]}), ["freeze_weights"], tick=4)
    assert list(ablated.targets) == ["count=5", "count=5,freeze_weights@4"]
    assert list(bl.ablate(composition(), ["blind_input"]).targets) == ["baseline", "blind_input"]


def test_options_that_depend_on_each_other_are_swept_together():
    axes = {"task.pulse_count": [10], "task.evidence_fraction": [0.2]}
    assert len(bl.sweep(composition("evidence_accumulation"), axes).targets) == 1


def test_a_kind_swept_by_name_keeps_the_settings_that_it_shares():
    base = composition(node={"noise_sd": 0.01, "eta_ip": 0}, options={"cue_ticks": 3})
    swept = bl.sweep(
        base, {"node": ["sorn", "esn"], "task": ["delayed_cue", "delayed_xor"]}
    ).targets
    assert swept["node=sorn,task=delayed_cue"].composition == base
    other = swept["node=esn,task=delayed_xor"].composition
    assert other.node == bl.NodeSpec("esn", {"noise_sd": 0.01})
    assert other.task == bl.TaskSpec("delayed_xor", {"cue_ticks": 3})


def test_a_sweep_cannot_undo_what_tells_targets_apart():
    with pytest.raises(bl.SpecError, match="already differ in interventions"):
        bl.sweep(bl.ablate(composition(), ["blind_input"]), {"interventions": [[]]})


def test_ablate_times_verbs_in_every_form_and_ids_hide_rounding():
    verbs = [{"verb": "blind_input"}, bl.Intervention("shuffle_input", 1)]
    assert list(bl.ablate(composition(), verbs, tick=8).targets)[1:] == [
        "blind_input@8",
        "shuffle_input@1",
    ]
    assert list(bl.sweep(composition(), {"input_gain": [0.1 + 0.2]}).targets) == ["input_gain=0.3"]


def test_different_nodes_lie_on_one_grid_despite_their_own_defaults():
    plan = bl.sweep(composition(), {"node": ["sorn", "esn"], "task.delays": [[1], [2], [4]]})
    assert (plan.curve_axes(), list(plan.differences())) == (
        ["task.delays"],
        ["task.delays", "node"],
    )
