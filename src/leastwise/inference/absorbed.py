"""Inference with absorbed categories. A row's scores are its within columns, whitened."""

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from leastwise.fitters.absorbed.fit import AbsorbedFit
from leastwise.fitters.absorbed.panel import PanelChunk
from leastwise.fitters.method import Settings
from leastwise.inference.errors import needs_rows, standard_errors
from leastwise.inference.meat import ClusterSums, Groups, LagSums
from leastwise.inference.ols import Inferred, gaussian_metrics, overall_test, whitened, why_undefined
from leastwise.inference.records import JointTest
from leastwise.inference.sandwich import LEAST_SLACK, LEVERAGE_POWER, Sandwich, lags_for, leverage_one, unlabelled
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.runtime.double import rounded
from leastwise.selection.methods import OLS
from leastwise.solvers.absorb import redundancies
from leastwise.solvers.problem import Gram


class AbsorbedInference:
    """If the categories were stated as terms, they `are_reported`: every level then counts, and has an estimate."""

    def __init__(self, fit: AbsorbedFit, method: OLS, are_reported: bool) -> None:
        self.fit, self.method, self.are_reported = fit, method, are_reported
        self.within, self.panel, self.estimate = fit.within, fit.panel, fit.estimate
        self.sizes = [int(np.count_nonzero(shares)) for _, shares in fit.effects]
        self.level_dof = self._level_dof(list(range(len(self.sizes))))
        self.dof = self.within.fold.rows - len(self.within.solution.kept) - self.level_dof
        self.robust: Sandwich | None = None
        self.root = np.empty((0, 0))

    def _level_dof(self, terms: list[int]) -> int:
        """How many independent effects these terms have."""
        panel = self.panel
        places = [place for place, term in enumerate(panel.order) if term in terms]
        codes = panel.codes if len(places) == len(panel.order) else panel.codes[places]
        redundant = redundancies(codes, [panel.counts[place] for place in places], self.within.weights)
        return sum(self.sizes[term] for term in terms) - sum(redundant)

    def _dof_for_clusters(self) -> int:
        """Effects that are nested in a cluster are not counted, but one intercept is."""
        if self.are_reported or not self.method.clusters:
            return self.dof
        used = slice(None) if self.within.weights.all() else self.within.weights > 0
        nested = [
            place
            for place, term in enumerate(self.panel.terms)
            if any(_is_nested(term.codes[used], term.count, clusters[used]) for clusters, _ in self.panel.clusters)
        ]
        return self.dof + (self._level_dof(nested) - 1 if nested else 0)

    def infer(self) -> Inferred:
        estimate, within, method, weights = self.estimate, self.within, self.method, self.within.weights
        log_weights = 0.0 if self.panel.weights is None else float(np.log(weights[weights > 0]).sum())
        metrics = gaussian_metrics(estimate, self.dof, within.spread, log_weights)
        spread = within.fold.problem.spread
        if not self.are_reported:
            metrics["within_r2"] = 1 - float(estimate.loss[0]) / spread if spread else None
        if self.dof > 0 and within.spread and not spread:
            return Inferred("The categories alone fit the target exactly, so there are no standard errors.", metrics)
        if why := why_undefined(estimate, Settings(), self.dof):
            return Inferred(why, metrics)
        assert isinstance(self.fit.base.problem, Gram)
        basis = whitened(estimate, self.dof)._replace(gram=self.fit.base.problem.matrix)
        self.root = rounded(basis.root)[1:]
        if isinstance(robust := self._sandwich() if needs_rows(method) else None, str):
            return Inferred(robust, metrics)
        self.robust = robust
        inference, overall, notes = standard_errors(estimate, basis, robust)
        if self.are_reported:
            spread, overall = within.spread, JointTest("", overall.df + self.level_dof - 1)
        return Inferred(inference, metrics | overall_test(estimate, inference, overall, spread), notes)

    def scores(self, item: PanelChunk) -> tuple[Ints, Floats, Floats]:
        """The positions of the fitted rows, their scores, and their weighted residuals as the kind of error wants them.

        Those are NaN at leverage 1.
        """
        within, weights = self.within, self.within.weights[item.at]
        used = slice(None) if weights.all() else weights > 0
        left, weights, rows = within.left(item)[used], weights[used], np.arange(item.at.start, item.at.stop)[used]
        both = left @ np.block(
            [[self.root, -within.coef[:, None]], [np.eye(1, self.root.shape[1] + 1, self.root.shape[1])]]
        )
        scores, residuals = both[:, :-1], weights * both[:, -1]
        if self.method.se in LEVERAGE_POWER:
            leverage = (
                np.square(scores).sum(axis=1) / within.fold.weight + within.system.inverse[self.panel.codes[0, rows]]
            )
            slack = 1 - weights * leverage
            residuals /= np.where(slack < LEAST_SLACK, np.nan, slack) ** LEVERAGE_POWER[self.method.se]
        return rows, scores, residuals

    def _sandwich(self) -> Sandwich | str:
        method, fold, locate = self.method, self.within.fold, self.fit.dataset.rows("")[1].locate
        if method.se in LEVERAGE_POWER and len(self.sizes) > 1:
            return f'{method.se} errors need leverages, which are known for one large category only. Use se="HC1".'
        for codes, gap in self.panel.clusters:
            if len(rows := np.flatnonzero(codes == gap)) and len(rows := rows[self.within.weights[rows] > 0]):
                raise unlabelled(locate(int(rows[0])))
        exact: list[int] = []

        def meat(item: PanelChunk) -> ClusterSums | LagSums:
            rows, scores, residuals = self.scores(item)
            exact.extend(rows[np.isnan(residuals)][:1].tolist())
            scores = scores * residuals[:, None]
            if not method.clusters:
                return LagSums.of(scores, lags_for(method, fold.rows))
            return ClusterSums(
                [Groups.of([codes[rows] for codes, _ in self.panel.clusters], scores)] if len(rows) else []
            )

        sums = reduce(operator.add, self.panel.each(meat))
        if exact:
            return leverage_one(method, locate(min(exact)))
        return Sandwich.of(sums, method, fold.rows, fold.weight, self._dof_for_clusters())

    def level_variances(self, baseline: int, variance: float) -> tuple[Floats, float] | None:
        """For one category: of each level less the `baseline`, and of the intercept. None under two ways, or HAC.

        A level's effect is its mean of y - x'b, so a unit u (a row or a cluster) moves it by A_ul - S_u d_l. There
        A_ul is u's share of the level's mean residual, S_u its scores, and d_l the level's mean columns, whitened.
        """
        within, robust, transform = self.within, self.robust, self.fit.base.transform
        if len(self.sizes) > 1 or len(self.method.clusters) > 1 or self.method.se == "HAC":
            return None
        size = self.root.shape[1]
        factor, *_, correction = robust or Sandwich.classical(size, variance, within.fold.weight, self.dof)
        terms = _LevelTerms(
            variance * within.system.inverse, np.zeros(len(within.effects)), np.zeros((len(within.effects), size))
        )
        terms.with_baseline[baseline] = terms.squares[baseline]
        squares, with_baseline, with_scores = (
            (correction * each for each in self._level_terms(baseline)) if robust else terms
        )
        means = within.effects[:, :-1] @ self.root
        apart = means - means[baseline]
        moved = ((with_scores - with_scores[baseline]) * apart).sum(axis=1)
        variances = squares + squares[baseline] - 2 * (with_baseline + moved) + np.square(apart @ factor).sum(axis=1)
        at_zero = means[baseline] - rounded(transform.reported(self.root, np.zeros(size)))[0]
        return variances, squares[baseline] - 2 * with_scores[baseline] @ at_zero + np.square(at_zero @ factor).sum()

    def _level_terms(self, baseline: int) -> "_LevelTerms":
        levels, count, within = self.panel.codes[0], len(self.within.effects), self.within
        squares, with_scores, by_cluster, by_both = np.zeros(count), np.zeros((count, self.root.shape[1])), [], []
        for rows, scores, residuals in filter(lambda found: len(found[0]), self.panel.each(self.scores)):
            shares, scores = (
                residuals * within.system.inverse[levels[rows]],
                scores * (residuals / within.fold.weight)[:, None],
            )
            for clusters, _ in self.panel.clusters:
                by_cluster.append(Groups.of([clusters[rows]], scores))
                by_both.append(Groups.of([clusters[rows], levels[rows]], shares[:, None]))
            if not self.panel.clusters:
                (found,), sums = Groups.of([levels[rows]], scores * shares[:, None])
                squares += group_sums(levels[rows], shares**2, count)
                with_scores[found] += sums
        if not self.panel.clusters:
            return _LevelTerms(squares, squares * (np.arange(count) == baseline), with_scores)
        ((keys,), sums), ((clusters, own), shares) = ClusterSums(by_cluster).groups(), ClusterSums(by_both).groups()
        matrix = csr_array((shares[:, 0], (own, np.searchsorted(keys, clusters))), (count, len(keys)))
        return _LevelTerms(matrix.power(2).sum(axis=1), matrix @ matrix[[baseline]].toarray()[0], matrix @ sums)


class _LevelTerms(NamedTuple):
    """Sums over the units, for each level l."""

    squares: Floats
    """Of A_ul^2."""
    with_baseline: Floats
    with_scores: Floats


def _is_nested(codes: Ints, count: int, clusters: Ints) -> bool:
    homes = np.empty(count, clusters.dtype)
    for rows in (slice(10_000), slice(None)):  # the first few rows mostly settle it
        homes[codes[rows]] = clusters[rows]
        if (homes[codes[rows]] != clusters[rows]).any():
            return False
    return True
