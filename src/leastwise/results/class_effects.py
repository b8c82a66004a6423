"""The effects of a model of several classes: one ranking over them all, and pictures with a line for each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.effects.contributions import cancelling_groups
from leastwise.effects.ranking import Importance
from leastwise.effects.records import EffectCurve, Usual, ValueAxis
from leastwise.inference.records import VariableEffect
from leastwise.results.effects import SAVED_CURVES, Effects
from leastwise.results.record import FitSummary, Function
from leastwise.runtime.arrays import Floats

MOST_LINES = 7


class ClassEffects(Effects):
    """Variables that cancel are one variable in every class."""

    def __init__(
        self, function: Function, account: FitSummary, sizes: Sequence[VariableEffect], by_class: Sequence[Effects]
    ) -> None:
        first = by_class[0]
        super().__init__(function, account, first.evaluator, sizes, (), None)
        self.by_class = by_class
        self.rows, self.is_sampled, self.is_weighted = first.rows, first.is_sampled, first.is_weighted
        if first.rows is not None and not first.is_too_large:
            tables = [
                (dict(zip(each.names, values, strict=True)), weights)
                for each in by_class
                for values, weights in [each.contributions()]
            ]
            names = [name for name in tables[0][0] if all(name in table for table, _ in tables)]
            values = np.array([np.hstack([table[name] for table, _ in tables]) for name in names])
            groups = cancelling_groups(names, values, np.hstack([weights for _, weights in tables])) if names else []
            for each in by_class:
                each.groups = groups

    @property
    def can_explain(self) -> bool:
        return self.by_class[0].can_explain

    @cached_property
    def ranking(self) -> Importance:
        known = self.by_class if all(each.can_check for each in self.by_class) else ()
        columns = {name: own for each in known for name, own in each.shapley.columns.items()}
        squares = np.zeros((2, len(columns)))
        for each in known:
            squares[:, list(map(list(columns).index, each.shapley.names))] += np.square(
                [each.usual.sd, each.usual.bulk_sd]
            )
        sd, bulk = np.sqrt(squares / len(self.by_class))
        usual = Usual(0, 0 * sd, sd, bulk, sd, 0 * sd) if known else None
        function = self.function
        groups = self.by_class[0].shared_groups
        return Importance(
            function.linear, function.types, self.account.term_effects, self.sizes, columns, groups, usual
        )

    def wanted_pictures(self) -> list[list[str]]:
        return [[name] for name in self.ranking.curve_names(10)]

    def saved_curves(self) -> list[list[str]]:
        return [[name] for name in self.ranking.curve_names(SAVED_CURVES)]

    def curve(self, *names: str) -> EffectCurve | None:
        """Of one variable, with a line for each of the classes that it moves most."""
        found = [
            (str(label), each.curve(*names)) for label, each in zip(self.function.classes, self.by_class, strict=True)
        ]
        if not (curves := {label: curve for label, curve in found if curve}):
            return None
        longest = max(curves.values(), key=lambda curve: len(curve.along))
        effects = np.array([_along(curve, longest.along) for curve in curves.values()])
        shown = np.sort(np.argsort(-np.nansum(effects**2 * longest.rows, axis=1), kind="stable")[:MOST_LINES])
        across = ValueAxis("class", "levels", np.arange(len(curves), dtype=float), list(curves)).only(shown)
        rows = longest.rows.repeat(len(shown), axis=0)
        return EffectCurve(longest.along, across, effects[shown], rows, left_out=len(curves) - len(shown))


def _along(curve: EffectCurve, axis: ValueAxis) -> Floats:
    """Its effect at the values of another class's axis."""
    own = curve.along
    effect = curve.effect[0]
    if axis.names is not None and own.names is not None:
        by_name = dict(zip(own.names, effect, strict=True))
        return np.array([by_name.get(name, np.nan) for name in axis.names])
    known = ~own.gaps
    return np.where(axis.gaps, effect[own.gaps].sum(), np.interp(axis.numbers, own.numbers[known], effect[known]))
