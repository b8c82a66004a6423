"""Choose the source for whatever the user gave."""

import io
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import DataError
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.options import Table
from leastwise.tables.reader import Reader
from leastwise.tables.source import Source, Types
from leastwise.tables.sources.arrays import ArraySource
from leastwise.tables.sources.objects import open_object
from leastwise.tables.typed import Contents, TypedSource
from leastwise.tables.vectors.libraries import comes_from

if TYPE_CHECKING:
    from leastwise.tables.formats.paths import File


def open_table(data: Any, types: Types = None, client: Any = None) -> Source:
    """Any table as a source. With a model's `types`, those columns are found by name and read as those types.

    `client` says where the rows of a Dask collection are looked at; by default, on Dask's own scheduler.
    """
    if isinstance(data, Source):
        return data if types is None else data.retyped(types)
    options = data if isinstance(data, Table) else Table(data)
    data = options.path
    if (paths := _as_paths(data)) is not None:
        return _open_files(paths, options, types)
    if comes_from(data, "dask.array", "Array") or comes_from(data, "dask.dataframe", "DataFrame"):
        from leastwise.tables.sources.dask import DaskSource

        return DaskSource(data, options, types, client)
    return open_object(data, options, types)


def _as_paths(data: Any) -> list[Any] | None:
    if isinstance(data, str | os.PathLike | io.IOBase):
        return [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return list(data)
    return None


def _open_files(paths: list[Any], options: Table, types: Types) -> Source:
    from leastwise.tables.formats.paths import find_files

    files = find_files(paths)
    if len(files) == 1 and files[0].magic.startswith(b"\x93NUMPY"):
        try:
            array = np.load(files[0].path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise DataError(f"Cannot read {files[0].label}: {error}.") from None
        source = open_object(array, options, types)
        if isinstance(source, ArraySource):
            source.file = files[0]
    else:
        source = TypedSource(Contents([_file_reader(file, options) for file in files]), options, types)
    source.paths = [file.path for file in files]
    return source


def _file_reader(file: "File", options: Table) -> Reader:
    """The reader for the format that a file's first bytes show. Its name does not matter."""
    require_polars_threads()
    if file.magic.startswith((b"PAR1", b"ARROW1")):
        from leastwise.tables.sources.scans import scan_columnar

        return scan_columnar(file)
    if file.magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from leastwise.tables.formats.workbook import read_workbook

        return read_workbook(file, options)
    from leastwise.tables.formats.json_lines import open_json
    from leastwise.tables.formats.text import TextReader

    return open_json(file, options) or TextReader(file, options)
