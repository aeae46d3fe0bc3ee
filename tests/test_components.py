"""Nodes and tasks from outside the package."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import attrs
import numpy as np
import pandas as pd
import pytest
from own_components import Brighter, Centring, Hebbian
from scipy import sparse

import brainlesslab as bl
from brainlesslab.nodes.esn import Esn, EsnNetwork
from brainlesslab.report.closed_loop import plot_behaviour
from brainlesslab.simulate.run_block import wiring_id

PROTOCOL = """
[composition]
count = 12
node = {{ kind = "{node}", parameters = {{ eta = 0.002 }} }}
task = {{ kind = "{task}" }}
[evaluation]
blocks = 2
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package's metadata on the path, and returns the folder whose removal uninstalls it."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(package="own", node="hebbian = own_components:Hebbian"):
        folder = tmp_path / f"{package}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        tasks = "brighter = own_components:Brighter\ncentring = own_components:Centring"
        points = f"[brainlesslab.nodes]\n{node}\n[brainlesslab.tasks]\n{tasks}\n"
        (folder / "entry_points.txt").write_text(points)
        return folder

    return install


def protocol(folder, node="hebbian", task="brighter"):
    (folder / "own.toml").write_text(PROTOCOL.format(node=node, task=task))
    return folder / "own.toml"


def mixed_plan():
    targets = {
        "probe": bl.CompositionSpec(Hebbian(eta=0.02), Brighter, 10),
        "loop": bl.Target(bl.CompositionSpec(Hebbian, Centring, 10), development_trials=1),
        "pong": bl.CompositionSpec(Hebbian, bl.TaskSpec("pong", {"ticks": 30}), 10),
        "esn": bl.CompositionSpec("esn", Centring, 20),
        "falandays": bl.CompositionSpec("falandays", bl.TaskSpec("tracking", {"ticks": 30}), 20),
    }
    return bl.compare(targets, evaluation=bl.EvaluationSpec(2, 12))


def contents(threads=1, **where):
    result = bl.execute(mixed_plan(), bl.ExecutionSpec("trajectory", threads), **where)
    return [
        {name: values.tobytes() for name, values in {**block.columns, **block.traces}.items()}
        for block in result.blocks
    ]


def test_threads_and_processes_give_the_same_bytes(tmp_path):
    expected = contents()
    assert contents(threads=3) == expected
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert contents(executor=pool, record=tmp_path / "record") == expected


def test_dask_gives_the_same_bytes():
    from distributed import Client, LocalCluster

    here = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    status = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, scheduler_kwargs=status, **here) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert contents(executor=client.get_executor()) == contents()


def test_an_entry_point_is_listed_templated_and_run(install, cli, tmp_path):
    install()
    assert "node hebbian: Rate units" in cli("list").out
    (tmp_path / "new.toml").write_text(cli("new", "centring", "--node", "hebbian").out)
    composition = bl.read_plan(tmp_path / "new.toml").targets["baseline"].composition
    assert (composition.node.definition, composition.task.definition) == (Hebbian(), Centring())


def test_a_record_opens_and_decodes_where_its_node_and_task_are_not_installed(
    install, cli, tmp_path
):
    package = install()
    for task in "brighter", "centring":
        assert cli("run", protocol(tmp_path, task=task), "--out", tmp_path / task).status == 0
    before = bl.decode(bl.open_record(tmp_path / "brighter"), permutations=20).to_frame()
    assert plot_behaviour(bl.open_record(tmp_path / "centring")) is not None
    shutil.rmtree(package)
    record = bl.open_record(tmp_path / "brighter")
    assert bl.decode(record, permutations=20).to_frame().equals(before)
    assert before.accuracy[0] > 0.85
    assert record.dataset("cue_end", 0, label="left_is_bright").adjacency is None
    assert plot_behaviour(bl.open_record(tmp_path / "centring")) is None
    with pytest.raises(bl.SpecError, match="not installed"):
        bl.execute(record.plan)


