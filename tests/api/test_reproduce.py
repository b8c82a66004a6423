"""Each recorded line, run where the fit ran, gives the same model."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracle import messy_table

import leastwise as lw
from leastwise.cli import run

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
TABLE, WEIGHTS, FOLDS = messy_table(rows=240)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for year, rows in (("2011", slice(0, 150)), ("2012", slice(150, None))):
        (tmp_path / "here" / year).mkdir(parents=True)
        TABLE[rows].to_csv(tmp_path / "here" / year / "rides.csv", index=False)
    (tmp_path / "home").mkdir()
    for part in range(24):
        TABLE[10 * part : 10 * part + 10].to_csv(tmp_path / "home" / f"part-{part}.csv", index=False)
    (tmp_path / "bare.csv").write_text(TABLE.to_csv(index=False) + ",,,,,\n")
    monkeypatch.chdir(tmp_path / "here")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path


def assert_reproduces(line, model, **variables):
    again = eval(line, {"lw": lw, **variables})
    assert (again.terms, again.metrics, again.method) == (model.terms, model.metrics, model.method)
    assert_array_equal(again.coef, model.coef)


CALLS = {
    "absolute": lambda root: lw.fit(root / "here" / "2011" / "rides.csv", "y", test=str(root / "here/2012/rides.csv")),
    "with a note on the file": lambda root: lw.fit(root / "bare.csv", "y ~ a + g", "ridge"),
    "glob": lambda root: lw.fit(str(root / "home" / "part-*.csv"), "y", "lasso", cv=np.int64(4), seed=3),
    "many files": lambda root: lw.fit(tuple(root / "home" / f"part-{part}.csv" for part in range(24)), "y", "pls"),
    "table": lambda root: lw.fit(lw.Table("~/part-1*.csv", na="violet", categorical=["h"]), "y", lw.PCR(range(1, 4))),
    "long grid": lambda root: lw.fit("2011/rides.csv", "y", lw.ElasticNet(np.geomspace(1, 1e-3, 40), np.float32(0.3))),
    "bounds": lambda root: lw.fit("2011/rides.csv", "y", lw.Lasso(bounds=({"b": -np.inf}, {"a": np.float64(0.1)}))),
    "factors": lambda root: lw.fit("2011/rides.csv", "y ~ c + g", lw.Ridge(penalty_factor=pd.Series([0.0, 2.0]))),
    "descent": lambda root: lw.fit("2011/rides.csv", "y", lw.Ridge(0.1), solver="gd", standardize=np.True_, test=0.2),
    "groups": lambda root: lw.fit("2011/rides.csv", "y", lw.OLS("HC1", "g"), cv=lw.ByGroup("h", 3), missing="drop"),
    "compared": lambda root: lw.compare("2011/rides.csv", ["y ~ c", "y ~ a + b + c"], "ols").best,
    "same rows": lambda root: lw.compare("2011/rides.csv", ["y ~ a", "y ~ b + c"], method="ols", missing="drop").best,
}


@pytest.mark.parametrize("name", CALLS)
def test_fits_of_files(folder, name):
    model = CALLS[name](folder)
    model.save("m.json")
    assert str(folder) not in (folder / "here" / "m.json").read_text()
    assert_reproduces(lw.load("m.json").account.call, model)


def test_rows_in_memory_become_variables():
    x, y = TABLE[["a", "b", "c"]].to_numpy(), TABLE.y.to_numpy()
    model = lw.fit(x, y, lw.OLS(cluster=FOLDS), weights=WEIGHTS, cv=list(FOLDS), test=(x[:9], y[:9]))
    assert model.account.call == "lw.fit(data, y, lw.OLS(cluster=cluster), weights=weights, cv=cv, test=test)"
    variables = {"data": x, "y": y, "cluster": FOLDS, "weights": WEIGHTS, "cv": FOLDS, "test": (x[:9], y[:9])}
    assert_reproduces(model.account.call, model, **variables)
    model = lw.fit(
        lw.Table(TABLE, na="violet"), "y ~ g + twice(c)", functions=(functions := {"twice": lambda c: 2 * c})
    )
    assert_reproduces(model.account.call, model, data=TABLE, functions=functions)
    model = lw.fit(scan := lw.scan(TABLE, "y", cv=4), "lasso", standardize=False)
    assert_reproduces(model.account.call, model, scan=scan)


@pytest.mark.parametrize(
    "arguments",
    [
        "fit 2011/rides.csv y --test 2012/rides.csv --method ridge --bounds 0:inf --na violet",
        "compare 20*/rides.csv y~c y~a+b+c --method ols --by-group h --cv 2",
    ],
)
def test_the_line_in_a_report(folder, arguments):
    assert run([*arguments.split(), "--save", "m.json", "--report", "r.html"]) == 0
    page = (folder / "here" / "r.html").read_text()
    assert str(folder) not in page
    assert_reproduces(html.unescape(re.search(r"^model = (.*)</pre>", page, re.MULTILINE)[1]), lw.load("m.json"))
