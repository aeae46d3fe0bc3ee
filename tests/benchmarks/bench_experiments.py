"""Replays and swaps, beside executing the same block; and the memory of many replays."""

import tempfile

from timing import best_seconds, peak_mib

import brainlesslab as bl
from brainlesslab.display.table import Table
from brainlesslab.recording.replay import features_of

ONE_THREAD = bl.ExecutionSpec(threads=1)
NOISY = bl.NodeSpec("sorn", {"noise_sd": 0.01})
HIDDEN = ("thresholds", "weights")
CASES = {
    "delayed_cue": bl.CompositionSpec(NOISY, "delayed_cue"),
    "delayed_cue, delay 8": bl.CompositionSpec(NOISY, bl.TaskSpec("delayed_cue", {"delays": [8]})),
    "delayed_cue, no noise": bl.CompositionSpec("sorn", "delayed_cue"),
    "evidence_accumulation": bl.CompositionSpec(NOISY, "evidence_accumulation"),
    "the same, 1,000 units": bl.CompositionSpec(NOISY, "evidence_accumulation", 1000),
    "the same, falandays": bl.CompositionSpec("falandays", "evidence_accumulation"),
}


def run(composition, *interventions):
    target = bl.Target(composition, interventions=interventions)
    return bl.execute(bl.profile(target, evaluation=bl.EvaluationSpec(1)), ONE_THREAD)


def costs(case, composition):
    result = run(composition)

    def replay(*points):
        readings = [(point, signal) for point in points for signal in HIDDEN]
        return lambda: list(features_of(result.replay(0), readings))

    def swap(signal):
        return lambda: run(composition, bl.Intervention("swap", "delay_end", signal=signal))

    jobs = {
        "replay": replay("delay_end"),
        "replay, 3 points": replay("cue_end", "delay_end", "response"),
        **{f"swap {signal}": swap(signal) for signal in HIDDEN},
    }
    seconds = best_seconds(lambda: run(composition), 9)
    ratios = {name: f"{best_seconds(job, 9) / seconds:.2f}x" for name, job in jobs.items()}
    return {"case": case, "execute, seconds": seconds, **ratios}


def memory(units, blocks, trials):
    composition = bl.CompositionSpec(NOISY, bl.TaskSpec("delayed_cue", {"delays": [2]}), units)
    plan = bl.profile(composition, evaluation=bl.EvaluationSpec(blocks, trials))
    with tempfile.TemporaryDirectory() as folder:
        record, audits = bl.execute(plan, record=folder), []
        settings = {"signals": ["weights"], "splits": "proportional", "permutations": 100}
        peak = peak_mib(lambda: audits.append(bl.decode(record, **settings)))
    kept = sum(3 * each.fitted.weights.nbytes for each in audits[0]) / 2**20
    return {
        "units": units,
        "blocks": blocks,
        "trials": trials,
        "peak MiB": round(peak),
        "of which the audit's decoders": round(kept),
    }


if __name__ == "__main__":
    title = (
        "640 trials on one thread, as multiples of execute; a replay reads thresholds and weights"
    )
    print(Table.of_rows("costs", [costs(*case) for case in CASES.items()], title), end="\n\n")
    sizes = [(2000, 1, 640), (40, 100, 160), (40, 1000, 160)]
    print(
        Table.of_rows(
            "memory", [memory(*size) for size in sizes], "Decoding weights at three points"
        )
    )
