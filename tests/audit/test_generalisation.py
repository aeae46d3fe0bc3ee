from fractions import Fraction

import numpy as np
from builders import SMALL, coins
from hypothesis import example, given, settings
from hypothesis import strategies as st

from brainlesslab.audit.fit import draw_rounds, fit_point
from brainlesslab.audit.generalisation import TickDecoder, cross_scores
from brainlesslab.audit.observed import split_block
from brainlesslab.protocol.decoder_spec import DecoderSpec

SPEC = DecoderSpec(permutations=0, **SMALL)
POWERS = st.integers(-1074, 900)
exact = np.vectorize(Fraction, otypes=[object])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(fit_power=POWERS, test_power=POWERS, offset=st.sampled_from([0, 2**52]))
@example(fit_power=-1074, test_power=-1074, offset=0)
@example(fit_power=-1074, test_power=900, offset=0)
@example(fit_power=-500, test_power=900, offset=0)
@example(fit_power=-52, test_power=-52, offset=2**52)
def test_counts_equal_exact_arithmetic_at_any_scale_and_offset(fit_power, test_power, offset):
    labels = coins(80)
    levels = np.random.default_rng(0).integers(-2, 3, (6, 80, 4)) + labels[:, None]
    split = split_block(labels, "target", 0, SPEC)
    trained = np.ldexp(offset + 1.0 * levels[0], fit_power)
    tested = np.ldexp(offset + 1.0 * levels[:, split.evaluation], test_power)
    fitted = fit_point(trained, split, draw_rounds(split, 0, SPEC, 1), SPEC, 1).fitted
    [found] = cross_scores([TickDecoder.of(fitted, trained, split)], iter(tested), split)

    scale = exact(levels[0, split.fit].std(axis=0)) * Fraction(2) ** fit_power
    z = (exact(tested) - exact(trained[split.fit]).sum(axis=0) / len(split.fit)) / scale
    answers = np.where(z @ exact(fitted.weights) + Fraction(fitted.intercept) >= 0, 1, 2)
    np.testing.assert_array_equal(found, (answers == labels[split.evaluation]).sum(axis=1))
