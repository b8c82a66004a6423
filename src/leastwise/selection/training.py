"""One set of training rows as a solver sees it, and the way back from its solutions to functions of a row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.features.columns import GAP, NUMBER, Columns, LevelSpan, Span
from leastwise.features.design import Plain, numerics
from leastwise.features.linear import CodedPart, DerivedPart, Linear, PlainPart
from leastwise.features.polynomial import Form
from leastwise.runtime.arrays import EPS, Bools, Floats, Ints
from leastwise.runtime.double import Double, like, rounded
from leastwise.solvers.problem import Path


class NeedsDigits(Exception):
    """Moments in double precision are not enough for this step."""


class View(NamedTuple):
    """How a method wants its columns."""

    baselines: bool
    form: Form
    standardize: bool


@dataclass
class Statistics:
    """Of the model's columns, with the target as the last entry. They are `Double` where the moments are."""

    raw_sums: Floats
    """The weighted sum of each raw column, which for a level is its weight."""
    weight: float
    rows: int
    shift: Floats
    fill: Any
    """What a gap is filled with, less the shift."""
    mean: Any
    """Less the shift, in the stable form."""
    level: Floats
    """The mean itself, in the view's form."""
    variance: Floats
    inverse_scale: Floats
    """What each column is multiplied by for the solver: 0 if it takes no part."""


def inverse_scales(columns: Columns, view: View, variance: Floats, level: Floats, idle: Bools) -> Floats:
    """A column is constant if its spread is no more than the rounding of its values."""
    constant = idle | (variance <= (2 * EPS * level) ** 2)
    if not columns.design.intercept:
        variance, constant = np.where(constant, level**2, variance), constant & (level == 0)
    scale = np.ones(len(variance))
    if view.standardize:
        np.divide(1.0, np.sqrt(np.abs(variance[:-1])), out=scale[:-1], where=(columns.role == NUMBER) & ~constant[:-1])
    scale[constant] = 0.0
    return scale


def convert(columns: Columns, coef: Any, source: Form, result: Form) -> tuple[Any, Any]:
    """Columns of coefficients in another polynomial form, and the constant that each then needs."""
    changes = columns.changes(source, result)
    constant, converted = like(coef, np.zeros(coef.shape[1])), coef.copy() if changes else coef
    for at, change in changes:
        both = like(coef, change) @ coef[at]
        constant, converted[at] = constant + both[0], both[1:]
    return constant, converted


