import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from brainlesslab.cli.main import main

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The suite runs a process per core, and BLAS threads on top of that only wait on each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def real_data():
    """Loads a public data set by name, or skips the test where the data folder is absent."""

    def load(name):
        if not DATA.is_dir():
            pytest.skip("the public data sets are not beside this checkout")
        with np.load(DATA / f"{name}.npz") as arrays:
            return dict(arrays)

    return load


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process: `cli("check", path).status`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["brainlesslab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
