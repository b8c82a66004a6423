"""A smooth model of rows in memory, to which terms can be added. It learns each term's size and smoothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress

import numpy as np

from leastwise.designs.repeated import edges_of, matches
from leastwise.designs.tensor import Product, Tensor
from leastwise.fitters.smooth.basis import KNOTS, LEAST_KNOTS, SMOOTH_POWER, Basis, Features
from leastwise.fitters.smooth.layout import UNPENALISED, LargeCategories, Layout, Observations, Places
from leastwise.fitters.smooth.levels import is_ordered_grid, nested_variables, promising_values
from leastwise.fitters.smooth.model_matrix import BLOCK_COLUMNS, ModelMatrix
from leastwise.fitters.smooth.response import response_of
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.variance_components import LEAST_SIGNAL, fellner_schall, posterior

FIRST_VARIANCE = 0.02
MANY_COLUMNS, MANY_ROWS = 1200, 4000
"""With more of both, each step is costly, and the variances have mostly settled."""
MOST_LEVELS, MOST_LEVELS_IN_ALL = 256, 800
"""Past these, a category's levels are not dense columns."""
YEAR_KNOTS = 122
"""For the day of the year, so that a holiday week can have its own peak."""
SLOW_WAVES = 8
LEAST_VALUE_DOF = 0.1
"""The mean degrees of freedom that a number's repeated values must use, to be kept."""
HANDICAP = 0.01
"""Where levels could explain a curve's bends, it starts with this share of their variance."""
FEW_COLUMNS = 500
"""With fewer, there is time for the further steps that settle a close contest between a curve and levels."""
CURVE_SHARE = 0.65
"""Of the columns, for curves."""
FIRST_COLUMNS, MOST_TERM_COLUMNS = 24, 400
WORTH_A_COLUMN = 0.3
"""A surface gains a column whose prior variance is this share of its estimate's sampling variance."""
WILDEST = 4.0
"""The most prior variance, as a multiple of the target's, that a surface's column has at its most extreme corner.
Rows may never visit that corner, as with two rare levels, and then nothing else holds a prediction there."""


@dataclass
class SurfaceTerm:
    variables: Places
    features: Ints
    """Every column that it might have, as a feature of each variable, by falling prior variance."""
    spectrum: Floats
    component: int
    most_variance: float
    size: int = 0
    """How many of those it has."""


