"""Comparing methods that were each run on the same datasets: repeated-measures statistics."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from brainlesslab import checks
from brainlesslab._core.types import Axes, FloatArray, IntArray
from brainlesslab.analysis.data.alignment import default_names, names_of, paired, places
from brainlesslab.analysis.data.columns import finite_array
from brainlesslab.analysis.stats.permutation import holm
from brainlesslab.analysis.stats.post_hoc import MAX_METHODS, rank_sum_p_values
from brainlesslab.display import plots
from brainlesslab.display.table import Table, Tabular
from brainlesslab.errors import DataError

TESTS = ("friedman", "anova")
# Relative differences up to these are rounding error, in double and in single precision.
ROUNDING, SINGLE_ROUNDING = 1e-12, 3e-7


@attrs.frozen
class Friedman:
    """Friedman's test, corrected for ties. Rank 1 is the smallest score.

    For two methods `p_value` is the exact sign test's.
    """

    statistic: float
    df: int
    p_value: float


@attrs.frozen
class Anova:
    """A one-way repeated-measures ANOVA; `p_corrected` is Greenhouse and Geisser's."""

    statistic: float
    df: int
    df_error: int
    p_value: float
    epsilon: float
    p_corrected: float


@attrs.frozen(eq=False, repr=False, slots=False)
class MethodComparison(Tabular):
    """`scores`, (datasets, methods), and the tests of whether the methods differ."""

    scores: FloatArray
    methods: tuple[str, ...]
    measure: str
    tests: tuple[str, ...]
    fisher_z: bool

    @cached_property
    def ranks(self) -> FloatArray:
        """(datasets, methods), with ties sharing their mean rank."""
        return np.asarray(stats.rankdata(self.scores, axis=1))

    @property
    def friedman(self) -> Friedman:
        k = len(self.methods)
        centred = self.ranks - (k + 1) / 2
        statistic = (k - 1) * _ratio((centred.sum(axis=0) ** 2).sum(), (centred**2).sum())
        if k == 2:  # chi-squared is far too small here: 0.046 for four wins in four, not 0.125
            return Friedman(statistic, 1, self.rank_sums.columns["p_value"][0])
        return Friedman(statistic, k - 1, float(special.chdtrc(k - 1, statistic)))

    @property
    def anova(self) -> Anova:
        n, k = self.scores.shape
        within = self._values - self._values[:, :1]  # methods that are equal become exactly 0
        within -= within.mean(axis=1, keepdims=True)
        effects = within.mean(axis=0)
        errors = (within - effects).T @ (within - effects)
        df, df_error = k - 1, (k - 1) * (n - 1)
        f = _ratio(n * (effects @ effects) / df, errors.trace() / df_error)
        epsilon = _ratio(errors.trace() ** 2, df * (errors**2).sum()) or 1.0
        plain, corrected = (float(special.fdtrc(e * df, e * df_error, f)) for e in (1, epsilon))
        return Anova(f, df, df_error, plain, epsilon, corrected)

    @property
    def _values(self) -> FloatArray:
        return np.arctanh(self.scores) if self.fisher_z else self.scores

    def _pairs(self) -> tuple[IntArray, IntArray, dict[str, Any]]:
        a, b = np.triu_indices(len(self.methods), 1)
        return a, b, {"a": [self.methods[i] for i in a], "b": [self.methods[i] for i in b]}

    @cached_property
    def rank_sums(self) -> Table:
        """The exact post-hoc test of each pair, unadjusted and with Holm's correction."""
        a, b, names = self._pairs()
        sums = self.ranks.sum(axis=0)
        p = rank_sum_p_values(sums[a] - sums[b], self.ranks)
        columns = {"rank_sum_difference": sums[a] - sums[b], "p_value": p, "p_holm": holm(p)}
        title = f"{self.measure}: exact rank-sum tests, a minus b"
        return Table(f"{self.measure}_rank_sums", names | columns, title)

    @cached_property
    def tukey(self) -> Table:
        """Tukey's test of each pair, on that pair's own standard error."""
        (n, k), (a, b, names) = self.scores.shape, self._pairs()
        differences = self._values[:, a] - self._values[:, b]
        means, errors = differences.mean(axis=0), differences.std(axis=0, ddof=1) / np.sqrt(n)
        ranges = np.sqrt(2) * np.array(list(map(_ratio, np.abs(means), errors)))
        p = stats.studentized_range.sf(ranges, k, n - 1)
        columns = {"difference": means, "standard_error": errors, "p_value": p}
        title = f"{self.measure}: Tukey's tests{self._scale}, a minus b"
        return Table(f"{self.measure}_tukey", names | columns, title)

    @property
    def _scale(self) -> str:
        return " on Fisher's z" if self.fisher_z else ""

    def overall(self) -> list[dict[str, Any]]:
        """A row for each test of whether any methods differ."""
        rows: list[tuple[str, float, str, float]] = []
        if "friedman" in self.tests:
            friedman = self.friedman
            rows.append(("Friedman", friedman.statistic, str(friedman.df), friedman.p_value))
        if "anova" in self.tests:
            fit = self.anova
            corrected = f"{fit.epsilon * fit.df:.2f}, {fit.epsilon * fit.df_error:.2f}"
            rows += [
                (f"ANOVA{self._scale}", fit.statistic, f"{fit.df}, {fit.df_error}", fit.p_value),
                ("ANOVA, Greenhouse-Geisser", fit.statistic, corrected, fit.p_corrected),
            ]
        keys = ("measure", "test", "statistic", "df", "p_value")
        return [dict(zip(keys, (self.measure, *row), strict=True)) for row in rows]

    def post_hoc(self) -> list[Table]:
        return [self.rank_sums if test == "friedman" else self.tukey for test in self.tests]

    def tables(self) -> list[Table]:
        columns = {
            "method": self.methods,
            "mean": self.scores.mean(axis=0),
            "median": np.median(self.scores, axis=0),
            "mean_rank": self.ranks.mean(axis=0),
        }
        title = f"{self.measure} on {len(self.scores):,} datasets"
        return [
            Table("methods", columns, title, ["Rank 1 is the smallest."]),
            Table.of_rows("tests", self.overall(), "Do the methods differ?"),
            *self.post_hoc(),
        ]

    def plot(self, ax: Axes | None = None) -> Axes:
        """A line per dataset across the methods, and their means."""
        ax = paired_plot(self.scores, self.methods, self.measure, ax)
        texts = {
            "friedman": f"Friedman p = {self.friedman.p_value:.2g}",
            "anova": f"ANOVA p = {self.anova.p_corrected:.2g} (corrected)",
        }
        ax.set_title("; ".join(texts[test] for test in self.tests), fontsize="medium")
        return ax


