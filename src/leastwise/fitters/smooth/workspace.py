"""A smooth model of rows in memory, to which terms can be added. It learns each term's size and smoothing.

Columns are held in single precision, which is plenty for choosing. Coefficients are found afterwards in double.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from leastwise.designs.tensor import Product, Tensor
from leastwise.families import BINOMIAL, GAUSSIAN
from leastwise.fitters.smooth.basis import KNOTS, LEAST_KNOTS, SMOOTH_POWER, Basis, Features
from leastwise.fitters.smooth.layout import UNPENALISED, LargeCategories, Layout, Observations, toward
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.variance_components import (
    LEAST_SIGNAL,
    LevelBlock,
    NormalEquations,
    Posterior,
    fellner_schall,
    posterior,
)

FIRST_VARIANCE = 0.02
FIRST_STEPS, LATER_STEPS = 4, 2
GLM_STEPS = (3, 1)
"""The first steps, with new working weights after each run. One more follows once the tails are settled."""
STALE_WEIGHTS = 0.4
"""The relative change in working weights, as a root mean square, that repays a new Gram matrix."""
LEAST_NOISE = 1e-4
"""What single precision resolves, as a share of the target's variance."""
MOST_LEVELS, MOST_LEVELS_IN_ALL = 256, 800
"""Past these, a category's levels are not dense columns."""
BINARY_KNOTS = 32
"""A yes or no says too little to place more."""
CURVE_SHARE = 0.65
"""Of the columns, for curves."""
FIRST_COLUMNS, MOST_TERM_COLUMNS = 24, 400
WORTH_A_COLUMN = 0.3
"""A surface gains a column whose prior variance is this share of its estimate's sampling variance."""
OUTLIER = 4.0
"""While choosing, a residual counts as at most this many standard deviations."""
WILDEST = 4.0
"""The most prior variance, as a multiple of the target's, that a surface's column has at its most extreme corner.
Rows may never visit that corner, as with two rare levels, and then nothing else holds a prediction there."""
BLOCK_COLUMNS = 256
SPARE_ROWS = 20
"""It takes this many more rows than parameters to estimate a dispersion."""
OVERDISPERSED = 2.0
"""Counts that vary this many times as much as their family says have their dispersion estimated after all."""


