import itertools
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from builders import SMALL, by_hand, coins, composition, make_plan
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import brainlesslab as bl
from brainlesslab.analysis.decoding.labels import coded_labels
from brainlesslab.analysis.stats.intervals import BlockScores, sign_flip_p, student_interval
from brainlesslab.audit.audit_blocks import _dependence
from brainlesslab.audit.findings import _answers_ignore_label
from brainlesslab.audit.observed import Split
from brainlesslab.recording.native import summary_row
from brainlesslab.report.methods import methods
from brainlesslab.simulate.resolve import ResolvedTarget


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize("blocks", [3, 8])
def test_intervals_cover_ordinary_blocks(blocks):
    samples = [
        BlockScores(each) for each in np.random.default_rng(0).normal(0.7, 0.1, (600, blocks))
    ]
    assert coverage([each.interval() for each in samples], 0.7) > 0.935
    reference = BlockScores(np.full(blocks, 0.6))
    assert coverage([each.difference_interval(reference) for each in samples], 0.1) > 0.935


def test_many_ordinary_blocks_give_students_interval():
    values = np.random.default_rng(0).normal(0.7, 0.1, 30)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert BlockScores(values, nothing=0.5).interval() == pytest.approx(tuple(expected))


@pytest.mark.parametrize("successes", [0, 8])
def test_identical_deterministic_blocks_give_clopper_and_pearsons_interval(successes):
    expected = 0.5 + np.array(stats.binomtest(successes, 8).proportion_ci()) / 2
    scores = BlockScores(np.full(8, 0.5 + successes / 16), nothing=0.5, repeated=1)
    assert scores.interval() == pytest.approx(expected)


@given(
    st.lists(st.sampled_from([0.5, 0.996, 1]) | st.floats(0.4, 1), min_size=7, max_size=7),
    st.floats(0, 1),
    st.booleans(),
)
def test_an_interval_holds_its_mean_and_barely_moves_when_a_block_becomes_perfect(
    others, repeated, single_trials
):
    nearly, perfect = (
        BlockScores(np.array([last, *others]), (0, 1), 0.5, repeated, single_trials)
        for last in (0.996, 1)
    )
    low, high = perfect.interval()
    assert low <= perfect.values.mean() <= high
    assert nearly.interval() == pytest.approx((low, high), abs=0.01)
    reference = BlockScores(np.linspace(0.6, 0.9, 8), nothing=0.5)
    gain = perfect.difference_interval(reference)
    assert nearly.difference_interval(reference) == pytest.approx(gain, abs=0.01)
    assert reference.difference_interval(perfect) == pytest.approx((-gain[1], -gain[0]))


def test_a_rare_failure_among_nearly_perfect_networks_is_covered():
    def interval(values):
        return BlockScores(values, nothing=0.5).interval()

    assert exact_coverage(interval, [0.7, 0.996], [0.04, 0.96], 8) >= 0.95
    assert interval(np.r_[1, [0.974] * 7])[0] > 0.9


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
        exact_coverage(
            lambda s: BlockScores(s, nothing=0.5, repeated=1).interval(), [0.5, 1], chances, blocks
        )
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


def test_findings_name_a_silent_class_a_leak():
    rng, labels = np.random.default_rng(0), coins(640)
    x = rng.uniform(2, 3, (640, 5)) * (labels == 2)[:, None]
    leaking = kinds(bl.decode(*by_hand(x, labels, ceilings={"cue_end": 0.75})))
    assert (leaking["silent"], leaking["leak"]) == (
        "only label 1 in 1 of 1 blocks",
        "1.000 against 0.750",
    )


def answering(answer, labels, blocks=8):
    """An audit of a decodable label, whose controller's answers are `answer(block)`."""
    events, trials = [], []
    for block in range(blocks):
        own = by_hand({"cue_end": labels[:, None] * 1.0}, labels, block)
        events += own[0]
        right = answer(block) == labels
        trials += [attrs.evolve(t, native_score=float(right[t.trial_id])) for t in own[1]]
    return bl.decode(events, trials, points=["cue_end"], **SMALL | {"permutations": 19})


def test_networks_that_answer_by_the_label_with_either_sign_do_not_leave_it_unused():
    labels, left = coins(80), np.ones(80)
    assert "unused" in kinds(answering(lambda block: left, labels))
    opposed = answering([labels, 3 - labels, *[left] * 6].__getitem__, labels)
    assert opposed.summary().native_accuracy[0] == pytest.approx(0.5, abs=0.05)
    assert "unused" not in kinds(opposed)


