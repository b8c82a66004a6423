import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.cli import run

DATA, MASS = str(lw.penguins()), "body_mass_g"
COMMAND = [sys.executable, "-m", "leastwise"]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        return run(list(arguments)), *capfd.readouterr()

    return call


def test_an_interrupt_removes_the_copy_of_standard_input(tmp_path):
    code = f"""
import os, signal, sys
import leastwise.api.pipeline
from leastwise.cli import main

def interrupt(*_, **__):
    print(len(os.listdir({str(tmp_path)!r})))
    signal.raise_signal(signal.SIGTERM)

leastwise.api.pipeline.read = interrupt
sys.argv = ["leastwise", "fit", "-", "y"]
main()
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], input=b"x,y\n1,2\n2,3\n4,4\n", env=environment, capture_output=True
    )
    assert (done.returncode, done.stdout.strip()) == (130, b"1"), done.stderr
    assert not list(tmp_path.iterdir())


def test_fit_save_and_predict(command):
    status, summary, _ = command("fit", DATA, MASS, "--save", "m.json")
    model = lw.fit(DATA, MASS)
    assert (status, summary) == (0, f"{model}\n")
    assert command("predict", "m.json", DATA, "-o", "p.csv", "--keep", "Species")[:2] == (0, "")
    written = pd.read_csv("p.csv", float_precision="round_trip")
    assert list(written) == ["species", "prediction"]
    assert written.prediction.tolist() == model.predict(DATA).tolist()
    assert [
        row["prediction"] for row in json.loads(command("predict", "m.json", DATA, "--json")[1])
    ] == written.prediction.tolist()


@pytest.mark.parametrize(
    ("flags", "method", "options"),
    [
        (
            "--method ridge --alpha 0.1,2 --cv 4 --seed 3 --no-standardize",
            lw.Ridge([0.1, 2]),
            {"cv": 4, "seed": 3, "standardize": False},
        ),
        ("--method elastic-net --alpha 1 --l1-ratio 0.5 --cv none", lw.ElasticNet(1, 0.5), {"cv": None}),
        (
            "--method lasso --penalty-factor sex=0 --bounds 0: --test 0.2",
            lw.Lasso(penalty_factor={"sex": 0}, bounds=(0, None)),
            {"test": 0.2},
        ),
        (
            "--method ridge --bounds year=-1:1 --by-group island",
            lw.Ridge(bounds={"year": (-1, 1)}),
            {"cv": lw.ByGroup("island")},
        ),
        (
            "--method ols --cluster island --weights year --cv loo",
            lw.OLS(cluster="island"),
            {"weights": "year", "cv": "loo"},
        ),
        ("--method pls --components 2 --by-time year --cv 2", lw.PLS(2), {"cv": lw.ByTime("year", 2)}),
        ("--method OLS --se hc3 --no-intercept --missing drop", lw.OLS("HC3"), {"intercept": False, "missing": "drop"}),
        (
            "--method ols --solver gd --tol 1e-9 --fold-column island",
            "ols",
            {"solver": lw.GradientDescent(tol=1e-9), "cv": lw.ByGroup("island")},
        ),
    ],
)
def test_flags_match_python(command, flags, method, options):
    status, printed, _ = command("fit", DATA, MASS, "--json", *flags.split())
    model = lw.fit(DATA, MASS, method, **options)
    coefficients = dict(zip(model.terms, model.coef, strict=True))
    expected = {
        "method": model.method,
        "alpha": model.alpha,
        "intercept": model.intercept,
        "coefficients": coefficients,
    }
    if model.account.inference:
        expected["inference"] = model.coefficients().to_dicts()
    assert (status, json.loads(printed)) == (0, expected | {"metrics": model.metrics, "notes": model.notes})


def test_intervals(command):
    command("fit", DATA, f"{MASS} ~ flipper_length_mm", "--method", "ols", "--save", "m.json")
    printed = pd.read_csv(io.StringIO(command("predict", "m.json", DATA, "--interval", "0.8")[1]))
    assert_allclose(printed, lw.load("m.json").predict_interval(DATA, 0.8))


def test_compare_and_inspect(command):
    formulas = [f"{MASS} ~ sex", f"log({MASS}) ~ sex + species"]
    printed = json.loads(command("compare", DATA, *formulas, "--method", "ols,ridge", "--json")[1])
    assert printed["table"] == lw.compare(DATA, formulas, ["ols", "ridge"]).table.to_dicts()
    assert printed["best"]["formula"] == formulas[1]
    Path("t.csv").write_text("id;same;x\n1;a;1,5\n2;a;\n3;a;2,5\n")
    lines = command("inspect", "t.csv")[1].splitlines()
    assert "numbers the rows" in lines[3]
    assert "constant" in lines[4]
    assert lines[5].split() == ["x", "number", "1", "1.5", "to", "2.5"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit none.csv y", "none.csv"),
        ("fit empty.csv y", "empty"),
        ("fit t.csv body_mas --save new.json", "Did you mean 'body_mass_g'"),
        ("fit t.csv species --family poisson", "species"),
        ("fit t.csv year --alpha 1", "--alpha needs --method ridge"),
        ("fit t.csv year --step 1", "--solver gd"),
        ("fit t.csv year --cv x", "--cv takes"),
        ("fit t.csv year --save t.csv", "overwrite"),
        ("fit t.csv year --save no/m.json", "no folder"),
        ("predict m.json t.csv -o t.csv", "overwrite"),
        ("predict m.json t.csv -o m.json", "overwrite"),
        ("predict t.csv t.csv", "damaged"),
        ("predict m.json late.csv -o old.csv", "line 30002"),
        ("predict m.json old.csv -o new.csv", "no column 'year'"),
        ("predict m.json t.csv --interval 90 -o new.csv", "between 0 and 1"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, arguments, message):
    shutil.copy(DATA, "t.csv")
    lw.fit(DATA, f"{MASS} ~ year", "ridge").save("m.json")
    for name, text in {
        "empty.csv": "",
        "old.csv": "a,b\n1,2\n",
        "late.csv": "year,b\n" + "2008,1\n" * 30_000 + "soon,1\n",
    }.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, printed, complaint = command(*arguments.split())
    assert (status, printed) == (2, "")
    assert message in complaint
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_escape_codes_and_formulas_stay_text(command):
    Path("t.csv").write_text("[bold]x\x1b[31m,g,y\n1,=1+1,1\n2,b\x07,4\n3,=1+1,2\n4,b\x07,7\n5,b\x07,5\n")
    Path("new.csv").write_text("[bold]x\x1b[31m,g\n-99,=1+1\n2,\x1b]0;c\n")
    outputs = [
        command("fit", "t.csv", "y", "--method", "ols", "--save", "m.json"),
        command("inspect", "t.csv"),
        command("fit", "t.csv", "z"),
    ]
    assert all("[bold]x\\x1b[31m" in printed + complaint for _, printed, complaint in outputs)
    outputs.append(command("predict", "m.json", "new.csv", "--keep", "g", "-o", "p.csv"))
    assert not any(code in printed + complaint for _, printed, complaint in outputs for code in "\x1b\x07")
    assert Path("p.csv").read_text().splitlines()[1].startswith("'=1+1,-")


def test_help_and_version(command):
    assert command("--version")[:2] == (0, f"leastwise {lw.__version__}\n")
    for name in ("fit", "predict", "compare", "inspect", "demo"):
        status, printed, _ = command(name, "--help")
        assert status == 0
        assert "Examples" in printed


def test_pipes(tmp_path):
    """Standard input is read twice for the basis, and a reader that stops early causes no complaint."""
    saved, text = str(tmp_path / "m.json"), "x,y\n" + "".join(f"{i},{np.sin(i * i)}\n" for i in range(50_000))
    done = subprocess.run(
        [*COMMAND, "fit", "-", "y ~ poly(x, 2)", "--save", saved], input=text, capture_output=True, text=True
    )
    assert "50,000 rows" in done.stdout
    assert [line for line in done.stderr.splitlines() if "compiling" not in line] == []
    with subprocess.Popen([*COMMAND, "predict", saved, "-"], stdin=-1, stdout=-1, stderr=-1, text=True) as process:
        process.stdin.write(text)
        process.stdin.close()
        assert process.stdout.readline() == "prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_fit_works_with_nowhere_to_cache():
    script = "import numpy, leastwise as lw; print(lw.fit(numpy.arange(4.0), [1, 3, 2, 5], 'ols', cv=None).coef[0])"
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": os.devnull + "/cache"}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | nowhere, capture_output=True, text=True)
    assert float(done.stdout) == pytest.approx(1.1)
    assert done.stderr.count("compiling") == 1
