"""`Model.curve`: the numbers behind an effects plot, as a table."""

from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import OptionError, listing, warn
from leastwise.formula import columns_of
from leastwise.report.effects.parts import (
    Panel,
    factor_variables,
    margin_name,
    margins_by_name,
    margins_of,
    other_parts,
    parts_using,
    ranked_variables,
)
from leastwise.report.effects.shapes import needs_rows, shape
from leastwise.report.effects.sweeps import Sweep, as_dates
from leastwise.report.rows.reading import read_rows
from leastwise.report.wording import offset_columns, unbounded_columns
from leastwise.results.fitted import FittedModel
from leastwise.tables.names import find_column, similar_names
from leastwise.tables.options import quoted


def curve_table(model: FittedModel, variable: str, by: str | None, data: Any, y: Any) -> pl.DataFrame:
    varied = [_find(model, name) for name in ([variable] if by is None else [variable, by])]
    if len(set(varied)) < len(varied):
        raise OptionError(f"by= names {quoted(varied[0])} again. Give another variable, or leave it out.")
    panel = Panel(varied, parts_using(model.function.linear, varied))
    for name in varied:
        if name in offset_columns(model) and not any(name in names for names, _ in ranked_variables(model)):
            raise OptionError(f"{quoted(name)} is only in the offset, which was given and not learnt. It has no curve.")
    if unbounded := [name for name in varied if name in unbounded_columns(model)]:
        warn(f"Separation leaves {listing(unbounded)} no finite effect, so this curve's size is arbitrary.")
    if data is None and model.source is None and not panel.parts and needs_rows(model, panel):
        idle = quoted(next(name for name in varied if name not in margins_by_name(model)))
        raise OptionError(f"{idle} has no effect in this model, which keeps no range for it. Pass a table as data=.")
    rows = read_rows(model, data, y, [panel], "curve") if needs_rows(model, panel) else None
    found = shape(model, rows, panel, as_asked=True)
    line, step = np.divmod(np.arange(found.values.size), len(found.along))
    effect = found.values.ravel()
    low, high = effect - found.reach.ravel(), effect + found.reach.ravel()
    columns = {"value": _shown(found.along)[step], "effect": effect, "low": low, "high": high}
    columns |= model.function.family.link.ratios(ratio=effect, ratio_low=low, ratio_high=high)
    if found.own.any():
        columns["own_effect"] = found.own.ravel()
    if found.across is not None:
        columns["by"] = _shown(found.across)[line]
    return pl.DataFrame(columns, nan_to_null=True)


def _find(model: FittedModel, name: str) -> str:
    """The model's own spelling of a variable."""
    if not isinstance(name, str):
        raise OptionError(f'Name a variable as text, such as "x0" or "hour(t)"; got {name!r:.40}.')
    linear = model.function.linear
    if name in linear.plain.names:
        return name
    factors = [factor for part in other_parts(linear) for factor in part.term]
    sources = {own: columns_of(factor) for factor in factors for own in factor_variables(factor)}
    sources |= {margin_name(margin): columns_of(margin.variable) for margin in margins_of(model)}
    read = {column for columns in sources.values() for column in columns}
    others = [column for column in model.function.types if column not in read]  # plain, or smoothed away to nothing
    known = list(dict.fromkeys([*sources, *linear.plain.names, *others]))
    if not known:
        raise OptionError("This model is only an intercept, so it has no curves. Add a term.")
    if not similar_names(name, known):
        name = name.replace("`", "").removesuffix("[trend]")
    if not similar_names(name, known) and (columns := similar_names(name, list(read))):
        uses = [quoted(own) for own, columns_read in sources.items() if columns[0] in columns_read]
        raise OptionError(f"This model uses {quoted(columns[0])} only through {listing(uses)}. Ask for one by name.")
    return find_column(name, known, "this model")


def _shown(sweep: Sweep) -> pl.Series:
    if sweep.names is not None:
        return pl.Series(sweep.names, dtype=pl.String)
    if sweep.kind == "date":
        times = pl.Series(as_dates(sweep.numbers))
        return times if np.nan_to_num(sweep.numbers % 1).any() else times.cast(pl.Date)
    numbers = pl.Series(sweep.numbers, nan_to_null=True)
    return numbers if sweep.part is None or np.nan_to_num(sweep.numbers % 1).any() else numbers.cast(pl.Int64)
