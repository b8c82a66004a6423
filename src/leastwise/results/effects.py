"""One source for a model's sizes, curves and contributions: its kept rows, or what a saved model has of them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.designs.evaluator import Evaluator
from leastwise.designs.spec import categories
from leastwise.effects.contributions import affordable, cancelling_groups, usual
from leastwise.effects.curves import Band, Curves, main_effect
from leastwise.effects.ranking import Importance
from leastwise.effects.records import EffectCurve, Portrait, Usual
from leastwise.effects.rows import Rows
from leastwise.effects.shapley import Shapley
from leastwise.effects.terms import margin_name, margins_of, parts_using
from leastwise.errors import LimitError, OptionError
from leastwise.formula import columns_of
from leastwise.inference.records import VariableEffect
from leastwise.inference.tests import quantile
from leastwise.results.record import FitSummary, Function
from leastwise.runtime.arrays import Floats
from leastwise.runtime.threads import in_parallel
from leastwise.tables.excerpt import Excerpt

MOST_COLUMNS, MOST_CATEGORIES = 50_000, 8
"""That can be explained: in a model, and in one of its terms."""
SAVED_CURVES, SAVED_VALUES = 20, 2_000
NO_ROWS = Excerpt(0, {}, {})
NO_AVERAGES = (
    "This needs averages over the training rows, and the model has none: it was saved by leastwise 0.2 or earlier, or "
    "fitted from a scan. Fit it again on the table, and save that."
)


class TrainingRows(NamedTuple):
    """What a model that was just fitted has of its rows."""

    rows: Callable[[], Rows] | None
    """A scan has none."""
    term_means: Mapping[str, float]


class _Averages(NamedTuple):
    """As in a `Portrait`."""

    groups: list[tuple[str, ...]]
    means: list[Floats] | None
    usual: Usual | None


class Effects:
    def __init__(
        self,
        function: Function,
        account: FitSummary,
        evaluator: Evaluator,
        sizes: Sequence[VariableEffect] | None,
        unbounded: Sequence[str],
        source: TrainingRows | Portrait | None,
    ) -> None:
        self.function = function
        self.account = account
        self.evaluator = evaluator
        self.sizes = sizes
        self.unbounded = unbounded
        self.training = source if isinstance(source, TrainingRows) else None
        self.saved = source if isinstance(source, Portrait) else None
        self.rows = self.training.rows() if self.training and self.training.rows else None
        self.is_sampled = bool((known := self.rows or self.saved) and known.is_sampled)
        self.is_weighted = bool(known and known.is_weighted) or account.weights is not None
        self._stored = list(self.saved.curves) if self.saved else []
        self._is_whole = not self.is_sampled
        self.groups: list[tuple[str, ...]] | None = None
        """Of variables that cancel, if they are not to be found from this function alone."""
        self._by_groups: dict[tuple[tuple[str, ...], ...], Shapley] = {}

    def on(self, rows: Rows) -> "Effects":
        """With curves over other rows."""
        other = copy(self)
        other.ranking, other.rows, other.is_sampled = self.ranking, rows, rows.is_sampled
        other._stored, other._is_whole = [], True
        vars(other).pop("_curves", None)
        return other

    def _shapley(self, *groups: tuple[str, ...]) -> Shapley:
        if groups not in self._by_groups:
            self._by_groups[groups] = Shapley(self.function.linear, self.evaluator, groups, list(self.function.types))
        return self._by_groups[groups]

    @property
    def is_too_large(self) -> bool:
        most = max((len(categories(part.term)) for part in self.function.linear.coded), default=0)
        return len(self.function.types) > MOST_COLUMNS or most > MOST_CATEGORIES

    @cached_property
    def _averages(self) -> _Averages:
        if saved := self.saved:
            return _Averages(saved.groups, saved.means, saved.usual)
        if self.training is None or self.is_too_large:
            return _Averages([], None, None)
        exact = self.training.term_means
        rows = self.rows
        if rows is None:
            is_served = self._shapley().is_served_by(exact)
            return _Averages([], self._shapley().means_over(NO_ROWS, np.empty(0), exact) if is_served else None, None)
        groups = self.groups
        if groups is None:
            values, weights = self.contributions()
            groups = cancelling_groups(self.names, values, weights)
        if groups or self.groups is not None:
            values = self.contributions(*groups)[0]
        shapley = self._shapley(*groups)
        return _Averages(groups, shapley.means, usual(shapley, rows.table.take(self._some), values))

    @cached_property
    def _some(self) -> np.ndarray:
        assert self.rows is not None
        return affordable(self._shapley(), self.rows.table)

    @property
    def names(self) -> list[str]:
        """Of the variables, before any are grouped."""
        return self._shapley().names

    @property
    def shared_groups(self) -> list[tuple[str, ...]]:
        return self._averages.groups

    def contributions(self, *groups: tuple[str, ...]) -> tuple[Floats, Floats]:
        """To some of the kept rows, and their weights."""
        assert self.rows is not None and self.training is not None
        shapley = self._shapley(*groups)
        shapley.set_means(shapley.means_over(self.rows.table, self.rows.weights, self.training.term_means))
        return shapley.of(self.rows.table.take(self._some)), self.rows.weights[self._some]

    @property
    def can_explain(self) -> bool:
        return self._averages.means is not None

    @property
    def shapley(self) -> Shapley:
        """Ready for new rows, or an error that says what it lacks."""
        if self.is_too_large:
            raise LimitError(
                f"Explaining and checking take models of up to {MOST_COLUMNS:,} columns, with up to {MOST_CATEGORIES} "
                "categories in a term. Fit a smaller formula."
            )
        groups, means, _ = self._averages
        if means is None:
            raise OptionError(NO_AVERAGES)
        shapley = self._shapley(*groups)
        if shapley.means is not means:
            shapley.set_means(means)
        return shapley

    @property
    def can_check(self) -> bool:
        return self.can_explain and self._averages.usual is not None

    @property
    def usual(self) -> Usual:
        if self._averages.usual is None:
            raise OptionError(NO_AVERAGES)
        return self._averages.usual

    def fits_together(self) -> bool:
        """Whether what was saved suits the function."""
        groups, means, known = self._averages
        if means is None:
            return not groups and known is None
        shapley = self._shapley(*groups)
        tables = [] if known is None else [known.mean, known.sd, known.bulk_sd, known.distance, known.gaps]
        shapes = [(piece.size,) for piece in shapley.pieces] + [(len(shapley.names),)] * len(tables)
        tables = [*means, *tables]
        is_named = all(len(group) > 1 and set(group) <= shapley.places.keys() for group in groups)
        return is_named and [each.shape for each in tables] == shapes and all(np.isfinite(t).all() for t in tables)

    @cached_property
    def ranking(self) -> Importance:
        groups, _, known = self._averages
        columns = self._shapley(*groups).columns if known else {}
        function = self.function
        return Importance(
            function.linear, function.types, self.account.term_effects, self.sizes, columns, groups, known
        )

    def _band(self, names: Sequence[str]) -> Band | None:
        inference = self.account.inference
        coded = self.function.linear.coded
        absorbed = columns_of([part.term for part in coded[len(coded) - len(self.account.absorbed) :]])
        if inference is None or set(names) & {*absorbed, *self.unbounded}:  # their covariances are not kept
            return None
        return Band(inference.spread, quantile(0.975, inference.dof))

    def _range_of(self, name: str) -> list[float]:
        function = self.function
        if self._is_whole or function.ranges is None or name not in function.types:
            return []
        ends = function.ranges.reshape(2, -1)[:, list(function.types).index(name)]
        return ends[np.isfinite(ends) & (function.types[name].kind == "number")].tolist()

    @cached_property
    def _curves(self) -> Curves | None:
        function = self.function
        if self.rows is None:
            return None
        return Curves(function.linear, self.evaluator, function.family.link, self.rows, self._band, self._range_of)

    def curve(self, *names: str) -> EffectCurve | None:
        """Along the first variable, for each value of any second. None if that needs rows."""
        for curve in self._stored:
            if curve.names == list(names) and not (curve.is_map or curve.left_out):
                return curve
        if self._curves:
            curve = self._curves.curve(names)
            if len(names) == 1:
                self._stored.append(curve)
            return curve
        return self._main_effect(*names) if len(names) == 1 else None

    def _main_effect(self, name: str) -> EffectCurve | None:
        """It is the curve, unless the variable interacts. A model from an earlier release has nothing better."""
        linear = self.function.linear
        margins = [margin for margin in margins_of(linear) if margin_name(margin) == name]
        if len(margins) != 1 or parts_using(linear, [name]) or (self.saved and self.ranking.partners(name)):
            return None
        return main_effect(margins[0], self.function.types, int(self.account.metrics["rows"] or 0))

    def picture(self, names: Sequence[str]) -> EffectCurve | None:
        """Of one variable or two, laid out to be drawn. None if that needs rows."""
        if len(names) == 1:
            return self.curve(*names)
        if found := [curve for curve in self._stored if set(curve.names) == set(names)]:
            return found[0]
        if self._curves is None:
            return None
        self._stored.append(self._curves.picture(names, self.ranking.cancel(names)))
        return self._stored[-1]

    def pictures(self, wanted: Sequence[Sequence[str]]) -> list[EffectCurve | None]:
        """Several at once, on threads."""
        distinct = list(dict.fromkeys(map(tuple, wanted)))
        work = 2e3 * self.rows.table.rows * len(distinct) if self.rows and self.ranking else 0.0
        found = dict(zip(distinct, in_parallel(self.picture, distinct, work), strict=True))
        return [found[tuple(names)] for names in wanted]

    def wanted_pictures(self) -> list[list[str]]:
        return self.ranking.pictures()

    def portrait(self, wanted: Sequence[Sequence[str]] | None = None) -> Portrait | None:
        if self.training is None:
            return self.saved
        if wanted is None:
            wanted = [*self.ranking.pictures(), *([name] for name in self.ranking.curve_names(SAVED_CURVES))]
        curves = {tuple(curve.names): curve for curve in self.pictures(wanted if self.rows else ()) if curve}
        kept = [curve for curve in curves.values() if len(curve.along) <= SAVED_VALUES]
        return Portrait(*self._averages, kept, self.is_sampled, self.is_weighted)
