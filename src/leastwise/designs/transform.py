"""One fold's fill, change of basis, centring and scaling, as one affine map.

A row's raw columns u include a column of ones, and an indicator for each term with gaps. The solver's columns are

    z = T'u,    T = (F B - e centre') diag(scale)

F picks the model's columns and adds `fill` times each one's gap indicator, B changes the basis of polynomials, and e
picks the column of ones. So with the moments M = sum(w u u') / sum(w), the Gram matrix is G = T' M T, and coefficients
b on z are the coefficients T b on u. The targets are the last columns of z, and are never scaled.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leastwise.designs.columns import GAP, Columns, LevelSpan
from leastwise.designs.linear import CodedPart, DerivedPart, Linear, PlainPart
from leastwise.designs.polynomial import Form
from leastwise.designs.spec import numerics
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import Reals, like, rounded, stacked


class Coding(NamedTuple):
    """How a method wants its columns."""

    baselines: bool
    """A category leaves out the level that earlier terms already span."""
    form: Form
    standardize: bool


@dataclass
class Transform:
    """Each vector has an entry for every model column, then for every target."""

    columns: Columns
    coding: Coding
    raw_means: Floats
    """The weighted mean of each raw column. For a level, that is its share of the weight."""
    shift: Floats
    """What the pass subtracted. `fill`, `mean` and `centre` are measured from it."""
    fill: Reals
    mean: Reals
    """Of the filled columns u'F."""
    centre: Reals
    """Of the filled columns in the coding's basis, u'FB."""
    exact_level: Reals
    """The same mean in the data's units."""
    variance: Floats = field(init=False)
    scale: Floats = field(init=False)
    """0 for a column that takes no part."""
    active: Ints = field(init=False)
    """The model columns that take part."""

    @classmethod
    def centring(
        cls, columns: Columns, coding: Coding, shift: Floats, raw_means: Reals, known_mean: Reals, fill: Reals | None
    ) -> "Transform":
        """`set_scales` completes it. `known_mean` is over the rows with no gap, and by default also fills them."""
        mean = known_mean
        if fill is None:
            fill = known_mean
        elif len(gappy := columns.gappy):
            gap_share = like(known_mean, np.zeros(len(shift)))
            gap_share[gappy] = raw_means[columns.gap[gappy]]
            mean = known_mean + (fill - known_mean) * gap_share
        centre = mean
        level = mean + shift
        if changes := columns.changes(coding.form, "stable"):
            centre = mean.copy()
            for at, change in changes:
                matrix = like(mean, change)
                centre[at] = (mean[at][None] @ matrix[1:])[0]
                level[at] = (level[at][None] @ matrix[1:])[0] + matrix[0]
        return cls(columns, coding, rounded(raw_means), shift, fill, mean, centre, level)

    def set_scales(self, variance: Floats, scale: Floats | None = None) -> None:
        """From the variances of u'FB, unless they are given. A column that varies only by rounding takes no part."""
        idle = variance <= (2 * EPS * self.level) ** 2
        square = variance
        if not self.columns.spec.intercept:  # a constant then stands in for it
            square = np.where(idle, self.level**2, variance)
            idle &= self.level == 0
        if scale is None:
            scale = np.ones(len(variance))
            if self.coding.standardize:
                np.divide(1.0, np.sqrt(square), out=scale, where=self.columns.is_number & ~idle)
        self.variance = variance
        self.scale = np.where(idle, 0.0, scale)
        self.active = self.scale[: self.columns.count].nonzero()[0]

    @property
    def level(self) -> Floats:
        return rounded(self.exact_level)

    @property
    def origin(self) -> Reals:
        """The point of u'F that every fit passes through: the mean, or with no intercept the data's 0."""
        return self.mean if self.columns.spec.intercept else -self.shift

    @property
    def target_origin(self) -> Reals:
        """The targets at that point, in the data's units."""
        return (self.origin + self.shift)[self.columns.count :]

    def to_columns(self, matrix: Reals) -> Reals:
        """(FB)' @ matrix, for a matrix with a row for each raw column."""
        columns = self.columns
        gappy = self.columns.gappy
        result = like(matrix, matrix.take(columns.index, 0))
        result[gappy] += matrix.take(columns.gap[gappy], 0) * self.fill[gappy][:, None]
        for at, change in columns.changes(self.coding.form, "stable"):
            result[at] = like(matrix, change)[1:].T @ result[at]
        return result

    def unscaled(self, support: Ints, coef: Floats) -> Floats:
        """Solver coefficients on some columns, as coefficients on every column of u'FB."""
        full = np.zeros((self.columns.count, coef.shape[1]))
        full[support] = coef * self.scale[support, None]
        return full

    def stable(self, support: Ints, coef: Floats) -> tuple[Ints, Floats]:
        """Solver coefficients as coefficients on u'F, whose polynomials are in the stable basis; and their columns."""
        if not self.columns.polys or self.coding.form == "stable":
            return support, coef * self.scale[support, None]
        full = self.columns.convert(self.unscaled(support, coef), self.coding.form, "stable")[1]
        return np.arange(len(full)), rounded(full)

    def to_raw(self, support: Ints, coef: Reals, constant: Reals) -> tuple[Ints, Reals]:
        """The function `constant + (u'F - origin) @ coef` as weights on raw columns, which may repeat.

        `support` may include targets. A level that this fold never saw gets the mean effect of the others.
        """
        columns = self.columns
        index = [columns.index[support], columns.one]
        weights = [coef, constant - like(coef, self.origin)[support][None] @ coef]
        if len(columns.gappy):
            gappy = np.flatnonzero(columns.gap[support] >= 0)
            index.append(columns.gap[support[gappy]])
            weights.append(coef[gappy] * like(coef, self.fill)[support[gappy]][:, None])
        for span in columns.level_spans:
            if (unseen := self.raw_means[span.counters] <= 0).any():
                index.append(span.raw[unseen].ravel())
                weights.append(np.tile(self._mean_effect(span, support, rounded(coef)), (int(unseen.sum()), 1)))
        return np.concatenate(index), stacked(weights)

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """T for the model's columns, then the intercept's if there is one, as each entry's column, row and value.

        They are sorted by column, and are in the same places for every fold.
        """
        columns = self.columns
        count = columns.count
        plain = np.arange(count)
        parts = []
        for at, change in columns.changes(self.coding.form, "stable"):
            sources, places = np.mgrid[at, at].reshape(2, -1)
            parts.append((places, sources, change.high[1:].ravel()))
            plain = np.setdiff1d(plain, places)
        parts.append((plain, plain, np.ones(len(plain))))
        places, sources, values = map(np.concatenate, zip(*parts, strict=True))
        gappy = columns.gap[sources] >= 0
        every = np.arange(count + columns.spec.intercept)
        constants = -rounded(self.centre)[:count] + (0.0 if columns.spec.intercept else self.level[:count])
        values = np.concatenate(
            [values, (values * rounded(self.fill)[sources])[gappy], np.append(constants, 1.0)[every]]
        )
        rows = np.concatenate([columns.raw[sources], columns.gap[sources[gappy]], columns.one.repeat(len(every))])
        places = np.concatenate([places, places[gappy], every])
        order = np.argsort(places, kind="stable")
        return places[order], rows[order], (values * np.append(self.scale[:count], 1.0)[places])[order]

    def reported(self, coef: Reals, at_origin: Reals) -> Reals:
        """The intercept (row 0) and coefficients as users see them, for functions given by `coef` on u'FB."""
        columns = self.columns
        intercept = like(coef, np.zeros(coef.shape[1]))
        if columns.spec.intercept:
            stable = columns.convert(coef, self.coding.form, "stable")[1]
            means = like(coef, self.mean[: columns.count]) + self.shift[: columns.count]
            intercept = like(coef, at_origin) - (means[None] @ stable)[0] + columns.convert(stable, "stable", "raw")[0]
        return stacked([intercept[None], columns.convert(coef, self.coding.form, "raw")[1]])

    def function(self, coef: Floats, at_origin: Floats | float) -> Linear:
        """`at_origin + (u'F - origin) @ coef`, in the form that is applied to a table's rows."""
        columns = self.columns
        count = self.columns.count
        # Where a term is missing it adds its filled columns and its indicator.
        in_gap = (np.where(columns.role == GAP, 1.0, rounded(self.fill)[:count]) * coef.T).T
        plain: slice | Ints = slice(count)
        plain_terms: slice | Ints = slice(None)
        if columns.term_count < count or columns.spans:
            plain = columns.plain
            plain_terms = columns.term[columns.plain]
            by_term = np.zeros((columns.term_count, *coef.shape[1:]))
            np.add.at(by_term, columns.term, in_gap)
            in_gap = by_term
        return Linear(
            np.asarray(at_origin - rounded(self.origin)[:count] @ coef),
            PlainPart(columns.spec.plain, self.shift[plain], coef[plain], in_gap[plain_terms]),
            [
                DerivedPart(span.term, self.shift[span.at], coef[span.at], in_gap[span.index, ...])
                for span in columns.spans
                if not isinstance(span, LevelSpan)
            ],
            [self._coded_part(span, coef, in_gap[span.index, ...]) for span in columns.level_spans],
        )

    def _coded_part(self, span: LevelSpan, coef: Floats, gap: Floats) -> CodedPart:
        width = span.raw.shape[1]
        further = coef.shape[1:]
        shares = self.raw_means[span.counters]
        table = np.zeros((len(span.levels) + 1, width, *further))
        table[span.kept] = coef[span.at].reshape(len(span.kept), width, *further)
        table[-1] = np.tensordot(shares, table[:-1], 1)
        seen = np.flatnonzero(shares > 0)
        levels = [span.levels[place] for place in seen.tolist()]
        return CodedPart(span.term, levels, table[np.append(seen, -1)], gap if numerics(span.term) else 0 * gap)

    def _mean_effect(self, span: LevelSpan, support: Ints, coef: Floats) -> Floats:
        """The effects of a term's levels, weighted by how often each occurs."""
        inside = np.flatnonzero((support >= span.at.start) & (support < span.at.stop))
        level, column = np.divmod(support[inside] - span.at.start, span.raw.shape[1])
        shares = np.zeros((span.raw.shape[1], len(inside)))
        shares[column, np.arange(len(inside))] = self.raw_means[span.counters[span.kept[level]]]
        return shares @ coef[inside]
