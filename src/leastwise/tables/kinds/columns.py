"""One column from any library, reduced to values, labels or Polars text."""

import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.kinds.levels import spell_level
from leastwise.tables.kinds.periods import period_starts
from leastwise.tables.kinds.stored import (
    DATES,
    DURATIONS,
    GAP_TYPES,
    as_label,
    date_days,
    duration_days,
    in_days,
    shown,
)
from leastwise.tables.kinds.zones import at_offset
from leastwise.tables.source import Kind

if TYPE_CHECKING:
    import polars as pl

GLANCE = 100
"""Cells that are looked at one by one before a column is judged in bulk."""
_FEW = 64
"""Rows below which plain Python is quicker than a call into a library."""
_REAL = (int, float, np.integer, np.floating, Decimal, type(None))
_NESTED = (list, tuple, dict, set, np.ndarray, complex)


class Values(NamedTuple):
    """Stored as numbers, with NaN for gaps. Dates are days since 1970."""

    array: NDArray[Any]
    kind: Kind = "number"
    local: Floats | None = None
    """For times with a zone, days since 1970 on their own clock."""
    exact: Callable[[], "Labels | None"] | None = None
    """Gives the values as labels, if `array` may have rounded two of them to one."""


class Labels(NamedTuple):
    """Text, or a declared category, as indices into its trimmed, distinct cells. A gap is -1."""

    codes: Ints
    labels: list[str]
    declared: bool = False
    ordered: bool = False
    stored: list[str] | None = None
    """A declared category's labels are plain text. These are the same, with the values that they stand for."""


class Unusable(NamedTuple):
    holds: str


class Strings:
    """Polars text, which may hold too many distinct numbers to go through them in Python."""

    def __init__(self, series: "pl.Series") -> None:
        self.series = series
        self._plain: dict[str, tuple[Floats, Ints]] = {}
        self.misfits: dict[str, Ints] = {}
        """For each date format that has been tried, the places of the cells that are not in it."""

    @cached_property
    def first_cells(self) -> list[str]:
        cells = [cell for cell in self.series.slice(0, GLANCE).to_list() if cell]
        return cells or self.series.drop_nulls().slice(0, GLANCE).to_list()

    def plain_numbers(self, decimal: str) -> tuple[Floats, Ints]:
        """The cells that are bare numbers under this decimal mark, and the places of the other filled cells."""
        if decimal not in self._plain:
            import polars as pl

            text = self.series
            if decimal != ".":
                text = text.str.replace(".", "_", literal=True)
            if decimal == ",":
                text = text.str.replace(",", ".", literal=True)
            numbers = text.cast(pl.Float64, strict=False)
            if numbers.null_count() > text.null_count() and self.first_cells[0] != self.first_cells[0].strip():
                numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
            others = np.empty(0, np.intp)
            if numbers.null_count() > text.null_count():
                others = np.flatnonzero(numbers.is_null().to_numpy() & text.is_not_null().to_numpy())
            self._plain[decimal] = numbers.to_numpy(), others
        return self._plain[decimal]

    @cached_property
    def labels(self) -> Labels:
        import polars as pl

        if len(self.series) < _FEW:
            return _from_objects(self.series.to_list())
        require_polars_threads()
        categories = pl.Categories.random()
        coded = self.series.cast(pl.Categorical(categories))
        return relabel(_physical(coded), map(str.strip, categories.to_series().to_list()))


class Declared:
    """A Polars vector that its file declares to be a category, and the levels in `order` if that is known."""

    def __init__(self, series: "pl.Series", order: list[Any]) -> None:
        self.series, self.order = series, order

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: slice) -> "Declared":
        return Declared(self.series[rows], self.order)


Column = Values | Labels | Strings | Unusable


def comes_from(data: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, name, ()) for name in classes))


def cut(values: Any, first: int, stop: int) -> Any:
    """A run of a vector's rows, by position."""
    return values if first == 0 and stop >= len(values) else getattr(values, "iloc", values)[first:stop]


def relabel(codes: Ints, labels: Iterable[str], declared: bool = False, ordered: bool = False) -> Labels:
    """Merge equal labels, and turn empty ones into gaps."""
    places: dict[str, int] = {}
    moves = [places.setdefault(label, len(places)) if label else -1 for label in labels]
    if len(places) < len(moves):
        codes = np.array([*moves, -1], np.int32)[codes]
    return Labels(codes.astype(np.int32, copy=False), list(places), declared, ordered)


def as_column(values: Any) -> Column:
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    if comes_from(values, "polars", "Series"):
        return _from_polars(values)
    if comes_from(values, "pandas", "Series"):
        return _from_pandas(values)
    if comes_from(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values)
    return _from_declared(values) if isinstance(values, Declared) else _from_list(values)


