"""`Model.curve`: the numbers behind an effects plot, as a table."""

from typing import Any

import numpy as np
import polars as pl

from leastwise.effects.records import ValueAxis
from leastwise.effects.terms import margin_name, margins_of, other_parts, term_variables
from leastwise.errors import OptionError, listing, warn
from leastwise.formula import columns_of
from leastwise.report.effects.values import as_dates
from leastwise.report.rows.reading import effects_on, needs_rows
from leastwise.report.wording import offset_columns
from leastwise.results.classes import FittedClasses
from leastwise.results.fitted import FittedModel
from leastwise.tables.names import find_column, similar_names
from leastwise.tables.options import quoted


def curve_table(model: FittedModel, variable: str, by: str | None, data: Any, y: Any) -> pl.DataFrame:
    varied = [_find(model, name) for name in ([variable] if by is None else [variable, by])]
    if isinstance(model, FittedClasses):
        return _by_class(model, varied, data, y)
    return _table(model, varied, data, y)


def _by_class(model: FittedClasses, varied: list[str], data: Any, y: Any) -> pl.DataFrame:
    """`observed` is the log of the class's share. Like the effect, it is less that of any reference class."""
    first = model.by_class[0]
    table = model.joined(lambda view: _table(view, varied, data, y))
    if model.method != "mle":
        return table
    keys = ["value", "by"][: len(varied)]
    reference = _table(first, varied, data, y).select(*keys, reference="observed")
    table = table.join(reference, keys, "left", nulls_equal=True, maintain_order="left")
    return table.with_columns(observed=pl.col("observed") - pl.col("reference")).drop("reference")


def _table(model: FittedModel, varied: list[str], data: Any, y: Any) -> pl.DataFrame:
    if len(set(varied)) < len(varied):
        raise OptionError(f"by= names {quoted(varied[0])} again. Give another variable, or leave it out.")
    ranking = model.measured.ranking
    for name in varied:
        if name in offset_columns(model) and not ranking.variables_of(name):
            raise OptionError(f"{quoted(name)} is only in the offset, which was given and not learnt. It has no curve.")
    if unbounded := [name for name in varied if name in model.unbounded]:
        warn(f"Separation leaves {listing(unbounded)} no finite effect, so this curve's size is arbitrary.")
    if (curve := effects_on(model, data, y, varied, "curve").curve(*varied)) is None:
        if idle := [name for name in varied if not ranking.variables_of(name) and name not in ranking.sources]:
            raise OptionError(f"{quoted(idle[0])} has no effect in this model. For its range, pass a table as data=.")
        raise needs_rows(model, "curve")
    if curve.observed is None and ranking.partners(varied[0]):
        warn(
            "This model was saved with no rows' averages, so the curve leaves out interactions. Pass a table as data=."
        )

    line, step = np.nonzero(~np.isnan(curve.effect))
    effect, reach, observed = (
        np.full(len(line), np.nan) if table is None else table[line, step]
        for table in (curve.effect, curve.reach, curve.observed)
    )
    low, high = effect - reach, effect + reach
    columns = {"value": _shown(curve.along)[step], "effect": effect, "low": low, "high": high}
    columns |= model.function.family.link.ratios(ratio=effect, ratio_low=low, ratio_high=high)
    if curve.own is not None:
        columns["own_effect"] = curve.own[line, step]
    columns |= {"observed": observed, "rows": np.rint(curve.rows[line, step]).astype(np.int64)}
    if curve.across is not None:
        columns["by"] = _shown(curve.across)[line]
    return pl.DataFrame(columns, nan_to_null=True)


def _find(model: FittedModel, name: str) -> str:
    """The model's own spelling of a variable."""
    if not isinstance(name, str):
        raise OptionError(f'Name a variable as text, such as "x0" or "hour(t)"; got {name!r:.40}.')
    linear = model.function.linear
    if name in linear.plain.names:
        return name
    factors = [factor for part in other_parts(linear) for factor in part.term]
    sources = {own: columns_of(factor) for factor in factors for own in term_variables((factor,))}
    sources |= {margin_name(margin): columns_of(margin.variable) for margin in margins_of(linear)}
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


def _shown(axis: ValueAxis) -> pl.Series:
    if axis.names is not None:
        return pl.Series(axis.names, dtype=pl.String)
    is_whole = not np.nan_to_num(axis.numbers % 1).any()
    if axis.kind == "date":
        times = pl.Series(as_dates(axis.numbers))
        return times.cast(pl.Date) if is_whole else times
    numbers = pl.Series(axis.numbers, nan_to_null=True)
    return numbers.cast(pl.Int64) if is_whole and axis.kind == "calendar" else numbers
