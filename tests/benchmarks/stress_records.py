"""Break runs at random moments, resume them, and compare the files with an unbroken run's.

python stress_records.py [STOPS]
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import brainlesslab as bl
from brainlesslab.study.inspection import inspect_record

BLOCKS = 60
STOPS_PER_RECORD = 4


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def start(protocol, folder):
    line = [sys.executable, "-m", "brainlesslab", "run", protocol, "--out", folder, "--no-report"]
    return subprocess.Popen(
        line,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def stage(folder):
    """How far a stopped run had come. Whatever it left must be whole."""
    if not (folder / "manifest.json").exists():
        return "before the manifest"
    found = inspect_record(folder)
    missing = bool(found.record.missing())
    assert len(found.problems) == missing, found.problems
    if missing:
        return "among the blocks" if found.files.rows() else "before the first block"
    return "after the audit" if found.audits.rows() else "in the audit"


def main(stops, scratch):
    composition = bl.CompositionSpec(bl.NodeSpec("sorn", {"noise_sd": 0.01}), "delayed_cue", 40)
    plan = bl.profile(composition, evaluation=bl.EvaluationSpec(blocks=BLOCKS))
    bl.write_plan(plan, protocol := scratch / "plan.toml")
    with protocol.open("a") as file:
        file.write("[decode]\npermutations = 50\n")
    assert start(protocol, scratch / "whole").wait() == 0
    expected, seen, records = files(scratch / "whole"), Counter(), 0
    while seen.total() < stops:
        records += 1
        folder = scratch / str(records)
        for _ in range(STOPS_PER_RECORD):
            stop = random.choice([signal.SIGKILL] * 3 + [signal.SIGINT])
            with start(protocol, folder) as process:
                # The clock starts once the run has its lock, so that few stops fall in start-up.
                while process.poll() is None and not holds_lock(process, folder):
                    time.sleep(0.001)
                try:
                    process.wait(random.uniform(0, random.choice([0.01, 1.0, 1.0, 2.0])))
                except subprocess.TimeoutExpired:
                    process.send_signal(stop)
                said = process.communicate()[1]
            if process.returncode == 0:
                break
            assert process.returncode in (130, -stop), said
            seen[stop.name, stage(folder)] += 1
        assert start(protocol, folder).wait() == 0
        assert files(folder) == expected, folder
    for (name, when), count in sorted(seen.items()):
        print(f"{name:8}{when:24}{count}")
    print(f"{seen.total()} stops in {records} records; each ended equal to the unbroken run.")


def holds_lock(process, folder):
    """Linux only."""
    try:
        opened = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(each.readlink() == folder / "writer.lock" for each in opened)
    except OSError:
        return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 40, Path(scratch).resolve())
