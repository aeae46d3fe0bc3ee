import itertools

import numpy as np
import pytest
from builders import SMALL, by_hand, coins, composition, make_plan
from scipy import stats

import brainlesslab as bl
from brainlesslab.analysis.stats.intervals import BlockScores, sign_flip_p, student_interval
from brainlesslab.recording.native import summary_row
from brainlesslab.simulate.resolve import ResolvedTarget


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize("blocks", [3, 8])
def test_intervals_are_students_and_cover_ordinary_blocks(blocks):
    samples = np.random.default_rng(0).normal(0.7, 0.03, (1500, blocks))
    expected = stats.ttest_1samp(samples[0], 0).confidence_interval()
    assert BlockScores(samples[0]).interval() == pytest.approx(tuple(expected))
    assert coverage([BlockScores(each).interval() for each in samples], 0.7) == pytest.approx(
        0.95, abs=0.015
    )
    assert coverage(
        [BlockScores(each).difference_interval(BlockScores(0.6 + 0 * each)) for each in samples],
        0.1,
    ) == pytest.approx(0.95, abs=0.015)


def paired(first, second):
    first, second = (BlockScores(each, nothing=0.5, repeated=1) for each in (first, second))
    return first.difference_interval(second)


def exact_coverage(interval, outcomes, chances, blocks):
    """Sums the multinomial chance of every sample whose interval holds the true mean."""
    truth, total = np.dot(outcomes, chances), 0
    for counts in itertools.product(range(blocks + 1), repeat=len(outcomes)):
        if sum(counts) == blocks:
            low, high = interval(np.repeat(outcomes, counts).astype(float))
            total += stats.multinomial.pmf(counts, blocks, chances) * (low <= truth <= high)
    return total


@pytest.mark.parametrize("blocks", [2, 4, 8])
@pytest.mark.parametrize("share", [0.03, 0.1, 0.5, 0.9])
def test_intervals_cover_all_or_nothing_blocks(blocks, share):
    chances = [1 - share, share]
    assert (
        exact_coverage(lambda s: BlockScores(s, nothing=0.5).interval(), [0.5, 1], chances, blocks)
        >= 0.95
    )
    target = ResolvedTarget("t", "own", "sorn", 1, 1, 1, False, (0, 1), "", "")

    def native(scores):
        row = summary_row(
            target, [{"score": score, "chance": 0.5, "repeated": 1} for score in scores]
        )
        return row["low"], row["high"]

    for three in ([0, 1 - share, share], [share / 2, 1 - share, share / 2], [1 - share, 0, share]):
        assert exact_coverage(native, [0, 0.5, 1], three, blocks) >= 0.95
        assert (
            exact_coverage(
                lambda d: paired(0.5 + d.clip(min=0), 0.5 - d.clip(max=0)),
                [-0.5, 0, 0.5],
                three,
                blocks,
            )
            >= 0.95
        )


def test_students_t_alone_would_not():
    assert exact_coverage(student_interval, [0.5, 1], [0.9, 0.1], 8) < 0.6


@pytest.mark.parametrize("blocks", [2, 7, 17])
def test_the_sign_flip_test_equals_scipys(blocks):
    differences = np.random.default_rng(blocks).normal(0.3, 1, blocks)
    exact = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip_p(differences) == pytest.approx(
        exact.pvalue, abs=1e-12 if blocks < 17 else 0.01
    )


@pytest.fixture(scope="module")
def ablation():
    base = composition(options={"cue_mode": "persistent"}, node={"noise_sd": 0.05})
    plan = bl.ablate(base, ["blind_input"], evaluation=bl.EvaluationSpec(6, 80))
    return bl.decode(bl.execute(plan), **SMALL, permutations=200)


