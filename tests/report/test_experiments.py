"""Figures, findings and the report, for signals, windows, trained readouts and interventions."""

import html
import re

import attrs
import numpy as np
import pytest
from builders import SMALL, composition, make_plan

import brainlesslab as bl
from brainlesslab.analysis.stats.intervals import BlockScores
from brainlesslab.audit.swaps import swap_sentences, swaps, verdict
from brainlesslab.display.scores import short

SIGNALS = ["activity", "thresholds"]
LATE = bl.Window("delay_end", -2, 0, name="late")
SETTINGS = SMALL | {"permutations": 19}


def swap(signal, tick="delay_end"):
    return bl.Intervention("swap", tick, signal=signal)


@pytest.fixture(scope="module")
def study():
    """With learning off, activity is the only store, and the thresholds never differ by trial."""
    node = {"noise_sd": 0.005, "eta_ip": 0, "eta_stdp": 0}
    base = composition(node=node, count=100, readout=bl.TrainedReadout(60))
    plan = bl.sweep(base, {"task.delays": [[0], [1]]}, evaluation=bl.EvaluationSpec(4, 80))
    result = bl.execute(bl.ablate(plan, [swap(signal) for signal in SIGNALS]))
    chosen = {"points": ["delay_end", LATE], "signals": SIGNALS, "targets": list(plan.targets)}
    return result, bl.decode(result, **chosen, **SETTINGS)


def heights(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.lines}


def test_the_two_panels_draw_the_tables_numbers_in_shared_colours(study):
    result, audit = study
    left, right = audit.plot_memory(result)
    decoded = audit.summary().query("point == 'delay_end'")
    scores = result.summary().set_index("target_id").score
    colours = {line.get_label(): line.get_color() for line in [*left.lines, *right.lines]}
    for signal in SIGNALS:
        assert heights(left)[signal] == decoded[decoded.signal == signal].accuracy.tolist()
        names = [f"delays={delay},swap {signal}@delay_end" for delay in (0, 1)]
        assert heights(right)[f"{signal} swapped"] == scores[names].tolist()
        assert colours[signal] == colours[f"{signal} swapped"]
    assert heights(right)["intact"] == scores[["delays=0", "delays=1"]].tolist()


def test_without_a_sweep_the_panels_have_rows_and_without_a_swap_they_are_refused(study):
    result, _ = study
    one = bl.decode(result, targets=["delays=1"], signals=SIGNALS, **SETTINGS)
    rows = [[text.get_text() for text in ax.get_yticklabels()] for ax in one.plot_memory(result)]
    assert rows == [SIGNALS, ["intact", "activity swapped", "thresholds swapped"]]
    plain = bl.execute(make_plan())
    with pytest.raises(bl.DataError, match="only in a swap"):
        bl.decode(plain, **SETTINGS).plot_memory(plain)


def test_every_figure_of_an_audit_keeps_its_signals_and_windows_apart(study):
    result, audit = study
    dots = next(line for line in audit.plot().lines if line.get_label() == "block")
    assert sorted(dots.get_xdata()) == sorted(each.accuracy for each in audit)
    nulls = next(line for line in audit.plot_nulls().lines if line.get_label() == "observed")
    assert len(nulls.get_xdata()) == len(audit) / 2
    curve = audit.plot_curve(result.plan, point=LATE, signal="thresholds")
    rows = audit.summary().query("point == 'late' and signal == 'thresholds'")
    assert heights(curve)["mean, 95%"] == rows.accuracy.tolist()
    assert curve.get_ylabel() == "accuracy from thresholds at late"


