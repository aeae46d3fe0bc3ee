"""False positives and coverage of `compare_models`: `python similarity_error_rates.py`.

Each subject weighs two equally good codes, a and b, in their own way, and never uses a third, c.
Every simulated study draws new subjects and new stimuli.
"""

import numpy as np
from scipy.spatial.distance import pdist

from brainlesslab import analysis
from brainlesslab.display.table import Table

STUDIES = 400
# Subjects, stimuli, and the standard deviation of the subjects' log weights.
DESIGNS = ((5, 12, 0.5), (5, 40, 0.5), (20, 12, 0.5), (20, 40, 0.5), (1, 12, 0), (1, 40, 0))


def study(seed, subjects, stimuli, spread, over):
    rng = np.random.default_rng([seed, subjects, stimuli])
    codes = dict(zip("abc", rng.normal(size=(3, stimuli, 3)), strict=True))
    rdms = [
        pdist(np.c_[u * codes["a"], v * codes["b"], rng.normal(size=(stimuli, 6))])
        for u, v in rng.lognormal(sigma=spread, size=(subjects, 2))
    ]
    models = {name: pdist(code) for name, code in codes.items()}
    result = analysis.compare_models(
        rdms, models, over=over, permutations=99, resamples=100, seed=seed, threads=1
    )
    (a, _, c), (a_minus_b, *_) = (table.rows() for table in result.tables())
    return a["score"], a["low"], a["high"], c["p_value"], a_minus_b["p_value"]


def rates(subjects, stimuli, spread):
    over = "both" if subjects > 1 else "stimuli"
    studies = [study(seed, subjects, stimuli, spread, over) for seed in range(STUDIES)]
    score, low, high, unused, equal = np.transpose(studies)
    return {
        "subjects": subjects,
        "stimuli": stimuli,
        "c passes": np.mean(unused <= 0.05),
        "a and b differ": np.mean(equal <= 0.05),
        "a is covered": np.mean((low <= score.mean()) & (score.mean() <= high)),
    }


if __name__ == "__main__":
    print(Table.of_rows("rates", [rates(*design) for design in DESIGNS]))
