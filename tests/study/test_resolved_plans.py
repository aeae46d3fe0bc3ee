from importlib.metadata import version

from builders import make_plan

import brainlesslab as bl


def test_a_resolved_plan_runs_with_its_own_settings_unless_given_others():
    plan = make_plan()
    resolved = bl.resolve(plan, bl.ExecutionSpec("summary"))
    result = bl.execute(resolved)
    assert (result.plan, result.recording) == (plan, "summary")
    assert result.summary().equals(bl.execute(plan).summary())
    assert bl.execute(resolved, bl.ExecutionSpec("trajectory")).recording == "trajectory"


def test_the_version_is_that_of_the_installed_package():
    assert bl.__version__ == version("brainlesslab")
