import itertools
from collections import Counter

import numpy as np
import pytest
from builders import PROBE_TASKS, make_plan

import brainlesslab as bl
from brainlesslab.tasks import TASKS

MODES = {
    "delayed_cue": {"cue_mode": ["transient", "persistent", "hidden"]},
    "recall_interference": {
        "cue_mode": ["transient", "persistent", "hidden"],
        "distractor_mode": ["random", "matched", "opposite", "absent"],
    },
    "delayed_xor": {"cue_mode": ["transient", "persistent", "hidden"]},
    "evidence_accumulation": {"input_mode": ["visible", "hidden"]},
    "context_integration": {
        "context_mode": ["transient", "persistent", "hidden"],
        "congruency": ["mixed", "congruent", "conflicting"],
    },
    "temporal_order": {"input_mode": ["visible", "hidden"]},
}
EVERY_MODE = [
    (task, dict(zip(modes, values, strict=True)))
    for task, modes in MODES.items()
    for values in itertools.product(*modes.values())
]


def draw(task, trials=200, **options):
    return bl.resolve(make_plan(task, options, trials=trials)).blocks[0].trials()


def picture(trials, **wanted):
    """The first trial with these variables, as a string per channel."""
    i = np.flatnonzero(np.all([trials.variables[k] == v for k, v in wanted.items()], axis=0))[0]
    times = trials.cue_end[i], trials.response_start[i], trials.response_end[i]
    return ["".join(".#"[v] for v in row) for row in trials.stimuli[i].T], trials.labels[i], times


BRIEF = {"cue_ticks": 2, "response_ticks": 2}


def test_delayed_cue_pads_a_short_trial_with_zeros():
    trials = draw("delayed_cue", delays=[1, 3], **BRIEF)
    assert picture(trials, cue=2, delay=1) == ([".......", "##.....", "...##.."], 2, (2, 3, 5))
    persistent = draw("delayed_cue", delays=[1, 3], cue_mode="persistent", **BRIEF)
    assert picture(persistent, cue=1, delay=1)[0] == ["#####..", ".......", "...##.."]


def test_distractors_are_evenly_spaced_and_cover_a_persistent_cue():
    options = {"delay": 8, "distractors": 2, "distractor_ticks": 1, "distractor_mode": "opposite"}
    trials = draw("recall_interference", cue_mode="persistent", **options, **BRIEF)
    assert picture(trials, cue=1) == (
        ["####.#.#####", "....#.#.....", "..........##"],
        1,
        (2, 10, 12),
    )


def test_xor_is_left_when_the_cues_agree():
    trials = draw("delayed_xor", gap=1, **BRIEF)
    rows = [".......", "##.....", "...##..", ".......", ".....##"]
    assert picture(trials, first_cue=2, second_cue=1) == (rows, 2, (2, 5, 7))
    assert picture(trials, first_cue=2, second_cue=2)[1] == 1


def test_temporal_order_is_left_when_a_comes_first():
    trials = draw("temporal_order", gap=1, terminal_ticks=1, **BRIEF)
    assert picture(trials, first_cue=2) == (
        ["...##...", "##......", ".....#..", "......##"],
        2,
        (2, 6, 8),
    )


def test_a_stream_has_its_exact_majority_and_an_uninformative_last_pulse():
    trials = draw("evidence_accumulation", 4000, pulse_count=32, pulse_ticks=2)
    majority = trials.stimuli[np.arange(4000), :64:2, trials.labels - 1]
    assert set(majority.sum(axis=1)) == {20}
    assert (trials.stimuli[:, :64, :2].sum(axis=2) == 1).all()
    np.testing.assert_allclose(majority.mean(axis=0), [19.5 / 31] * 31 + [0.5], atol=0.03)
    assert (trials.cue_end[0], trials.response_start[0]) == (2, 64)


@pytest.mark.parametrize(("task", "options"), EVERY_MODE)
def test_the_ceiling_is_what_the_best_lookup_table_of_the_inputs_scores(task, options):
    """With few enough distinct stimuli, the ideal observer can simply be tabulated."""
    if "pulse_count" in PROBE_TASKS[task]:
        options = options | {"pulse_count": 4, "evidence_fraction": 0.5}
    block = bl.resolve(make_plan(task, options, trials=6000)).blocks[0]
    trials, group = block.trials(), np.zeros(6000, dtype=int)
    codes = trials.stimuli @ 2 ** np.arange(trials.stimuli.shape[2])
    for seen in range(block.target.task.horizon + 1):
        votes = np.zeros((6000, 3))
        np.add.at(votes, (group[:3000], trials.labels[:3000]), 1)
        accuracy = (votes.argmax(axis=1)[group[3000:]] == trials.labels[3000:]).mean()
        assert accuracy == pytest.approx(block.target.task.ceiling(seen), abs=0.035), seen
        group = np.unique(
            group * 256 + codes[:, min(seen, codes.shape[1] - 1)], return_inverse=True
        )[1]


