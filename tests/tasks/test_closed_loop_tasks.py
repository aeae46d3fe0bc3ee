import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import brainlesslab as bl
from brainlesslab.simulate.batch import Batch, PolicyNetwork
from brainlesslab.simulate.compiled_loop import Agent
from brainlesslab.tasks.closed_loop.task import RANDOM

DIAGONAL = 15 * math.sqrt(2)  # of the box in wall


def play(kind, uniforms, moves, **options):
    """One trial whose effectors follow a script: its measures, and the stimuli that it showed."""
    task, shown = bl.TaskSpec(kind, options).definition, []
    moves = np.broadcast_to(moves, (task.horizon, 2))

    def scripted(inputs, noise, memory):
        shown.extend(inputs[0])
        return moves[None, len(shown) - inputs.shape[1] : len(shown)]

    batch = Batch(PolicyNetwork(scripted), np.zeros(1, np.uint64))
    measures = task.play(np.resize(uniforms, (1, task.draws)), Agent(batch))
    return {name: values[0] for name, values in measures.items()}, np.array(shown)


def scores(kind, policy, trials, **options):
    target = bl.Target(bl.CompositionSpec("sorn", bl.TaskSpec(kind, options)), policy)
    plan = bl.profile(target, evaluation=bl.EvaluationSpec(1, trials))
    return bl.execute(plan).block(0)


def test_tracking_worked_by_hand():
    # Heading 0, and the stimulus at 45 moving left. The turn is 10 (0.5 - 0.2) = 3 a tick.
    measures, shown = play("tracking", [0.5, 0.625, 0], [0.5, 0.2], ticks=3, flip_ticks=2)
    np.testing.assert_allclose(measures["heading"], [3, 6, 9])
    np.testing.assert_allclose(measures["stimulus"], [46, 47, 46])
    assert measures["score"] == pytest.approx(np.cos(np.radians([43, 41, 37])).mean())
    # The left eye's sensors at 8, 12, 16 and 20 are 7, 3, 1 and 5 degrees off.
    np.testing.assert_allclose(shown[0, 17:21], [math.exp(-4.9), 1, 1, math.exp(-2.5)])
    assert shown[0, 61] == pytest.approx(math.exp(-22.5))  # the right eye's leftmost


