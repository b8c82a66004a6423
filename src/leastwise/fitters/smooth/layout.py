"""The columns of a smooth model and their prior, and the sums that fitting them needs from any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from leastwise.data.sample import Marginal
from leastwise.designs.repeated import edges_of, matches
from leastwise.designs.tensor import Product, Tensor
from leastwise.families import Family
from leastwise.fitters.smooth.basis import Basis
from leastwise.fitters.smooth.blends import Blend, with_blends
from leastwise.formula.terms import PERIODS, SEASONS
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.variance_components import Group, LevelBlock, NormalEquations

TILE_ROWS = 1040
"""Not a power of two, which would make a tile's transpose miss the cache."""
SINGLE_COLUMNS, SINGLE_NOISE = 300, 0.005
"""With so many columns and so much noise, a tile's products are summed in single precision. That is twice as fast, and
moves no prediction by a hundredth of its own standard error."""
LEAST_INFORMATION, LONGEST_MOVE = 1e-6, 3.0
UNPENALISED = 1e12
"""The prior variance of a column that is not in an `s` term."""
Places = tuple[int, ...]
"""A term, as its variables' places in rising order."""


class Observations(NamedTuple):
    """Some rows, along the last axis."""

    values: Floats
    """For each variable."""
    fixed: Floats
    """The unpenalised columns."""
    target: Floats
    weights: Floats
    offsets: Floats
    presence: Floats
    """Below 1 for a rare kind of row, of which a sample has more than its share."""
    family: Family
    marginals: Sequence[Marginal | None]
    """For each variable, if the layout is to serve rows beyond these."""
    periods: Sequence[float] = ()
    """For each variable, 0 unless it wraps round."""
    dates: Sequence[int] = ()
    """The variables that are time, or parts of it."""
    directions: Mapping[int, int] = {}
    """Numbers whose values get no effects of their own: 1 if the fit may only rise with one, -1 fall, or else 0."""
    blends: Sequence[Blend] = ()
    """What the last of the variables are made of."""
    start: Floats | None = None
    """Where Fisher scoring starts, if an earlier fit says."""

    def take(self, rows: Bools) -> "Observations":
        values, fixed, target, weights, offsets, presence = (part.compress(rows, -1) for part in self[:6])
        start = None if self.start is None else self.start[rows]
        return Observations(values, fixed, target, weights, offsets, presence, *self[6:-1], start)

    def without(self, variables: Sequence[int]) -> "Observations":
        """These variables are made constant."""
        values = self.values.copy()
        values[variables] = 0.0
        marginals = [None if place in variables else own for place, own in enumerate(self.marginals)]
        return self._replace(values=values, marginals=marginals)

    def blended(self, blends: Sequence[Blend]) -> "Observations":
        places = range(len(self.values), len(self.values) + len(blends))
        return self._replace(
            values=with_blends(self.values, blends),
            marginals=[*self.marginals, *(None for _ in blends)],
            periods=[*self.periods, *(0 for _ in blends)],
            directions={**self.directions, **dict.fromkeys(places, 0)},
            blends=blends,
        )

    def working(self, fitted: Floats) -> "Observations":
        """The least-squares problem whose solution is the next step of Fisher scoring. `fitted` has no offset."""
        scores, information = self.family.scores(self.target, fitted + self.offsets)
        information = np.maximum(information, LEAST_INFORMATION * information.mean() if len(scores) else 0.0)
        return self._replace(target=fitted + scores / information, weights=self.weights * information)

    def lets_trend_cancel(self, term: Sequence[int]) -> bool:
        """Whether a surface would pair the time of year with time, which can fit any history, or with itself."""
        periods = [self.periods[place] for place in term if place in self.dates]
        seasons = sum(PERIODS[part] in periods for part in SEASONS)
        return seasons + (0 in periods) > 1

    def first_guess(self) -> Floats:
        return self.family.first_guess(self.target, self.weights, self.offsets) if self.start is None else self.start


def toward(fitted: Floats, wanted: Floats) -> Floats:
    """Where to take the next working problem. That need not be a fit, so each row's move can be limited."""
    return fitted + np.clip(wanted - fitted, -LONGEST_MOVE, LONGEST_MOVE)


