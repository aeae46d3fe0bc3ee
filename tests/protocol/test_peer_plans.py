import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl


def target(node="falandays", task="tracking", parameters=(), options=(), count=200, **rest):
    composition = {
        "count": count,
        "input_gain": rest.pop("input_gain", 1),
        "node": {"kind": node, "parameters": dict(parameters)},
        "task": {"kind": task, "options": dict(options)},
    }
    return {"id": "a", "composition": composition, **rest}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("peer") / "plan.toml"

    def write(*targets, **rest):
        head = {"format": "brainlesslab-plan", "format_version": 4, "id": "test"}
        path.write_text(tomli_w.dumps(head | {"targets": targets} | rest))
        return path

    return write


def test_what_is_left_out_has_their_defaults(written):
    protocol = bl.read_protocol(written({"id": "a"}))
    composition = bl.CompositionSpec("falandays", "delayed_cue", 200)
    assert protocol.plan == bl.compare({"a": composition}, evaluation=bl.EvaluationSpec(1, 1))
    assert protocol.execution.recording == "summary"


def test_a_sorn_on_tracking_translated_by_hand(written):
    theirs = {"inhibitory_fraction": 0.25, "p_ee": 0.125, "p_input": 0.1, "p_output": 0.2}
    theirs |= {"T_E_max": 0.6, "T_I_max": 0.7, "H_ip": 0.05, "eta_ip": 0.01, "ee_row_sum": 1.0}
    ours = {"inhibitory_ratio": 0.25, "ee_in_degree": 79 / 8, "input_fraction": 0.1}
    ours |= {"readout_fraction": 0.2, "threshold_e_max": 0.6, "threshold_i_max": 0.7}
    ours |= {"target_rate": 0.05, "eta_ip": 0.01, "pools": "independent"}
    options = {"stim_speed_rad": math.pi / 2, "sensory_gain": 0.5, "movement_amp": 10.0}
    path = written(
        target(
            *("sorn", "tracking", theirs | {"learn_on": False}, options, 100),
            input_gain=3,
            label="a note",
            interventions=[{"tick": 300, "verb": "blind_input"}],
        ),
        evaluation={"horizon": 300, "warmup": 20, "root_seed": 7},
        numerics={"dtype": "float64", "fast_math": False},
        question="Why?",
    )
    task = bl.TaskSpec("tracking", {"ticks": 300, "stimulus_speed": 90})
    expected = bl.Target(
        bl.CompositionSpec(bl.NodeSpec("sorn", ours), task, 100, 1.5),
        interventions=["freeze_plasticity", bl.Intervention("blind_input", 299)],
    )
    evaluation = bl.EvaluationSpec(1, 1, root_seed=7, warmup=20)
    assert bl.read_plan(path) == bl.compare({"a": expected}, evaluation=evaluation)


def test_each_seed_partition_has_draws_of_its_own(written):
    def seed(root_seed, partition):
        evaluation = {"root_seed": root_seed, "seed_partition": partition}
        path = written(target("sorn", "tracking"), evaluation=evaluation)
        return bl.read_plan(path).evaluation.root_seed

    assert seed(7, "development") == 7
    assert len({7, seed(7, "confirmation"), seed(8, "confirmation"), seed(7, "pilot")}) == 4


def test_falandays_on_reversal_translated_by_hand(written):
    theirs = {"lrate_wmat": 0.5, "lrate_targ": 0.1, "targ_min": 2, "link_p": 0.2, "leak": 0.3}
    ours = {"eta_weight": 0.5, "eta_target": 0.1, "target_min": 2, "link_probability": 0.2}
    theirs["weight_init_mode"], ours["weight_init"], ours["leak"] = "pong_mixed", "mixed", 0.3
    given = target("falandays", "reversal_adaptation", theirs, {"reversal_range": [10, 20]})
    plan = bl.read_plan(written(given | {"controller": "reference_null"}))
    task = bl.TaskSpec("reversal_adaptation", {"earliest_flip": 10, "latest_flip": 20})
    composition = bl.CompositionSpec(bl.NodeSpec("falandays", ours), task)
    assert plan.targets["a"] == bl.Target(composition, "random")


@given(st.integers(1, 400))
def test_their_default_probability_holds_at_any_size(written, count):
    plan = bl.read_plan(written(target("sorn", count=count)))
    network = bl.resolve(plan).blocks[0].network()
    expected = 10 / 166 * (len(network.threshold_e) - 1)
    assert network.node.ee_in_degree == pytest.approx(expected)