def test_ceilings_have_their_known_values():
    def ceilings(task, options=None, **rest):
        return list(
            bl.execute(make_plan(task, options, trials=1, **rest)).probe_trials[0].ceilings.values()
        )

    assert ceilings("delayed_xor") == [0.5, 1, 1]
    assert ceilings("evidence_accumulation", {"pulse_count": 32}) == pytest.approx(
        [19.5 / 31, 1, 1]
    )
    assert ceilings("context_integration", {"context_mode": "hidden"}) == [0.5, 0.75, 0.75]
    assert ceilings("delayed_cue", interventions=["blind_input"]) == [0.5] * 3
    assert ceilings("delayed_cue", interventions=["shuffle_input"]) == [0.5] * 3
    assert ceilings("delayed_cue", interventions=[bl.Intervention("blind_input", 1)]) == [1] * 3
    assert ceilings("delayed_xor", interventions=[bl.Intervention("shuffle_input", 9)]) == [0.5] * 3
    part_seen = ceilings(
        "evidence_accumulation", interventions=[bl.Intervention("shuffle_input", 4)]
    )
    assert part_seen == [pytest.approx(4.5 / 7), None, None]


def score(task, controller, options=None, trials=4000):
    plan = make_plan(task, options, trials=trials, controller=controller)
    return bl.execute(plan, bl.ExecutionSpec("summary")).blocks[0].columns["native_score"].mean()


@pytest.mark.parametrize(("task", "options"), EVERY_MODE)
def test_the_oracle_reaches_the_ceiling_from_the_inputs_alone(task, options):
    ceiling = TASKS[task](**PROBE_TASKS[task], **options).ceiling(10**6)
    assert ceiling == 1 or "hidden" in options.values()
    assert score(task, "oracle", options, 1500) == pytest.approx(
        ceiling, abs=0 if ceiling == 1 else 0.04
    )


@pytest.mark.parametrize(
    ("task", "options", "controller", "expected"),
    [
        ("delayed_cue", {}, "memoryless", 0.5),
        ("delayed_cue", {"cue_mode": "persistent"}, "memoryless", 1),
        ("delayed_cue", {}, "random", 0.5),
        ("delayed_cue", {}, "last", 1),
        ("recall_interference", {}, "first", 1),
        ("recall_interference", {}, "last", 0.5),
        ("recall_interference", {"distractor_mode": "opposite"}, "last", 0),
        ("delayed_xor", {}, "first", 0.5),
        ("delayed_xor", {}, "last", 0.5),
        ("delayed_xor", {"cue_mode": "persistent"}, "memoryless", 1),
        ("temporal_order", {}, "first", 1),
        ("temporal_order", {}, "last", 0),
        ("evidence_accumulation", {}, "first", 4.5 / 7),
        ("evidence_accumulation", {}, "last", 0.5),
        ("context_integration", {}, "first", 4.5 / 7),
        ("context_integration", {}, "context_blind", 0.75),
        ("context_integration", {"congruency": "conflicting"}, "context_blind", 0.5),
        ("context_integration", {}, "irrelevant", 0.5),
        ("context_integration", {"congruency": "conflicting"}, "irrelevant", 0),
        ("context_integration", {"congruency": "congruent"}, "irrelevant", 1),
    ],
)
def test_each_shortcut_scores_what_arithmetic_says(task, options, controller, expected):
    assert score(task, controller, options) == pytest.approx(
        expected, abs=0.025 if expected % 1 else 0
    )


def test_constant_policies_score_the_share_of_their_side():
    shares = Counter(draw("delayed_cue", 4000).labels.tolist())
    assert (
        score("delayed_cue", "constant_left") == shares[1] / 4000 == pytest.approx(0.5, abs=0.025)
    )
    assert score("delayed_cue", "constant_right") == shares[2] / 4000


@pytest.mark.parametrize(("task", "options"), EVERY_MODE)
def test_no_task_decodes_significantly_above_its_ceiling(task, options):
    from scipy.stats import binom

    plan = make_plan(task, options, {"noise_sd": 0.01}, trials=640)
    for result in bl.decode(bl.execute(plan), permutations=0):
        assert binom.sf(round(256 * result.accuracy) - 1, 256, result.ceiling_accuracy) > 1e-3
        if options.get("cue_mode") == "persistent" and task == "delayed_cue":
            assert result.accuracy > 0.95


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("evidence_accumulation", {"evidence_fraction": 0.3}, "Try evidence_fraction = 0.3125"),
        ("evidence_accumulation", {"evidence_fraction": 1}, "below all"),
        ("evidence_accumulation", {"evidence_fraction": 0}, "above half"),
        ("recall_interference", {"delay": 5}, "no blank tick"),
        ("recall_interference", {"distractors": 8}, "A delay of 49 is enough"),
    ],
)
def test_options_that_cannot_make_a_trial_are_refused(task, options, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.TaskSpec(task, options)