@dataclass
class Training:
    columns: Columns
    view: View
    statistics: Statistics
    problem: Any
    """A `Gram` or `Rows`."""
    final: bool
    """No more digits can be had."""
    noise: Floats
    """For each of the solver's columns and the target, the rounding in its values and sums."""
    exact: Double | None = None
    """[G c; c' spread] in double-double."""
    order: Ints | None = None
    """The model column for each of the solver's, where they differ."""
    least_squares: Any = None
    """OLS, once it has been solved."""

    @property
    def scale(self) -> Floats:
        return self.statistics.inverse_scale[:-1]

    @property
    def offset(self) -> Any:
        """What the fit takes each shifted stable column, and the target, to be measured from."""
        return self.statistics.mean if self.columns.design.intercept else -self.statistics.shift

    @property
    def centre(self) -> float:
        """What every fit predicts at `offset`."""
        return float(rounded(self.offset[-1] + self.statistics.shift[-1]))

    def for_solver(self, values: Floats) -> Floats:
        return values if self.order is None else values[self.order]

    def unscaled(self, path: Path) -> tuple[Ints, Floats]:
        """A path's model columns, and its coefficients in their units and the view's form."""
        support = path.support if self.order is None else self.order[path.support]
        return support, path.coef * self.scale[support, None]

    def spread_out(self, support: Ints, coef: Any) -> Any:
        full = like(coef, np.zeros((self.columns.count, coef.shape[1])))
        full[support] = coef
        return full

    def stable(self, path: Path) -> tuple[Ints, Floats]:
        support, coef = self.unscaled(path)
        if not self.columns.changes(self.view.form, "stable"):
            return support, coef
        full = convert(self.columns, self.spread_out(support, coef), self.view.form, "stable")[1]
        return np.arange(len(full)), full

    def residual_vectors(self, path: Path) -> tuple[Ints, Floats]:
        """Raw columns, which may repeat, and the weights on them that give prediction less target for any row."""
        columns, recipe = self.columns, self.columns.encoding.recipe
        support, coef = self.stable(path)
        offset = rounded(self.offset)
        constant = self.intercept_drift(path) + offset[-1] - offset[support] @ coef
        assert columns.design.target is not None
        index = [columns.raw[support], np.array([recipe.one, recipe.targets[columns.design.target]])]
        weights = [coef, constant[None], np.full((1, coef.shape[1]), -1.0)]
        if len(gappy := np.flatnonzero(columns.gap[support] >= 0)):
            index.append(columns.gap[support[gappy]])
            weights.append(coef[gappy] * rounded(self.statistics.fill)[support[gappy], None])
        for span in columns.level_spans:
            if not (seen := self.statistics.raw_sums[span.counters] > 0).all():
                index.append(span.raw[~seen].ravel())
                weights.append(np.tile(self._mean_effect(span, support, coef), (int(np.count_nonzero(~seen)), 1)))
        return np.concatenate(index), np.concatenate(weights)

    def intercept_drift(self, path: Path) -> Any:
        """How far an iterated intercept is from the best one for its slopes."""
        if path.intercept is None:
            return 0.0
        support, coef = self.unscaled(path)
        return path.intercept - (self.statistics.level[-1] - self.statistics.level[support] @ coef)

    def _mean_effect(self, span: LevelSpan, support: Ints, coef: Floats) -> Floats:
        """What an unseen level gets: the effects of the seen ones, weighted by how often each occurs."""
        inside = np.flatnonzero((support >= span.at.start) & (support < span.at.stop))
        level, column = np.divmod(support[inside] - span.at.start, span.raw.shape[1])
        shares = np.zeros((span.raw.shape[1], len(inside)))
        shares[column, np.arange(len(inside))] = self.statistics.raw_sums[span.counters[span.kept[level]]]
        return shares @ coef[inside] / self.statistics.weight

    def linear(self, coef: Floats, constant: Any) -> Linear:
        """The function `constant + (columns - offset) @ coef`, for stable coefficients on every column."""
        columns, shift = self.columns, self.statistics.shift
        fill, plain = rounded(self.statistics.fill)[:-1], slice(None)
        gap = (fill * coef.T).T
        if columns.spans or columns.encoding.gaps:
            by_term = np.zeros((columns.term_count, *coef.shape[1:]))
            np.add.at(by_term, columns.term, (np.where(columns.role == GAP, 1.0, fill) * coef.T).T)
            is_plain = (columns.role == NUMBER) & ~np.isin(columns.term, [span.index for span in columns.spans])
            plain = np.flatnonzero(is_plain)  # type: ignore[assignment]
            gap = by_term[columns.term[plain]]
        runs = [term.names for term in columns.design.terms if isinstance(term, Plain)]
        names = runs[0] if len(runs) == 1 else [name for run in runs for name in run]
        return Linear(
            np.asarray(constant - rounded(self.offset)[:-1] @ coef),
            PlainPart(names, shift[:-1][plain], coef[plain], gap),
            [
                DerivedPart(span.term, shift[span.at], coef[span.at], by_term[span.index, ...])
                for span in columns.spans
                if type(span) is Span
            ],
            [self._coded_part(span, coef, by_term[span.index, ...]) for span in columns.level_spans],
        )

    def predictor(self, coef: Floats, drift: Any = 0.0) -> Linear:
        """The fitted function for stable coefficients."""
        return self.linear(coef, self.centre + drift)

    def _coded_part(self, span: LevelSpan, coef: Floats, gap: np.ndarray) -> CodedPart:
        width, further = span.raw.shape[1], coef.shape[1:]
        table = np.zeros((len(span.levels) + 1, width, *further))
        table[span.kept] = coef[span.at].reshape(-1, width, *further)
        table[-1] = self._mean_effect(span, np.arange(span.at.start, span.at.stop), coef[span.at])
        seen = np.flatnonzero(self.statistics.raw_sums[span.counters] > 0)
        levels = [span.levels[place] for place in seen.tolist()]
        return CodedPart(span.term, levels, table[np.append(seen, -1)], gap if numerics(span.term) else 0 * gap)
