"""Choose the source for an array, a frame, a dict or a list."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.tables.names import ArrayTypes, is_whole_array
from leastwise.tables.options import Table
from leastwise.tables.reader import Reader
from leastwise.tables.source import ColumnType, Source, Types
from leastwise.tables.sources.arrays import ArraySource, canonical
from leastwise.tables.sources.frames import as_vector, frame_reader, from_columns, from_records
from leastwise.tables.typed import Contents, TypedSource
from leastwise.tables.vectors.libraries import comes_from, is_sparse
from leastwise.tables.vectors.plain import unmasked


def open_object(data: Any, options: Table, types: Types) -> Source:
    if isinstance(data, np.ndarray):
        return _open_array(data, options, types)
    if is_sparse(data):  # before dicts, as a DOK matrix is one
        if options.na or options.categorical:
            raise OptionError("A sparse matrix holds only numbers, so `na` and `categorical` do not apply to it.")
        return ArraySource(canonical(data), types)
    if (reader := _table_reader(data)) is not None:
        return TypedSource(Contents([reader]), options, types)
    if isinstance(data, list | tuple | range) or hasattr(data, "__array__"):
        return _open_array(_as_array(data), options, types)
    raise DataError(
        f"A {type(data).__name__} is not a table. Give a path, a data frame, a dict of columns, "
        "a two-dimensional array or a sparse matrix."
    )


def _table_reader(data: Any) -> Reader | None:
    if isinstance(data, Mapping):
        return from_columns(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return from_records(data)
    if comes_from(data, "polars", "LazyFrame"):
        from leastwise.tables.sources.scans import read_query

        return read_query(data)
    if comes_from(data, "pandas", "Series") or comes_from(data, "polars", "Series"):
        return from_columns({data.name or "x0": as_vector("The series", data)})
    return frame_reader(data)


def _as_array(data: Any) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        raise DataError("The rows have different lengths. Give each row one value for every column.") from None
    if array.dtype.kind == "f" and isinstance(data, list | tuple) and (np.abs(array) >= 2.0**53).any():
        return np.array(data, object)  # long integers beside floats would be rounded
    return np.array(data, object) if array.dtype.kind in "US" else array


def _open_array(array: np.ndarray, options: Table, types: Types) -> Source:
    if array.dtype.names and array.ndim == 1:
        return open_object({name: array[name] for name in array.dtype.names}, options, types)
    array = unmasked(array)
    if array.ndim == 1:
        array = array[None, :] if _is_one_row(len(array), types) else array[:, None]
    if array.ndim != 2:
        raise DataError(f"An array must have rows and columns, but this one's shape is {array.shape}.")
    if array.dtype.kind == "c":
        raise DataError("The array holds complex numbers. Give the real and imaginary parts as separate columns.")
    source = ArraySource(array, types)
    if array.dtype.kind in "fiub" and not (options.na or options.categorical) and _no_marks(source.types):
        return source
    return open_object(dict(zip(source.names, array.T, strict=True)), options, types)


def _is_one_row(length: int, types: Types) -> bool:
    """Whether a vector is a row, with a value for each of a model's several columns. Otherwise it is a column."""
    return types is not None and len(types) > 1 and (len(types) == length or is_whole_array(types, length))


def _no_marks(types: Mapping[str, ColumnType]) -> bool:
    """Whether an array's numbers can be used as they are, with nothing to check or replace."""
    if isinstance(types, ArrayTypes):
        return True
    return all(type.kind in ("number", "category") and not type.na for type in types.values())
