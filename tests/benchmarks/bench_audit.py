"""`decode` and `decode_over_time`: `python bench_audit.py [points] [classes] [ticks]`.

`ticks` needs MNE.
"""

import sys
from functools import partial

import numpy as np
from bench_simulation import plan_of
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import compare, show

import brainlesslab as bl
from brainlesslab.protocol.decoder_spec import DEFAULT
from brainlesslab.tasks.probe.task import STANDARD_POINTS


def scikit_learn(points, labels, sizes, rounds):
    """The audit with each shuffle as one more output of Ridge, which is scikit-learn's fastest way."""
    rng, cuts = np.random.default_rng(0), np.cumsum(sizes[:2])
    fit, validation, evaluation = np.split(np.tile(3.0 - 2 * labels, (1 + rounds, 1)).T, cuts)
    for targets in (fit, validation, evaluation):
        targets[:, 1:] = rng.permuted(targets[:, 1:], axis=0)
    for x in points:
        z = StandardScaler().fit(x[: cuts[0]]).transform(x)
        models = [Ridge(alpha).fit(z[: cuts[0]], fit) for alpha in DEFAULT.lambdas]
        left = np.array(
            [model.predict(z[cuts[0] :]).reshape(-1, 1 + rounds) >= 0 for model in models]
        )
        best = (left[:, : sizes[1]] == (validation > 0)).sum(axis=1).argmax(axis=0)
        yield (left[:, sizes[1] :] == (evaluation > 0)).mean(axis=1)[best, np.arange(1 + rounds)]


def scikit_learn_classes(points, labels, sizes, rounds):
    """Likewise with an output for each class of each shuffle."""
    rng, cuts = np.random.default_rng(0), np.cumsum(sizes[:2])
    classes, codes = np.unique(labels, return_inverse=True)
    fit, validation, evaluation = np.split(np.tile(codes, (1 + rounds, 1)).T, cuts)
    for own in (fit, validation, evaluation):
        own[:, 1:] = rng.permuted(own[:, 1:], axis=0)
    targets = (2 * np.eye(len(classes)) - 1)[fit].reshape(len(fit), -1)
    for x in points:
        z = StandardScaler().fit(x[: cuts[0]]).transform(x)
        models = (Ridge(alpha).fit(z[: cuts[0]], targets) for alpha in DEFAULT.lambdas)
        shape = -1, 1 + rounds, len(classes)
        answers = np.array([m.predict(z[cuts[0] :]).reshape(shape).argmax(axis=2) for m in models])
        best = (answers[:, : sizes[1]] == validation).sum(axis=1).argmax(axis=0)
        yield (answers[:, sizes[1] :] == evaluation).mean(axis=1)[best, np.arange(1 + rounds)]


def row(case, result, sizes=DEFAULT.sizes, rounds=1000, by_hand=False, budget=32):
    blocks = [([b.features(p)[:] for p in STANDARD_POINTS], b.labels(None)) for b in result.blocks]
    given = (list(result.events), list(result.probe_trials)) if by_hand else (result,)
    splits = dict(zip(("fit_trials", "validation_trials", "evaluation_trials"), sizes, strict=True))
    ours = partial(
        bl.decode,
        *given,
        **splits,
        permutations=rounds,
        threads=1,
        memory_budget_bytes=budget * 2**20,
    )
    theirs = scikit_learn if blocks[0][1].max() == 2 else scikit_learn_classes
    return compare(
        case, ours, "Ridge", lambda: [list(theirs(*b, sizes, rounds)) for b in blocks], 2
    )


def points():
    def run(count, **named):
        return bl.execute(plan_of("evidence_accumulation", count, **named))

    usual = run(200)
    wide = bl.execute(
        plan_of("temporal_order", 10_000, noise_sd=0.01),
        bl.ExecutionSpec(memory_budget_bytes=2**31),
    )
    rows = [
        row("32 features", run(32)),
        row("200 features", usual),
        row("200 features, noise", run(200, noise_sd=0.05)),
        row("200 features, events built by hand", usual, by_hand=True),
        row("200 features, no shuffles", usual, rounds=0),
        row("200 features, 10,000 shuffles", usual, rounds=10_000),
        row("2,000 features", run(2000)),
        row("10,000 features", wide),
        row("6,400 trials, budget 128 MiB", run(200, trials=6400), (2560, 1280, 2560), budget=128),
        row("50 blocks of 80 trials, 47 features", run(47, blocks=50, trials=80), (32, 16, 32)),
    ]
    show("decode, three points, one thread", rows)


def classes():
    plans = {n: plan_of("delayed_direction", n, noise_sd=0.01, delays=[8]) for n in (50, 200, 1000)}
    rows = [row(f"{count:,} features", bl.execute(plan)) for count, plan in plans.items()]
    show("decode, eight classes, three points, one thread", rows)


def ticks():
    from mne.decoding import GeneralizingEstimator

    rows = []
    for count, delay in ((32, 0), (200, 32), (200, 128)):
        plan = plan_of("delayed_cue", count, noise_sd=0.01, delays=[delay])
        result = bl.execute(plan, bl.ExecutionSpec("trajectory"))
        x, y = (
            result.trajectory(0).transpose(0, 2, 1).astype(float, order="C"),
            result.blocks[0].labels(None),
        )

        def mne(x=x, y=y):
            estimator = GeneralizingEstimator(
                make_pipeline(StandardScaler(), RidgeClassifier()), verbose=False
            )
            return estimator.fit(x[:256], y[:256]).score(x[384:], y[384:])

        ours = partial(bl.decode_over_time, result, threads=1)
        rows.append(compare(f"{count} units, {16 + delay} ticks", ours, "MNE", mne, 1))
    show("decode_over_time with four penalties and 1,000 shuffles; MNE with one and none", rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in sys.argv[1:] or ("points", "classes", "ticks"):
            globals()[name]()
