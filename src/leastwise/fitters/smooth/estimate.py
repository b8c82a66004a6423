"""A layout's coefficients, in double precision, and the curves and surfaces that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.designs.repeated import RepeatedValues
from leastwise.designs.smooth import Margin, SmoothPart, Surface
from leastwise.fitters.smooth.blends import Blend, with_blends
from leastwise.fitters.smooth.layout import Layout, Observations, Places, Sums
from leastwise.fitters.smooth.monotone import held_monotone, lift
from leastwise.formula.terms import SmoothTerm, Variable
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.variance_components import LEAST_NOISE, Posterior, posterior, relearn

NOISE_STEPS = 4


class SmoothFunction(NamedTuple):
    """In the target's units."""

    part: SmoothPart
    used: list[int]
    """The variable of each of its margins."""
    constant: float
    fixed: Floats
    """The coefficients of the unpenalised columns."""
    blends: Sequence[Blend]

    def values(self, rows: Observations) -> Floats:
        """For each margin."""
        return with_blends(rows.values, self.blends)[self.used]

    def at(self, rows: Observations) -> Floats:
        return self.constant + self.fixed @ rows.fixed + self.part.at(self.values(rows))


@dataclass
class SmoothEstimate:
    """On the layout's scale of the target."""

    layout: Layout
    sums: Sums
    fit: Posterior
    intercept: float

    @classmethod
    def of(cls, layout: Layout, sums: Sums, relearns: bool, noise_steps: int = NOISE_STEPS) -> "SmoothEstimate":
        """The prior stays as it was learnt, but for the layout's `groups` if it `relearns`.

        With more than one of `noise_steps`, the noise becomes that of these rows, outliers included.
        """
        equations = sums.equations()
        count = len(sums.moments) - 2
        if relearns and layout.groups:
            variances, noise = relearn(equations, layout.variances, layout.noise, layout.groups, layout.knows_noise)
            layout = replace(layout, variances=variances, noise=noise)
        noise = layout.noise
        for _ in range(noise_steps):
            fit = posterior(equations, layout.variances, noise)
            noise, before = max(fit.noise, LEAST_NOISE), noise
            if 2 / 3 < noise / before < 3 / 2:
                break
        fit = held_monotone(layout, fit)
        on_levels = sums.by_level[:, -1] @ fit.coef[count:] / sums.weight
        return cls(layout, sums, fit, float(sums.means[-1] - sums.means[:-1] @ fit.coef[:count] - on_levels))

    def loss(self, sums: Sums) -> float:
        """The weighted mean squared error on the rows of `sums`, in the target's units."""
        return sums.squared_error(self.fit.coef, self.intercept) / sums.weight * self.layout.scale**2

    def predict(self, rows: Observations, variables: Sequence[Variable]) -> Floats:
        return self.function(variables, [{}] * len(variables), with_errors=False).at(rows)

    def largest_move(self, earlier: "SmoothEstimate", outermost: Floats) -> float:
        """Since an `earlier` fit: of a main effect at any knot or level, or on the fixed columns' `outermost` rows."""
        of_fixed, step = np.split(self.fit.coef - earlier.fit.coef, [self.layout.fixed])
        moves = [outermost @ of_fixed, step[len(self.layout.columns) :]]
        moves += [
            step[places] @ self.layout.features(places)
            for term, places in self.layout.terms().items()
            if len(term) == 1
        ]
        return self.layout.scale * float(np.abs(np.concatenate(moves)).max(initial=0.0))

    def decrement(self, earlier: "SmoothEstimate") -> float:
        """About how far the deviance has fallen since an `earlier` fit, in units of the dispersion."""
        step = self.fit.coef - earlier.fit.coef
        return self.sums.squared_error(step, self.intercept - earlier.intercept, 0.0) / self.layout.noise

    def part_way(self, earlier: "SmoothEstimate", share: float) -> "SmoothEstimate":
        """With the coefficients that lie this `share` of the way from an `earlier` fit's."""
        fit = replace(self.fit, coef=earlier.fit.coef + share * (self.fit.coef - earlier.fit.coef))
        return replace(self, fit=fit, intercept=earlier.intercept + share * (self.intercept - earlier.intercept))

    def sizes(self) -> dict[Places, float]:
        """The standard deviation of what each term adds, in the target's units, largest first."""
        sums = self.sums
        variances: dict[Places, float] = {}
        for term, places in self.layout.terms().items():
            at = places + self.layout.fixed
            coef = self.fit.coef[at]
            variances[term] = coef @ sums.moments[np.ix_(at, at)] @ coef / sums.weight - (coef @ sums.means[at]) ** 2
        for variable in self.layout.large.variables:
            effects, _, shares = self._level_effects(variable)
            variances[variable,] = variances.get((variable,), 0.0) + float(
                shares @ effects**2 - (shares @ effects) ** 2
            )
        ranked = sorted(variances, key=variances.__getitem__, reverse=True)
        return {term: self.layout.scale * float(variances[term]) ** 0.5 for term in ranked if variances[term] > 1e-14}

    def variables(self, given: Sequence[Variable]) -> list[Variable]:
        return [*given, *(blend.variable(given) for blend in self.layout.blends)]

    def terms(self, variables: Sequence[Variable]) -> dict[SmoothTerm, float]:
        """The `sizes`, as a formula has them."""
        variables = self.variables(variables)
        return {SmoothTerm(tuple(variables[place] for place in term)): size for term, size in self.sizes().items()}

    def _level_effects(self, variable: int) -> tuple[Floats, Floats, Floats]:
        """A large category's effects, their variances given all else, and its levels' shares."""
        large = self.layout.large
        count = len(self.sums.moments) - 2
        place = large.variables.index(variable)
        own = np.arange(large.starts[place], large.starts[place + 1])
        variances = self.layout.variances[count + own] * (1 - self.fit.dof[count + own])
        return self.fit.coef[count + own], variances, self.sums.by_level[own, -1] / self.sums.weight

    def function(
        self, variables: Sequence[Variable], levels: Sequence[dict[str | None, str | None]], with_errors: bool = True
    ) -> SmoothFunction:
        layout = self.layout
        variables = self.variables(variables)
        levels = [*levels, *({} for _ in layout.blends)]
        terms = layout.terms()
        coef = self.fit.coef[layout.fixed :][: len(layout.columns)]
        sizes = self.sizes()
        used = sorted({variable for term in sizes for variable in term})
        features: dict[int, dict[int, int]] = {variable: {} for variable in used}
        surfaces = []
        for term in (term for term in sizes if len(term) > 1):
            columns = [layout.columns[place] for place in terms[term]]
            rows = [
                [features[variable].setdefault(column[side][1], len(features[variable])) for column in columns]
                for side, variable in enumerate(term)
            ]
            surfaces.append(Surface([*map(used.index, term)], rows, layout.scale * coef[terms[term]]))

        margins = []
        constant = self.intercept
        for variable in used:
            basis = layout.bases[variable]
            table = layout.tables[variable]
            if basis.is_category and variable in layout.large.variables:
                effect, variance, shares = (np.append(each, 0.0) for each in self._level_effects(variable))
                constant += float(shares @ effect)
                effect[:-1] -= shares @ effect
            else:
                places = terms.get((variable,), np.empty(0, np.intp))
                shares = basis.shares
                own = layout.features(places).reshape(-1, basis.slots)
                effect = coef[places] @ own + lift(layout, variable, coef)
                variance = self._variance(layout.fixed + places, own) if with_errors else 0 * effect
            slots = np.vstack(
                [shares, layout.scale * effect, layout.scale * np.sqrt(variance), table[list(features[variable])]]
            )
            knots = basis.knots
            if not basis.is_category:
                knots, slots = basis.extended(slots, layout.most_rise)
            keys = list(levels[variable])
            labels = list(levels[variable].values())
            margins.append(Margin(variables[variable], knots, keys, labels, slots[0], slots[1], slots[2], slots[3:]))
            if (values := layout.large.values.get(variable)) is not None:
                effect, variance, shares = self._level_effects(variable)
                margins[-1].repeated = RepeatedValues(values, layout.scale * effect, layout.scale * np.sqrt(variance))
                margins[-1].effect -= layout.scale * (shares @ effect)  # so that the two together have mean 0
                constant += float(shares @ effect)
        fixed = layout.scale * self.fit.coef[: layout.fixed]
        constant = layout.centre + layout.scale * constant
        return SmoothFunction(SmoothPart(margins, surfaces), used, constant, fixed, layout.blends)

    def _variance(self, places: Ints, table: Floats) -> Floats:
        """Of coef[places] @ table, by the posterior."""
        active = np.isin(places, self.fit.active)
        root = self.fit.root[:, np.searchsorted(self.fit.active, places[active])]
        return np.square(root @ table[active]).sum(axis=0)
