from pathlib import Path

import pytest
from builders import composition
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl
from brainlesslab.protocol.template import template
from brainlesslab.tasks import TASKS

SHIPPED = Path(__file__).parents[2] / "tasks"
BASE = '[composition]\ncount = 30\nnode = { kind = "sorn" }\ntask = { kind = "delayed_cue" }\n'
PLAIN = bl.CompositionSpec("sorn", "delayed_cue", 30)


@pytest.fixture
def read(tmp_path):
    def written_and_read(text):
        path = tmp_path / "plan.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return bl.read_plan(path)

    return written_and_read


@given(st.text(min_size=1).filter(str.strip), st.floats(0, 1), st.integers(0, 2**63 - 1))
def test_a_written_plan_reads_back_equal(tmp_path_factory, name, noise_sd, seed):
    target = bl.Target(composition(node={"noise_sd": noise_sd}), "oracle", ["blind_input"], 3)
    plan = bl.compare(
        {name: target, "other!": composition("delayed_xor")},
        evaluation=bl.EvaluationSpec(root_seed=seed),
    )
    path = tmp_path_factory.mktemp("plans") / "plan.toml"
    bl.write_plan(plan, path)
    assert bl.read_plan(path) == plan
    assert list(bl.read_plan(path).targets) == list(plan.targets)


def test_sections_mirror_the_builders(read):
    swept = bl.sweep(PLAIN, {"task.delays": [[0], [4]]})
    assert read(BASE + '[sweep]\n"task.delays" = [[0], [4]]') == swept
    assert read(BASE + "[sweep]\ntask.delays = [[0], [4]]") == swept
    assert read(BASE + '[ablate]\nverbs = ["blind_input"]\ntick = 2') == bl.ablate(
        PLAIN, ["blind_input"], tick=2
    )
    compared = read(
        BASE + '[compare.a]\n[compare.b]\ncontroller = "oracle"\n[compare.c]\nnode.noise_sd = 1'
    )
    noisy = bl.CompositionSpec(bl.NodeSpec("sorn", {"noise_sd": 1}), "delayed_cue", 30)
    assert compared == bl.compare({"a": PLAIN, "b": bl.Target(PLAIN, "oracle"), "c": noisy})


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(BASE.replace("\n", "\r\n").encode("utf-8-sig")) == read(BASE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "[evalution]", "Did you mean 'evaluation'"),
        (BASE + "[evaluation]\nblock = 2", r"\[evaluation\]: unknown key 'block'"),
        (BASE + "[evaluation]\nblocks = true", "blocks is True"),
        (BASE + "input_gain = nan", "input_gain is nan"),
        (BASE + "[decode]\nlambdas = [0]", "above 0"),
        (BASE + "[sweep]\nnode.noise = [1]", "Did you mean 'noise_sd'"),
        (BASE + '[sweep]\nnode.noise_sd = [1]\n"node.noise_sd" = [2]', "given twice"),
        (BASE + "count = 3", "not valid TOML.*line 5|not valid TOML.*end of document"),
        (BASE.replace('kind = "sorn"', "parameters = {}"), "kind is missing"),
        (BASE.replace('"sorn"', '"os:system"'), "unknown node"),
        ("[composition]\ncount = 3", "node is missing"),
        ("", r"no \[composition\]"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (BASE.encode("utf-16"), "UTF-8"),
        (BASE.replace("= 30", "=\xa030"), r"in .count =\\xa030"),
        (
            BASE.replace("30", '"30"'),
            "count is the text .30., but must be a whole number of at least 1",
        ),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(read, text, message):
    with pytest.raises(bl.SpecError, match=f"plan.toml: .*({message})"):
        read(text)


@pytest.mark.parametrize("task", TASKS.built_in)
def test_every_task_has_a_shipped_protocol_and_a_template(task, read):
    plans = bl.read_plan(SHIPPED / f"{task}.toml"), read(template(task))
    if task == "neurogym":
        pytest.importorskip("neurogym")
    for plan in plans:
        target = bl.resolve(plan).targets[0]
        assert target.task == task
        assert (
            target.closed_loop
            or plan.targets["baseline"].composition.node.parameters["noise_sd"] > 0
        )