def _from_numpy(array: NDArray[Any]) -> Column:
    kind = array.dtype.kind
    if type(array) is not np.ndarray and hasattr(array, "mask"):
        return _from_masked(array)
    if kind in "fiub":
        return Values(array, "boolean" if kind == "b" else "number")
    if kind == "M":
        return _from_times(array)
    if kind == "m":
        return Values(in_days(array))
    return _from_list(array.tolist()) if kind in "OUST" else Unusable(f"{array.dtype} values")


def _from_masked(array: Any) -> Column:
    if array.dtype.kind in "Mm":
        return _from_numpy(array.filled(array.dtype.type("NaT")))
    if array.dtype.kind == "f":
        return Values(array.filled(np.nan))
    return _from_list(array.tolist())


def _from_times(instants: NDArray[Any], clock: NDArray[Any] | None = None) -> Values:
    """`clock` has the same times as their zone shows them."""
    if clock is None:
        return Values(in_days(instants), "date", exact=partial(_fine_times, instants))
    return Values(in_days(instants), "date", in_days(clock), partial(_fine_times, clock))


def _fine_times(times: NDArray[Any]) -> Labels | None:
    if ((times == times.astype("datetime64[ms]")) | np.isnat(times)).all():
        return None
    distinct, codes = np.unique(times, return_inverse=True)
    return relabel(codes, map(as_label, distinct))


def _from_integers(rounded: Floats, cells: Callable[[], Sequence[Any]]) -> Values:
    """Integers that became floats to hold their gaps."""
    return Values(rounded, exact=partial(_long_integers, rounded, cells))


def _long_integers(rounded: Floats, cells: Callable[[], Sequence[Any]]) -> Labels | None:
    return _from_objects(cells()) if (np.abs(rounded) >= 2.0**53).any() else None


def _all(types: set[type], classes: tuple[type, ...]) -> bool:
    return all(issubclass(each, classes) for each in types)


def _from_list(values: Sequence[Any]) -> Column:
    types = set(map(type, values))
    if gaps := {each for each in types if each.__name__ in GAP_TYPES}:
        values = [None if type(value) in gaps else value for value in values]
        types = set(map(type, values))
    if any(issubclass(each, _NESTED) for each in types):
        return Unusable("lists, records or complex numbers")
    if types & {bool, np.bool_} and types <= {bool, np.bool_, type(None)}:
        return Values(np.array(values, np.float64), "boolean")
    if _all(types, _REAL) and np.timedelta64 not in types:
        return _from_numbers(values, types)
    if _all(types, (*DURATIONS, type(None))):
        return Values(np.array([np.nan if value is None else duration_days(value) for value in values]))
    if _all(types, (*DATES, type(None))):
        return _from_dates(values)
    try:
        return _from_objects(values, types)
    except TypeError:
        return Unusable("objects that are neither numbers nor text")


def _from_numbers(values: Sequence[Any], types: set[type]) -> Column:
    array = np.array(values)
    if array.dtype.kind in "iu" or types == {float}:
        return Values(array)
    try:
        array = array.astype(np.float64) if array.dtype == object else array
    except OverflowError:
        return Unusable("integers too large for floating point")
    except ValueError:
        return Unusable("signalling NaNs")
    if Decimal in types:
        return Values(array, exact=partial(_from_objects, values))
    return _from_integers(array, partial(list, values))


def _from_dates(times: Sequence[Any]) -> Values:
    def days(local: bool) -> Floats:
        return np.array([np.nan if time is None else date_days(time, local) for time in times])

    zoned = any(getattr(time, "tzinfo", None) for time in times)
    return Values(days(False), "date", days(True) if zoned else None, partial(_from_objects, times))


def _from_objects(values: Sequence[Any], types: set[type] | None = None) -> Labels:
    types = types or set(map(type, values))
    if bool in types or np.bool_ in types or any(issubclass(each, DATES) for each in types):
        values = [as_label(value) for value in values]  # True equals 1, and one instant equals itself in any zone
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return relabel(np.fromiter(map(places.__getitem__, values), np.int32, len(values)), map(as_label, places))


def _declared(codes: Ints, categories: Iterable[Any]) -> Labels:
    column = relabel(codes, map(as_label, categories), declared=True, ordered=True)
    return column._replace(labels=list(map(shown, column.labels)), stored=column.labels)


def _from_declared(vector: Declared) -> Column:
    column = _from_polars(vector.series)
    if isinstance(column, Values):
        column = _from_objects(vector.series.to_list())
    elif isinstance(column, Strings):
        column = column.labels
    if isinstance(column, Unusable):
        return column
    codes = np.where(column.codes < 0, -1, column.codes + len(vector.order))
    return _declared(codes, [*vector.order, *column.labels])._replace(ordered=bool(vector.order))


def _physical(series: "pl.Series") -> Ints:
    codes = series.to_physical().to_numpy()  # floats, if there are gaps
    return (np.fmax(codes, -1) if series.null_count() else codes).astype(np.int32)


