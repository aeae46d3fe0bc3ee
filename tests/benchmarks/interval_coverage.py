"""How often intervals over 8 blocks hold the mean of the 120 that they were drawn from.

    python tests/benchmarks/interval_coverage.py CACHE_FOLDER

The blocks are simulated once, and kept in the folder.
"""

import sys
from itertools import combinations

import numpy as np
from block_populations import BLOCKS, HELD_OUT, TUNING, simulated

from brainlesslab.analysis.stats.intervals import BlockScores, student_interval
from brainlesslab.audit.inference import accuracies

SAMPLES = np.random.default_rng(1).integers(BLOCKS, size=(2000, 8))


def sampled_natives(found):
    closed_loop = "accuracy" not in found
    for values, repeated, bounds in zip(
        found["score"], found["repeated"], found["bounds"], strict=True
    ):
        samples = [
            BlockScores(values[rows], tuple(bounds), None, repeated[rows].mean(), closed_loop)
            for rows in SAMPLES
        ]
        yield values, samples


def sampled_accuracies(found, point):
    """Targets that differ only after this point have the same blocks, and count once."""
    _, distinct = np.unique(found["accuracy"][:, point], axis=0, return_index=True)
    for target in sorted(distinct):
        values, seen = found["accuracy"][target, point], found["seen_fraction"][target, point]
        yield values, [accuracies(values[rows], seen[rows], 2, policy=False) for rows in SAMPLES]


def populations(found):
    """The kind of each population, its blocks' values, and the interval from each sample."""
    natives = list(sampled_natives(found))
    for values, samples in natives:
        yield "native score", values, [each.interval() for each in samples]
    if "accuracy" not in found:
        for (values, samples), chance in zip(natives, found["chance"], strict=True):
            leads = [
                each.difference_interval(BlockScores(chance[rows], each.bounds))
                for each, rows in zip(samples, SAMPLES, strict=True)
            ]
            yield "lead over chance", values - chance, leads
        return
    for point in range(found["accuracy"].shape[1]):
        targets = list(sampled_accuracies(found, point))
        for values, samples in targets:
            yield "accuracy", values, [each.interval() for each in samples]
        for (first, own), (second, other) in combinations(targets, 2):
            yield "contrast", first - second, list(map(BlockScores.difference_interval, own, other))


def coverage(intervals, truth):
    low, high = np.transpose(intervals)
    return np.mean((low <= truth) & (truth <= high))


def main(cache):
    print("set | kind | populations | mean coverage | lowest | width | Student's mean | lowest")
    for name, families in {"tuning": TUNING, "held out": HELD_OUT}.items():
        rows = {}
        for family in families:
            for kind, values, intervals in populations(simulated(family, cache)):
                students = [student_interval(values[sample]) for sample in SAMPLES]
                covered = (coverage(each, values.mean()) for each in (intervals, students))
                rows.setdefault(kind, []).append((*covered, np.diff(intervals).mean()))
        for kind, own in sorted(rows.items()):
            rule, student, width = np.transpose(own)
            figures = rule.mean(), rule.min(), width.mean(), student.mean(), student.min()
            print(name, kind, len(own), *(f"{each:.3f}" for each in figures), sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1])