@pytest.mark.parametrize("name", ["own_components:Hebbian", "own_components.Hebbian", "hebbian"])
def test_a_protocol_cannot_name_code_to_import(name, cli, tmp_path):
    outcome = cli("check", protocol(tmp_path, name))
    assert outcome.status == 2 and "unknown node" in outcome.err


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("missing_module:Node", "of the package own cannot be loaded"),
        ("own_components:Brighter", "a subclass of Node"),
        ("own_components:Hebbian", "leads to a node of kind 'hebbian'"),
    ],
)
def test_a_broken_entry_point_is_explained_and_hides_nothing_else(target, message, install, cli):
    install(node=f"broken = {target}")
    with pytest.raises(bl.SpecError, match=message):
        bl.NodeSpec("broken")
    listed = cli("list")
    assert listed.status == 0 and "broken: unavailable" in listed.out and "node esn" in listed.out


def test_a_name_that_two_packages_offer_is_refused(install):
    install("one"), install("two")
    with pytest.raises(bl.SpecError, match="offered by both"):
        bl.NodeSpec("hebbian")


def test_an_unfinished_class_is_told_what_it_lacks():
    def made(base, **attributes):
        return attrs.frozen(type("Mine", (base,), attributes))

    with pytest.raises(bl.SpecError, match="must define channel_names, draws, horizon, play"):
        bl.TaskSpec(made(bl.ClosedLoopTask, kind="mine"))
    with pytest.raises(bl.SpecError, match="'esn' is built in"):
        bl.NodeSpec(made(Hebbian, kind="esn"))
    with pytest.raises(bl.SpecError, match="must return a subclass of Network"):
        bl.check_node(made(bl.Node, kind="mine", build=lambda *_: None))


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array, lambda w: {"layers": [w]}])
def test_the_wiring_id_sees_weights_however_they_are_held(held):
    network = Hebbian().build(4, 2, np.random.default_rng(0))
    one, same, other = (attrs.evolve(network, w=held(network.w * gain)) for gain in (1, 1, 2))
    assert wiring_id(one) == wiring_id(same) != wiring_id(other)


def with_variables(**variables):
    def trials(self, uniforms):
        own = {name: np.full(len(uniforms), value) for name, value in variables.items()}
        return self.with_go(self.blank(len(uniforms)), np.ones(len(uniforms), int), 4, 6, **own)

    task = attrs.frozen(type("Mine", (Brighter,), {"trials": trials}))
    return bl.profile(bl.CompositionSpec(Hebbian, task, 2), evaluation=bl.EvaluationSpec(1, 2))


@pytest.mark.parametrize("variables", [{"label": 2}, {"x": b"a,b"}, {"x": None}])
def test_a_variable_that_would_hide_the_answer_or_cannot_be_stored_is_refused(variables):
    with pytest.raises(bl.SpecError, match="variable"):
        bl.execute(with_variables(**variables))


@pytest.mark.parametrize("rows", ["events", "trials"])
def test_no_variable_takes_the_place_of_another_column_in_a_csv(rows, tmp_path):
    variables = {"unit_0": 5, "ceiling_response": 6, "tick": 7, "variable_tick": 8}
    path = bl.export(bl.execute(with_variables(**variables)), tmp_path / "x.csv", rows=rows)
    first = pd.read_csv(path).iloc[0]
    assert {name: first[f"variable_{name}"] for name in variables} == variables


def test_a_closed_loop_obeys_a_step_that_replaces_a_built_in_one():
    class Mute(EsnNetwork):
        def advance(self, *given):
            return 0 * super().advance(*given)

    @attrs.frozen
    class Muted(Esn):
        kind = "muted"

        def build(self, *given):
            return Mute(**attrs.asdict(Esn.build(self, *given), recurse=False))

    composition = bl.CompositionSpec(Muted, bl.TaskSpec("pong", {"ticks": 5}), 8)
    result = bl.execute(bl.profile(composition, evaluation=bl.EvaluationSpec(1, 1)))
    assert result.block(0).columns["activity"] == [0]
