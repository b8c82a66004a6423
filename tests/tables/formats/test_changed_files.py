"""Every pass over a file sees the same rows, or stops."""

import gzip
import os
import pickle
from pathlib import Path

import pytest

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import open_table

ROWS = [(index, index % 7) for index in range(3000)]
CSV = "x,y\n" + "".join(f"{x},{y}\n" for x, y in ROWS)
CONTENTS = {
    "csv": CSV.encode(),
    "gzip": gzip.compress(CSV.encode()),
    "json lines": "".join(f'{{"x": {x}, "y": {y}}}\n' for x, y in ROWS).encode(),
}


def append(path):
    with path.open("ab") as file:
        file.write(b"1,")


def rewrite(path):
    later = path.stat().st_mtime_ns + 10**9
    path.write_bytes(path.read_bytes().replace(b"1500", b"9999"))
    os.utime(path, ns=(later, later))


def replace_keeping_size_and_time(path):
    other, time = path.with_name("other"), path.stat().st_mtime_ns
    other.write_bytes(path.read_bytes().replace(b"1500", b"9999"))
    os.utime(other, ns=(time, time))
    other.replace(path)


@pytest.mark.parametrize("change", [append, rewrite, replace_keeping_size_and_time])
@pytest.mark.parametrize("format", CONTENTS)
def test_a_change_between_passes_is_refused_here_and_on_workers(read, save, streamed, format, change):
    path = Path(save(CONTENTS[format]))
    source = open_table(path)
    assert read(source)["x"] == list(range(3000))
    sent = pickle.dumps(source.parts())
    change(path)
    for table in (source, pickle.loads(sent)[-1]):
        with pytest.raises(DataError, match=r"table\.csv has changed"):
            read(table)


def test_a_change_during_a_pass_is_refused(save, streamed):
    path = Path(save(CSV))
    batches = open_table(path).batches(["x"])
    next(batches)
    append(path)
    with pytest.raises(DataError, match="has changed"):
        list(batches)


def test_another_machine_may_number_the_file_differently(read, save, streamed, monkeypatch):
    path = Path(save(CSV.replace("1500", "9999")))
    source = open_table(path)
    replace_keeping_size_and_time(path)
    monkeypatch.setattr("platform.node", lambda: "worker")
    assert len(read(source)["x"]) == 3000


def test_a_plot_does_not_show_other_rows_than_were_fitted(save, monkeypatch):
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    path = Path(save(CSV + CSV[4:] * 3))
    model = lw.fit(path, "y", "ols", cv=None)
    rewrite(path)
    with pytest.raises(DataError, match="has changed"):
        model.plot("residuals")
