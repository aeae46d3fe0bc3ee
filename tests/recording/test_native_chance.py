import numpy as np
import pytest
from scipy import stats

import brainlesslab as bl
from brainlesslab.recording.native import summary_row


def target_of(task):
    return bl.resolve(bl.profile(bl.CompositionSpec("esn", task, 9))).targets[0]


PONG = target_of("pong")


def row_of(scores, chance):
    blocks = [{"score": s, "chance": c, "repeated": 0} for s, c in zip(scores, chance, strict=True)]
    return summary_row(PONG, blocks)


def test_a_probe_task_shows_even_chance_in_the_same_column():
    plan = bl.profile(
        bl.CompositionSpec("esn", "delayed_cue", 9), evaluation=bl.EvaluationSpec(2, 4)
    )
    assert bl.execute(plan).summary().chance.tolist() == [0.5]


def test_one_perfect_trial_among_many_widens_an_interval_by_little():
    scores, chance = np.linspace(0.4, 1, 30), np.random.default_rng(0).uniform(0.1, 0.4, 30)
    row = row_of(scores, chance)
    own, paired = stats.ttest_1samp(scores, 0), stats.ttest_rel(scores, chance)
    assert 1 <= (row["high"] - row["low"]) / np.ptp(own.confidence_interval()) < 1.1
    assert 1 <= (row["lead_high"] - row["lead_low"]) / np.ptp(paired.confidence_interval()) < 1.1


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: rng.binomial(16, 0.5, 8) / 16, 0.5),  # guessing
        (lambda rng: rng.choice([0, 0.5, 1], 8, p=[0.15, 0.7, 0.15]), 0.5),  # some fixed mappings
        (lambda rng: rng.random(8) < 0.85, 0.85),  # all or nothing
        (lambda rng: np.where(rng.random(8) < 0.8, 1, rng.random(8)), 0.9),  # mostly perfect
    ],
)
def test_both_intervals_cover_the_truth_with_eight_single_trials(draw, mean):
    rng = np.random.default_rng(0)
    rows = [row_of(draw(rng) * 1.0, rng.binomial(28, 0.25, 8) / 28) for _ in range(400)]
    assert np.mean([row["low"] <= mean <= row["high"] for row in rows]) > 0.92
    assert np.mean([row["lead_low"] <= mean - 0.25 <= row["lead_high"] for row in rows]) > 0.92


@pytest.mark.parametrize("rounds", [96, 600])
def test_recovery_stands_beside_what_ignoring_feedback_gives(rounds):
    task = bl.TaskSpec(
        "reversal_adaptation",
        {"rounds": rounds, "cue_ticks": 1, "response_ticks": 1, "feedback_ticks": 1},
    )
    guessing = bl.Target(bl.CompositionSpec("esn", task), "random")
    plan = bl.compare({"random": guessing}, evaluation=bl.EvaluationSpec(1, 1000))
    [row] = bl.execute(plan).summary().itertuples()
    # A fixed rule recovers after half of the flips.
    assert row.recovered_chance == pytest.approx(max(0.5, row.recovered), abs=0.035)