@given(st.integers(0, 10**6))
def test_tracking_equals_a_plain_reading_of_its_rules(seed):
    rng = np.random.default_rng(seed)
    uniforms, moves = rng.random(3), rng.random((60, 2)) * [3, 1]
    measures, shown = play("tracking", uniforms, moves, ticks=60, flip_ticks=25)
    heading, stimulus = 360 * uniforms[:2] - 180
    sensors = np.add.outer([30, -30], np.arange(-60, 61, 4)).ravel()
    cosines = []
    for tick, (left, right) in enumerate(moves):
        off = (stimulus - heading - sensors + 180) % 360 - 180
        expected = np.where(abs(off) <= 4, 1, np.exp(-(off**2) / 10))
        assert abs(shown[tick] - expected).max() < 1e-11
        heading += 10 * (left - right)
        stimulus += (1 if uniforms[2] < 0.5 else -1) * (-1) ** (tick // 25)
        cosines.append(math.cos(math.radians(stimulus - heading)))
    assert measures["score"] == pytest.approx(np.mean(cosines), abs=1e-12)


def test_pong_worked_by_hand():
    # Served upward from 250, the ball meets the ceiling on move 49 and the floor on move 147. On
    # move 176 it reaches the paddle's line, at the height 150.
    missed, shown = play("pong", [0.5, 0], [0, 0], ticks=200)
    assert missed["ball_y"][[48, 146, 175]].tolist() == [495, 5, 150]
    assert (missed["ball_x"][198:].tolist(), missed["ball_y"][199]) == ([0, 995], 250)
    assert (missed["hits"], missed["misses"], missed["score"]) == (0, 1, 0)
    assert np.flatnonzero(shown[0]).tolist() == [22, 23]  # dead ahead: the sensors at -2 and 2
    assert np.flatnonzero(shown[179]).tolist() == [0]  # straight below
    assert not shown[180:].any()  # behind
    for step, hits in (0.35, 1), (0.34, 0):  # to 215, exactly 65 from the ball, or to 216
        moves = np.zeros((180, 2))
        moves[0, 1] = step
        measures, _ = play("pong", [0.5, 0], moves, ticks=180)
        assert (measures["hits"], measures["misses"], measures["score"]) == (hits, 0, hits)
        assert measures["ball_x"][176] == (120 if hits else 110)


@pytest.mark.parametrize("seed", range(4))
def test_pong_equals_a_plain_reading_of_its_rules(seed):
    rng = np.random.default_rng(seed)
    uniforms, moves = rng.random(22), rng.random((2000, 2))
    measures, shown = play("pong", uniforms, moves, ticks=2000)
    serves = (
        (995, 1 + 498 * u, -5, 5 if v < 0.5 else -5, False) for u, v in uniforms.reshape(-1, 2)
    )
    (x, y, vx, vy, passed), paddle, hits, misses = next(serves), 250, 0, 0
    for seen, (up, down) in zip(shown, moves, strict=True):
        bearing = math.degrees(math.atan2(y - paddle, x - 100))
        assert (seen == (abs(bearing - np.arange(-90, 91, 4)) <= 2) * (x >= 100)).all()
        paddle, x, y = min(max(paddle + 100 * (up - down), 50), 450), x + vx, y + vy
        y, vy = (5, 5) if y <= 5 else (495, -5) if y >= 495 else (y, vy)
        x, vx = (995, -5) if x >= 995 else (x, vx)
        if x <= 115 and vx < 0 and not passed:
            passed = abs(y - paddle) > 65
            x, vx, hits = (x, vx, hits) if passed else (115, 5, hits + 1)
        if x < 0:
            (x, y, vx, vy, passed), misses = next(serves), misses + 1
    assert (measures["hits"], measures["misses"]) == (hits, misses)
    assert measures["score"] == hits / (hits + misses)


def test_a_reversal_worked_by_hand():
    # The cue is always right and calls for the right, until round 32. The answer is always right.
    uniforms = [0.9, 0] + [0.9] * 96
    measures, shown = play("reversal_adaptation", uniforms, [0.1, 0.2])
    rounds = shown.reshape(96, 3, 8, 8)
    assert (rounds == rounds[:, :, :1]).all()
    prompt = [[0, 1, 0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0, 0, 0]]
    assert rounds[30, :, 0].tolist() == [*prompt, [0, 0, 0, 1, 0, 1, 1, 0]]
    assert rounds[31, :, 0].tolist() == [*prompt, [0, 0, 0, 1, 0, 1, 0, 1]]
    assert (measures["score"], measures["before_flip"], measures["recovered"]) == (0, 1, 0)
    assert np.isnan(measures["rounds_to_recover"])
    tied, hidden = play("reversal_adaptation", uniforms, [0, 0], feedback_mode="hidden")
    assert (tied["score"], tied["before_flip"], tied["rounds_to_recover"]) == (1, 0, 8)
    assert not hidden[:, 3:].any()


def test_the_latest_flip_is_round_64():
    measures, _ = play("reversal_adaptation", [0.9, np.nextafter(1, 0)], [0, 0])
    assert measures["rule"].argmax() + 1 == 64


def test_a_flip_too_late_to_score_is_refused():
    with pytest.raises(bl.SpecError, match=r"latest_flip is 64, but must be .*\(55\)"):
        bl.TaskSpec("reversal_adaptation", {"rounds": 70})


def test_the_reversal_oracle_errs_once_and_needs_its_feedback():
    block = scores("reversal_adaptation", "oracle", 40)
    assert set(block.columns["native_score"]) == {15 / 16}
    assert set(block.variables["rounds_to_recover"]) == {9}
    blind = scores("reversal_adaptation", "oracle", 40, feedback_mode="hidden")
    assert set(blind.columns["native_score"]) == {0, 1}


@pytest.mark.parametrize(("kind", "least"), [("tracking", 0.98), ("pong", 1)])
def test_the_oracle_solves_the_task_from_its_sensors(kind, least):
    assert scores(kind, "oracle", 16).columns["native_score"].min() >= least


@pytest.mark.parametrize(
    ("kind", "published", "error"),
    [("tracking", 0.0009, 0.0033), ("pong", 0.2639, 0.0024), ("reversal_adaptation", 0.5, 0)],
)
def test_the_random_policy_scores_its_known_chance(kind, published, error):
    own = scores(kind, "random", 160).columns["native_score"]
    assert abs(own.mean() - published) < 3 * math.hypot(error, own.std() / len(own) ** 0.5)


def test_the_random_policy_steers_uniformly():
    effectors = Agent(Batch(PolicyNetwork(RANDOM), np.ones(1, np.uint64)))
    left, right = effectors(np.zeros((1, 20_000, 1)))[0].T
    assert not np.minimum(left, right).any()
    assert abs(np.sort(left - right) - np.linspace(-1, 1, 20_000)).max() < 0.025


@pytest.mark.parametrize("kind", ["tracking", "pong"])
def test_a_longer_trial_begins_like_a_shorter_one(kind):
    task = bl.TaskSpec(kind, {"ticks": 450})
    target = bl.Target(bl.CompositionSpec("sorn", task), "oracle")
    plan = bl.sweep(target, {"task.ticks": [450, 900]}, evaluation=bl.EvaluationSpec(1, 2))
    short, long = bl.execute(plan, bl.ExecutionSpec("trajectory")).blocks
    for name, course in short.traces.items():
        np.testing.assert_array_equal(course, long.traces[name][:, :450])


def test_driving_into_the_top_wall_worked_by_hand():
    # From 7.5 at 0.8 a tick, the ninth move would end at 14.7.
    measures, shown = play("wall", [0], [0.8, 0.8], ticks=10, scored_ticks=2)
    slide = 0.8 * math.sqrt(0.5)  # after the coin turns it to the left
    np.testing.assert_allclose(measures["y"][-3:], [13.9, 14.5, 14.5])
    np.testing.assert_allclose(measures["x"][-2:], [7.5, 7.5 - slide])
    assert (measures["collisions"], measures["score"]) == (2, 0)
    assert measures["distance"] == pytest.approx(0.6 + slide)
    np.testing.assert_allclose(shown[0], 0.5 + 0.5 / DIAGONAL)


@pytest.mark.parametrize(("moves", "score"), [([0, 0], 0), ([0, 0.1], 0.5), ([0.2, 0.6], 1)])
def test_a_blind_circle_scores_by_its_speed(moves, score):
    assert play("wall", [0], moves)[0]["score"] == pytest.approx(score)


@given(st.integers(0, 10**6))
def test_wall_equals_a_plain_reading_of_its_rules(seed):
    rng = np.random.default_rng(seed)
    coins, moves = rng.random(60), rng.uniform(-0.1, 1.5, (60, 2))
    measures, shown = play("wall", coins, moves, ticks=60, scored_ticks=40)
    place, heading, collided, moved = np.array([7.5, 7.5]), math.pi / 2, [], []
    for (left, right), coin, seen in zip(moves.clip(0, 1), coins, shown, strict=True):
        for angle, reading in zip(heading + np.radians([45, -45]), seen, strict=True):
            ray = np.array([math.cos(angle), math.sin(angle)])
            end = place + (0.5 + (1 - reading) * DIAGONAL) * ray
            assert np.abs(end - 7.5).max() == pytest.approx(7.5)  # which is on a wall
        free = place + (left + right) / 2 * np.array([math.cos(heading), math.sin(heading)])
        if (free != place).any() and np.isclose(abs(free - 7.5), 7, 0, 1e-9).any():
            return  # a move along a wall, where rounding decides whether it collides
        collided.append((free != free.clip(0.5, 14.5)).any())
        moved.append(math.dist(place, place := free.clip(0.5, 14.5)))
        heading += right - left + collided[-1] * math.pi / 4 * (1 if coin < 0.5 else -1)
    expected = (1 - np.mean(collided[20:])) * min(1, sum(moved[20:]) / 4)
    assert measures["score"] == pytest.approx(expected)


def test_the_random_policy_of_wall_draws_its_effectors_uniform_and_independent():
    policy = bl.TaskSpec("wall").definition.policies()["random"]
    noise = np.random.default_rng(0).standard_normal((1, 50_000, 1), np.float32)
    left, right = policy(np.zeros((1, 50_000, 2)), noise, {})[0].T
    counts = np.histogram2d(left, right, 16, [(0, 1), (0, 1)])[0]
    assert counts.sum() == 50_000
    assert stats.chisquare(counts.ravel()).pvalue > 0.01


def test_the_policies_of_wall_score_what_the_manual_says():
    random = scores("wall", "random", 300).columns["native_score"]
    rng = np.random.default_rng(0)
    policy = PolicyNetwork(lambda inputs, *_: rng.random((*inputs.shape[:2], 2)))
    agent = Agent(Batch(policy, np.zeros(300, np.uint64)))
    by_numpy = bl.TaskSpec("wall").definition.play(rng.random((300, 1000)), agent)["score"]
    assert stats.ttest_ind(random, by_numpy).pvalue > 0.01
    assert abs(random.mean() - 0.77) < 3 * stats.sem(random)
    assert scores("wall", "oracle", 1).columns["native_score"] == 1


def test_plasticity_learns_to_avoid_the_walls():
    composition = bl.CompositionSpec(bl.NodeSpec("falandays", {"input_weight": 4}), "wall")
    plan = bl.ablate(composition, ["freeze_plasticity"], evaluation=bl.EvaluationSpec(16, 1))
    blocks = bl.execute(plan).blocks
    plastic, frozen = np.reshape([each.columns["native_score"] for each in blocks], (2, 16))
    assert np.median(plastic) >= 0.99
    assert abs(frozen.mean() - 0.54) < 3 * stats.sem(frozen)


def test_more_scored_ticks_than_ticks_are_refused():
    with pytest.raises(bl.SpecError, match=r"scored_ticks is 200, but must be at most ticks \(99"):
        bl.TaskSpec("wall", {"ticks": 99})
