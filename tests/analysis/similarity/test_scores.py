from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import squareform

from brainlesslab.analysis import Dataset, cka, condition_rdm, rdm, rsa
from brainlesslab.analysis.similarity.matrices import RDM
from brainlesslab.errors import DataError

TRIANGLE = st.lists(st.integers(-2, 5), min_size=15, max_size=15).map(np.array)
GOOD = rdm(np.random.default_rng(0).normal(size=(4, 6)))


@given(TRIANGLE, TRIANGLE)
def test_scores_equal_their_definitions_with_ties(a, b):
    assume(np.ptp(a) and np.ptp(b))
    signs = np.sign(a[:, None] - a) * np.sign(b[:, None] - b)
    assert rsa(a, squareform(b)) == pytest.approx(stats.spearmanr(a, b).statistic)
    assert rsa(a, b, "pearson") == pytest.approx(stats.pearsonr(a, b).statistic)
    assert rsa(a, b, "kendall_tau_a") == pytest.approx(signs.sum() / (15 * 14))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("animacy", (0.588189, 0.576591, 0.339658)),
        ("monkeyIT", (0.438924, 0.491210, 0.304048)),
        ("V1", (0.039265, 0.042232, 0.026098)),
    ],
)
def test_scores_of_human_it_equal_other_software(real_data, model, expected):
    data = real_data("kriegeskorte92_rdms")
    brain = data["human_it"].astype(float).mean(axis=(0, 1))
    candidate = data["models"][list(data["model_names"]).index(model)]
    scores = [rsa(brain, candidate, m) for m in ("spearman", "pearson", "kendall_tau_a")]
    assert scores == pytest.approx(expected, abs=1e-6)


@given(st.permutations(range(4)))
def test_named_rdms_are_matched_by_name(order):
    names, moved = np.array(list("cadb")), GOOD[np.ix_(order, order)]
    frame = pd.DataFrame(moved, names[order], names[order])
    for other in (RDM(moved, names[order]), frame, RDM(frame)):
        assert rsa(RDM(GOOD, names), other, "pearson") == pytest.approx(1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.triu(GOOD), "b is not symmetric"),
        (1e-12 * np.triu(GOOD), "b is not symmetric"),
        (1 - GOOD, "pass 1 minus it"),
        (np.ones((4, 6)), "call rdm"),
        (np.arange(5), "must be square, or condensed"),
        (np.arange(10), "a has 4 conditions but b has 5"),
        (np.ones(6), "b is constant"),
        ([1, 2, 3, np.nan, 5, 6], "finite"),
        (np.ma.masked_equal(np.arange(6), 2), "masked"),
        (RDM(GOOD, "abcx"), "'d', 'x'"),
    ],
)
def test_what_is_not_a_matching_rdm_is_refused(bad, message):
    with pytest.raises(DataError, match=message):
        rsa(RDM(GOOD, "abcd"), bad)


def test_an_rdm_shows_its_names_as_plain_text():
    named = RDM(GOOD, ["<b>", "$x^$", "c", "d"], "correlation")
    assert "&lt;b&gt;" in named._repr_html_()
    assert named.to_frame().loc["c", "d"] == GOOD[2, 3]
    ax = named.plot()
    ax.figure.canvas.draw()
    assert ax.images[0].get_array()[2, 3] == GOOD[2, 3]


@pytest.mark.parametrize("units", [(3, 5), (3, 80), (60, 80)])
def test_cka_equals_its_formula_and_ignores_rotation_scale_and_offset(units):
    rng = np.random.default_rng(1)
    x, y = (rng.normal(size=(20, count)) for count in units)
    a, b, norm = x - x.mean(axis=0), y - y.mean(axis=0), np.linalg.norm
    expected = norm(a.T @ b) ** 2 / norm(a.T @ a) / norm(b.T @ b)
    rotation = np.linalg.qr(rng.normal(size=(units[0],) * 2))[0]
    assert cka(x, y) == pytest.approx(expected)
    assert cka(1e-9 * x @ rotation, y + 1e4) == pytest.approx(expected)


def test_cka_refuses_constant_or_unmatched_input():
    with pytest.raises(DataError, match="y is constant"):
        cka(np.eye(7), np.full((7, 2), 14.62))
    with pytest.raises(DataError, match="7 rows and y has 3"):
        cka(np.eye(7), np.eye(3))


def test_rho_a_is_the_mean_spearman_over_every_way_of_breaking_ties():
    data, tied = squareform(GOOD), np.array([0, 0, 1, 1, 1, 2])
    broken = stats.rankdata(tied + np.array(list(permutations(range(6)))) / 10, axis=1)
    expected = np.corrcoef(stats.rankdata(data), broken)[0, 1:].mean()
    assert rsa(data, tied, "rho_a") == pytest.approx(expected)


@given(st.permutations(range(4)), st.permutations(range(4)), st.sampled_from([None, list("cadb")]))
def test_a_frame_s_rows_and_columns_are_each_matched_by_name(rows, columns, names):
    frame = pd.DataFrame(GOOD, names, names)
    assert rsa(frame, frame.iloc[rows, columns], "pearson") == pytest.approx(1)
    assert np.array_equal(RDM(frame.iloc[rows, columns], frame.columns), GOOD)


def test_a_frame_named_on_one_side_has_those_names_and_other_names_are_refused():
    for frame in pd.DataFrame(GOOD, list("cadb")), pd.DataFrame(GOOD, columns=list("cadb")):
        assert RDM(frame).conditions == tuple("cadb")
    assert rsa(pd.DataFrame(GOOD), RDM(GOOD, "cadb")) == pytest.approx(1)
    for other in pd.DataFrame(GOOD, list("abcd"), list("abce")), RDM(GOOD, [0, 1, 2, 5]):
        with pytest.raises(DataError, match="only one of them has"):
            rsa(pd.DataFrame(GOOD), other)


@pytest.mark.parametrize(
    ("names", "clear"),
    [
        ("img1 img10 img2 img3", False),
        ("img1 img2 img3 img10", False),
        ("1 10 2 3", False),
        ("2 0 1 3", False),
        ("img01 img02 img03 img10", True),
        ("-2 1e-05 2 10", True),
        ("delay=1 delay=2 delay=3 delay=10", True),
        ("face house cat chair", True),
    ],
)
def test_a_matrix_without_names_is_matched_only_where_their_order_is_clear(names, clear):
    named = RDM(GOOD, names.split())
    if clear:
        assert rsa(named, GOOD) == pytest.approx(1)
    else:
        with pytest.raises(DataError, match="b does not name its conditions"):
            rsa(named, GOOD)


def test_patterns_in_frames_keep_their_names():
    rng = np.random.default_rng(2)
    x = pd.DataFrame(rng.normal(size=(12, 5)), [f"img{i}" for i in range(12)])
    moved = x.sample(frac=1, random_state=0)
    assert cka(x, moved) == pytest.approx(1)
    assert rsa(rdm(x), rdm(moved)) == pytest.approx(1)
    assert rsa(rdm(moved), condition_rdm(Dataset(x.to_numpy(), list(x.index)))) == pytest.approx(1)
    kind = pd.Series(np.arange(12) % 3, x.index)
    np.testing.assert_allclose(rdm(moved, conditions=kind), rdm(x.groupby(kind).mean()))
    with pytest.raises(DataError, match="only one of them has: 'img0'"):
        cka(x, x.rename({"img0": "other"}))
    with pytest.raises(DataError, match="Call condition_rdm"):
        rdm(x, conditions=list(x.index))