def paired_plot(scores: FloatArray, methods: Sequence[str], measure: str, ax: Axes | None) -> Axes:
    ax = plots.axes(ax)
    lines = ax.plot(scores.T, ".-", color=plots.GREY, alpha=0.4, linewidth=0.8)
    [mean] = ax.plot(scores.mean(axis=0), "o-", color=plots.COLOURS[0], linewidth=2)
    ax.set_xticks(range(len(methods)), [plots.label(name) for name in methods])
    ax.set_ylabel(plots.label(measure))
    ax.legend([lines[0], mean], ["a dataset", "mean"], frameon=False, fontsize="small")
    return ax


def _ratio(effect: float, error: float) -> float:
    """No effect is 0 even without error; an effect without error is infinite."""
    return float(effect / error) if error else (np.inf if effect else 0.0)


def compare_methods(
    scores: ArrayLike | Mapping[str, ArrayLike],
    methods: Sequence[str] | None = None,
    *,
    measure: str = "score",
    test: str | None = None,
    fisher_z: bool = False,
) -> MethodComparison:
    """Test whether methods that were run on the same datasets differ.

    Parameters
    ----------
    scores : array or DataFrame, shape (datasets, methods), or dict of columns
        Series are matched by their index. Scores that differ only by rounding are tied.
    methods : list of str, optional
        The columns' names. If the columns already have these, they are put in this order.
    measure : str
        What the scores are called.
    test : {"friedman", "anova"}, optional
        Print only Friedman's test, with exact rank-sum tests of the pairs, or only the ANOVA, with
        Tukey's.
    fisher_z : bool
        The scores are correlations, and the ANOVA and Tukey's test use their Fisher's z.

    Returns
    -------
    MethodComparison

    Examples
    --------
    >>> compare_methods({"a": [1, 2, 3, 4], "b": [2, 3, 5, 4]}).friedman.p_value
    0.25
    """
    table, named, rounding = _read(scores)
    if table.ndim != 2 or min(table.shape) < 2:
        raise DataError(
            f"scores has shape {table.shape}, but must be (datasets, methods), with at least 2 of each."
        )
    count = checks.whole("the number of methods", table.shape[1], 2, MAX_METHODS)
    unnamed = default_names(count)
    names = (named or unnamed) if methods is None else tuple(map(str, methods))
    if len(names) != count or len(set(names)) < count:
        raise checks.refusal("methods", names, f"{count} different names, one per column")
    if named and named != unnamed and set(named) == set(names):
        table = table[:, places("scores", named, "methods", names)]
    if checks.flag("fisher_z", fisher_z) and (largest := np.abs(table).max()) >= 1:
        raise DataError(
            f"Fisher's z needs correlations strictly between -1 and 1, but one has size {largest:g}."
        )
    tests = TESTS if test is None else (checks.choice("test", test, TESTS),)
    return MethodComparison(_tied(table, rounding), names, str(measure), tests, fisher_z)


def _read(scores: Any) -> tuple[FloatArray, tuple[str, ...] | None, float]:
    """The table, any names that its methods have, and the rounding error of its scores."""
    if isinstance(scores, Mapping) or hasattr(scores, "columns"):
        columns = list(scores.items())
        names: tuple[str, ...] | None = tuple(str(name) for name, _ in columns)
        parts = [column for _, column in columns]
        if isinstance(scores, Mapping):
            parts = paired({f"method {name!r}": column for name, column in columns})
        table = finite_array("scores", parts).T
    elif isinstance(scores, list | tuple):
        parts = paired({f"dataset {i}": row for i, row in enumerate(scores)})
        table, names = (
            finite_array("scores", parts),
            next(filter(None, map(names_of, parts)), None),
        )
    else:
        table, names, parts = finite_array("scores", scores), None, [scores]
    single = any(np.asarray(part).dtype == np.float32 for part in parts)
    return table, names, SINGLE_ROUNDING if single else ROUNDING


def _tied(scores: FloatArray, rounding: float) -> FloatArray:
    """A copy in which a dataset's scores are equal if they differ by `rounding` of their size.

    A score near 0 may be what a subtraction left, with the error of its operands, so none counts as
    smaller than the typical score.
    """
    order = np.argsort(scores, axis=1)
    rising = np.take_along_axis(scores, order, axis=1)
    tolerance = rounding * np.maximum(np.abs(rising), np.median(np.abs(scores)))
    for j in range(1, scores.shape[1]):
        same = rising[:, j] - rising[:, j - 1] <= tolerance[:, j]
        rising[same, j] = rising[same, j - 1]
    return np.take_along_axis(rising, np.argsort(order, axis=1), axis=1)
