"""Every signal and verb against the dense equations with the same thing done to them."""

import attrs
import numpy as np
import pytest
from builders import content
from dense import DENSE
from hypothesis import given
from hypothesis import strategies as st
from own_components import Brighter, Hebbian

import brainlesslab as bl
from brainlesslab import Intervention, Units
from brainlesslab.protocol import seeds
from brainlesslab.simulate.noise import normals

COUNT, SOME = 36, [0, 3, 4, 17, 31, 35]  # the last two are inhibitory in a SORN
TASK = bl.TaskSpec("delayed_cue", {"delays": [0, 3, 7], "cue_ticks": 4, "response_ticks": 4})
PLASTIC = {"eta_stdp": 0.05, "eta_ip": 0.02, "input_fraction": 0.15}
NODES = {
    "sorn": bl.NodeSpec("sorn", PLASTIC),
    "noisy sorn": bl.NodeSpec("sorn", PLASTIC | {"noise_sd": 0.05, "inhibition": "immediate"}),
    "falandays": bl.NodeSpec("falandays", {"link_probability": 0.25, "eta_target": 0.1}),
    "noisy esn": bl.NodeSpec("esn", {"noise_sd": 0.1}),
}
LASTING = [
    Intervention("lesion", "cue_end", until="delay_end", units=SOME),
    Intervention("lesion", 2, units=SOME),
    Intervention("stimulate", "cue_end", until=9, units=SOME, strength=0.7),
    Intervention("stimulate", 1, until="delay_end", units=SOME, strength=-0.4),
    Intervention("ping", 5, until=7, strength=0.8),
    Intervention("ping", "delay_end", strength=0.5, channels=["right"]),
    Intervention("blind_input", 1, until=3),
    Intervention("freeze_weights", 2, until="delay_end"),
]


def plan_of(node, *interventions, trials=11, task=TASK, **evaluation):
    target = bl.Target(bl.CompositionSpec(node, task, COUNT, 1.5), interventions=interventions)
    return bl.profile(target, evaluation=bl.EvaluationSpec(1, trials, **evaluation))


def dense_trial(net, cohort, trial, until=None):
    """Each tick's signals in one trial, up to its end or to `until`."""
    model, trials, task = DENSE[net.node.kind](net), cohort.trials, cohort.target.task
    starting, own, course = model.signals, slice(trial, trial + 1), []
    for back in range(cohort.preceding_trials, 0, -1):
        world, noise = (
            seeds.derived(x[own], seeds.Stream.PRECEDING, back)
            for x in (cohort.world, cohort.noise)
        )
        [stimulus] = task.trials(seeds.uniforms(world, task.draws)).stimuli
        for u, z in zip(stimulus, normals(noise, 0, task.horizon, net.noise_units)[0], strict=True):
            model.step(1.5 * u, z)
    named = {"cue_end": trials.cue_end[trial], "delay_end": trials.response_start[trial], None: 99}
    [noise] = normals(cohort.noise[own], 0, task.horizon, net.noise_units)
    for tick in range(until or trials.response_end[trial]):
        u, done = trials.stimuli[trial, tick].astype(float), {}
        for each in cohort.target.interventions:
            start, stop = (named.get(moment, moment) for moment in (each.tick, each.until))
            if not start <= tick < stop:
                continue
            signal, strength = each.settings.get("signal"), each.settings.get("strength")
            chosen = np.isin(range(COUNT), each.settings.get("units", ()))
            if signal and tick == start:
                source = (
                    starting
                    if each.verb == "reset"
                    else dense_trial(net, cohort.donors, trial, tick)[-1]
                )
                model.signals = model.signals | {signal: source[signal]}
            elif each.verb == "ping":
                u = u + strength * np.array([not each.settings["channels"], 1, 0])
            elif each.verb == "blind_input":
                u = 0 * u
            elif each.verb == "stimulate":
                done["drive"] = strength * chosen
            elif each.verb == "lesion":
                done["silenced"] = chosen
            elif each.verb == "freeze_weights":
                done["learn_weights"] = False
        model.step(1.5 * u, noise[tick], **done)
        course.append(model.signals)
    return course