def test_the_summary_averages_blocks(ablation):
    frame, summary = ablation.to_frame(), ablation.summary().set_index(["target_id", "point"])
    for key, blocks in frame.groupby(["target_id", "point"]):
        row = summary.loc[key]
        assert (row.blocks, row.lowest, row.highest) == (
            6,
            blocks.accuracy.min(),
            blocks.accuracy.max(),
        )
        assert row.accuracy == pytest.approx(blocks.accuracy.mean())
        assert row.significant_blocks == (blocks.corrected_p_value <= 0.05).sum()
        assert row.ceiling == (1 if key[0] == "baseline" else 0.5)
    assert (frame.corrected_p_value >= frame.p_value).all()


def test_a_contrast_pairs_blocks_and_says_how_many_would_be_needed(ablation):
    contrast, frame = ablation.contrast("blind_input", "baseline"), ablation.to_frame()
    accuracy = frame[frame.point == "cue_end"].pivot(
        index="block_id", columns="target_id", values="accuracy"
    )
    assert contrast.differences[0] == tuple(accuracy.blind_input - accuracy.baseline)
    assert contrast.p_value.tolist() == [2 / 64] * 3
    assert contrast.adjusted_p.tolist() == contrast.smallest_adjusted_p.tolist() == [6 / 64] * 3
    assert "reaching 0.05 takes 7" in " ".join(repr(ablation.contrast_table("baseline")).split())
    with pytest.raises(bl.DataError, match="Did you mean 'baseline'"):
        ablation.contrast("blind_input", "basline")


def test_one_block_has_no_interval():
    summary = bl.decode(bl.execute(make_plan()), **SMALL).summary()
    assert summary[["low", "high"]].isna().all(axis=None)


def kinds(audit, point="cue_end"):
    return {each.kind: each.evidence for each in audit.findings() if each.point == point}


def test_findings_name_silence_saturation_and_seen_patterns():
    def found(node, point="cue_end"):
        return kinds(bl.decode(bl.execute(make_plan(node=node, blocks=2)), **SMALL), point)

    silent = found({"threshold_e_max": 1e9})
    assert (silent["silent"], "not_shown" in silent) == ("both classes in 2 of 2 blocks", True)
    assert "saturated" in found({"inhibitory_ratio": 0, "threshold_e_max": 0.01})
    assert {"decodable", "seen"} <= found({}).keys()
    assert not {"silent", "saturated", "seen", "leak"} & found({"noise_sd": 0.3}).keys()


def test_findings_name_a_silent_class_a_leak_an_unused_code_and_an_edge_penalty():
    rng, labels = np.random.default_rng(0), coins(640)
    x = rng.uniform(2, 3, (640, 5)) * (labels == 2)[:, None]
    leaking = kinds(bl.decode(*by_hand(x, labels, ceilings={"cue_end": 0.75})))
    assert (leaking["silent"], leaking["leak"]) == (
        "only label 1 in 1 of 1 blocks",
        "1.000 against 0.750",
    )
    assert "unused" not in leaking  # these trials are natively right
    assert "unused" in kinds(
        bl.decode(bl.execute(make_plan(node={"noise_sd": 0.05}, blocks=4)), **SMALL)
    )
    faint = rng.normal(size=(640, 240)) + 0.15 * labels[:, None]
    assert kinds(bl.decode(*by_hand(faint, labels), permutations=0))["penalty_edge"].startswith(
        "100 "
    )


def test_a_policy_is_no_exception_to_a_finding_and_is_known_in_loose_trials_too():
    noisy = composition(node={"noise_sd": 0.05})
    targets = dict.fromkeys("abc", noisy) | {"oracle": bl.Target(noisy, "oracle")}
    result = bl.execute(bl.compare(targets, evaluation=bl.EvaluationSpec(2, 80)))
    audit = bl.decode(result, **SMALL)
    assert "at cue_end in every network" in audit.sentences(audit.findings())[0]
    assert audit == bl.decode(list(result.events), list(result.probe_trials), **SMALL)


@pytest.mark.parametrize("rounds", [0, 10])
def test_too_few_shuffles_give_no_verdict(rounds):
    audit = bl.decode(bl.execute(make_plan()), permutations=rounds, **SMALL)
    assert not {"decodable", "not_shown"} & kinds(audit).keys()
    assert np.isnan(audit[0].p_value) == (rounds == 0)
