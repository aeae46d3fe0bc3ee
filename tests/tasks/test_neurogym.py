"""The neurogym task against the real package, which `.ci/run` installs in an environment of its own."""

import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl
from brainlesslab.tasks.probe import neurogym as module

ROOT = Path(__file__).parents[2]
FOUR = [
    "DelayMatchSample-v0",
    "PerceptualDecisionMaking-v0",
    "ContextDecisionMaking-v0",
    "DelayComparison-v0",
]
NESTED = {"sigma": 0.5, "timing": {"delay": ["choice", [200, 700]], "decision": [100, 300]}}
WITHOUT_NEUROGYM = """
import importlib.metadata, sys
sys.modules["neurogym"] = None
version = importlib.metadata.version
importlib.metadata.version = lambda name: version("no-such-package" if name == "neurogym" else name)
from brainlesslab.cli.main import main
main()
"""
pytestmark = pytest.mark.filterwarnings("ignore:::gymnasium")


@pytest.fixture(scope="module")
def ngym():
    return pytest.importorskip("neurogym")


def task_of(name, **settings):
    return bl.TaskSpec("neurogym", {"name": name, **settings})


def plan_of(task, trials=24, node="esn", training=48, **evaluation):
    composition = bl.CompositionSpec(node, task, 30, readout=bl.TrainedReadout(training))
    return bl.profile(
        composition, evaluation=bl.EvaluationSpec(1, trials_per_block=trials, **evaluation)
    )


def drawn(task, count):
    return task.definition.trials(np.random.default_rng(1).random((count, 1)))


def without_neurogym(*arguments):
    command = [sys.executable, "-c", WITHOUT_NEUROGYM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


# These need no NeuroGym.


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "this:Env-v0"}, "a module path"),
        ({"options": {"dt": 20}}, "setting of its own"),
        ({"options": {"timing": {"delay": lambda: 1}}}, "a table of numbers"),
        ({"options": {"sigma": float("nan")}}, "a table of numbers"),
        ({"options": 3}, "a table"),
        ({"release": "0.1"}, "not installed"),
        ({"response_ticks": 4}, "response_ticks"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.TaskSpec("neurogym", settings)


KEYS = st.sampled_from(["timing", "sigma", "a b"])
VALUES = st.recursive(
    st.integers(0, 9) | st.floats(0, 9) | st.booleans() | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(KEYS, VALUES))
def test_options_hash_pickle_and_survive_a_protocol_file(tmp_path_factory, options):
    task = task_of(FOUR[0], options=options)
    twin = task_of(FOUR[0], options=dict(reversed(options.items())))
    assert len({task, twin, pickle.loads(pickle.dumps(task))}) == 1
    path = tmp_path_factory.mktemp("options") / "plan.toml"
    bl.write_plan(bl.profile(bl.CompositionSpec("sorn", task)), path)
    assert bl.read_plan(path).targets["baseline"].task.options == options
    with pytest.raises(TypeError, match="cannot be changed"):
        task.options["options"]["sigma"] = 1


def test_a_run_without_the_package_says_how_to_install_it(tmp_path):
    outcome = without_neurogym("run", ROOT / "tasks" / "neurogym.toml", "--out", tmp_path / "run")
    assert outcome.returncode and "pip install '.[neurogym]'" in " ".join(outcome.stderr.split())
    assert "Traceback" not in outcome.stderr and not (tmp_path / "run").exists()


def test_listing_and_templates_do_not_load_it():
    code = (
        "import sys; from brainlesslab.protocol.template import listing, template; "
        "listing(); template('neurogym'); assert 'neurogym' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


# These do.


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in [*FOUR, "PostDecisionWager-v0", "yang19.dm1-v0", "yang19.dms-v0"]]
    + [(FOUR[0], NESTED | {"dt": 50})],
)
def test_trials_equal_neurogyms_own_for_the_same_seed(ngym, name, options):
    others = {key: value for key, value in options.items() if key != "dt"}
    task = task_of(name, dt=options.get("dt", 0), options=others)
    trials = drawn(task, 30)
    for k, seed in enumerate(trials.variables["seed"].tolist()):
        env = ngym.make(name, **options)
        env.get_wrapper_attr("seed")(seed)
        if "variant" in trials.variables:
            env.env.next_i_env = trials.variables["variant"][k]
        own, core = env.get_wrapper_attr("new_trial")(), env.unwrapped
        ticks = len(core.ob)
        assert np.array_equal(trials.stimuli[k, :ticks], core.ob)
        assert not trials.stimuli[k, ticks:].any()
        assert trials.labels[k] == core.gt[-1]
        assert trials.response_start[k] == core.start_ind["decision"]
        assert trials.response_end[k] == ticks
        for point in task.definition.point_names[:-1]:
            assert trials.times[f"{point}_until"][k] == core.end_ind[point.removesuffix("_end")]
        assert all(trials.variables[key][k] == own[key] for key in own if key != "vpair")


@pytest.mark.parametrize("name", FOUR)
def test_it_conforms_and_a_reservoir_answers_above_a_blind_one(ngym, name):
    task = task_of(name, options={"sigma": 0.0})
    assert bl.check_task(task).outcomes["batching"] == "passed"
    plan = bl.ablate(plan_of(task, 300, training=384), ["blind_input"])
    intact, blind = bl.execute(plan).summary().score
    assert intact > 0.65 and abs(blind - 0.5) < 0.1


