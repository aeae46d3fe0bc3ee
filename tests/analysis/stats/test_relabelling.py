import numpy as np
import pytest
from scipy.stats import binomtest

from brainlesslab import DataError
from brainlesslab.analysis import Dataset, cross_decode
from brainlesslab.analysis.decoding.folds import folds
from brainlesslab.analysis.stats.label_null import Relabelling
from brainlesslab.analysis.stats.permutation import permutation_p

ROWS = np.arange(72)
X = np.random.default_rng(0).normal(size=(72, 3))


def shuffled_labels(dataset, rounds=200):
    [drawn] = Relabelling(dataset, folds(dataset)).rounds(dataset.labels[None], rounds, 0)
    return drawn.stored[1:, 0, drawn.units]


def test_episodes_move_whole_and_stay_in_their_group():
    labels = shuffled_labels(Dataset(X, ROWS // 4 % 3 == 0, ROWS // 12, episodes=ROWS // 4))
    by_episode = labels.reshape(200, 6, 3, 4)
    assert (by_episode == by_episode[..., :1]).all()
    assert (by_episode[..., 0].sum(axis=2) == 1).all()
    np.testing.assert_allclose(labels.mean(axis=0), 1 / 3, atol=0.1)


def test_a_few_one_label_groups_reach_every_labelling():
    dataset = Dataset(X, ROWS // 36, ROWS // 12)
    assert len(np.unique(shuffled_labels(dataset), axis=0)) == 20
    clear = cross_decode(
        Dataset(X + 9 * (ROWS // 36)[:, None], ROWS // 36, ROWS // 12), permutations=999
    )
    assert "Only 10 distinct labellings" in repr(clear)  # each ties with its complement
    assert clear.smallest_p == pytest.approx(0.1) == pytest.approx(clear.p_value, abs=0.03)


@pytest.mark.parametrize(
    "dataset",
    [Dataset(X, ROWS // 6 % 2, ROWS // 12), Dataset(X, ROWS // 36)],
)
def test_stretches_without_episodes_are_refused_until_declared(dataset):
    with pytest.raises(DataError, match=r'episodes="stretches".*episodes="independent"'):
        cross_decode(dataset, permutations=9)
    declared = Dataset(X, dataset.labels, dataset.groups, episodes="independent")
    assert len(cross_decode(declared, permutations=9).null) == 9


def test_a_shuffle_that_cannot_change_anything_is_refused():
    dataset = Dataset(X, ROWS % 2)
    by_label = np.array([ROWS % 2 == 0, ROWS % 2 == 1])
    with pytest.raises(DataError, match="cannot change"):
        Relabelling(dataset, folds(dataset), by_label)


def independent_rows(rng):
    return Dataset(rng.normal(size=(72, 5)), rng.permutation(ROWS % 2))


def drifting_groups(rng):
    groups = ROWS // 18
    labels = rng.random(72) < np.array([0.2, 0.4, 0.6, 0.8])[groups]
    return Dataset(rng.normal(size=(72, 5)) + groups[:, None], labels, groups)


def correlated_episodes(rng):
    x = rng.normal(size=(24, 5)).repeat(3, axis=0) + 0.2 * rng.normal(size=(72, 5))
    return Dataset(x, rng.permutation(24).repeat(3) % 2, ROWS // 24, episodes=ROWS // 3)


def one_label_groups(rng):
    x = rng.normal(size=(24, 5)).repeat(3, axis=0) + 0.2 * rng.normal(size=(72, 5))
    return Dataset(x, ROWS // 36, ROWS // 3)


def rare_class_in_unequal_groups(rng):
    groups = np.repeat(range(4), [10, 14, 20, 28])
    return Dataset(
        rng.normal(size=(72, 5)), rng.permutation(ROWS % 6 == 0), groups, episodes="independent"
    )


def random_walks(rng):
    walks = rng.normal(size=(72, 6)).cumsum(axis=0)
    return Dataset(walks[:, 1:], walks[:, 0], ROWS // 18)


def a_walk_in_each_run(rng):
    walks = rng.normal(size=(4, 18, 6)).cumsum(axis=1) + 9 * rng.normal(size=(4, 1, 6))
    return Dataset(walks[..., 1:].reshape(72, 5), walks[..., 0].ravel(), ROWS // 18)


def trials_that_drift(rng):
    walks = rng.normal(size=(18, 6)).cumsum(axis=0).repeat(4, axis=0)
    names = rng.permutation(18).repeat(4)  # only the rows tell the order of time
    return Dataset(walks[:, 1:], walks[:, 0], names, kind="continuous")


def sorted_independent_rows(rng):
    return Dataset(rng.normal(size=(72, 5)), np.sort(rng.normal(size=72)), episodes="independent")


@pytest.mark.parametrize(
    ("noise", "scoring"),
    [
        (independent_rows, None),
        (drifting_groups, None),
        (drifting_groups, "auc"),
        (correlated_episodes, None),
        (one_label_groups, None),
        (rare_class_in_unequal_groups, None),
        (random_walks, None),
        (a_walk_in_each_run, "r2"),
        (trials_that_drift, None),
        (sorted_independent_rows, None),
    ],
)
def test_noise_passes_at_the_nominal_rate(noise, scoring):
    rng = np.random.default_rng(1)
    p = np.array(
        [cross_decode(noise(rng), scoring=scoring, permutations=39).p_value for _ in range(100)]
    )
    assert binomtest(int((p <= 0.05).sum()), 100, 0.05, alternative="greater").pvalue > 0.02
    assert 0.43 < p.mean() < 0.63


def test_a_drifting_label_that_is_encoded_is_found_by_shifting():
    label = np.sin(ROWS / 3) + np.sin(ROWS / 7)
    result = cross_decode(Dataset(X + 2 * label[:, None], label, ROWS // 18), permutations=99)
    assert result.p_value < 0.05
    assert "shifted circularly" in repr(result)


@pytest.mark.parametrize("role", ["group", "episode"])
def test_stretches_of_whole_units_are_refused_but_sorting_is_not(role):
    names = {f"{role}s": np.random.default_rng(0).permutation(36).repeat(2)}
    with pytest.raises(DataError, match=f"neighbouring {role}s"):
        cross_decode(Dataset(X, ROWS // 18 % 2, **names), permutations=9)
    by_class = Dataset(X, np.array(["b", "c", "a"])[ROWS // 24], **names)
    assert "shuffled 9 times" in repr(cross_decode(by_class, permutations=9))


def test_one_block_of_trials_per_class_in_each_run_is_not_sorting():
    labels = (ROWS // 12 + ROWS // 24) % 2
    with pytest.raises(DataError, match="neighbouring episodes"):
        cross_decode(Dataset(X, labels, ROWS // 24, episodes=ROWS), permutations=9)


@pytest.mark.parametrize(
    ("labels", "options", "null"),
    [
        (ROWS // 18 % 2, {"groups": ROWS // 2, "episodes": "independent"}, "shuffled"),
        (ROWS // 4, {"groups": ROWS // 4, "kind": "continuous"}, "shuffled"),
        (np.sin(ROWS / 9), {"episodes": "independent"}, "shuffled"),
        (np.sin(ROWS / 9), {"episodes": "stretches"}, "shifted"),
        (np.sin(ROWS / 9), {"episodes": ROWS}, "shifted"),
    ],
)
def test_only_sorting_or_declared_independence_excuses_smooth_labels(labels, options, null):
    dataset = Dataset(X, labels, **options).rows(slice(68))
    assert f"were {null}" in repr(cross_decode(dataset, permutations=9))


@pytest.mark.parametrize("labels", [np.linspace(-2, 2, 72), ROWS % 5 - 2.0])
def test_the_order_of_independent_rows_costs_nothing(labels):
    def decode(order):
        x, options = X + labels[:, None] / 2, {"kind": "continuous", "episodes": "independent"}
        return cross_decode(Dataset(x[order], labels[order], **options), permutations=199)

    listed, mixed = decode(ROWS), decode(np.random.default_rng(0).permutation(72))
    assert listed.score == pytest.approx(mixed.score, abs=0.05)
    assert listed.p_value == 1 / 200


def test_independence_leaves_the_folds_of_classes_alone():
    plain, declared = (folds(Dataset(X, ROWS % 2, episodes=e)) for e in (None, "independent"))
    np.testing.assert_equal(plain, declared)


def test_a_shuffle_without_a_score_is_not_beaten():
    assert permutation_p(1, np.array([0, np.nan, np.nan])) == 3 / 4


def test_four_stretches_are_noticed_among_twenty_groups():
    with pytest.raises(DataError, match="neighbouring groups"):
        cross_decode(Dataset(X[:60], ROWS[:60] // 15 % 2, ROWS[:60] // 3), permutations=9)