@pytest.mark.parametrize(
    ("targets", "rest", "message"),
    [
        ([target()], {"format_version": 3}, "format_version is 3"),
        ([target()], {"format": "other"}, "unknown format 'other'"),
        ([target()], {"sweep": {}}, "unknown key 'sweep'"),
        ([target()], {"numerics": {"dtype": "float32"}}, "dtype is 'float32'.*no equal"),
        ([target()], {"numerics": {"fast_math": True}}, "fast_math is True"),
        ([target()], {"evaluation": {"warmup": 2000}}, "warmup is 2,000"),
        ([{"id": "a"}], {"evaluation": {"warmup": 1}}, "warmup is 1, but delayed_cue"),
        ([{"id": "a"}], {"evaluation": {"horizon": 143}}, "horizon is 143.*can take 144"),
        ([], {}, "targets.*at least one"),
        ([{}], {}, "a target's id"),
        ([target(), target()], {}, "'a' is listed twice"),
        ([target(), target(id="b", pairing_key="own")], {}, "differ in pairing_key"),
        ([target(task="cartpole_plank_easy")], {}, "'cartpole_plank_easy', which has no equal"),
        ([target(node=["sorn"])], {}, "the node is"),
        ([target("sorn", parameters={"p_ei": 0.5})], {}, "p_ei is 0.5.*Only 1"),
        ([target("sorn", parameters={"input_row_sum": True})], {}, "input_row_sum is True"),
        ([target("sorn", parameters={"p_output": 0.7})], {}, "p_output: .*0.7"),
        ([target("sorn", parameters={"noise_sd": 1})], {}, "unknown key 'noise_sd'"),
        ([target(parameters={"axis": "dale"})], {}, "axis is 'dale'"),
        ([target(parameters={"weight_init_mode": "legacy_normal"})], {}, "legacy_normal"),
        ([target(options={"theta0": 0})], {}, "theta0 is 0.*no equal"),
        ([target(task="reversal_adaptation", options={"reversal_range": [9]})], {}, "and a last"),
        ([target(controller="constant_left")], {}, "controller is 'constant_left'"),
        ([target(task="temporal_order", controller="last")], {}, "controller is 'last'"),
        ([target(interventions=[{"verb": "blind_input", "tick": 0}])], {}, "counts from 1"),
        ([target(interventions=[{"verb": "lesion", "tick": 1}])], {}, "unknown verb 'lesion'"),
    ],
)
def test_what_has_no_equal_is_refused_by_name(written, targets, rest, message):
    with pytest.raises(bl.SpecError, match=f"plan.toml: .*{message}"):
        bl.read_plan(written(*targets, **rest))


@pytest.mark.parametrize(
    ("tasks", "evaluation", "decoded"),
    [
        (["delayed_cue"], {"trials_per_block": 640}, True),
        (["delayed_cue"], {"trials_per_block": 641}, False),
        (["delayed_cue", "pong"], {"trials_per_block": 640}, False),
        (["delayed_cue"], {"trials_per_block": 640, "construction_scope": "trial"}, False),
    ],
)
def test_activity_is_kept_where_it_can_be_decoded(written, cli, tasks, evaluation, decoded):
    path = written(*(target(task=task, id=task) for task in tasks), evaluation=evaluation)
    assert (bl.read_protocol(path).execution.recording == "probe_events") == decoded
    assert cli("check", path).status == 0


def test_the_manuals_plan_runs_and_can_be_written_as_a_protocol(cli, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "brainlesslab-plans.md").read_text()
    theirs, ours = tmp_path / "theirs.toml", tmp_path / "ours.toml"
    theirs.write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert cli("run", theirs).status == 0
    bl.write_plan(bl.read_plan(theirs), ours)
    assert bl.read_plan(ours) == bl.read_plan(theirs)


def test_run_takes_their_file(written, cli):
    path = written(target(controller="oracle"), evaluation={"horizon": 60, "warmup": 50})
    outcome = cli("run", path, "--json")
    assert json.loads(outcome.out)["native"][0]["score"] > 0.999  # once it has turned round


@pytest.mark.parametrize(
    ("node", "task", "gain", "published"),
    [
        ("sorn", "tracking", 0.25, 0.096),
        ("sorn", "pong", 1, 0.499),
        ("falandays", "tracking", 1, 0.473),
    ],
)
def test_a_translated_plan_gives_the_published_score(written, node, task, gain, published):
    evaluation = {"blocks": 8, "horizon": 7200, "warmup": 1200}
    plan = bl.read_plan(written(target(node, task, input_gain=gain), evaluation=evaluation))
    scores = np.array([block.columns["native_score"] for block in bl.execute(plan).blocks])
    error = scores.std(ddof=1) * math.sqrt(1 / 8 + 1 / 16)  # they ran 16 networks
    assert abs(scores.mean() - published) < 2.36 * error
