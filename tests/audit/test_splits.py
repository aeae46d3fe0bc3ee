import json

import pytest
from builders import by_hand, coins, make_plan
from numpy.random import default_rng

import brainlesslab as bl


@pytest.mark.parametrize(("trials", "sizes"), [(100, (40, 20, 40)), (83, (33, 17, 33))])
def test_proportional_splits_are_two_to_one_to_two(trials, sizes):
    result = bl.execute(make_plan(trials=trials))
    with pytest.raises(bl.DataError, match='splits="proportional"'):
        bl.decode(result)
    named = dict(zip(("fit_trials", "validation_trials", "evaluation_trials"), sizes, strict=True))
    audit = bl.decode(result, splits="proportional", permutations=20)
    assert audit == bl.decode(result, **named, permutations=20)
    assert audit == bl.decode(
        list(result.events), list(result.probe_trials), splits="proportional", permutations=20
    )


def test_sessions_of_unequal_length_are_each_divided():
    sessions = [by_hand(default_rng(n).normal(size=(n, 3)), coins(n), n) for n in (50, 100)]
    events, trials = ([item for session in sessions for item in session[k]] for k in (0, 1))
    audit = bl.decode(events, trials, splits="proportional", points=["response"], permutations=20)
    assert [len(result.evaluation_trial_ids) for result in audit] == [20, 40]
    assert "decod" in repr(audit)
    assert audit.plot_nulls().has_data()


def test_too_few_trials_to_divide_are_refused():
    with pytest.raises(bl.DataError, match="leaves a split with fewer than 2"):
        bl.decode(bl.execute(make_plan(trials=5)), splits="proportional")


def test_decoding_a_record_takes_the_sizes_of_its_latest_audit(cli, tmp_path):
    def sizes(*options):
        outcome = cli("decode", tmp_path / "r", "--permutations", 0, "--json", *options)
        assert json.loads(outcome.out)["summary"]
        return bl.load_audits(tmp_path / "r")[-1].settings.sizes

    bl.write_plan(make_plan(trials=100), protocol := tmp_path / "p.toml")
    assert "proportional" in cli("check", protocol).err
    protocol.write_text(protocol.read_text() + '[decode]\nsplits = "proportional"\n')
    assert cli("run", protocol, "--out", tmp_path / "r", "--no-report").status == 0
    assert sizes() == (40, 20, 40)
    assert sizes("--fit-trials", 50, "--evaluation-trials", 30) == (50, 20, 30)
    assert sizes("--label", "delay") == (50, 20, 30)
    assert sizes("--splits", "proportional") == (40, 20, 40)
    shares = ["--fit-trials", 3, "--validation-trials", 1, "--evaluation-trials", 1]
    assert sizes("--splits", "proportional", *shares) == (60, 20, 20)
