"""Columns that are parsed straight to numbers give what their text would."""

import numpy as np
import pytest

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import open_table
from leastwise.tables.formats.layout import TextLayout
from leastwise.tables.formats.text_chunks import BlockParser

LATE_CELLS = [
    *("", " ", '""', "NA", '"NA"', " NA", "NaN", "inf", "N/A", "-", "1e400", "1e", "1.5x", "0x10", "1_000", "1 5"),
    *(" 2.5", "2.5 ", '"2.5"', '"2,5"', '"1,234.5"', "+3", "-.5", "5.", "007", "$4", "5%", "(2)", "true", "word"),
    "0.1234567890123456789012",
    "9007199254740993",
]


def outcome(path, options):
    """Everything that can be asked of the columns, or the error."""
    try:
        model = lw.fit(lw.Table(path, **options), "y ~ a + C(k) + b", "ridge", cv=2)
        source = open_table(lw.Table(path, **options))
        cells = [batch.original(name).to_list() for batch in source.batches(source.names) for name in source.names]
        return model.terms, model.coef.tolist(), model.notes, cells
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("cell", LATE_CELLS)
def test_a_late_cell_of_any_kind(cell, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 2048)
    if streamed:
        monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    random, path = np.random.default_rng(len(cell)), tmp_path / "table.csv"
    numbers = enumerate(random.uniform(1, 9, (300, 2)))
    rows = [[f"{a:.2f}", f"{i % 3:02d}", f"{b:.3f}" if i % 9 else "NA", f"{a + b}"] for i, (a, b) in numbers]
    rows[250][0] = cell
    path.write_text("a,k,b,y\n" + "".join(",".join(row) + "\n" for row in rows))
    options, tried, frame = {"na": "-999"} if len(cell) % 2 else {}, [], BlockParser.frame
    monkeypatch.setattr(BlockParser, "frame", lambda *given: tried.append(given[-1]) or frame(*given))
    found = outcome(path, options)
    assert {0, 1, 2, 3} in tried
    monkeypatch.setattr(TextLayout, "bare_numbers", lambda layout: set())
    assert found == outcome(path, options)
