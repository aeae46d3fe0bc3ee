"""Small plans, and ways to look at and tamper with a record, for the tests of records."""

import hashlib
import json

import msgpack

import brainlesslab as bl

GROUPS = ("columns", "variables", "ceilings", "totals", "traces")
SPLITS = {"fit_trials": 32, "validation_trials": 16, "evaluation_trials": 16, "permutations": 20}


def small_plan(blocks=3, root_seed=0, noise_sd=0.05, task=None, count=20):
    node = bl.NodeSpec("sorn", {"noise_sd": noise_sd})
    task = task or bl.TaskSpec("delayed_cue", {"delays": [1, 3]})
    evaluation = bl.EvaluationSpec(blocks=blocks, trials_per_block=64, root_seed=root_seed)
    return bl.profile(bl.CompositionSpec(node, task, count), evaluation=evaluation)


def write_protocol(plan, path, recording="probe_events"):
    bl.write_plan(plan, path, overwrite=True)
    settings = "".join(f"{name} = {value}\n" for name, value in SPLITS.items())
    with path.open("a") as file:
        file.write(f'[execution]\nrecording = "{recording}"\n[decode]\n{settings}')
    return path


def contents(blocks):
    """Everything in some blocks, in a form that compares byte for byte."""
    return [
        (block.target_id, block.block_id, group, name, a.dtype.str, a.shape, a.tobytes())
        for block in blocks
        for group in GROUPS
        for name, a in getattr(block, group).items()
    ]


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def block_path(folder, block_id):
    return folder / "blocks" / f"t0000-b{block_id:06}.msgpack"


def reseal(path, change):
    """Change a block's or an audit's items, and give the file the checksum that then fits."""
    items = msgpack.unpackb(path.read_bytes())
    change(items)
    body = msgpack.packb(items)[:-34]
    path.write_bytes(body + msgpack.packb(hashlib.sha256(body).digest()))


def rewrite_manifest(folder, change):
    path = folder / "manifest.json"
    document = json.loads(path.read_text())
    del document["checksum"]
    change(document)
    checksum = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
    path.write_text(json.dumps(document | {"checksum": checksum}))