@dataclass
class SurfaceTerm:
    variables: tuple[int, ...]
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
        self._rows, self._fitted = rows, rows.first_guess()
        working = rows.working(self._fitted)
        self.values, self.rows, self.unit_weight = rows.values, len(rows.target), float(working.weights.mean())
        weights, target = working.weights / self.unit_weight, working.target
        self.root = np.sqrt(weights)
        self.centre = float(np.average(target - target[0], weights=weights) + target[0])
        self.scale = float(np.average((target - self.centre) ** 2, weights=weights) ** 0.5) or 1.0
        self._observed = self._target = (target - self.centre) / self.scale * self.root
        self.is_glm = rows.family != GAUSSIAN
        self._is_binary = rows.family == BINOMIAL and bool(np.isin(rows.target, (0, 1)).all())
        has_spare_rows = self.rows >= sum(levels) + len(rows.fixed) + SPARE_ROWS
        self._are_counts = rows.family.are_counts(rows.target, rows.weights, has_spare_rows)
        weights = rows.weights * rows.presence / rows.weights.mean()
        variables = zip(rows.values, levels, rows.marginals, curved or [False] * len(levels), strict=True)
        knots = _knots(rows.values[np.flatnonzero(curved)], most_columns)
        if rows.family == BINOMIAL and (self._is_binary or self._are_counts):
            knots = min(knots, BINARY_KNOTS)
        self.bases = [Basis(values, weights, count, known, bends, knots) for values, count, known, bends in variables]
        for basis in () if curved else self.bases:
            basis.slopes = np.ones(5)
        self.large = _large_categories(levels)
        self._indicators = self.large.indicators(self.values, self.root)
        self._pairs = self.large.pairs(self._indicators)
        self.most_columns = most_columns

        self.columns: list[Product] = []
        self.surfaces: list[SurfaceTerm] = []
        self.surface_features: dict[int, Features] = {}
        self._blocks: list[np.ndarray] = []
        """The columns, centred and times the roots of the weights."""
        self._gram, self._by_level = np.empty((0, 0), np.float32), np.empty((0, self.large.levels))
        self._fixed = len(rows.fixed)
        self._tail_components: list[int] = []
        self._append((rows.fixed * self.root).astype(np.float32))
        self.tables, self.spectra = self._main_effects()
        self._main_features = [len(table) for table in self.tables]
        self._add_columns([[(place, row)] for place, table in enumerate(self.tables) for row in range(len(table))])
        self.components = np.full(len(self.spectra), FIRST_VARIANCE)
        self.level_variances = np.full(len(self.large.variables), FIRST_VARIANCE)
        self.noise, self._effects = 0.5, np.zeros(self.large.levels)
        self.coef: Floats
        self.dof: Floats
        self._last_variances: Floats
        self.misfit = self.noise = 1.0 if self._is_binary else self._noise_of_counts if self._are_counts else self.noise
        for steps in GLM_STEPS if self.is_glm else [FIRST_STEPS]:
            self.refit(steps, prunes=True)
        if self._tail_components:
            self._settle_tails()
        self.refit(1, prunes=True)

    def _settle_tails(self) -> None:
        """The tails have had slopes of their own. Now each line takes them in as far as they agree with it."""
        places = {column[0]: place for place, column in enumerate(self.columns, self._fixed)}
        doubts = self._last_variances * np.maximum(1 - self.dof, 1e-7)
        kept = np.ones(len(self._gram), dtype=bool)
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

    @property
    def _noise_of_counts(self) -> float:
        """That of a dispersion of 1."""
        return max(1 / (self.unit_weight * self.scale**2), LEAST_NOISE)

    def _next_noise(self, fit: Posterior) -> float:
        if self._is_binary:
            return self.noise
        if self._are_counts:
            can_tell = self.rows - fit.dof.sum() > SPARE_ROWS
            if not (can_tell and fit.noise > OVERDISPERSED * self._noise_of_counts):
                return self._noise_of_counts
        return max(fit.noise, LEAST_NOISE)

    def _main_effects(self) -> tuple[list[Floats], Floats]:
        """A number has a line, and a curve that is smooth, rough or unordered. All the lines also share a component."""
        tables = []
        components: list[tuple[int, Floats]] = []
        lines_at = []
        first = self._fixed
        for place, basis in enumerate(self.bases):
            if place in self.large.variables:
                tables.append(np.empty((0, basis.slots)))
                continue
            groups = basis.linear()
            if groups and not basis.is_category:
                lines_at.append(first)
            self._tail_components += range(len(components) + 1, len(components) + len(groups))
            for table, spectrum in groups:
                components.append((first, spectrum))
                first += len(table)
            waves, spectrum = basis.curve()
            if len(waves):
                components.append((first, spectrum))
                components.append((first, spectrum**SMOOTH_POWER / np.sum(spectrum**SMOOTH_POWER)))
            if len(waves) > 3:
                components.append((first, np.full(len(waves), 0.1 / len(waves))))
            first += len(waves)
            tables.append(np.vstack([*(group.table for group in groups), waves]))
        spectra = np.zeros((len(components) + 1, first))
        for row, (start, spectrum) in zip(spectra, components, strict=False):
            row[start : start + len(spectrum)] = spectrum
        spectra[-1, lines_at] = 1 / max(len(lines_at), 1) if len(lines_at) > 12 else 0.0
        return tables, spectra

    def matrix(self, columns: Sequence[Product], scales: Floats) -> np.ndarray:
        tensor = Tensor.of([basis.knots for basis in self.bases], self.tables, columns)
        return tensor.matrix(self.values, scales, np.float32)

    def _add_columns(self, columns: list[Product]) -> None:
        runs = [columns[first : first + BLOCK_COLUMNS] for first in range(0, len(columns), BLOCK_COLUMNS)]
        self._append(*in_parallel(partial(self.matrix, scales=self.root), runs, 10.0 * len(columns) * self.rows))
        self.columns += columns

    def _append(self, *new: np.ndarray) -> None:
        """Border the Gram matrix, a pair of blocks at a time."""
        root, old = self.root.astype(np.float32), len(self._blocks)
        for block in new:
            for column, mean in zip(block, block @ root / self.rows, strict=True):
                column -= mean * root
        self._blocks += new
        edges = np.cumsum([0, *map(len, self._blocks)])
        gram = np.empty((edges[-1], edges[-1]), np.float32)
        gram[: edges[old], : edges[old]] = self._gram

        def fill(pair: tuple[int, int]) -> None:
            down, across = (slice(*edges[place : place + 2]) for place in pair)
            gram[down, across] = product = self._blocks[pair[0]] @ self._blocks[pair[1]].T
            gram[across, down] = product.T

        pairs = [(late, early) for late in range(old, len(self._blocks)) for early in range(late + 1)]
        in_parallel(fill, pairs, 0.1 * self.rows * edges[-1] * (edges[-1] - edges[old]))
        by_level = [(self._indicators @ block.T).T if self.large.levels else np.empty((len(block), 0)) for block in new]
        self._gram, self._by_level = gram, np.vstack([self._by_level, *by_level])

    def _keep_columns(self, kept: np.ndarray) -> None:
        kept[: self._fixed] = True
        places, first, old, self._blocks = np.flatnonzero(kept), 0, self._blocks, []
        while old:  # a block at a time, so that the columns are never held twice
            block = old.pop(0)
            own, first = kept[first : first + len(block)], first + len(block)
            block = block if own.all() else block[own]
            if self._blocks and len(self._blocks[-1]) + len(block) <= 3 * BLOCK_COLUMNS // 2:
                block = np.concatenate([self._blocks.pop(), block])
            self._blocks.append(block)
        self._gram, self._by_level = self._gram.take(places, 0).take(places, 1), self._by_level[places]
        self.columns = [self.columns[place - self._fixed] for place in places[self._fixed :].tolist()]
        self.spectra, self.coef, self.dof = self.spectra[:, places], self.coef[places], self.dof[places]
        self._last_variances = self._last_variances[places]

    def variances(self) -> Floats:
        dense = self.components @ self.spectra
        dense[: self._fixed] = UNPENALISED
        return np.append(dense, self.level_variances.repeat(np.diff(self.large.starts)))

    def refit(self, steps: int, prunes: bool = False) -> None:
        """Update every variance `steps` times, and find the residuals. If it `prunes`, idle columns are dropped.

        Then move outlying targets in to their limit, or for a GLM take the next working problem.
        """
        target, count, levels = self._target.astype(np.float32), len(self._gram), None
        if self.large.levels:
            levels = LevelBlock(
                self._by_level, self._indicators @ self.root, self._pairs, self._indicators @ self._target
            )
        cross = np.concatenate([block @ target for block in self._blocks], dtype=np.float64)
        equations = NormalEquations(self._gram, cross, float(self._target @ self._target), self.rows, self.rows, levels)
        for _ in range(steps):
            variances = self.variances()
            fit = posterior(equations, variances, self.noise, self._effects)
            self.components = fellner_schall(self.components, self.spectra, variances, fit)
            self.components[self._tail_components] = FIRST_VARIANCE
            for term in self.surfaces:
                self.components[term.component] = min(self.components[term.component], term.most_variance)
            self.noise = self._next_noise(fit)
            self._effects = fit.coef[count:]
            if self.large.levels:
                squares, dof = (
                    np.add.reduceat(each[count:], self.large.starts[:-1]) for each in (fit.coef**2, fit.dof)
                )
                self.level_variances = squares / np.maximum(dof, 1e-300)
        self.coef, self.dof, self._last_variances = fit.coef[:count], fit.dof[:count], variances[:count]

        fitted, first = self._effects @ self._indicators, 0
        for block in self._blocks:
            fitted += self.coef[first : first + len(block)].astype(np.float32) @ block
            first += len(block)
        residuals = self._observed - fitted
        residuals -= self.root * (self.root @ residuals / self.rows)
        if prunes:
            self._keep_columns(self.variances()[:count] * self._gram.diagonal() > LEAST_SIGNAL * self.noise / 3)
        if self.is_glm:
            self._linearise(self.centre + self.scale * (self._observed - residuals) / self.root, fit.dof.sum())
            return
        self.misfit = self.noise
        limit = OUTLIER * np.sqrt(np.mean(residuals**2) * self.rows / max(self.rows - fit.dof.sum(), 1.0))
        self.residuals = np.clip(residuals, -limit, limit)
        """Times the roots of the weights."""
        self._target = self._observed + self.residuals - residuals
        self._target -= self.root * (self.root @ self._target / self.rows)

    def _linearise(self, fitted: Floats, dof: float) -> None:
        """Weights that have hardly changed are kept, which only makes the step a little less than Newton's."""
        rows, dispersion = self._rows, self.noise * self.unit_weight * self.scale**2
        self.misfit = (
            float(rows.weights @ rows.family.deviance(rows.target, fitted + rows.offsets) + 2 * dispersion * dof)
            / self.rows
        )
        self._fitted = toward(self._fitted, fitted)
        working, old = rows.working(self._fitted), self.unit_weight * self.root**2
        if np.sum((working.weights - old) ** 2 / old) > STALE_WEIGHTS**2 * old.sum():
            self._reweigh(working.weights)
            self.noise, old = dispersion / (self.unit_weight * self.scale**2), working.weights
        step = (working.target - self._fitted) * working.weights / old
        self.centre = float(np.average(self._fitted + step, weights=old))
        self._observed = self._target = (self._fitted + step - self.centre) / self.scale * self.root
        self.residuals = (step - np.average(step, weights=old)) / self.scale * self.root

    def _reweigh(self, weights: Floats) -> None:
        self.unit_weight = float(weights.mean())
        root, blocks, self._blocks = np.sqrt(weights / self.unit_weight), self._blocks, []
        for block in blocks:
            block *= (root / self.root).astype(np.float32)
        self.root, self._indicators = root, self.large.indicators(self.values, root)
        self._pairs = self.large.pairs(self._indicators)
        self._gram, self._by_level = np.empty((0, 0), np.float32), np.empty((0, self.large.levels))
        self._append(*blocks)

    def main_effects(self) -> list[Floats]:
        """On each variable's slots."""
        effects = [np.zeros(basis.slots) for basis in self.bases]
        for column, coef in zip(self.columns, self.coef[self._fixed :].tolist(), strict=True):
            if len(column) == 1:
                effects[column[0][0]] += coef * self.tables[column[0][0]][column[0][1]]
        for variable, start in zip(self.large.variables, self.large.starts, strict=False):
            shares = self.bases[variable].shares[:-1]
            own = self._effects[start : start + len(shares)]
            effects[variable][:-1] = (own - own @ shares) * (shares > 0)
        return effects

    def prepare_surfaces(self, variables: Sequence[int]) -> None:
        """Give these variables their features for products."""
        effects = self.main_effects()
        for variable in variables:
            basis = self.bases[variable]
            evidence = np.square(effects[variable]) @ basis.shares * self.rows / self.noise
            self.surface_features[variable] = features = basis.for_surfaces(
                effects[variable], float(evidence / (evidence + 50))
            )
            self.tables[variable] = np.vstack([self.tables[variable], features.table])

    def product(self, variables: Sequence[int], features: Sequence[int]) -> Product:
        return [(each, self._main_features[each] + int(row)) for each, row in zip(variables, features, strict=True)]

    def add_surface(self, variables: tuple[int, ...], variance: float, most: int = MOST_TERM_COLUMNS) -> None:
        """`variance` is a first guess at what it adds. It gets its columns when the surfaces `grow`."""
        margins = [self.surface_features[variable] for variable in variables]
        spectrum = reduce(np.multiply.outer, [margin.spectrum for margin in margins])
        peak = np.prod([(np.square(table) * own[:, None]).max(initial=1.0) for table, own in margins])
        order = np.argsort(-spectrum.ravel(), kind="stable")[:most]
        features = np.transpose(np.unravel_index(order, spectrum.shape)) if len(order) else order
        term = SurfaceTerm(variables, features, spectrum.ravel()[order], len(self.components), float(WILDEST / peak))
        self.surfaces.append(term)
        self.components = np.append(self.components, min(variance, term.most_variance))

    def grow(self) -> bool:
        """Give each surface the columns that its strength repays, as far as there is room, and refit if any are new."""
        signals = [self.components[term.component] * term.spectrum * self.rows / self.noise for term in self.surfaces]
        least = [term.size or min(FIRST_COLUMNS, len(term.spectrum)) for term in self.surfaces]
        room = self.most_columns - len(self._gram) - sum(least) + sum(term.size for term in self.surfaces)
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
            spectra[-1][term.component], term.size = term.spectrum[new], new.stop
        self.spectra = np.hstack(spectra)
        if columns:
            self._add_columns(columns)
            self.refit(LATER_STEPS)
        return bool(columns)

    def evidence(self) -> Floats:
        """For each surface, about how much it raises the log marginal likelihood, taking its columns one by one."""
        unexplained = np.maximum(1 - self.dof, 1e-7)
        variances = np.maximum(self._last_variances * unexplained, 1e-300)
        by_column = (self.coef**2 / variances + np.log(unexplained)) / 2
        return np.array([by_column[self.spectra[term.component] > 0].sum() for term in self.surfaces])

    def drop_surfaces(self, dropped: Sequence[SurfaceTerm]) -> None:
        if dropped:
            components = [term.component for term in dropped]
            self.surfaces = [term for term in self.surfaces if term.component not in components]
            self._keep_columns(self.spectra[components].sum(axis=0) == 0)

    def layout(self) -> Layout:
        """Of the columns that take part."""
        variances, count = self.variances(), len(self._gram)
        kept = variances[:count] * self._gram.diagonal() > LEAST_SIGNAL * self.noise
        kept[: self._fixed] = True
        columns = [column for column, keep in zip(self.columns, kept[self._fixed :].tolist(), strict=True) if keep]
        variances = np.append(variances[:count][kept], variances[count:])
        return Layout(
            self.bases,
            self.tables,
            columns,
            self.large,
            variances,
            self.noise,
            self.centre,
            self.scale,
            self.unit_weight,
            self.misfit,
            self._fitted if self.is_glm else None,
            self._is_binary or (self._are_counts and self.noise <= OVERDISPERSED * self._noise_of_counts),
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