def assert_follows_the_equations(plan):
    block, result = bl.resolve(plan).blocks[0], bl.execute(plan)
    net, cohort = block.network(), block.cohort()
    courses = [dense_trial(net, cohort, trial) for trial in range(len(cohort.world))]
    for signal in net.node.signals(COUNT):
        for found, course in zip(result.trajectory(0, signal=signal), courses, strict=True):
            np.testing.assert_allclose(
                found[: len(course)], [each[signal] for each in course], atol=1e-9
            )
            assert not found[len(course) :].any()
    return content(result)


@pytest.mark.parametrize("name", NODES)
def test_signals_and_lasting_verbs_follow_the_equations(name):
    intact = assert_follows_the_equations(plan_of(NODES[name]))
    for each in LASTING[: -1 if "esn" in name else None]:
        assert assert_follows_the_equations(plan_of(NODES[name], each)) != intact, each


@pytest.mark.parametrize("name", NODES)
@pytest.mark.parametrize("verb", ["swap", "reset"])
def test_a_swap_or_reset_of_each_signal_follows_the_equations(name, verb):
    for signal in NODES[name].definition.signals(COUNT):
        assert_follows_the_equations(
            plan_of(NODES[name], Intervention(verb, "delay_end", signal=signal))
        )


@pytest.mark.parametrize("name", NODES)
def test_several_verbs_after_preceding_trials_follow_the_equations(name):
    last = list(NODES[name].definition.signals(COUNT))[-1]
    swaps = [
        Intervention("swap", 2, signal=last),
        Intervention("swap", "delay_end", signal="activity"),
    ]
    order = [LASTING[0], Intervention("blind_input", 4, until=6), LASTING[4], *swaps]
    assert_follows_the_equations(plan_of(NODES[name], *order, trials=5, preceding_trials=2))