@pytest.mark.parametrize(("common", "bias"), [(0.5, 0.5), (0.9, 0.5), (0.9, 0.8)])
def test_answers_that_ignore_the_label_are_rarely_taken_to_depend_on_it(common, bias):
    rng, rows = np.random.default_rng(0), np.arange(256)

    def block():
        labels, answers = rng.random((2, 256)) < [[common], [bias]]
        split = Split(rows, rows, rows, coded_labels(labels, "classes"))
        return SimpleNamespace(native_z=_dependence(1.0 * (labels == answers), split))

    ignored = [_answers_ignore_label([block() for _ in range(8)]) for _ in range(300)]
    assert np.mean(ignored) == pytest.approx(0.95, abs=0.03)


def test_the_penalty_finding_needs_a_gain_from_a_wider_grid():
    rng, labels = np.random.default_rng(0), coins(640)
    faint = by_hand(rng.normal(size=(640, 240)) + 0.15 * labels[:, None], labels)
    narrow, wider = (
        bl.decode(*faint, points=["cue_end"], lambdas=lambdas, permutations=0)
        for lambdas in ([0.1], [1e-5, 1e-3, 0.1, 10, 1000])
    )
    gain = f"{wider[0].accuracy:.3f} against {narrow[0].accuracy:.3f}"
    assert kinds(narrow)["penalty_edge"] == gain
    at_edge = bl.decode(*faint, points=["cue_end"], lambdas=[0.1, 1000], permutations=0)
    assert at_edge[0].fitted.regularisation == 1000
    assert "penalty_edge" not in kinds(at_edge)


@attrs.frozen(kw_only=True)
class FixedWiring(type(bl.NodeSpec("esn").definition)):
    kind = "fixed_wiring"

    def build(self, count, channels, rng):
        return super().build(count, channels, np.random.default_rng(0))


def test_findings_and_methods_say_whose_blocks_share_one_wiring(tmp_path):
    fixed = bl.CompositionSpec(FixedWiring, composition().task, 10)
    targets = {"fixed": fixed, "drawn": composition(), "oracle": bl.Target(fixed, "oracle")}
    result = bl.execute(bl.compare(targets, evaluation=bl.EvaluationSpec(2, 80)))
    audit = bl.decode(result, **SMALL)
    assert [each.target_id for each in audit.findings() if each.kind == "shared_wiring"] == [
        "fixed"
    ]
    assert 'others: in "fixed" (2 blocks).' in " ".join(audit.sentences(audit.findings()))
    loose = bl.decode(iter(result.events), iter(result.probe_trials), **SMALL)
    assert loose.findings() == audit.findings()
    text = methods(result, audit, "1", contrasts=False, courses=False)
    assert 'own wiring, except in "fixed", where all blocks shared one wiring' in text


def test_development_that_removes_most_synapses_is_found_and_stored(tmp_path):
    base = composition(node={"eta_stdp": 0.05})
    targets = {f"after {n}": bl.Target(base, development_trials=n) for n in (0, 1, 500)}
    record = bl.execute(
        bl.compare(targets, evaluation=bl.EvaluationSpec(1, 80)), record=tmp_path / "run"
    )
    bl.save_audit(bl.decode(record, **SMALL), record)
    [found] = [each for each in bl.load_audits(record)[0].findings() if each.kind == "pruned"]
    before, after = (len(record.network(0, f"after {n}").synapses.weights) for n in (0, 500))
    assert (found.target_id, found.evidence) == (
        "after 500",
        f"{1 - after / before:.0%} in block 0",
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


def test_a_control_policy_is_all_or_nothing_only_if_its_scores_are():
    def interval(values):
        return BlockScores(values, single_trials=True, wired=False).interval()

    assert interval(np.linspace(0.99, 0.999, 12))[0] > 0.95
    assert exact_coverage(interval, [0, 1], [0.15, 0.85], 8) >= 0.95


def test_the_sign_flip_test_has_five_per_cent_false_positives():
    first, second = np.random.default_rng(0).beta(8, 1, (2, 2000, 8))
    rate = np.mean([sign_flip_p(each) <= 0.05 for each in first - second])
    assert rate == pytest.approx(0.05, abs=0.015)


def test_noise_is_called_decodable_five_times_in_a_hundred():
    rng, events, trials = np.random.default_rng(0), [], []
    for target, block in itertools.product(range(200), range(2)):
        features = {point: rng.normal(size=(80, 2)) for point in ("cue_end", "response")}
        own = by_hand(features, coins(80, 2 * target + block), block, str(target))
        events += own[0]
        trials += own[1]
    audit = bl.decode(events, trials, points=list(features), **SMALL | {"permutations": 39})
    called = {each.target_id for each in audit.findings() if each.kind == "decodable"}
    assert 0.01 <= len(called) / 200 <= 0.08
