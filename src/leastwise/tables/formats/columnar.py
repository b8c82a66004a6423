"""What a Parquet or Arrow file says of its columns and Polars does not take in: categories, and zones as offsets."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from leastwise.tables.formats.paths import File
from leastwise.tables.options import quoted

if TYPE_CHECKING:
    import pyarrow as pa

_OFFSET_ZONE = re.compile(rb"[\x05\x06]\0\0\0[+-][0-9]{2}:?[0-9]{2}\0")
"""A zone such as +05:30 in an Arrow schema, where a string follows its length."""


class Footer(NamedTuple):
    offsets: bool
    """Some column's zone is an offset."""
    categorical: list[str]
    """The columns that pandas held as categories."""


def is_parquet(file: File) -> bool:
    return file.magic.startswith(b"PAR1")


def read_footer(file: File) -> Footer:
    try:
        schema, pandas = _parquet_metadata(file) if is_parquet(file) else _arrow_metadata(file)
        columns = json.loads(pandas)["columns"] if "categorical" in pandas else []
        categorical = [column["field_name"] for column in columns if column["pandas_type"] == "categorical"]
    except (ValueError, KeyError, TypeError):  # Polars reports a damaged file, and can do without these extras
        return Footer(False, [])
    return Footer(bool(_OFFSET_ZONE.search(schema)), categorical)


def _parquet_metadata(file: File) -> tuple[bytes, str]:
    """The Arrow schema, and pandas' JSON."""
    metadata = pl.read_parquet_metadata(file.path)
    return base64.b64decode(metadata.get("ARROW:schema", "")), metadata.get("pandas", "")


def _arrow_metadata(file: File) -> tuple[bytes, str]:
    """An Arrow file ends with its footer, the footer's length in four bytes, and `ARROW1`."""
    with open(file.path, "rb") as stream:
        stream.seek(max(0, file.size - 10))
        end = stream.read(10)
        length = int.from_bytes(end[:4], "little") if end.endswith(b"ARROW1") else 0
        stream.seek(max(0, file.size - 10 - length))
        footer = stream.read(length)
    pandas = re.search(rb'\{"index_columns":[^\0]*', footer)
    return footer, pandas[0].decode() if pandas else ""


def read_if_polars_cannot(file: File, scan: pl.LazyFrame, footer: Footer) -> "pa.Table | None":
    """The whole file as an Arrow table, or None. In Arrow IPC, Polars fails on a gap in a pandas category."""
    if is_parquet(file) or not footer.categorical or find_spec("pyarrow") is None:
        return None
    try:
        scan.select(pl.selectors.by_name(footer.categorical).null_count()).collect(engine="streaming")
    except pl.exceptions.PolarsError:
        import pyarrow as pa

        with _opened_by_arrow(file) as stream:
            return pa.ipc.open_file(stream).read_all()
    return None


@contextmanager
def _opened_by_arrow(file: File) -> Iterator[Any]:
    import pyarrow as pa

    try:
        with pa.OSFile(file.path) as stream:
            yield stream
    except pa.ArrowException as error:
        raise OSError(str(error)) from None


def allow_offsets() -> None:
    """Let Polars open files with a zone such as +05:30. It looks at this setting again at each reading."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def declared_orders(file: File, schema: pl.Schema, footer: Footer) -> tuple[dict[str, list[Any]], list[str]]:
    """Each declared category's levels in order, or none if the file has lost the order; and notes."""
    plain = {name for name, dtype in schema.items() if not (dtype.is_nested() or dtype.is_extension())}
    orders: dict[str, list[Any]] = {name: [] for name in footer.categorical if name in plain}
    coded = [name for name, dtype in schema.items() if dtype == pl.Categorical or name in orders]
    if coded and find_spec("pyarrow") is not None:
        return orders | _dictionaries(file, coded, footer.categorical), []
    if not orders:
        return orders, []
    names = ", ".join(map(quoted, list(orders)[:8]))
    return orders, [f"The levels of {names} are sorted. To keep the order declared in {file.label}, install pyarrow."]


def _dictionaries(file: File, names: list[str], categorical: list[str]) -> dict[str, list[Any]]:
    """The declared levels of these columns, in order. Polars keeps only those that occur, as it meets them."""
    import pyarrow as pa
    import pyarrow.parquet

    with _opened_by_arrow(file) as stream:
        if is_parquet(file):
            first = next(pyarrow.parquet.ParquetFile(stream).iter_batches(1, columns=names), None)
        else:
            reader = pa.ipc.open_file(stream)
            first = reader.get_batch(0) if reader.num_record_batches else None
    if first is None:
        return {}
    return {
        field.name: first.column(place).dictionary.to_pylist()
        for place, field in enumerate(first.schema)
        if field.name in names and pa.types.is_dictionary(field.type)
        if field.type.ordered or field.name in categorical
    }