@pytest.mark.parametrize("node", [*NODES.values(), bl.NodeSpec("sorn", {"eta_stdp": 0})])
def test_the_step_after_a_write_follows_from_the_written_values(node):
    simulation, rng = bl.Simulation(node, channels=3, count=COUNT), np.random.default_rng(0)
    model, inputs = DENSE[node.kind](simulation.network), rng.integers(2, size=(40, 3))
    [noise] = normals(
        seeds.trial_seeds(0, seeds.Stream.NOISE, 0, np.arange(1)),
        0,
        40,
        simulation.network.noise_units,
    )
    names = list(model.signals)
    for tick, u in enumerate(inputs):
        if tick % 3 == 2:
            signal = names[tick // 3 % len(names)]
            values = rng.permutation(simulation.read(signal))
            simulation.write(signal, values)
            model.signals = model.signals | {signal: values.astype(float)}
        simulation.step(u)
        model.step(u, noise[tick])
        for name in names:
            np.testing.assert_allclose(simulation.read(name), model.signals[name], atol=1e-9)


@pytest.mark.parametrize("node", [NODES["sorn"], NODES["falandays"], "esn", Hebbian(noise_sd=0)])
def test_swapping_every_signal_gives_the_donors_own_future(node):
    names = bl.resolve(plan_of(node)).blocks[0].signals(["weights"] * isinstance(node, Hebbian))
    swapped = bl.execute(
        plan_of(node, *(Intervention("swap", "cue_end", signal=s) for s in names), trials=40)
    )
    intact = bl.execute(plan_of(node, trials=40))
    own, variables = intact.block(0).variables, swapped.block(0).variables
    assert (variables["donor"] == 3 - own["cue"]).all()
    twins = (own["cue"] == variables["donor"][:, None]) & (own["delay"] == own["delay"][:, None])
    assert twins.any(axis=1).all()
    assert (swapped.trajectory(0)[:, 4:] == intact.trajectory(0)[twins.argmax(axis=1), 4:]).all()
    assert np.isnan(swapped.block(0).ceilings["response"]).all()
    assert (swapped.block(0).ceilings["cue_end"] == 1).all()


@attrs.frozen
class Rewrite(bl.Verb):
    kind = "rewrite"

    def act(self, network, state, drawn):
        for signal in network.node.signals(COUNT):
            network.write(state, signal, network.read(state, signal))


@pytest.mark.parametrize("name", NODES)
def test_doing_nothing_changes_no_byte(name):
    intact = bl.execute(plan_of(NODES[name]))
    idle = [
        Intervention("lesion", 3, units=[]),
        Intervention("lesion", units=Units("random", 0)),
        Intervention("stimulate", 3, units=SOME, strength=0),
        Intervention(Rewrite, 5),
    ]
    result = bl.execute(plan_of(NODES[name], *idle))
    assert content(result) == content(intact)
    last = list(NODES[name].definition.signals(COUNT))[-1]
    assert (
        result.trajectory(0, signal=last).tobytes() == intact.trajectory(0, signal=last).tobytes()
    )


@given(st.integers(1, 20), st.integers(0, 99))
def test_a_trial_and_its_donor_depend_on_no_other_trial(trials, seed):
    swap = Intervention("swap", "delay_end", signal="weights")
    plans = (
        plan_of(NODES["noisy sorn"], swap, trials=n, root_seed=seed, preceding_trials=1)
        for n in (trials, 20)
    )
    few, many = (
        bl.execute(plan).dataset("response", 0, signal="weights").features for plan in plans
    )
    assert few.tobytes() == many[:trials].tobytes()


def test_units_are_chosen_as_named():
    def chosen(selection):
        block = bl.resolve(plan_of(NODES["sorn"], Intervention("lesion", units=selection))).blocks[
            0
        ]
        return block.network(), list(block.prepared(block.network()).verbs[0].units)

    assert sorted(chosen("inhibitory")[1]) == list(range(30, 36))
    net, driven = chosen("input")
    assert sorted(driven) == np.flatnonzero(net.w_input[:, :2].any(axis=1)).tolist()
    assert chosen(Units("excitatory", 3))[1] == chosen("excitatory")[1][:3]
    assert set(chosen(Units("decoded", 4, "cue_end"))[1]) <= set(driven) | set(range(30, 36))


def test_a_users_node_is_lesioned_through_read_and_write():
    result = bl.execute(plan_of(Hebbian(eta=0), Intervention("lesion", 2, until=6, units=SOME)))
    net, activity = result.network(0), result.trajectory(0)
    block = bl.resolve(result.plan).blocks[0]
    assert not activity[:, 2:6, SOME].any()
    drive = net.w @ activity[0, 5] + 1.5 * net.w_input @ block.trials().stimuli[0, 6]
    np.testing.assert_allclose(activity[0, 6], np.tanh(drive + 0.05 * block.noise(0)[6]), atol=1e-7)


@pytest.mark.parametrize("node", ["sorn", "falandays", "esn"])
def test_closed_loops_take_the_new_verbs_and_preceding_trials(node):
    done = [Intervention("lesion", 20, until=60, units=SOME), Intervention("ping", 5, strength=1)]
    task = bl.TaskSpec("tracking", {"ticks": 80})
    plain, pinged, preceded = (
        bl.execute(plan_of(node, *each, trials=2, task=task, preceding_trials=k)).trajectory(0)
        for each, k in [(done[:1], 0), (done, 0), (done[:1], 1)]
    )
    assert not plain[:, 20:60, SOME].any()
    assert plain[:, 60:, SOME].any()
    assert (plain[:, :5] == pinged[:, :5]).all()
    assert (plain != pinged).any()
    assert (plain != preceded).any()


@pytest.mark.parametrize(
    ("node", "make", "message"),
    [
        ("esn", lambda: Intervention("swap", signal="weights"), "Choose from: activity"),
        ("sorn", lambda: Intervention("reset", signal="threshold"), "Did you mean 'thresholds'"),
        (Hebbian, lambda: Intervention("swap", signal="thresholds"), "activity, weights"),
        (Hebbian, lambda: Intervention("stimulate", units=[1], strength=1), "`perturbed` method"),
        ("sorn", lambda: Intervention("swap"), "signal is missing"),
        ("sorn", lambda: Intervention("swap", 1, until=3, signal="activity"), "acts once"),
        ("sorn", lambda: Intervention("lesion", units=[36]), "from 0 to 35"),
        ("sorn", lambda: Intervention("lesion", units=Units("inhibitory", 7)), "has 6"),
        ("esn", lambda: Intervention("lesion", units="inhibitory"), "no inhibitory units"),
        ("sorn", lambda: Intervention("lesion", units=Units("random")), "need a count"),
        ("sorn", lambda: Intervention("lesion", units=Units("decoded", 2, "delay")), "delay_end"),
        ("sorn", lambda: Intervention("lesion", "delay", units=[1]), "Did you mean 'delay_end'"),
        ("sorn", lambda: Intervention("lesion", "response", units=[1]), "in no trial"),
        ("sorn", lambda: Intervention("blind_input", 5, until=2), "never act"),
        ("sorn", lambda: Intervention("ping", strength=1, channels=["up"]), "left, right, go"),
    ],
)
def test_a_bad_intervention_is_refused_before_any_work(node, make, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.resolve(plan_of(node, make()))


def test_a_task_whose_times_tell_the_label_has_no_donors():
    @attrs.frozen(kw_only=True)
    class Telling(Brighter):
        kind = "telling"

        def trials(self, uniforms):
            trials = super().trials(uniforms)
            return attrs.evolve(trials, cue_end=trials.labels)

    with pytest.raises(bl.SpecError, match="a trial's times and another label"):
        bl.resolve(plan_of("esn", Intervention("swap", 3, signal="activity"), task=Telling))


def test_blindness_that_ends_leaves_a_ceiling_only_where_it_is_known():
    def ceiling(*ticks):
        blind = Intervention("blind_input", ticks[0], until=ticks[1])
        return bl.execute(plan_of("esn", blind)).block(0).ceilings["response"][0]

    assert ceiling(2, 5) == 1
    assert np.isnan(ceiling(0, 2))


def test_blindness_does_not_bring_back_the_ceiling_that_a_swap_took():
    swap, blind = Intervention("swap", 3, signal="activity"), Intervention("blind_input", 1)
    assert np.isnan(bl.execute(plan_of("esn", swap, blind)).block(0).ceilings["response"]).all()


def test_a_simulation_starts_from_a_developed_network_and_takes_interventions():
    plan = plan_of(NODES["sorn"], development_trials=5)
    result, inputs = bl.execute(plan), bl.resolve(plan).blocks[0].trials().stimuli[0, :8]
    simulation = bl.Simulation(result.network(0), input_gain=1.5)
    donor, lesioned = simulation.copy(), simulation.copy()
    assert (simulation.run(inputs) == result.trajectory(0)[0, :8]).all()
    donor.run(inputs[:, [1, 0, 2]])
    simulation.intervene(Intervention("swap", signal="thresholds"), donor=donor)
    assert (simulation.read("thresholds") == donor.read("thresholds")).all()
    simulation.intervene(Intervention("reset", signal="thresholds"))
    assert (simulation.read("thresholds") == simulation.network.threshold_e).all()
    lesioned.intervene(Intervention("lesion", 2, until=5, units="excitatory"))
    lesioned.freeze()
    assert lesioned.run(np.ones((7, 3)))[:, :30].any(axis=1).tolist() == [1, 1, 0, 0, 0, 1, 1]
    for wrong, message in [
        (Intervention("blind_input", 3), "past"),
        (Intervention("swap", signal="weights"), "donor"),
    ]:
        with pytest.raises(bl.SpecError, match=message):
            simulation.intervene(wrong)
    with pytest.raises(bl.DataError, match="0 or 1"):
        simulation.write("activity", 0.5)
