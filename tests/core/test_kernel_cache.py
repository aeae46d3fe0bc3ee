"""The cache may cost a compilation, and never a wrong number. Each case is a copy of the package."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import brainlesslab

KERNEL = """
from brainlesslab._core.kernels import kernel
from {package}factor import FACTOR

@kernel
def times(x):
    return FACTOR * x
"""
RUN = "from brainlesslab.toy import times; print(times(2), bool(times.dispatcher.stats.cache_hits))"


class Installation:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "brainlesslab"
        source = Path(brainlesslab.__file__).parent
        shutil.copytree(source, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        (self.package / "toy.py").write_text(KERNEL.format(package="brainlesslab."))
        self.set_factor(2)

    def set_factor(self, factor):
        (self.package / "factor.py").write_text(f"FACTOR = {factor}")

    def run(self, before="", **variables):
        cache = {"NUMBA_CACHE_DIR": str(self.folder / "cache")}
        line = [sys.executable, "-B", "-c", f"{before}\n{RUN}"]
        environment = os.environ | cache | variables
        done = subprocess.run(
            line, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        return done.stdout.strip() or done.stderr

    def cached(self):
        return sorted(path for path in (self.folder / "cache").rglob("*") if path.is_file())


@pytest.fixture
def installed(tmp_path):
    installation = Installation(tmp_path)
    assert installation.run() == "4 False"
    return installation


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_failed_write_after_a_change_never_brings_back_the_old_kernel(installed):
    assert installed.run() == "4 True"
    installed.set_factor(3)
    small_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))"
    assert [installed.run(small_disk), installed.run()] == ["6 False", "6 False"]
    assert len(installed.cached()) == 1


def test_a_damaged_file_is_compiled_again_and_replaced(installed):
    [path] = installed.cached()
    content = path.read_bytes()
    for damaged in (b"", content[:-200] + bytes(200)):
        path.write_bytes(damaged)
        assert installed.run() == "4 False"
    assert installed.run() == "4 True"


def test_another_processor_never_loads_this_ones_code(installed):
    [ours] = installed.cached()
    assert installed.run(NUMBA_CPU_NAME="generic") == "4 False"
    [theirs] = set(installed.cached()) - {ours}
    shutil.copy(theirs, ours)
    assert installed.run() == "4 False"


def test_code_that_was_imported_before_an_upgrade_is_not_kept_for_the_upgrade(installed):
    upgrade = (
        "import time; time.sleep(0.02); open('brainlesslab/factor.py', 'w').write('FACTOR = 5')"
    )
    assert installed.run(f"import brainlesslab.factor; {upgrade}") == "4 False"
    assert installed.run() == "10 False"


def test_a_kernel_outside_the_package_follows_its_source(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(KERNEL.format(package=""))
    monkeypatch.syspath_prepend(tmp_path)
    for factor in (2, 30):
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}")
        assert importlib.import_module("toy").times(2) == 2 * factor
        del sys.modules["toy"], sys.modules["factor"]


def test_turning_the_compiler_off_is_refused_in_one_line():
    protocol = Path(__file__).parents[2] / "tasks" / "delayed_cue.toml"
    line = [sys.executable, "-m", "brainlesslab", "run", protocol]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "NUMBA_DISABLE_JIT" in done.stderr
