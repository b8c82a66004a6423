"""JSON records: one a line, streamed, or one array of them, read whole. Numbers stay numbers."""

import codecs
import json
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from leastwise.errors import DataError
from leastwise.tables.formats.layout import MAX_LINE, decode, line_too_long
from leastwise.tables.formats.lines import without_end_mark
from leastwise.tables.formats.paths import File
from leastwise.tables.formats.text import BLOCK_BYTES
from leastwise.tables.names import distinct_names, limit_columns
from leastwise.tables.options import Table
from leastwise.tables.reader import Chunk, Reader
from leastwise.tables.sources.frames import from_columns

Record = dict[str, Any]
_STRICT = msgspec.json.Decoder(Record)
_COMMENTS = re.compile(rb"(?:\s*+(?:#|//)[^\r\n]*+[\r\n])*")
_FIRST_RECORD = re.compile(rb'\s*(?P<array>\[\s*)?\{\s*["}]')


def open_json(file: File, options: Table) -> Reader | None:
    """A reader, if the file starts with a JSON record or an array of them."""
    with file.reading(options.encoding) as read:
        first = _FIRST_RECORD.match(_without_preamble(read(1 << 16)))
    if first is None:
        return None
    return _read_array(file, options) if first["array"] else JsonReader(file, options)


def _without_preamble(data: bytes) -> bytes:
    """The start of a file, less a byte order mark and any comment lines. Later lines keep their numbers."""
    return _COMMENTS.sub(lambda found: b"\n" * found[0].count(b"\n"), data.removeprefix(codecs.BOM_UTF8), count=1)


def _load(data: bytes, label: str, line: int) -> Any:
    text = decode(data, label, line)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"Line {line + error.lineno - 1} of {label}"
        raise DataError(f"{where} is not valid JSON: {error.msg}. Each line must hold one whole record.") from None
    except (RecursionError, ValueError):
        raise DataError(f"Line {line} of {label} is nested too deeply, or has too long a number.") from None


def _record(text: bytes, line: int, label: str) -> Record:
    try:
        return _STRICT.decode(text)
    except (msgspec.DecodeError, RecursionError, ValueError):  # Python's slower parser also takes NaN and Infinity
        record = _load(text, label, line)
    if not isinstance(record, dict):
        raise DataError(f'Line {line} of {label} is not a record. Write each row as in {{"x": 1, "y": 2}}.')
    return record


def _values(records: Collection[Record], key: str) -> Any:
    """One key's values. An integer too long for Polars to hold is passed on as its digits."""
    values = [record.get(key) for record in records]
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return pl.Series(values, dtype=pl.String)
    if int in types:
        return [str(value) if type(value) is int and value.bit_length() > 127 else value for value in values]
    return values


def _read_array(file: File, options: Table) -> Reader:
    with file.reading(options.encoding) as read:
        data = without_end_mark(_without_preamble(read(-1)))
    records = _load(data, file.label, 1)
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f'{file.label} must hold only records, as in [{{"x": 1, "y": 2}}].')
    keys = dict.fromkeys(chain.from_iterable(records))
    return from_columns({key: _values(records, key) for key in keys}, file.label)


class JsonReader(Reader):
    """The columns are the keys of all the records, which a first reading collects."""

    rows: int

    def __init__(self, file: File, options: Table) -> None:
        self.file = file
        self.label = file.label
        self.encoding = options.encoding
        self.size = file.uncompressed_size(BLOCK_BYTES)
        self.rows = 0
        keys: dict[str, None] = {}
        for records in self._records():
            self.rows += len(records)
            keys |= dict.fromkeys(chain.from_iterable(records.values()))
            limit_columns(len(keys), self.label)
        self.names, self.notes = distinct_names(keys, self.label)
        self._keys = dict(zip(self.names, keys, strict=True))

    def _records(self) -> Iterator[dict[int, Record]]:
        """Each block's records, by their lines."""
        pending = b""
        line = 1
        final = False
        with self.file.reading(self.encoding) as read:
            while not final:
                fresh = read(BLOCK_BYTES)
                final = len(fresh) < BLOCK_BYTES
                data = (pending + fresh).replace(b"}\r{", b"}\n{")
                if line == 1:
                    data = _without_preamble(data)
                lines = (without_end_mark(data) if final else data).split(b"\n")
                pending = b"" if final else lines.pop()
                filled = {number: text for number, text in enumerate(lines, line) if text.strip()}
                if filled:
                    yield {number: _record(text, number, self.label) for number, text in filled.items()}
                line += len(lines)
                if len(pending) > MAX_LINE:
                    raise line_too_long(self.label, line)

    def _column(self, records: Collection[Record], name: str) -> Any:
        return _values(records, self._keys[name])

    def chunks(self, names: Sequence[str]) -> Generator[Chunk]:
        for records in self._records():
            yield Chunk(len(records), partial(self._column, records.values()), np.array(list(records)))
