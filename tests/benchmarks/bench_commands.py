"""Whole processes, from start to exit: `python bench_commands.py`. Linux only, for peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import show

TASKS = Path(__file__).parents[2] / "tasks"
EXAMPLE = """
import brainlesslab as bl
composition = bl.CompositionSpec("sorn", bl.TaskSpec("delayed_cue", {"delays": [32]}), 32)
result = bl.execute(bl.profile(composition, evaluation=bl.EvaluationSpec(2, root_seed=119)))
bl.decode(result.events, result.probe_trials)
"""
PROGRAM = (sys.executable, "-m", "brainlesslab")


def timed(case, *command, repeats=3, **environment):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _, status, usage = os.wait4(
            subprocess.Popen(command, env=os.environ | environment, **quiet).pid, 0
        )
        times.append(time.perf_counter() - start)
        assert status == 0, case
    return {"case": case, "seconds": min(times), "peak MiB": usage.ru_maxrss // 1024}


def predicted(path):
    printed = subprocess.run([*PROGRAM, "check", path, "--measure", "--json"], capture_output=True)
    return json.loads(printed.stdout)["time"][-1]["seconds"]


def main(folder):
    cue, curve = TASKS / "delayed_cue.toml", TASKS / "memory_curve.toml"
    cold = {"NUMBA_CACHE_DIR": str(folder / "cache"), "repeats": 1}
    rows = [
        timed("Python: record and decode 2 blocks of 32 units", sys.executable, "-c", EXAMPLE),
        timed("list", *PROGRAM, "list"),
        timed("new", *PROGRAM, "new", "delayed_cue"),
        timed("check delayed_cue", *PROGRAM, "check", cue),
        timed("check memory_curve", *PROGRAM, "check", curve),
        timed("run delayed_cue, compiling first", *PROGRAM, "run", cue, **cold),
        timed(
            "run memory_curve --out, with report",
            *PROGRAM,
            "run",
            curve,
            "--out",
            folder / "r",
            repeats=1,
        ),
        timed("report of its 18 targets", *PROGRAM, "report", folder / "r", repeats=1),
        timed(
            "run where_is_the_memory --out, with report",
            *PROGRAM,
            "run",
            TASKS / "where_is_the_memory.toml",
            "--out",
            folder / "w",
            repeats=1,
        ),
    ]
    large = folder / "large.toml"
    large.write_text(cue.read_text().replace("count = 200", "count = 2000"))
    for path in (
        cue,
        curve,
        TASKS / "plasticity.toml",
        TASKS / "shortcuts.toml",
        TASKS / "pong.toml",
        large,
    ):
        name = "delayed_cue, 2,000 units" if path == large else path.stem
        rows.append(
            timed(f"run {name}", *PROGRAM, "run", path, repeats=1)
            | {"check --measure": predicted(path)}
        )
    show("Commands", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
