"""A record from before a setting existed is taken to have the value that gives the old behaviour."""

import attrs
import pytest
from recorded import SPLITS, contents, files, small_plan

import brainlesslab as bl
from brainlesslab import checks
from brainlesslab.nodes import NODES
from brainlesslab.tasks import TASKS

SETTINGS = {
    "by its default": bl.option(0.0, "new", checks.real),
    "by a plain default": attrs.field(factory=lambda: [0.0]),
    "by its former value": bl.option(0.5, "new", checks.real, formerly=0.0),
}


@pytest.fixture
def upgrade(monkeypatch):
    def add_setting(registry, kind, field):
        later = attrs.make_class("Later", {"added": field}, (registry[kind],), frozen=True)
        monkeypatch.setitem(registry.built_in, kind, later)

    return add_setting


def plan_with(part, value, blocks):
    [target] = bl.sweep(small_plan(), {f"{part}.added": [value]}).targets.values()
    return bl.profile(target, evaluation=small_plan(blocks).evaluation)


@pytest.mark.parametrize("how", SETTINGS)
@pytest.mark.parametrize(("registry", "kind"), [(NODES, "sorn"), (TASKS, "delayed_cue")])
def test_it_opens_resumes_and_extends(registry, kind, how, upgrade, tmp_path):
    bl.execute(small_plan(3), record=tmp_path / "whole")
    audit = bl.decode(bl.execute(small_plan(2), record=(folder := tmp_path / "old")), **SPLITS)
    bl.save_audit(audit, folder)
    upgrade(registry, kind, SETTINGS[how])
    old, new = ([0.0], [0.5]) if "plain" in how else (0.0, 0.5)

    assert bl.open_record(folder).plan == plan_with(registry.noun, old, 2)
    extended = bl.execute(plan_with(registry.noun, old, 3), record=folder)
    assert files(folder / "blocks") == files(tmp_path / "whole" / "blocks")
    assert contents(bl.open_record(folder).blocks) == contents(extended.blocks)
    assert bl.load_audits(folder) == [audit]
    with pytest.raises(bl.RecordError, match=r"added is not set there and \[?0.5\]? here"):
        bl.execute(plan_with(registry.noun, new, 3), record=folder)


def test_a_new_record_of_an_old_plan_has_the_old_bytes(upgrade, tmp_path):
    bl.execute(small_plan(), record=tmp_path / "before")
    upgrade(NODES, "sorn", SETTINGS["by its former value"])
    bl.execute(plan_with("node", 0.0, 3), record=tmp_path / "after")
    assert files(tmp_path / "after") == files(tmp_path / "before")
    bl.execute(plan_with("node", 0.5, 3), record=tmp_path / "other")
    assert bl.open_record(tmp_path / "other").plan == plan_with("node", 0.5, 3)


def test_a_default_that_changes_the_spikes_is_not_taken_for_the_old_behaviour(
    monkeypatch, tmp_path
):
    bl.execute(small_plan(2), record=tmp_path)
    sorn = NODES["sorn"]

    @attrs.frozen(kw_only=True)
    class Later(sorn):
        shift: float = 0.2

        def build(self, *given):
            network = sorn.build(self, *given)
            return attrs.evolve(network, threshold_e=network.threshold_e - self.shift)

    monkeypatch.setitem(NODES.built_in, "sorn", Later)
    with pytest.raises(bl.RecordError, match="comes out differently now"):
        bl.execute(small_plan(3), record=tmp_path)
