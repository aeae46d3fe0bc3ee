"""What records cost: `python bench_records.py [overhead] [files] [commands] [memory]`.

The first three take under a minute each. `memory` runs 1,100 blocks through `run --out`. Run it alone:
a child process starts with its parent's peak memory.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_seconds, compare, show

import brainlesslab as bl
from brainlesslab.recording.exports import export
from brainlesslab.study.inspection import inspect_record

SIZES = (1, 8, 80)  # blocks
SCRATCH = tempfile.TemporaryDirectory()
NUMBERS = count()


def fresh(suffix=""):
    return Path(SCRATCH.name) / f"{next(NUMBERS)}{suffix}"


def plan_of(blocks, noise_sd=0.01, task="delayed_cue"):
    composition = bl.CompositionSpec(bl.NodeSpec("sorn", {"noise_sd": noise_sd}), task)
    return bl.profile(composition, evaluation=bl.EvaluationSpec(blocks=blocks))


def added(case, plain, recorded, repeats):
    """The two take turns, so that a slow spell of the machine meets both."""
    times = [(best_seconds(plain, 1), best_seconds(recorded, 1)) for _ in range(repeats)]
    before, after = np.min(times, axis=0)
    row = {"case": case, "in memory": before, "with a record": after}
    return row | {"added": f"{after / before - 1:+.0%}"}


def overhead():
    bl.decode(bl.execute(plan_of(1), record=fresh()))
    gc.collect()
    rows = []
    cases = [(blocks, 0.01, "probe_events") for blocks in SIZES]
    cases += [(8, 0.0, "probe_events"), (80, 0.0, "probe_events"), (8, 0.01, "trajectory")]
    for blocks, noise_sd, recording in cases:
        run = partial(bl.execute, plan_of(blocks, noise_sd), bl.ExecutionSpec(recording))
        case, repeats = f"{blocks} blocks, noise {noise_sd}, {recording}", 2 if blocks > 8 else 5
        rows.append(added(f"execute {case}", run, lambda run=run: run(record=fresh()), repeats))
        if noise_sd:
            results = run(), run(record=fresh())
            rows.append(added(f"decode {case}", *(partial(bl.decode, r) for r in results), repeats))
    run = partial(bl.execute, plan_of(16, 0.0, "evidence_accumulation"))
    rows.append(
        added("execute 16 blocks of evidence, noise 0.0", run, lambda: run(record=fresh()), 5)
    )
    show("Seconds, for SORN with 200 units and 640 trials a block", rows)


def save_npz(result, folder):
    folder.mkdir()
    for block in result.blocks:
        groups = block.columns, block.variables, block.ceilings, block.totals
        arrays = {f"{k}{name}": a for k, group in enumerate(groups) for name, a in group.items()}
        np.savez_compressed(folder / f"{block.block_id}.npz", **arrays)


def through_pandas(result):
    for block in result.blocks:
        for point in block.totals:
            units = pd.DataFrame(block.features(point)[:])
            frame = pd.concat([pd.DataFrame(block.columns | block.variables), units], axis=1)
            frame.to_csv(os.devnull, index=False)


def files():
    rows = []
    for blocks in SIZES:
        rows += file_rows(blocks)
    show("Reading, storing and exporting", rows)
    with ProcessPoolExecutor(2) as pool:
        run = partial(bl.execute, plan_of(8))
        rows = [compare("8 blocks", partial(run, executor=pool), "2 threads", run)]
    show("A warm pool of two processes", rows)


def file_rows(blocks):
    folder, zipped, plan = fresh(), fresh(), plan_of(blocks)
    record = bl.execute(plan, record=folder)
    audit = bl.decode(record, permutations=100)
    save_npz(record, zipped)
    timed = partial(compare, repeats=1 if blocks > 8 else 3)
    few = bl.execute(plan_of(1))
    rows = [
        timed(
            "open and read",
            lambda: sum(block.nbytes for block in bl.open_record(folder).blocks),
            "np.load, compressed",
            lambda: sum(len(dict(np.load(path))) for path in zipped.iterdir()),
        ),
        timed("resume, nothing missing", lambda: bl.execute(plan, record=folder)),
        timed("save_audit", lambda: bl.save_audit(audit, record)),
        timed("load_audits", lambda: bl.load_audits(record)),
        timed("inspect_record", lambda: repr(inspect_record(record))),
        timed("export .npz", lambda: export(record, folder / "x.npz", overwrite=True)),
        timed("export .csv", lambda: export(record, folder / "x.csv", overwrite=True)),
    ]
    theirs = blocks * best_seconds(lambda: through_pandas(few), 2)
    rows[-1] |= {"alternative": "pandas, from one block", "its seconds": theirs}
    rows[-1]["ratio"] = f"{theirs / rows[-1]['seconds']:.1f}x"
    largest = max(path.stat().st_size for path in (folder / "blocks").iterdir())
    rows[0]["block kB"] = round(largest / 1000)
    return [{"blocks": blocks} | row for row in rows]


def command(*arguments):
    """Seconds and peak resident MiB of one command."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "brainlesslab", *map(str, arguments)]
    child = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, line
    return {"seconds": time.perf_counter() - start, "resident MiB": usage.ru_maxrss // 1024}


def protocol(blocks, noise_sd=0.01):
    bl.write_plan(plan_of(blocks, noise_sd), path := fresh(".toml"))
    return path


def commands():
    rows = []
    for blocks in SIZES:
        path, folder = protocol(blocks), fresh()
        lines = {
            "run": ("run", path),
            "run --out": ("run", path, "--out", folder, "--no-report"),
            "run --out, again": ("run", path, "--out", folder, "--no-report"),
            "decode": ("decode", folder, "--split-seed", 1),
            "inspect": ("inspect", folder),
            "export .csv": ("export", folder, fresh(".csv")),
        }
        rows += [{"blocks": blocks, "command": k} | command(*line) for k, line in lines.items()]
    show("Commands", rows)


def memory():
    rows = [
        {"blocks": blocks} | command("run", protocol(blocks, 0), "--out", fresh(), "--no-report")
        for blocks in (100, 1000)
    ]
    rows[1]["ratio"] = rows[1]["resident MiB"] / rows[0]["resident MiB"]
    show("run --out, from start to printed summary", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, files, commands, memory)}
    for name in sys.argv[1:] or list(parts)[:3]:
        parts[name]()