@dataclass
class Sums:
    """Uncentred, for the rows [fixed, columns, y, 1]. Sums of other rows can be added."""

    moments: Floats
    by_level: Floats
    """For each level of the large categories."""
    pairs: Any
    """The weight that each two of those levels share, as a sparse matrix."""
    rows: float

    def __add__(self, other: "Sums") -> "Sums":
        parts = (self.moments + other.moments, self.by_level + other.by_level, self.pairs + other.pairs)
        return Sums(*parts, self.rows + other.rows)

    def __iadd__(self, other: "Sums") -> "Sums":
        self.moments += other.moments
        self.by_level += other.by_level
        self.pairs += other.pairs
        self.rows += other.rows
        return self

    @property
    def weight(self) -> float:
        return float(self.moments[-1, -1])

    @property
    def means(self) -> Floats:
        return self.moments[-1, :-1] / self.weight

    def equations(self) -> NormalEquations:
        means = self.means
        levels = None
        centred = self.moments[:-1, :-1] - self.weight * np.outer(means, means)
        if len(self.by_level):
            weights = self.by_level[:, -1]
            cross = self.by_level[:, :-1].T - np.outer(means, weights)
            levels = LevelBlock(cross[:-1], weights, self.pairs, cross[-1])
        return NormalEquations(centred[:-1, :-1], centred[-1, :-1], centred[-1, -1], self.weight, self.rows, levels)

    def squared_error(self, coef: Floats, intercept: float, target: float = 1.0) -> float:
        """sum(w r^2) from a multiple of the `target`, where `coef` covers the dense columns and then the levels."""
        count = len(self.moments) - 2
        dense = np.append(coef[:count], [-target, intercept])
        effects = coef[count:]
        on_levels = 2 * self.by_level @ dense + self.by_level[:, -1] * effects + self.pairs @ effects
        return max(float(dense @ self.moments @ dense + effects @ on_levels), 0.0)


@dataclass
class LargeCategories:
    """Variables whose levels are not columns. They are numbered one after another."""

    variables: list[int]
    starts: Ints
    """For each, and one more."""
    values: dict[int, Floats] = field(default_factory=dict)
    """For a number, its repeated values, which are its levels. Its other rows have none."""

    @property
    def levels(self) -> int:
        return int(self.starts[-1])

    def with_values(self, values: dict[int, Floats]) -> "LargeCategories":
        """The categories, followed by these numbers in place of any others."""
        count = len(self.variables) - len(self.values)
        starts = self.starts[count] + np.cumsum([len(own) for own in values.values()], dtype=np.intp)
        return LargeCategories([*self.variables[:count], *values], np.append(self.starts[: count + 1], starts), values)

    def indicators(self, values: Floats, scales: Floats) -> Any:
        """C', with each row of the table times its scale."""
        codes = values[self.variables]
        for own, variable in zip(codes, self.variables, strict=True):
            if variable in self.values:
                own[:] = matches(edges_of(self.values[variable]), own)
        places, rows = np.nonzero(codes >= 0)
        levels = codes[places, rows].astype(np.intp) + self.starts[places]
        return csr_array((scales[rows], (levels, rows)), (self.levels, len(scales)))

    def pairs(self, indicators: Any) -> Any:
        if len(self.variables) < 2:
            return csr_array((self.levels, self.levels))
        pairs = indicators @ indicators.T
        pairs.setdiag(0.0)
        return pairs


