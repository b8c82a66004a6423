"""JSON records: one a line, streamed, or one array of them, read whole."""

import codecs
import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import DataError
from leastwise.tables.frames import from_records
from leastwise.tables.layout import MAX_LINE, decode, line_too_long
from leastwise.tables.names import distinct_names, limit_columns
from leastwise.tables.options import Table
from leastwise.tables.paths import File
from leastwise.tables.reader import Chunk, Reader
from leastwise.tables.scans import polars_failures
from leastwise.tables.source import HEAD_ROWS
from leastwise.tables.text import BLOCK_BYTES


def _load(text: str, label: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"Line {line + error.lineno - 1} of {label}"
        raise DataError(f"{where} is not valid JSON: {error.msg}. Each line must hold one whole record.") from None
    except (RecursionError, ValueError):
        raise DataError(f"Line {line} of {label} is nested too deeply, or has too long a number.") from None


def _records(lines: Sequence[bytes], first: int, label: str) -> Iterator[dict[str, Any]]:
    for line, text in enumerate(lines, first):
        if text.strip():
            record = _load(decode(text, label, line), label, line)
            if not isinstance(record, dict):
                raise DataError(f'Line {line} of {label} is not a record. Write each row as in {{"x": 1, "y": 2}}.')
            yield record


def read_json_array(file: File, options: Table) -> Reader:
    with file.reading(options.encoding) as read:
        records = _load(decode(read(-1).removeprefix(codecs.BOM_UTF8), file.label, 1), file.label, 1)
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f'{file.label} must hold only records, as in [{{"x": 1, "y": 2}}].')
    reader = from_records(records)
    reader.label = file.label
    return reader


class JsonReader(Reader):
    """The columns are the keys of the first records. Values are read as text, so that 2.5 may follow integers."""

    def __init__(self, file: File, options: Table) -> None:
        self.file, self.label, self.encoding = file, file.label, options.encoding
        self.size = file.uncompressed_size(BLOCK_BYTES)
        nested: dict[str, bool] = {}
        with closing(self._blocks()) as blocks:
            lines, _ = next(blocks)
        for record in islice(_records(lines, 1, self.label), HEAD_ROWS):
            for key, value in record.items():
                nested[key] = nested.get(key, False) or isinstance(value, list | dict)
        limit_columns(len(nested), self.label)
        self.names, self.notes = distinct_names(nested, self.label)
        self._keys, self._nested = dict(zip(self.names, nested, strict=True)), nested
        self._row_bytes = sum(map(len, lines)) / len(lines) + 1

    def _blocks(self) -> Generator[tuple[list[bytes], int], None, None]:
        """Whole lines, and the number of the first."""
        pending, line, final = b"", 1, False
        with self.file.reading(self.encoding) as read:
            while not final:
                fresh = read(BLOCK_BYTES)
                final = len(fresh) < BLOCK_BYTES
                lines = (pending + fresh).removeprefix(codecs.BOM_UTF8).split(b"\n")
                pending = b"" if final else lines.pop()
                if lines:
                    yield lines, line
                line += len(lines)
                if len(pending) > MAX_LINE:
                    raise line_too_long(self.label, line)

    def _parse(self, lines: list[bytes], first: int, names: Sequence[str]) -> Chunk:
        filled = [place for place, text in enumerate(lines) if text and not text.isspace()]
        keys = [self._keys[name] for name in names or self.names[:1]]
        try:
            with polars_failures(self.label):
                frame = pl.read_ndjson(
                    b"\n".join(lines[place] for place in filled), schema=dict.fromkeys(keys, pl.String)
                )
        except DataError:
            for _ in _records(lines, first, self.label):  # raises with the number of the bad line
                pass
            raise

        def fetch(name: str) -> pl.Series:
            key = self._keys[name]
            return pl.Series([[]] * frame.height) if self._nested[key] else frame.get_column(key)

        return Chunk(frame.height, fetch, first + np.array(filled))

    def chunks(self, names: Sequence[str]) -> Generator[Chunk, None, None]:
        for lines, first in self._blocks():
            if any(text.strip() for text in lines):
                yield self._parse(lines, first, names)

    def split(self) -> list[Reader]:
        self.rows = sum(bool(text.strip()) for lines, _ in self._blocks() for text in lines)
        return [self]

    def expected_rows(self) -> int | None:
        return self.rows or (None if self.file.opener else round(self.size / self._row_bytes))
