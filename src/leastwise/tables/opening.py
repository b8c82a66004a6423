"""Choose the source for whatever the user gave."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.kinds.columns import comes_from
from leastwise.tables.names import ArrayTypes, is_whole_array
from leastwise.tables.options import Table
from leastwise.tables.reader import Reader
from leastwise.tables.source import ColumnType, Source
from leastwise.tables.sources.arrays import ArraySource, canonical
from leastwise.tables.sources.frames import as_vector, frame_reader, from_columns, from_records
from leastwise.tables.typed import Contents, TypedSource

Types = Mapping[str, ColumnType] | None
_PLAIN = Table(None)


def open_table(data: Any, types: Types = None, client: Any = None) -> Source:
    """Any table as a source. With a model's `types`, those columns are found by name and read as those types.

    `client` says where the rows of a Dask collection are looked at; by default, on Dask's own scheduler.
    """
    if isinstance(data, Source):
        return data if types is None else data.retyped(types)
    options, data = (data, data.path) if isinstance(data, Table) else (_PLAIN, data)
    if isinstance(data, np.ndarray):
        return _open_array(data, options, types)
    if (paths := _as_paths(data)) is not None:
        return _open_files(paths, options, types)
    if (reader := _table_reader(data)) is not None:
        return TypedSource(Contents([reader]), options, types)
    if comes_from(data, "scipy.sparse", "sparray", "spmatrix"):
        if options.na or options.categorical:
            raise OptionError("A sparse matrix holds only numbers, so `na` and `categorical` do not apply to it.")
        return ArraySource(canonical(data), types)
    if comes_from(data, "dask.array", "Array") or comes_from(data, "dask.dataframe", "DataFrame"):
        from leastwise.tables.sources.dask import DaskSource

        return DaskSource(data, options, types, client)
    if isinstance(data, list | tuple | range) or hasattr(data, "__array__"):
        return _open_array(_as_array(data), options, types)
    raise DataError(
        f"A {type(data).__name__} is not a table. Give a path, a data frame, a dict of columns, "
        "a two-dimensional array or a sparse matrix."
    )


def _as_paths(data: Any) -> list[Any] | None:
    if isinstance(data, str | os.PathLike | io.IOBase):
        return [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return list(data)
    return None


def _table_reader(data: Any) -> Reader | None:
    if isinstance(data, Mapping) and not comes_from(data, "scipy.sparse", "sparray", "spmatrix"):  # DOK is a dict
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
        return TypedSource(Contents([from_columns({name: array[name] for name in array.dtype.names})]), options, types)
    array = _unmasked(array) if comes_from(array, "numpy.ma", "MaskedArray") else np.asarray(array)
    if array.ndim == 1:
        one_row = (
            types is not None and len(types) > 1 and (len(types) == len(array) or is_whole_array(types, len(array)))
        )
        array = array[None, :] if one_row else array[:, None]
    if array.ndim != 2:
        raise DataError(f"An array must have rows and columns, but this one's shape is {array.shape}.")
    if array.dtype.kind == "c":
        raise DataError("The array holds complex numbers. Give the real and imaginary parts as separate columns.")
    source = ArraySource(array, types)
    if array.dtype.kind in "fiub" and not (options.na or options.categorical) and _no_marks(source.types):
        return source
    return TypedSource(Contents([from_columns(dict(zip(source.names, array.T, strict=True)))]), options, types)


def _unmasked(array: Any) -> np.ndarray:
    """A plain array with a gap for each masked value."""
    values, mask, kind = np.asarray(array), np.asarray(np.ma.getmaskarray(array)), array.dtype.kind
    if kind == "c" or not mask.any():
        return values
    if kind in "Mm":
        return np.where(mask, values.dtype.type("NaT"), values)
    if kind in "fb" or (kind in "iu" and np.abs(values.astype(np.float64)).max() < 2.0**53):
        return np.where(mask, np.nan, values.astype(np.float64))
    objects = values.astype(object)
    objects[mask] = None
    return objects


def _no_marks(types: Mapping[str, ColumnType]) -> bool:
    """Whether an array's numbers can be used as they are, with nothing to check or replace."""
    if isinstance(types, ArrayTypes):
        return True
    return all(type.kind in ("number", "category") and not type.na for type in types.values())


def _open_files(paths: list[Any], options: Table, types: Types) -> Source:
    from leastwise.tables.formats.paths import find_files

    files = find_files(paths)
    if len(files) == 1 and files[0].magic.startswith(b"\x93NUMPY"):
        try:
            array = np.load(files[0].path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise DataError(f"Cannot read {files[0].label}: {error}.") from None
        source = _open_array(array, options, types)
        if isinstance(source, ArraySource):
            source.file = files[0]
    else:
        source = TypedSource(Contents([_file_reader(file, options) for file in files]), options, types)
    source.paths = [file.path for file in files]
    return source


def _file_reader(file: Any, options: Table) -> Reader:
    """The format is known by a file's first bytes, so its name does not matter and standard input can be any."""
    require_polars_threads()
    if file.magic.startswith((b"PAR1", b"ARROW1")):
        from leastwise.tables.sources.scans import scan_columnar

        return scan_columnar(file)
    if file.magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from leastwise.tables.formats.workbook import read_workbook

        return read_workbook(file, options)
    with file.reading(options.encoding) as read:
        start = read(256)
    if json := re.match(rb'(?:\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["}]', start):
        from leastwise.tables.formats.json_lines import JsonReader, read_json_array

        return read_json_array(file, options) if json[1] else JsonReader(file, options)
    from leastwise.tables.formats.text import TextReader

    return TextReader(file, options)