def test_the_answer_follows_the_only_store_and_the_report_leads_with_that(study, tmp_path):
    result, audit = study
    page = html.unescape(bl.write_report(result, tmp_path / "a.html", audit=audit).read_text())
    findings = re.findall("<li>(.*?)</li>", page)
    assert findings[0].startswith("The answer follows the swapped activity")
    assert not any("follows the swapped thresholds" in each for each in findings)
    assert any(each.startswith("With thresholds swapped, the score stays") for each in findings)
    assert re.search("<figure.*?>", page)[0] == '<figure class="wide">'
    assert "not drawn" not in page
    for fact in (
        "Differences in native score",
        "trained on 60 further trials",
        "swap (signal activity) at delay_end",
        "from the activity and thresholds, one at a time",
        "The window late held the ticks from -2 until 0",
        "over the points and signals by the maximum",
    ):
        assert fact in page
    (tmp_path / "again.toml").write_text(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])
    again = bl.read_protocol(tmp_path / "again.toml")
    assert (again.plan, again.decoder) == (result.plan, audit.settings)


def test_signals_with_the_same_finding_share_a_clause():
    result = bl.execute(make_plan(node={"noise_sd": 0.01}, count=60))
    audit = bl.decode(result, points=["cue_end"], signals=SIGNALS, **SETTINGS)
    assert "from activity and thresholds at cue_end" in audit.sentences(audit.findings())[0]


def test_a_report_of_lesions_pings_and_preceding_trials_says_what_was_done(tmp_path):
    done = [
        bl.Intervention("lesion", "cue_end", until="delay_end", units=bl.Units("decoded", 5)),
        bl.Intervention("ping", 9, until=10, strength=0.5),
    ]
    plan = make_plan(options={"delays": [3]}, interventions=done, preceding_trials=2)
    result = bl.execute(plan, bl.ExecutionSpec("trajectory"))
    audit = bl.decode(result, points=[LATE], signals=["thresholds"], **SETTINGS)
    page = bl.write_report(result, tmp_path / "a.html", audit=audit).read_text()
    assert "not drawn" not in page
    for fact in (
        "lesion (units 5 decoded) from cue_end until delay_end",
        "ping (strength 0.5) from tick 9 until tick 10",
        "highest ANOVA F at delay_end on 384 training trials",
        "followed 2 unrecorded trials",
        "baseline, thresholds: accuracy by tick",
    ):
        assert fact in page
    assert "reset between trials" not in page
    spans = [patch.get_bbox().intervalx.tolist() for patch in result.plot_trial().patches]
    assert spans == [[8, 11], [9, 10]]


def test_swaps_need_an_intact_twin_and_are_told_apart_by_their_ticks():
    intact = bl.Target(composition())
    targets = {
        "intact": intact,
        "early": attrs.evolve(intact, interventions=[swap("weights", 3)]),
        "late": attrs.evolve(intact, interventions=[swap("weights")]),
        "mixed": attrs.evolve(intact, interventions=[swap("weights"), "freeze_weights"]),
        "alone": bl.Target(composition(count=9), interventions=[swap("weights")]),
    }
    plan = bl.compare(targets, evaluation=bl.EvaluationSpec(1, 4))
    assert swaps(plan) == {
        "weights at tick 3": {"intact": "early"},
        "weights at delay_end": {"intact": "late"},
    }
    assert swap_sentences(bl.execute(plan)) == []


@pytest.mark.parametrize(
    ("intact", "swapped", "wrong"),
    [(0.95, 0.5, {"follows", "survives"}), (0.5, 0.5, {"follows", "disturbs"})],
)
def test_a_swap_that_leaves_guessing_is_rarely_said_to_be_followed(intact, swapped, wrong):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(400):
        before, after = (BlockScores(rng.beta(6 * p, 6 * (1 - p), 8)) for p in (intact, swapped))
        low, high = after.interval()
        row = {"low": low, "high": high, "chance": 0.5}
        verdicts.append(verdict(row, after.contrast(before), 0.5, after.values))
    assert np.mean([each in wrong for each in verdicts]) <= 0.06


def test_long_labels_lose_a_shared_timing_before_what_tells_them_apart():
    names = [f"eta_ip=0.001,lesion 20 {kind}" for kind in ("decoded", "random")]
    assert short([f"{name}@cue_end..delay_end" for name in names]) == names
