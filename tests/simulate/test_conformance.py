import attrs
import numpy as np
import pytest
from own_components import Brighter, Centring, Hebbian, HebbianNetwork

import brainlesslab as bl
from brainlesslab.nodes import NODES
from brainlesslab.tasks import TASKS


@pytest.mark.parametrize("node", [*NODES, Hebbian, bl.NodeSpec("esn", {"noise_sd": 0.1})])
def test_sound_nodes_conform(node):
    assert set(bl.check_node(node).to_frame().outcome) == {"passed"}


@pytest.mark.parametrize("task", [*TASKS, Brighter, Centring()])
def test_sound_tasks_conform(task):
    if task == "neurogym":
        pytest.importorskip("neurogym")
    outcomes = bl.check_task(task, {"ticks": 250} if task in ("pong", "tracking") else {}).outcomes
    assert outcomes["batching"] == outcomes["determinism"] == outcomes["process pools"] == "passed"
    assert outcomes["policy random"].startswith("scores")


def node_with(spikes=False, **methods):
    network = type("Faulty", (HebbianNetwork,), methods)

    @attrs.frozen
    class FaultyNode(Hebbian):
        kind, spiking = "faulty", spikes

        def build(self, count, channels, rng):
            return network(*attrs.astuple(Hebbian.build(self, count, channels, rng), recurse=False))

    return FaultyNode


start, advance = HebbianNetwork.start, HebbianNetwork.advance


def then(change):
    return {"advance": lambda *arguments: change(advance(*arguments))}


def remembering_start(self, trials):
    return vars(self).setdefault("states", {}).setdefault(trials, start(self, trials))


def keeping_state(self, trials):
    self.own = type("Holder", (), {"state": start(self, trials)})


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (then(lambda r: r.transpose(1, 0, 2)), r"\(trials, ticks, count\) = \(11, 24, 40\)"),
        (then(lambda r: None), "returned a NoneType"),
        (then(lambda r: r * np.nan), "not finite"),
        (then(lambda r: r * 0), "silent"),
        ({"spikes": True}, "other than 0 and 1"),
        (then(lambda r: r + np.random.default_rng().random()), "determinism check"),
        ({"start": remembering_start}, "reset check"),
        ({"start": lambda self, trials: self.w.fill(0)}, "wrote to the network's own arrays"),
        ({"advance": lambda self, state, *rest: advance(self, dict(state), *rest)}, "spans check"),
        (
            {"start": keeping_state, "advance": lambda s, _, *r: advance(s, s.own.state, *r)},
            "threads check",
        ),
        (then(lambda r: r - r.mean(axis=0)), "batching check"),
        ({"wiring": lambda self: []}, "wiring check"),
        ({"advance": lambda *given: advance(*given[:4], bl.Learning())}, "freezing check"),
    ],
)
def test_each_fault_of_a_node_is_named(methods, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.check_node(node_with(**methods))


def test_rounding_that_depends_on_the_batch_is_explained_and_can_be_accepted():
    node = node_with(**then(lambda r: r + 1e-15 * len(r)))
    with pytest.raises(bl.SpecError, match="only rounding"):
        bl.check_node(node)
    outcomes = bl.check_node(node, tolerance=1e-9).outcomes
    assert outcomes["batching"] == "passed" and "top level" in outcomes["process pools"]


def task_with(base, method, change):
    def changed(self, *given):
        return change(getattr(base, method)(self, *given))

    return attrs.frozen(type("Faulty", (base,), {"kind": "faulty", method: changed}))


def probe(**changes):
    def change(trials):
        return attrs.evolve(trials, **{k: f(getattr(trials, k)) for k, f in changes.items()})

    return task_with(Brighter, "trials", change)


def loop(change):
    return task_with(Centring, "play", change)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (probe(labels=lambda labels: labels - 1), "a label is one of its classes"),
        (probe(stimuli=lambda stimuli: stimuli[..., :2]), "horizon, channels"),
        (probe(stimuli=lambda stimuli: stimuli * np.nan), "not finite"),
        (probe(cue_end=lambda ticks: 0 * ticks), "1 <= cue_end"),
        (probe(response_start=lambda t: t + 1, response_end=lambda t: t + 1), "within the horizon"),
        (probe(variables=lambda _: {"contrast": 0.5}), "contrast as an array"),
        (loop(lambda measures: measures["score"]), 'under "score"'),
        (loop(lambda measures: {"score": measures["score"] + 1}), "outside its score_range"),
        (loop(lambda measures: {"score": measures["score"] * np.nan}), "outside its score_range"),
        (loop(lambda measures: measures | {"end": np.zeros(1)}), "returned 'end'"),
        (loop(lambda measures: measures | {"chance": measures["end"]}), "cannot name a measure"),
    ],
)
def test_a_malformed_task_is_refused_by_the_check_and_by_a_run(task, message):
    plan = bl.profile(bl.CompositionSpec("esn", task, 5), evaluation=bl.EvaluationSpec(1, 9))
    for attempt in lambda: bl.check_task(task), lambda: bl.execute(plan):
        with pytest.raises(bl.SpecError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (probe(stimuli=lambda stimuli: stimuli * np.random.default_rng().random()), "determinism"),
        (probe(labels=np.sort), "batching"),
        (loop(lambda measures: {"score": np.sort(measures["score"])}), "batching"),
    ],
)
def test_a_task_whose_trials_are_not_their_own_is_named(task, message):
    with pytest.raises(bl.SpecError, match=f"fails the {message} check"):
        bl.check_task(task)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 19, 2), "ran 19 ticks"),
        ((2, 21, 2), "ran 21"),
        ((2, 20, 3), "shape"),
        ((2, 2), "shape"),
    ],
)
def test_a_loop_that_shows_the_wrong_stimuli_is_refused(shape, message):
    @attrs.frozen
    class Faulty(Centring):
        def play(self, uniforms, respond):
            respond(np.zeros(shape))
            return {"score": uniforms[:, 0]}

    plan = bl.profile(bl.CompositionSpec("esn", Faulty, 5), evaluation=bl.EvaluationSpec(1, 2))
    with pytest.raises(bl.SpecError, match=message):
        bl.execute(plan, bl.ExecutionSpec("trajectory"))
