import json
from pathlib import Path

import pytest

SHIPPED = Path(__file__).parents[2] / "tasks"


@pytest.fixture
def protocol(cli, tmp_path):
    def written(*changes):
        text = (
            cli("new", "delayed_cue")
            .out.replace("count = 200", "count = 20")
            .replace("blocks = 8", "blocks = 2")
        )
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "plan.toml").write_text(text)
        return tmp_path / "plan.toml"

    return written


def test_list_gives_every_setting_with_its_default(cli):
    listed = json.loads(cli("list", "--json").out)
    assert {"setting": "delays", "default": "[8, 32, 128]"}.items() <= listed["delayed_cue"][
        2
    ].items()
    assert len(listed["sorn"]) == 13
    assert "context_blind" in cli("list").out


def test_what_new_prints_can_be_checked_and_run(cli, protocol):
    checked = json.loads(cli("check", protocol(), "--json").out)
    assert (checked["targets"][0]["horizon"], checked["cost"][0]["ticks"]) == (144, 2 * 640 * 144)
    printed = cli("run", protocol())
    assert (printed.status, "ceiling" in printed.out, "Findings" in printed.out) == (0, True, True)
    summary = json.loads(cli("run", protocol(), "--json").out)["summary"]
    assert [row["point"] for row in summary] == ["cue_end", "delay_end", "response"]


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_protocol_passes_check(cli, path):
    if path.stem == "neurogym":
        pytest.importorskip("neurogym")
    assert cli("check", path)[::2] == (0, "")


def test_a_pilot_predicts_more_time_for_more_work(cli, protocol):
    def predicted(*changes):
        rows = json.loads(cli("check", protocol(*changes), "--measure", "--json").out)["time"]
        return {row["step"]: row["seconds"] for row in rows}

    small, large = (
        predicted(),
        predicted(
            ("blocks = 2", "blocks = 2000"), ("development_trials = 0", "development_trials = 9")
        ),
    )
    assert list(small) == ["start-up", "simulation", "decoding", "total"]
    assert 0 < small["simulation"] < large["simulation"]
    assert 0 < small["decoding"] < large["decoding"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("count = 20", "count = true"), "count is True"),
        (("count = 20", "count = 1000000000"), "memory_budget_bytes"),
        (("count = 20", "count = "), "not valid TOML"),
        (("noise_sd = 0.01", "noise = 0.01"), "Did you mean 'noise_sd'"),
        (("trials_per_block = 640", "trials_per_block = 600"), "the splits need 640"),
        (('scope = "block"', 'scope = "trial"'), "construction_scope"),
        (('"cue_end", ', '"cue", '), "unknown point"),
        (("split_seed = 701", 'label = "delays"'), "Did you mean 'delay'"),
        (("split_seed = 701", "memory_budget_bytes = 100"), "decoder's memory_budget_bytes"),
    ],
)
def test_run_refuses_before_it_simulates(cli, protocol, monkeypatch, change, message):
    monkeypatch.delattr("brainlesslab.simulate.probing.Probing.run")
    status, out, err = cli("run", protocol(change))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_missing_file_or_task_is_refused(cli):
    assert cli("check", "absent.toml")[::2] == (
        2,
        "SpecError: absent.toml: cannot be read: No such file or directory.\n",
    )
    assert "Did you mean 'delayed_cue'" in cli("new", "delayed-cue").err


def test_a_study_prints_contrasts_against_its_first_target(cli, protocol):
    path = protocol(("[execution]", '[ablate]\nverbs = ["blind_input"]\n[execution]'))
    assert "Differences in accuracy from baseline" in cli("run", path).out
    assert (
        "Differences in accuracy from blind_input"
        in cli("run", path, "--against", "blind_input").out
    )


def test_two_values_of_a_number_are_a_contrast_and_three_are_a_curve(cli, protocol):
    for values, contrasted in (("[0, 5]", True), ("[0, 1, 2]", False)):
        path = protocol(("[execution]", f"[sweep]\ndevelopment_trials = {values}\n[execution]"))
        assert ("Differences in accuracy" in cli("run", path).out) == contrasted