class Workspace:
    """It starts with a main effect for every variable. Only the `curved` numbers may bend.

    With none given it is the plain model, whose lines run straight through every tail.
    """

    def __init__(
        self, rows: Observations, levels: Sequence[int], curved: Sequence[bool] = (), most_columns: int = 0
    ) -> None:
        self.response = response_of(rows, sum(levels) + len(rows.fixed))
        self.values = rows.values
        self.rows = len(rows.target)
        weights = rows.weights * rows.presence / rows.weights.mean()
        variables = zip(rows.values, levels, rows.marginals, curved or [False] * len(levels), rows.periods, strict=True)
        knots = _knots(rows.values[np.flatnonzero(curved)], most_columns)
        if self.response.dispersion != "estimated":
            knots = int(min(knots, rows.family.most_knots))
        self.bases = [
            Basis(values, weights, count, known, bends, YEAR_KNOTS if period > 360 else knots, period)
            for values, count, known, bends, period in variables
        ]
        for basis in () if curved else self.bases:
            basis.slopes = np.ones(5)
        self.large = _large_categories(levels)
        self.most_columns = most_columns

        self.columns: list[Product] = []
        self.surfaces: list[SurfaceTerm] = []
        self.surface_features: dict[int, Features] = {}
        self._matrix = ModelMatrix(self.large, self.values, self.response.root)
        self._fixed = len(rows.fixed)
        self._tail_components: list[int] = []
        self._curve_components: dict[int, slice] = {}
        self._matrix.append((rows.fixed * self.response.root).astype(np.float32))
        self.tables, self.spectra = self._main_effects()
        self._main_features = [len(table) for table in self.tables]
        self._add_columns([[(place, row)] for place, table in enumerate(self.tables) for row in range(len(table))])
        self.components = np.full(len(self.spectra), FIRST_VARIANCE)
        self.level_variances = np.full(len(self.large.variables), FIRST_VARIANCE)
        self._effects = np.zeros(self.large.levels)
        self.coef: Floats
        self.dof: Floats
        self._last_variances: Floats
        nested = [place for place, _ in nested_variables(rows.values, levels) if place in self._curve_components]
        for variable in nested:
            self.components[self._curve_components[variable]] *= HANDICAP
        self._settle(is_contested=bool(nested), prunes=True)
        ordered = {*rows.dates, *rows.directions}
        self._add_repeated_values([place for place in self._curve_components if place not in ordered])
        if self._tail_components:
            self._settle_tails()
        self.refit(1, prunes=True)

    def _settle(self, is_contested: bool, prunes: bool = False) -> None:
        has_time = is_contested and len(self._matrix.gram) + self.large.levels < FEW_COLUMNS
        for steps in self.response.first_steps:
            self.refit(3 * steps if has_time else steps, prunes)

    def _add_repeated_values(self, numbers: Sequence[int]) -> None:
        """Give effects of their own to the values of each number that they seem to help, and keep those that do.

        The number's curve may have bent to fit them already, so it starts again.
        """
        root = self.response.root
        effects = self.main_effects()
        numbers = [
            each
            for each in numbers
            if not is_ordered_grid(self.values[each], self.bases[each].knots, effects[each][:-1])
        ]
        left = ((place, self.response.residuals + self._fast_waves(place) * root) for place in numbers)
        chosen, variances = promising_values(self.values, left, root)
        if not chosen:
            return
        for variable, variance in variances.items():
            own = self._curve_components[variable]
            self.components[own] = np.minimum(self.components[own], HANDICAP * variance)
        self._set_values(chosen, variances)
        self._settle(is_contested=True)
        variances = dict(zip(self.large.variables, self.level_variances, strict=True))
        dofs = dict(zip(self.large.variables, self._level_dof, strict=True))
        kept = {place: own for place, own in chosen.items() if dofs[place] > LEAST_VALUE_DOF * len(own)}
        if len(kept) < len(chosen):
            self._set_values(kept, variances)
            self.refit(2)

    def _fast_waves(self, variable: int) -> Floats:
        """What a curve's faster waves add to each row."""
        knots = self.bases[variable].knots
        first = self._main_features[variable] - len(knots) + min(SLOW_WAVES, len(knots) // 3)
        table = np.zeros(len(knots) + 1)
        for ((owner, row),), coef in zip(self.columns, self.coef[self._fixed :].tolist(), strict=True):
            if owner == variable and row > first:
                table += coef * self.tables[variable][row]
        return np.nan_to_num(np.interp(self.values[variable], knots, table[:-1]))

    def _set_values(self, values: dict[int, Floats], variances: dict[int, float]) -> None:
        categories = len(self.large.variables) - len(self.large.values)
        self.large = self.large.with_values(values)
        self.level_variances = np.append(self.level_variances[:categories], [variances[place] for place in values])
        self._effects = np.zeros(self.large.levels)
        self._matrix.set_levels(self.large, self.values)

    def _settle_tails(self) -> None:
        """The tails have had slopes of their own. Now each line takes them in as far as they agree with it."""
        places = {column[0]: place for place, column in enumerate(self.columns, self._fixed)}
        doubts = self._last_variances * np.maximum(1 - self.dof, 1e-7)
        kept = np.ones(len(self.coef), dtype=bool)
        renewed = []
        for variable, basis in enumerate(self.bases):
            if not basis.tails:
                continue
            first = len(basis.linear()[0].table)
            tails = np.array([places.get((variable, first + row), -1) for row in range(len(basis.tails))])
            is_active = tails >= 0
            kept[tails[is_active]] = np.array(list(map(basis.is_remote, basis.tails)))[is_active]
            if (line := places.get((variable, 0))) is not None:
                coef = np.append(self.coef[line], self.coef[tails] * is_active)
                basis.settle_tails(coef, np.where(is_active, doubts[tails], np.inf))
                self.tables[variable][0] = basis.linear()[0].table[0]
                renewed.append(line)
        columns = [self.columns[place - self._fixed] for place in renewed]
        spectra = self.spectra[:, renewed]
        kept[renewed] = False
        self._keep_columns(kept)
        self._add_columns(columns)
        self.spectra = np.hstack([self.spectra, spectra])

    def _main_effects(self) -> tuple[list[Floats], Floats]:
        """A number has a line, and a curve that is rough, smooth or jagged. All the lines also share a component."""
        tables = []
        components: list[tuple[int, Floats]] = []
        lines_at = []
        first = self._fixed
        for place, basis in enumerate(self.bases):
            if place in self.large.variables:
                tables.append(np.empty((0, basis.slots)))
                continue
            groups = basis.linear()
            if groups and not (basis.is_category or basis.period):
                lines_at.append(first)
            self._tail_components += range(len(components) + 1, len(components) + len(groups))
            for table, spectrum in groups:
                components.append((first, spectrum))
                first += len(table)
            waves, spectrum = basis.curve()
            if len(waves):
                curves = [spectrum, spectrum**SMOOTH_POWER / np.sum(spectrum**SMOOTH_POWER)]
                if len(waves) > 3:
                    curves.append(np.full(len(waves), 0.1 / len(waves)))
                self._curve_components[place] = slice(len(components), len(components) + len(curves))
                components += [(first, own) for own in curves]
            first += len(waves)
            tables.append(np.vstack([*(group.table for group in groups), waves]))
        spectra = np.zeros((len(components) + 1, first))
        for row, (start, spectrum) in zip(spectra, components, strict=False):
            row[start : start + len(spectrum)] = spectrum
        spectra[-1, lines_at] = 1 / max(len(lines_at), 1) if len(lines_at) > 12 else 0.0
        return tables, spectra

    @property
    def is_costly(self) -> bool:
        return self.rows >= MANY_ROWS and len(self._matrix.gram) >= MANY_COLUMNS

    @property
    def total_misfit(self) -> float:
        """In units of the noise."""
        return self.rows * self.response.misfit / self.response.variance

    def _tensor(self, columns: Sequence[Product]) -> Tensor:
        return Tensor.of([basis.knots for basis in self.bases], self.tables, columns)

    def matrix(self, columns: Sequence[Product], scales: Floats) -> np.ndarray:
        return self._tensor(columns).matrix(self.values, scales, np.float32)

    def _add_columns(self, columns: list[Product]) -> None:
        runs = [columns[first : first + BLOCK_COLUMNS] for first in range(0, len(columns), BLOCK_COLUMNS)]
        build = partial(self.matrix, scales=self.response.root)
        self._matrix.append(*in_parallel(build, runs, 10.0 * len(columns) * self.rows))
        self.columns += columns

    def _keep_columns(self, kept: np.ndarray) -> None:
        kept[: self._fixed] = True
        self._matrix.keep(kept)
        self.columns = list(compress(self.columns, kept[self._fixed :]))
        self.spectra = self.spectra[:, kept]
        self.coef = self.coef[kept]
        self.dof = self.dof[kept]
        self._last_variances = self._last_variances[kept]

    def _with_signal(self, least: float) -> np.ndarray:
        """The columns whose prior variance on these rows is above this share of the noise."""
        diagonal = self._matrix.gram.diagonal()
        return self.variances()[: len(diagonal)] * diagonal > least * self.response.noise

    def variances(self) -> Floats:
        dense = self.components @ self.spectra
        dense[: self._fixed] = UNPENALISED
        return np.append(dense, self.level_variances.repeat(np.diff(self.large.starts)))

    def refit(self, steps: int, prunes: bool = False) -> None:
        """Update every variance `steps` times, and then the response. If it `prunes`, idle columns are dropped."""
        response = self.response
        count = len(self._matrix.gram)
        equations = self._matrix.equations(response.target)
        understated = [term.component for term in self.surfaces if response.understates]
        for _ in range(steps):
            variances = self.variances()
            fit = posterior(equations, variances, response.noise, self._effects)
            self.components = fellner_schall(self.components, self.spectra, variances, fit, understated)
            self.components[self._tail_components] = FIRST_VARIANCE
            for term in self.surfaces:
                self.components[term.component] = min(self.components[term.component], term.most_variance)
            response.learn_noise(fit)
            self._effects = fit.coef[count:]
            if self.large.levels:
                squares, dof = (
                    np.add.reduceat(each[count:], self.large.starts[:-1]) for each in (fit.coef**2, fit.dof)
                )
                self.level_variances = squares / np.maximum(dof, 1e-300)
                self._level_dof = dof
        self.fit = fit
        """With the variances that it used. Both still have any columns that were dropped since."""
        self.fit_variances = variances
        self.coef = fit.coef[:count]
        self.dof = fit.dof[:count]
        self._last_variances = variances[:count]

        residuals = response.centred(response.observed - self._matrix.times(fit.coef))
        if prunes:
            self._keep_columns(self._with_signal(LEAST_SIGNAL / 3))
        response.update(residuals, fit.dof.sum())
        if response.root is not self._matrix.root:
            blocks = self._matrix.blocks
            for block in blocks:
                block *= (response.root / self._matrix.root).astype(np.float32)
            self._matrix = ModelMatrix(self.large, self.values, response.root)
            self._matrix.append(*blocks)

    def main_effects(self) -> list[Floats]:
        """On each variable's slots."""
        effects = [np.zeros(basis.slots) for basis in self.bases]
        for column, coef in zip(self.columns, self.coef[self._fixed :].tolist(), strict=True):
            if len(column) == 1:
                effects[column[0][0]] += coef * self.tables[column[0][0]][column[0][1]]
        for variable, start in zip(self.large.variables, self.large.starts, strict=False):
            if (values := self.large.values.get(variable)) is not None:
                knots = self.bases[variable].knots
                if len(values) <= len(knots):  # so that a surface can make each value's own effect stronger or weaker
                    own = np.append(self._effects[start : start + len(values)], 0.0)[matches(edges_of(values), knots)]
                    effects[variable][:-1] += own - np.average(own, weights=self.bases[variable].shares[:-1])
                continue
            shares = self.bases[variable].shares[:-1]
            own = self._effects[start : start + len(shares)]
            effects[variable][:-1] = (own - own @ shares) * (shares > 0)
        return effects

    def prepare_surfaces(self, variables: Sequence[int]) -> None:
        """Give these variables their features for products."""
        effects = self.main_effects()
        for variable in variables:
            basis = self.bases[variable]
            evidence = np.square(effects[variable]) @ basis.shares * self.rows / self.response.noise
            self.surface_features[variable] = features = basis.for_surfaces(
                effects[variable], float(evidence / (evidence + 50))
            )
            self.tables[variable] = np.vstack([self.tables[variable], features.table])

    def product(self, variables: Sequence[int], features: Sequence[int]) -> Product:
        return [(each, self._main_features[each] + int(row)) for each, row in zip(variables, features, strict=True)]

    def add_surface(self, variables: Places, variance: float, most: int = MOST_TERM_COLUMNS) -> None:
        """`variance` is a first guess at what it adds. It gets its columns when the surfaces `grow`."""
        margins = [self.surface_features[variable] for variable in variables]
        spectrum = reduce(np.multiply.outer, [margin.spectrum for margin in margins])
        peak = np.prod([(np.square(table) * own[:, None]).max(initial=1.0) for table, own in margins])
        order = np.argsort(-spectrum.ravel(), kind="stable")[:most]
        features = np.transpose(np.unravel_index(order, spectrum.shape)) if len(order) else order
        term = SurfaceTerm(variables, features, spectrum.ravel()[order], len(self.components), float(WILDEST / peak))
        self.surfaces.append(term)
        self.components = np.append(self.components, min(variance, term.most_variance))

    def fit_surfaces(self, surfaces: Sequence[Places], rounds: int) -> "Workspace":
        self.prepare_surfaces(sorted({variable for surface in surfaces for variable in surface}))
        for surface in surfaces:
            self.add_surface(surface, FIRST_VARIANCE, max(MOST_TERM_COLUMNS, self.most_columns // len(surfaces)))
        for _ in range(rounds):
            self.grow()
        return self

    def grow(self) -> bool:
        """Give each surface the columns that its strength repays, as far as there is room, and refit if any are new."""
        noise = self.response.noise
        signals = [self.components[term.component] * term.spectrum * self.rows / noise for term in self.surfaces]
        least = [term.size or min(FIRST_COLUMNS, len(term.spectrum)) for term in self.surfaces]
        room = self.most_columns - len(self._matrix.gram) - sum(least) + sum(term.size for term in self.surfaces)
        wanted = np.concatenate([np.empty(0), *(signal[size:] for signal, size in zip(signals, least, strict=True))])
        worth = WORTH_A_COLUMN
        if len(wanted) > max(room, 0):
            worth = max(worth, np.sort(wanted)[-max(room, 0) - 1])
        columns: list[Product] = []
        spectra = [np.pad(self.spectra, ((0, len(self.components) - len(self.spectra)), (0, 0)))]
        for term, signal, size in zip(self.surfaces, signals, least, strict=True):
            new = slice(term.size, max(size, int(np.count_nonzero(signal > worth))))
            columns += [self.product(term.variables, features) for features in term.features[new]]
            spectra.append(np.zeros((len(self.components), new.stop - new.start)))
            spectra[-1][term.component] = term.spectrum[new]
            term.size = new.stop
        self.spectra = np.hstack(spectra)
        if columns:
            self._add_columns(columns)
            for steps in (1,) if self.is_costly else self.response.later_steps:
                self.refit(steps)
        return bool(columns)

    def evidence(self) -> Floats:
        """For each surface, about how much it raises the log marginal likelihood, taking its columns one by one."""
        unexplained = np.maximum(1 - self.dof, 1e-7)
        variances = np.maximum(self._last_variances * unexplained, 1e-300)
        by_column = (self.coef**2 / variances + np.log(unexplained)) / 2
        return np.array([by_column[self.spectra[term.component] > 0].sum() for term in self.surfaces])

    def explained(self) -> float:
        """The share of the target's variance that the columns take, as they are shrunk."""
        return float(self.coef @ self._matrix.gram @ self.coef) / self.rows

    def deviance_without(self, move: Floats) -> float:
        """In units of the noise, with this much taken off the coefficients of the last fit's active columns."""
        coef = np.zeros(len(self.fit.coef))
        coef[self.fit.active] = move
        response = self.response
        rows = response.rows
        fitted = response.fitted - response.scale * response.centred(self._matrix.times(coef)) / response.root
        return float(rows.weights @ rows.family.unit_deviance(rows.target, fitted + rows.offsets)) / response.variance

    def owners(self) -> list[Places]:
        """The term of each column, and then of each level."""
        terms = [tuple(variable for variable, _ in column) for column in self.columns]
        levels = np.repeat(self.large.variables, np.diff(self.large.starts)).tolist()
        return [()] * self._fixed + terms + [(variable,) for variable in levels]

    def drop_terms(self, terms: Collection[Places]) -> None:
        if terms:
            self.surfaces = [term for term in self.surfaces if term.variables not in terms]
            self.level_variances *= [(variable,) not in terms for variable in self.large.variables]
            self._keep_columns(np.array([owner not in terms for owner in self.owners()[: len(self.coef)]], dtype=bool))

    def shed(self, share: float) -> None:
        """Drop the surfaces' columns that add least to the fit, which together add this share of the misfit."""
        gains = self.dof * self.coef**2 / np.maximum(self._last_variances * (1 - self.dof), 1e-300)
        gains[[len(owner) < 2 for owner in self.owners()[: len(gains)]]] = np.inf
        order = np.argsort(gains, kind="stable")
        self._keep_columns((np.cumsum(gains[order]) >= share * self.total_misfit)[np.argsort(order)])

    def slopes(self, variable: int, values: Floats, step: float) -> Floats:
        """How fast the fit changes across a `step` in a number, on some rows."""
        own = [place for place, column in enumerate(self.columns) if variable in dict(column)]
        tensor = self._tensor([self.columns[place] for place in own])
        shift = step / 2 * (np.arange(len(values)) == variable)[:, None]
        coef = self.coef[self._fixed :][own]
        return (tensor.times(values + shift, coef) - tensor.times(values - shift, coef)) / step

    def layout(self) -> Layout:
        """Of the columns that take part."""
        response = self.response
        kept = self._with_signal(LEAST_SIGNAL)
        kept[: self._fixed] = True
        return Layout(
            self.bases,
            self.tables,
            list(compress(self.columns, kept[self._fixed :])),
            self.large,
            np.delete(self.variances(), np.flatnonzero(~kept)),
            response.noise,
            response.centre,
            response.scale,
            response.unit_weight,
            response.misfit,
            response.fitted,
            response.knows_noise,
            response.rows.directions,
            response.rows.blends,
        )


def _knots(curved: Floats, most_columns: int) -> int:
    """For each number, so that their curves leave room for surfaces."""
    many_valued = sum(len(np.unique(values[:2000])) > LEAST_KNOTS for values in curved)
    return int(np.clip(CURVE_SHARE * most_columns / max(many_valued, 1), LEAST_KNOTS, KNOTS))


def _large_categories(levels: Sequence[int]) -> LargeCategories:
    order = np.argsort(levels, kind="stable")
    sizes = np.array(levels, np.int64)[order]
    variables = sorted(order[(sizes > MOST_LEVELS) | (np.cumsum(sizes) > MOST_LEVELS_IN_ALL)].tolist())
    return LargeCategories(variables, np.cumsum([0, *(levels[variable] for variable in variables)]))
