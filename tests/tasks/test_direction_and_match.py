import numpy as np
import pytest

import brainlesslab as bl


def plan_of(task, controller="oracle", trials=600, **options):
    composition = bl.CompositionSpec("sorn", bl.TaskSpec(task, options), 30)
    return bl.profile(bl.Target(composition, controller), evaluation=bl.EvaluationSpec(1, trials))


def draw(task, **options):
    return bl.resolve(plan_of(task, **options)).blocks[0].trials()


@pytest.mark.parametrize("directions", [0, 3, 8])
def test_the_ring_shows_the_angle_during_the_cue_alone(directions):
    trials = draw("delayed_direction", directions=directions, channels=5, cue_ticks=2, delays=[3])
    angle = trials.variables["angle"]
    ring = np.exp(2 * (np.cos(angle[:, None] - np.radians([0, 72, 144, 216, 288])) - 1))
    np.testing.assert_allclose(trials.stimuli[:, :2, :5], np.stack([ring, ring], 1), rtol=1e-6)
    assert not trials.stimuli[:, 2:, :5].any()
    assert trials.stimuli[0, :, 5].tolist() == [0] * 5 + [1] * 8
    expected = 2 * np.pi * (trials.labels - 1) / directions if directions else trials.labels
    np.testing.assert_allclose(angle, expected)
    assert len(set(trials.labels.tolist())) == (directions or 600)


def test_half_the_tests_match_and_neither_item_alone_tells_which():
    trials = draw("delayed_match", items=3, cue_ticks=2, delay=4, trials=3000)
    sample, test = trials.variables["sample"], trials.variables["test"]
    assert ((trials.labels == 1) == (sample == test)).all()
    shown = np.zeros((3000, 16, 3))
    shown[:, :2], shown[:, 6:8] = np.eye(3)[sample - 1, None], np.eye(3)[test - 1, None]
    assert (trials.stimuli[..., :3] == shown).all()
    for items in (sample, test):
        matching = [(trials.labels[items == k] == 1).mean() for k in (1, 2, 3)]
        assert matching == pytest.approx([0.5] * 3, abs=0.05)


@pytest.mark.parametrize(
    ("task", "options", "chance"),
    [
        ("delayed_direction", {"delays": [2, 5]}, 1 / 8),
        ("delayed_direction", {"delays": [2], "directions": 2}, 1 / 2),
        ("delayed_direction", {"delays": [2], "directions": 12, "channels": 3}, 1 / 12),
        ("delayed_direction", {"delays": [2], "directions": 0}, 0),
        ("delayed_match", {"delay": 3}, 1 / 2),
    ],
)
def test_the_oracle_meets_the_ceiling_and_needs_the_cue_and_a_memory(task, options, chance):
    def scored(controller, **more):
        block = bl.execute(plan_of(task, controller, **options, **more)).block(0)
        return block.columns["native_score"].mean(), block.ceilings["response"].mean()

    assert scored("oracle") == pytest.approx((1, 1))
    hidden, ceiling = scored("oracle", cue_mode="hidden")
    assert ceiling == pytest.approx(chance)
    others = [hidden, scored("memoryless")[0], scored("random")[0]]
    assert others == pytest.approx([chance] * 3, abs=0.08)


def test_a_match_cannot_be_known_before_the_test():
    block = bl.execute(plan_of("delayed_match", trials=4, delay=3)).block(0)
    ceilings = {point: own[0] for point, own in block.ceilings.items()}
    assert ceilings == {"cue_end": 0.5, "test_start": 0.5, "delay_end": 1, "response": 1}


def test_one_direction_is_refused():
    with pytest.raises(bl.SpecError, match="the label would be constant"):
        plan_of("delayed_direction", directions=1)