def test_the_default_environment_is_described_as_it_is(ngym):
    layout = task_of(module.DEFAULT).definition._layout
    assert (layout.periods, layout.classes) == (module.DEFAULT_PERIODS, (1, 2))
    assert layout.channel_names == ("fixation", "stimulus 0", "stimulus 1")


def test_points_of_unequal_trials_equal_stepping_each_by_hand(ngym):
    plan = plan_of(task_of(FOUR[0], options=NESTED))
    block, result = bl.resolve(plan).blocks[0], bl.execute(plan)
    trials = block.trials()
    assert set(trials.response_end - trials.response_start) == {1, 3}
    assert set(trials.response_end) == {16, 18, 21, 23}
    for event in result.events:
        k, end = event.trial_id, trials.response_end[event.trial_id]
        activity = bl.Simulation(block.network()).run(trials.stimuli[k, :end])
        start = trials.response_start[k]
        ends = {"fixation": 3, "sample": 8, "delay": start - 5, "test": start, "decision": end}
        expected = {f"{period}_end": activity[tick - 1] for period, tick in ends.items()}
        expected["response"] = activity[start:].mean(axis=0)
        assert np.allclose(event.features, expected[event.point], 0, 1e-12)


@pytest.mark.parametrize(
    ("name", "settings", "horizon"),
    [
        ("ContextDecisionMaking-v0", {"dt": 1}, 300 + 750 + 2999 + 100),
        ("IntervalDiscrimination-v0", {"dt": 2}, 150 + 299 + 749 + 299 + 250 + 150),
        (
            FOUR[0],
            {"options": {"timing": {"delay": ["truncated_exponential", [100, 0, 9000]]}}},
            111,
        ),
    ],
)
def test_the_horizon_allows_for_trials_too_rare_to_be_surveyed(ngym, name, settings, horizon):
    assert task_of(name, **settings).definition.horizon == horizon


def test_a_trial_beyond_the_horizon_is_refused_and_not_cut(ngym, monkeypatch):
    task = task_of("ContextDecisionMaking-v0")
    short = task.definition._layout._replace(horizon=20)
    monkeypatch.setattr(module, "layout_of", lambda *_: short)
    with pytest.raises(bl.SpecError, match="seemed to allow only 20"):
        drawn(task, 50)


def test_threads_draw_the_same_trials(ngym):
    task = task_of("ContextDecisionMaking-v0")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: drawn(task, 200).stimuli, range(4)))
    assert all(np.array_equal(each, drawn(task, 200).stimuli) for each in found)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("DelayMatchSampel-v0", {}, "DelayMatchSample-v0"),
        ("CartPole-v1", {}, "NeuroGym environment"),
        (FOUR[0], {"options": {"sigm": 1}}, "unexpected keyword argument 'sigm'"),
        (FOUR[0], {"options": {"timing": {"dealy": 100}}}, "dealy.*delay"),
        (FOUR[0], {"options": {"timing": {"delay": -100}}}, "at least 0 ms"),
        (FOUR[0], {"options": {"timing": {"decision": 0}}}, "constant"),
        (FOUR[0], {"options": {"timing": {"delay": ["truncated_exponential", [9]]}}}, "no longest"),
        (FOUR[0], {"dt": 1e-6}, "too many"),
        ("PulseDecisionMaking-v0", {"dt": 100}, "cue0 lasts 10 ms.*vanish"),
    ],
)
def test_bad_environments_are_refused_before_any_simulation(ngym, name, settings, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.resolve(plan_of(task_of(name, **settings)))


def test_every_environment_runs_or_is_refused_as_the_manual_says(ngym):
    rows = re.findall(r"^\| (`.*`) \| (.*) \|$", (ROOT / "docs" / "neurogym.md").read_text(), re.M)
    said = {f"{n}-v0": outcome for names, outcome in rows for n in re.findall("`(.*?)`", names)}
    for name in ngym.envs.registration.all_envs(collections=True):
        if refusal := re.match('Refused: "(.*?)"', said[name]):
            with pytest.raises(bl.SpecError, match=refusal[1]):
                bl.resolve(plan_of(task_of(name)))
        else:
            result = bl.execute(plan_of(task_of(name), training=384))
            classes = len(result.plan.targets["baseline"].task.classes)
            assert said[name].startswith(
                f"Runs, {classes} classes" if classes else "Runs, continuous"
            )
            assert np.isfinite(result.summary().score).all()


def test_a_record_opens_and_decodes_where_neurogym_is_absent(ngym, cli, tmp_path):
    plan = bl.ablate(
        plan_of(task_of(FOUR[0], options=NESTED), 640),
        [bl.Intervention("swap", "delay_end", signal="activity")],
    )
    bl.write_plan(plan, tmp_path / "plan.toml")
    assert cli("run", tmp_path / "plan.toml", "--out", tmp_path / "run").status == 0
    assert bl.open_record(tmp_path / "run").plan == plan
    decode = "decode", tmp_path / "run", "--permutations", 20, "--label", "sample_theta"
    absent = without_neurogym(*decode)
    assert absent.returncode == 0, absent.stderr
    assert absent.stdout.split() == cli(*decode).out.split()
    assert without_neurogym("report", tmp_path / "run").returncode == 0
