"""Some of a model's rows, with each variable as a column that can be changed alone."""

from collections import ChainMap
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from leastwise.data.kept import Reservoir
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.levels import factor_codes
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import SmoothPart, variable_values
from leastwise.designs.spec import Spec
from leastwise.effects.terms import computed_variables, is_calendar, margin_column
from leastwise.formula import spell
from leastwise.formula.terms import Category, Column, DatePart, Value
from leastwise.runtime.arrays import Bools, Floats
from leastwise.tables import NUMBER, ColumnType
from leastwise.tables.excerpt import Excerpt


@dataclass
class Rows:
    table: Excerpt
    counts: Floats
    """How many of the whole table's rows each stands for."""
    weights: Floats
    """Their weight in the fit, all together."""
    target: Floats
    predicted: Floats
    """On the fitted scale, without the offsets."""
    offsets: Floats

    @classmethod
    def kept(
        cls, reservoir: Reservoir, is_fitted: Bools | None, count: int, spec: Spec, linear: Linear, evaluator: Evaluator
    ) -> "Rows":
        """They stand for `count` rows. `is_fitted` is by position, if the fit left out more than the main pass did."""
        kept = reservoir.rows()
        table, _, _, weights = kept if is_fitted is None else kept.take(np.flatnonzero(is_fitted[kept.positions]))
        counts = np.full(table.rows, count / max(table.rows, 1))
        offsets = evaluator.evaluate(spec.offset, table) if spec.offset else np.zeros(table.rows)
        predicted = msgspec.structs.replace(linear, offset=None).apply(table, evaluator, str)
        return cls(table, counts, weights * counts, evaluator.evaluate(spec.outcome, table), predicted, offsets)

    @property
    def is_sampled(self) -> bool:
        return bool((self.counts > 1).any())

    @property
    def is_weighted(self) -> bool:
        return not np.allclose(self.weights / self.counts, self.weights[0] / self.counts[0], atol=0)


def with_own_columns(rows: Rows, linear: Linear, evaluator: Evaluator) -> tuple[Rows, Evaluator]:
    """With a column for each computed variable. A part of the calendar gets a copy of its date."""
    table = rows.table
    values = dict(table.values)
    levels = dict(table.levels)
    types: dict[str, Any] = {}
    for name, factor in computed_variables(linear).items():
        types[name] = NUMBER
        if isinstance(factor, DatePart):
            values[name] = table.clock(factor.name)
        elif isinstance(factor, Value):
            values[name] = variable_values(factor, {}, table, evaluator, str)
        else:
            levels[name] = factor_codes(factor, table, evaluator)
            types[name] = ColumnType("category")
    own = Evaluator(ChainMap(types, evaluator.types), evaluator.functions, evaluator.bases)  # type: ignore[arg-type]
    return replace(rows, table=replace(table, values=values, levels=levels)), own


def on_own_columns(linear: Linear) -> Linear:
    """The same function of those columns, without its offset."""

    def own(factor: Any) -> Any:
        if isinstance(factor, DatePart):
            return DatePart(spell(factor), factor.part)
        return type(factor)(Column(spell(factor))) if isinstance(factor, Value | Category) else factor

    changed = msgspec.structs.replace
    coded = [changed(part, term=tuple(own(f) if is_calendar(f) else f for f in part.term)) for part in linear.coded]
    if smooth := linear.smooth:
        margins = [m if margin_column(m) else changed(m, variable=own(m.variable)) for m in smooth.margins]
        smooth = SmoothPart(margins, smooth.surfaces)
    return changed(linear, coded=coded, smooth=smooth, offset=None)
