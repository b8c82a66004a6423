import numpy as np
import pytest

from leastwise.tables import Source, Table, open_table


def cells(batch, name, kind):
    if kind == "category":
        codes, labels, _ = batch.codes(name)
        assert codes.dtype == np.int32
        return [labels[code] if code >= 0 else None for code in codes]
    values = batch.numbers(name)
    assert values.dtype == np.float64
    return [None if value != value else value for value in values.tolist()]


def read_all(data, types=None, names=None, **options):
    source = open_table(data if isinstance(data, Source) else Table(data, **options), types)
    names = names or list(types or source.names)
    columns, position = {name: [] for name in names}, source.start
    for batch in source.batches(names):
        assert batch.start == position
        position += batch.rows
        for name in names:
            columns[name] += cells(batch, name, source.types[name].kind)
    return columns


@pytest.fixture(scope="session")
def read():
    """A table as a dict of lists of numbers or labels, with None for gaps."""
    return read_all


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def streamed(monkeypatch):
    """Make small files behave as large ones: many blocks, none kept."""
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    for module in ("typed", "schema"):
        monkeypatch.setattr(f"leastwise.tables.{module}.HEAD_ROWS", 2)
    monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 2048)
    monkeypatch.setattr("leastwise.tables.formats.json_lines.BLOCK_BYTES", 2048)
