import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brainlesslab as bl
from brainlesslab.tasks.probe.delayed_cue import DelayedCue

PLAIN = bl.CompositionSpec("sorn", "delayed_cue")


@given(st.lists(st.integers(0, 99), min_size=1, max_size=4, unique=True))
def test_single_values_of_a_list_are_one_target_each(delays):
    plan = bl.sweep(PLAIN, {"task.delays": delays})
    assert plan == bl.sweep(PLAIN, {"task.delays": [[delay] for delay in delays]})
    assert list(plan.targets) == [f"delays={delay}" for delay in delays]


def test_a_bare_name_finds_its_owner():
    bare = {"delays": [1, [2, 4]], "readout_fraction": [0.1, 0.2]}
    full = {"task.delays": [[1], [2, 4]], "node.readout_fraction": [0.1, 0.2]}
    assert bl.sweep(PLAIN, bare) == bl.sweep(PLAIN, full)
    swept = bl.sweep(PLAIN, {"leak": [0.5], "node": ["falandays"]})
    assert swept.settings("leak=0.5,node=falandays")["node.leak"] == 0.5


@attrs.frozen(kw_only=True)
class Noisy(DelayedCue):
    kind = "noisy"
    noise_sd: float = 0.0


@pytest.mark.parametrize(
    ("start", "axes", "message"),
    [
        (bl.CompositionSpec("sorn", Noisy), {"noise_sd": [1]}, "node.noise_sd or task.noise_sd"),
        (PLAIN, {"noise_sd": [1], "node.noise_sd": [2]}, "given twice"),
        (bl.sweep(PLAIN, {"node.noise_sd": [0, 1]}), {"noise_sd": [2]}, "already differ"),
        (PLAIN, {"noise_std": [1]}, "Did you mean 'node.noise_sd'"),
    ],
)
def test_a_bare_name_that_could_mislead_is_refused(start, axes, message):
    with pytest.raises(bl.SpecError, match=message):
        bl.sweep(start, axes)
