"""Columns from Polars, Arrow and pandas vectors, and any vector as a Polars series."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.runtime.arrays import Ints
from leastwise.tables.kinds.columns import (
    Column,
    Labels,
    Strings,
    Unusable,
    Values,
    from_objects,
    labels_of,
    physical_codes,
    relabel,
)
from leastwise.tables.kinds.levels import spell_level
from leastwise.tables.kinds.stored import any_stored, as_label, shown
from leastwise.tables.kinds.zones import at_offset
from leastwise.tables.vectors.libraries import comes_from
from leastwise.tables.vectors.periods import period_starts
from leastwise.tables.vectors.plain import from_integers, from_list, from_numpy, from_times

if TYPE_CHECKING:
    import polars as pl


def as_column(values: Any) -> Column:
    if isinstance(values, np.ndarray):
        return from_numpy(values)
    if comes_from(values, "polars", "Series"):
        return _from_polars(values)
    if comes_from(values, "pandas", "Series"):
        return _from_pandas(values)
    if comes_from(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values)
    return from_list(values)


def _declared(codes: Ints, categories: Iterable[Any]) -> Labels:
    column = relabel(codes, map(as_label, categories))._replace(declared=True, ordered=True)
    if not any_stored(column.labels):
        return column
    return column._replace(labels=list(map(shown, column.labels)), stored=column.labels)


def as_declared(series: "pl.Series", order: list[Any]) -> Column:
    """A vector that its file declares to be a category, with the levels in `order` if that is known."""
    column = _from_polars(series)
    if isinstance(column, Unusable):
        return column
    column = from_objects(series.to_list()) if isinstance(column, Values) else labels_of(column)
    codes = np.where(column.codes < 0, -1, column.codes + len(order))
    return _declared(codes, [*order, *column.labels])._replace(ordered=bool(order))


def _from_polars(series: "pl.Series") -> Column:
    import polars as pl

    dtype = series.dtype
    series = series.alias("")  # Polars would take a name such as "^a$" for a pattern
    if dtype == pl.String:
        return Strings(series)
    if isinstance(dtype, pl.Enum):
        return _declared(physical_codes(series), dtype.categories.to_list())
    if dtype == pl.Categorical:  # its codes index a dictionary that the whole process shares
        return Strings(series.cast(pl.String)).labels._replace(declared=True)
    if dtype == pl.Boolean:
        return Values(series.cast(pl.Float64).to_numpy(), "boolean")
    if dtype == pl.Decimal:
        return Values(series.cast(pl.Float64).to_numpy(), exact=lambda: from_objects(series.to_list()))
    if dtype in (pl.Int128, pl.UInt128, pl.Null) or (dtype.is_integer() and series.null_count()):
        return from_integers(series.cast(pl.Float64).to_numpy(), series.to_list)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC"):
        instants = series.to_numpy()
        clock = at_offset(instants, dtype.time_zone)
        return from_times(instants, series.dt.replace_time_zone(None).to_numpy() if clock is None else clock)
    if dtype.is_numeric() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return from_numpy(series.to_numpy())
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        return _from_periods(series.ext.storage(), dtype.ext_metadata() or "")
    return Unusable(f"{dtype.base_type()} values") if dtype.is_nested() else from_list(series.to_list())


def _from_periods(ordinals: "pl.Series", metadata: str) -> Column:
    starts = period_starts(ordinals.fill_null(0).to_numpy(), metadata)
    if starts is None:
        return Unusable("periods of an unknown frequency")
    starts[ordinals.is_null().to_numpy()] = np.datetime64("NaT")
    return from_times(starts)


def _from_arrow(array: Any) -> Column:
    import polars as pl
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return _declared(array.indices.cast(pa.int32()).fill_null(-1).to_numpy(), array.dictionary.to_pylist())
    if pa.types.is_timestamp(array.type):
        instants = array.cast(pa.timestamp(array.type.unit)).to_numpy(zero_copy_only=False)
        if (clock := at_offset(instants, array.type.tz)) is not None:
            return from_times(instants, clock)
    try:
        return _from_polars(pl.Series(array))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return Unusable(f"{array.type} values")


def _from_pandas(series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        return _declared(series.array.codes, dtype.categories.tolist())
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__())
    if isinstance(dtype, pd.PeriodDtype):
        return from_numpy(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_times(series.dt.tz_convert(None).to_numpy(), series.dt.tz_localize(None).to_numpy())
    if dtype.kind in "iu":
        return from_integers(series.to_numpy(np.float64, na_value=np.nan), series.tolist)
    if isinstance(dtype, pd.Float32Dtype):  # its levels are spelt as doubles
        singles = series.to_numpy(np.float32, na_value=np.nan)
        return Values(singles, exact=lambda: labels_of(Values(singles.astype(np.float64))))
    if dtype.kind in "fb":
        return Values(series.to_numpy(np.float64, na_value=np.nan), "boolean" if dtype.kind == "b" else "number")
    if pd.api.types.infer_dtype(series) == "string":  # values of two types can be equal, as True and 1 are
        codes, cells = series.factorize()
        return relabel(codes, map(str.strip, cells.tolist()))
    return from_list(series.tolist())


def _writable(series: "pl.Series") -> "pl.Series":
    """The series in a form that Polars can write: periods as times, and times whose zone is an offset as text."""
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Datetime) and (clock := at_offset(series.to_numpy(), dtype.time_zone)) is not None:
        return pl.Series(clock).dt.to_string("%Y-%m-%dT%H:%M:%S%.f") + str(dtype.time_zone)
    if dtype.is_extension() and isinstance(column := _from_polars(series), Values) and column.kind == "date":
        return pl.Series(np.round(column.array * 86_400e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
    return series


def as_series(name: str, values: Any) -> "pl.Series":
    """A vector as Polars holds it, with text exactly as it was written."""
    import polars as pl

    if comes_from(getattr(values, "type", None), "pyarrow", "DictionaryType"):
        values = values.cast(values.type.value_type)
    if isinstance(values, pl.Series) or comes_from(values, "pyarrow", "Array", "ChunkedArray"):
        return _writable(pl.Series(values)).alias(name)
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return pl.Series(name, np.asarray(values))
    cells = [cell if isinstance(cell, str) or as_label(cell) else None for cell in values]
    if len(set(map(type, cells)) - {type(None)}) > 1:
        cells = [None if cell is None else spell_level(cell) for cell in cells]
    return pl.Series(name, cells)