@dataclass
class Layout:
    """What a search leaves: columns and their prior variances. The target is (y - centre) / scale throughout."""

    bases: list[Basis]
    tables: list[Floats]
    """Each variable's features: those of its main effect, then those for surfaces."""
    columns: list[Product]
    large: LargeCategories
    variances: Floats
    """For the fixed columns, the others, and then the large categories' levels."""
    noise: float
    centre: float
    scale: float
    unit_weight: float
    """The weight of a row whose variance is `noise`."""
    misfit: float
    """The noise, or for a GLM the mean deviance with a charge for each degree of freedom."""
    fitted: Floats
    """Where the rows that it was learnt from take their next working problem: a linear predictor, with no offset."""
    knows_noise: bool
    directions: Mapping[int, int]
    blends: Sequence[Blend]
    most_rise: float = np.inf
    """How far a curve may go on rising past its end, in the target's units."""
    groups: Sequence[Group] = ()
    """The variances that all the rows are to settle, since a sample chose the layout."""
    multiplicity: float = 1.0
    """The rows for each observation, where copies are fitted. It is part of `unit_weight`."""

    @property
    def fixed(self) -> int:
        return len(self.variances) - self.large.levels - len(self.columns)

    def terms(self) -> dict[Places, Ints]:
        """The places among the columns of each term that has any."""
        variables = [tuple(variable for variable, _ in column) for column in self.columns]
        order = sorted(range(len(variables)), key=variables.__getitem__)
        return {term: np.array(list(places)) for term, places in groupby(order, variables.__getitem__)}

    def features(self, places: Ints, side: int = 0) -> Floats:
        """Of some columns of one term, by the slots of one of its variables."""
        features = (self.columns[place][side] for place in places)
        return np.array([self.tables[variable][row] for variable, row in features])

    def tensor(self) -> Tensor:
        return Tensor.of([basis.knots for basis in self.bases], self.tables, self.columns)

    def trim(self, share: float) -> None:
        """Drop the weakest columns, whose prior variances add up to this share of the noise."""
        first = self.fixed
        own = self.variances[first : first + len(self.columns)]
        order = np.argsort(own, kind="stable")
        dropped = order[np.cumsum(own[order]) < share * self.noise]
        self.columns = [self.columns[place] for place in np.setdiff1d(order, dropped)]
        self.variances = np.delete(self.variances, first + dropped)

    def restore(self, was_sampled: bool) -> None:
        """Give columns to the lines and levels that learning had no rows for.

        If it saw only a sample they all get one, since the other rows may show a small or rare effect.
        """
        first = self.fixed
        groups = []
        for variable, basis in enumerate(self.bases):
            row = 0
            for table, spectrum in () if basis.is_category and variable in self.large.variables else basis.linear():
                features = [(variable, row + place) for place in range(len(table))]
                unseen = np.ptp(table[:, basis.sampled], axis=1) == 0
                if was_sampled:
                    groups.append(Group(self._places(features, 0 * spectrum), spectrum))
                elif row == 0 and unseen.any():
                    component = 1.0 if unseen.all() else self._component(features, spectrum)
                    self._places(list(compress(features, unseen)), component * spectrum[unseen])
                row += len(table)
        if was_sampled:
            runs = pairwise(first + len(self.columns) + self.large.starts)
            self.groups = groups + [Group(np.arange(start, stop), np.ones(stop - start)) for start, stop in runs]

    def _component(self, features: Product, spectrum: Floats) -> float:
        """The prior variance that was learnt for a group of main effects' columns."""
        for feature, share in zip(features, spectrum, strict=True):
            if [feature] in self.columns:
                return self.variances[self.fixed + self.columns.index([feature])] / share
        return 0.0

    def _places(self, features: Product, variances: Floats) -> Ints:
        """Of some main effects' columns among the prior variances. Those that are lacking are added, with these."""
        first = self.fixed
        places = {column[0]: place for place, column in enumerate(self.columns, first) if len(column) == 1}
        lacking = [feature not in places for feature in features]
        self.variances = np.insert(self.variances, first + len(self.columns), variances[lacking])
        for feature in compress(features, lacking):
            places[feature] = first + len(self.columns)
            self.columns.append([feature])
        return np.array([places[feature] for feature in features])


def add_up(layout: Layout, tensor: Tensor, rows: Observations) -> Sums:
    """`tensor` is the layout's own, and the `rows` are a working problem."""
    size = len(rows.fixed) + len(layout.columns) + 2
    large = layout.large
    values = with_blends(rows.values, layout.blends)
    root = np.sqrt(rows.weights / layout.unit_weight)
    target = (rows.target - layout.centre) / layout.scale
    moments = np.zeros((size, size))
    by_level = np.zeros((large.levels, size))
    step = max(TILE_ROWS, min(2 * size, 2 * TILE_ROWS), large.levels)
    kind: Any = np.float32 if size >= SINGLE_COLUMNS and layout.noise >= SINGLE_NOISE else np.float64
    indicators = large.indicators(values, root)
    by_row = indicators.astype(kind).tocsc()
    for first in range(0, len(root), step):
        some = slice(first, first + step)
        parts = [rows.fixed[:, some] * root[some], tensor.matrix(values[:, some], root[some], kind)]
        matrix = np.vstack([*parts, target[some] * root[some], root[some]], dtype=kind)
        moments += matrix @ matrix.T
        if large.levels:
            by_level += by_row[:, some] @ matrix.T
    return Sums(moments, by_level, large.pairs(indicators), len(root) / layout.multiplicity)
