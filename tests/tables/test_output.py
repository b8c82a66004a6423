import csv
import io

import pandas as pd
import polars as pl
import pytest

from leastwise.tables.output import write_table


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet"])
def test_round_trip(tmp_path, name):
    frame = pl.DataFrame({"^id$": ["a,b", 'c"\nd', None], "p": [0.375, float("nan"), -2.5e10]})
    write_table([frame, frame], tmp_path / name)
    if name.endswith("parquet"):
        back = pd.read_parquet(tmp_path / name)
    else:
        back = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",")
    assert pl.from_pandas(back).rows() == frame.fill_nan(None).rows() * 2


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    risky, safe = ["=1+1", "-1+1", "@SUM(A1)", "+cmd", " =1", "\t=1"], ["-5", "-1.5e-3", "+2", "-", "a=b", "-1,5"]
    write_table([pl.DataFrame({"=name": risky + safe, "p": -1.5})])
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=name", "p"]
    assert rows == [[cell, "-1.5"] for cell in ["'" + cell for cell in risky] + safe]


def test_a_lone_gap_is_not_a_blank_line(tmp_path):
    write_table([pl.DataFrame({"p": [1.0, float("nan"), 3.0]})], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["p"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_late_failure_leaves_nothing(tmp_path, name):
    def frames():
        yield pl.DataFrame({"p": [1.0]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), tmp_path / name)
    assert not list(tmp_path.iterdir())
