"""Inference for OLS with absorbed categories, or fixed effects.

By the theorem of Frisch, Waugh and Lovell, the slopes and their covariance are those of a fit to the within columns:
each column less what the categories explain of it. Only the degrees of freedom and the leverages differ.
"""

import operator
from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from leastwise.fitters.absorbed.fit import AbsorbedFit
from leastwise.fitters.absorbed.panel import PanelChunk
from leastwise.fitters.method import Settings
from leastwise.inference.errors import needs_rows, standard_errors
from leastwise.inference.meat import ClusteredMeat, ClusterTotals, NeweyWestMeat
from leastwise.inference.ols import Inferred, gaussian_metrics, overall_test, whitened, why_undefined
from leastwise.inference.records import JointTest
from leastwise.inference.sandwich import (
    LEVERAGE_POWER,
    Meat,
    Sandwich,
    lags_for,
    leverage_adjusted,
    leverage_one,
    unlabelled,
)
from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.runtime.double import rounded
from leastwise.selection.methods import OLS
from leastwise.solvers.absorb import redundancies
from leastwise.solvers.problem import Gram


class AbsorbedInference:
    """Standard errors and tests of an absorbed fit.

    Categories that were written as ordinary terms `are_reported`. Their levels then have estimates, and all count
    against the degrees of freedom, as they would with a dummy for each.
    """

    def __init__(self, fit: AbsorbedFit, method: OLS, are_reported: bool) -> None:
        self.fit = fit
        self.method = method
        self.are_reported = are_reported
        self.within = fit.within
        self.panel = fit.panel
        self.estimate = fit.estimate
        self.sizes = [int(np.count_nonzero(shares)) for _, shares in fit.effects]
        """The number of fitted levels in each category."""
        self.level_dof = self._rank(self.panel.order)
        self.dof = self.within.fold.rows - len(self.within.solution.kept) - self.level_dof
        self.robust: Sandwich | None = None
        self.root = np.empty((0, 0))
        """It whitens the within columns. `infer` sets this and `robust`."""

    def _rank(self, categories: list[int]) -> int:
        """How many independent effects some of the categories have."""
        places = np.flatnonzero(np.isin(self.panel.order, categories))
        counts = [self.panel.counts[place] for place in places]
        redundant = redundancies(self.panel.codes[places], counts, self.within.weights)
        return sum(self.sizes[category] for category in categories) - sum(redundant)

    def _dof_for_clusters(self) -> int:
        """The residual degrees of freedom, where effects that are nested in clusters count as one intercept."""
        if self.are_reported or not self.method.clusters:
            return self.dof
        used = slice(None) if self.within.weights.all() else self.within.weights > 0
        nested = [
            place
            for place, term in enumerate(self.panel.terms)
            if any(_is_nested(term.codes[used], term.count, clusters[used]) for clusters, _ in self.panel.clusters)
        ]
        return self.dof + self._rank(nested) - 1 if nested else self.dof

    def infer(self) -> Inferred:
        """The slopes' standard errors and tests, or why there are none, and the figures of the whole fit."""
        estimate = self.estimate
        within = self.within
        log_weights = 0.0 if self.panel.weights is None else float(np.log(within.weights[within.weights > 0]).sum())
        metrics = gaussian_metrics(estimate, self.dof, within.spread, log_weights)
        spread = within.fold.problem.spread  # the target's variance within levels
        if not self.are_reported:
            metrics["within_r2"] = 1 - float(estimate.loss[0]) / spread if spread else None
        if self.dof > 0 and within.spread and not spread:
            return Inferred("The categories alone fit the target exactly, so there are no standard errors.", metrics)
        if why := why_undefined(estimate, Settings(), self.dof):
            return Inferred(why, metrics)
        assert isinstance(self.fit.base.problem, Gram)
        basis = whitened(estimate, self.dof)._replace(gram=self.fit.base.problem.matrix)
        self.root = rounded(basis.root)[1:]
        if needs_rows(self.method):
            if isinstance(robust := self._sandwich(), str):
                return Inferred(robust, metrics)
            self.robust = robust
        inference, overall, notes = standard_errors(estimate, basis, self.robust)
        if self.are_reported:  # the overall test then covers the levels too
            spread = within.spread
            overall = JointTest("", overall.df + self.level_dof - 1)
        return Inferred(inference, metrics | overall_test(estimate, inference, overall, spread), notes)

    def _whiten(self, chunk: PanelChunk) -> tuple[Ints, Floats, Floats]:
        """The positions of a chunk's fitted rows, their whitened within columns, and their weighted residuals."""
        within = self.within
        used = within.weights[chunk.at] > 0
        rows = chunk.at.start + np.flatnonzero(used)
        weights = within.weights[rows]
        values = within.left(chunk) if used.all() else within.left(chunk)[used]
        columns = values[:, :-1] @ self.root
        residuals = weights * (values @ np.append(-within.coef, 1.0))
        if self.method.se in LEVERAGE_POWER:
            of_level = within.system.inverse[self.panel.codes[0, rows]]
            of_columns = np.square(columns).sum(axis=1) / within.fold.weight
            residuals = leverage_adjusted(residuals, weights * (of_level + of_columns), self.method)
        return rows, columns, residuals

    def _sandwich(self) -> Sandwich | str:
        """The slopes' robust covariance, or why there is none."""
        method = self.method
        locate = self.fit.dataset.selector.locate
        if method.se in LEVERAGE_POWER and len(self.sizes) > 1:
            return f'{method.se} errors need leverages, which are known for one large category only. Use se="HC1".'
        for codes, gap in self.panel.clusters:
            if (is_unlabelled := (codes == gap) & (self.within.weights > 0)).any():
                raise unlabelled(locate(int(is_unlabelled.argmax())))
        fitted_exactly: list[int] = []

        def meat_of(chunk: PanelChunk) -> Meat:
            rows, columns, residuals = self._whiten(chunk)
            fitted_exactly.extend(rows[np.isnan(residuals)][:1].tolist())
            scores = columns * residuals[:, None]
            if method.clusters:
                return ClusteredMeat([ClusterTotals.of([codes[rows] for codes, _ in self.panel.clusters], scores)])
            return NeweyWestMeat.of(scores, lags_for(method, self.within.fold.rows))

        meat = reduce(operator.add, self.panel.each(meat_of))
        if fitted_exactly:
            return leverage_one(method, locate(min(fitted_exactly)))
        return Sandwich.of(meat, method, self.within.fold, self._dof_for_clusters())

    def level_variances(self, baseline: int, variance: float) -> tuple[Floats, float] | None:
        """The variance of each other level's contrast with the `baseline`, and that of the intercept.

        `variance` is the residuals'. There is no answer for several categories, two-way clusters or Newey-West.

        A level's effect is its mean of y - x'b. So an independent unit u, which is a row or a cluster, moves it by
        A_ul - S_u'd_l. There A_ul is the unit's share of the level's mean residual, S_u its effect on the whitened
        slopes, and d_l the level's mean whitened columns. But for its sign, the intercept is the contrast for one more
        level, which has no rows and whose columns are all 0.
        """
        within = self.within
        if len(self.sizes) > 1 or len(self.method.clusters) > 1 or self.method.se == "HAC":
            return None
        at_zero = rounded(self.fit.base.transform.reported(self.root, np.zeros(self.root.shape[1])))[0]
        means = np.vstack([within.effects[:, :-1] @ self.root, at_zero])
        apart = means - means[baseline]
        if self.robust is None:
            inverse = np.append(within.system.inverse, 0.0)  # of each level's weight
            variances = variance * (inverse + inverse[baseline] + np.square(apart).sum(axis=1) / within.fold.weight)
        else:
            squares, products = self._sums_over_units(baseline, len(means))
            variances = self.robust.correction * (squares - 2 * np.vecdot(products - products[baseline], apart))
            variances += np.square(apart @ self.robust.factor).sum(axis=1)
        return variances[:-1], variances[-1]

    def _sums_over_units(self, baseline: int, count: int) -> tuple[Floats, Floats]:
        """For each of `count` levels l, the sums over the units u of (A_ul - A_u,baseline)^2 and of A_ul S_u."""
        levels = self.panel.codes[0]
        is_clustered = bool(self.panel.clusters)
        groups = self.panel.clusters[0][0] if is_clustered else levels
        shares = np.zeros(len(levels))
        # The sums of S by cluster, or of A S by level.
        totals = np.zeros((groups.max() + 1 if is_clustered else count, self.root.shape[1]))
        for rows, columns, residuals in self.panel.each(self._whiten):
            shares[rows] = residuals * self.within.system.inverse[levels[rows]]
            multiples = residuals if is_clustered else residuals * shares[rows]
            (found,), sums = ClusterTotals.of([groups[rows]], columns * multiples[:, None])
            totals[found] += sums / self.within.fold.weight
        if not is_clustered:
            squares = group_sums(levels, shares**2, count)
            return squares + squares[baseline], totals
        A = csr_array((shares, (levels, groups)), (count, len(totals)))
        squares = A.power(2).sum(axis=1)
        return squares + squares[baseline] - 2 * A @ A[[baseline]].toarray()[0], A @ totals


def _is_nested(levels: Ints, count: int, clusters: Ints) -> bool:
    """Whether each of `count` levels has all of its rows in one cluster."""
    homes = np.empty(count, clusters.dtype)
    homes[levels] = clusters
    return np.array_equal(homes[levels], clusters)