def _from_polars(series: "pl.Series") -> Column:
    import polars as pl

    series, dtype = series.alias(""), series.dtype  # Polars would take a name such as "^a$" for a pattern
    if dtype == pl.String:
        return Strings(series)
    if dtype == pl.Categorical and len(series) < _FEW:
        return _from_objects(series.to_list())._replace(declared=True)
    if isinstance(dtype, pl.Enum):
        return _declared(_physical(series), dtype.categories.to_list())
    if dtype == pl.Categorical:  # its codes index a dictionary that the whole process shares
        require_polars_threads()
        used = series.unique().drop_nulls()
        physical = _physical(used)
        moves = np.full(physical.max(initial=0) + 2, -1, np.int32)
        moves[physical] = np.arange(len(used))
        return relabel(moves[_physical(series)], map(str.strip, used.to_list()), declared=True)
    if dtype == pl.Boolean:
        return Values(series.cast(pl.Float64).to_numpy(), "boolean")
    if dtype == pl.Decimal:
        return Values(series.cast(pl.Float64).to_numpy(), exact=lambda: _from_objects(series.to_list()))
    if dtype in (pl.Int128, pl.UInt128, pl.Null) or (dtype.is_integer() and series.null_count()):
        return _from_integers(series.cast(pl.Float64).to_numpy(), series.to_list)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC"):
        instants = series.to_numpy()
        clock = at_offset(instants, dtype.time_zone)
        return _from_times(instants, series.dt.replace_time_zone(None).to_numpy() if clock is None else clock)
    if dtype.is_numeric() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _from_numpy(series.to_numpy())
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        return _from_periods(series.ext.storage(), dtype.ext_metadata() or "")
    return Unusable(f"{dtype.base_type()} values") if dtype.is_nested() else _from_list(series.to_list())


def _from_periods(ordinals: "pl.Series", metadata: str) -> Column:
    starts = period_starts(ordinals.fill_null(0).to_numpy(), metadata)
    if starts is None:
        return Unusable("periods of an unknown frequency")
    starts[ordinals.is_null().to_numpy()] = np.datetime64("NaT")
    return _from_times(starts)


def _from_arrow(array: Any) -> Column:
    import polars as pl
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return _declared(array.indices.cast(pa.int32()).fill_null(-1).to_numpy(), array.dictionary.to_pylist())
    if pa.types.is_timestamp(array.type):
        instants = array.cast(pa.timestamp(array.type.unit)).to_numpy(zero_copy_only=False)
        if (clock := at_offset(instants, array.type.tz)) is not None:
            return _from_times(instants, clock)
    try:
        return _from_polars(pl.Series(array))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return Unusable(f"{array.type} values")


def _from_pandas(series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        return _declared(series.array.codes, dtype.categories.tolist())
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__())
    if isinstance(dtype, pd.PeriodDtype):
        return _from_numpy(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_times(series.dt.tz_convert(None).to_numpy(), series.dt.tz_localize(None).to_numpy())
    if dtype.kind in "iu":
        return _from_integers(series.to_numpy(np.float64, na_value=np.nan), series.tolist)
    if dtype.kind in "fb":
        return Values(series.to_numpy(np.float64, na_value=np.nan), "boolean" if dtype.kind == "b" else "number")
    if len(series) < _FEW:
        return _from_list(series.tolist())
    if getattr(dtype, "storage", None) == "pyarrow":
        codes, cells = series.array.factorize()
        return relabel(codes, map(str.strip, cells.tolist()))
    return _from_repeated(np.asarray(series.array, dtype=object))


def _from_repeated(objects: NDArray[Any]) -> Column:
    """Python looks at each distinct cell once. Repeats are often one object, and addresses hash faster than text."""
    import pandas as pd

    keys = np.frombuffer(objects.tobytes(), np.intp)
    if isinstance(objects[0], str) and len(pd.unique(keys[:2000])) > 1500:
        if pd.api.types.infer_dtype(objects) != "string":  # values of two types can be equal, as True and 1 are
            return _from_list(objects.tolist())
        keys = objects
    codes, found = pd.factorize(keys)
    places = np.zeros(len(found) + 1, np.intp)
    places[codes] = np.arange(len(codes))
    distinct = _from_list([*objects[places[:-1]].tolist(), None])  # a gap's code is -1
    return _take(distinct, codes)


def _take(column: Any, rows: Ints) -> Any:
    if isinstance(column, Labels):
        return column._replace(codes=column.codes[rows])
    if isinstance(column, Values):
        array, kind, local, exact = column
        taken = Values(array[rows], kind, None if local is None else local[rows])
        return taken if exact is None else taken._replace(exact=lambda: _take(exact(), rows))
    return column


def _writable(series: "pl.Series") -> "pl.Series":
    """Polars cannot write periods, or times whose zone is an offset."""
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

    values = values.series if isinstance(values, Declared) else values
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
