"""No command writes over its input, however the file is named."""

import os
from pathlib import Path

import pytest

import leastwise as lw
from leastwise.cli import run

TABLE = "x,y\n" + "".join(f"{x},{x * x % 7}\n" for x in range(30))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    os.makedirs("data/deep/er")
    for name in ("data/a.csv", "data/deep/er/b.csv", "other.csv"):
        Path(name).write_text(TABLE)
    os.symlink("data/a.csv", "soft.csv")
    os.link("data/a.csv", "hard.csv")
    lw.fit("other.csv", "y", "ols", cv=None).save("m.json")
    yield
    assert Path("data/a.csv").read_text() == Path("data/deep/er/b.csv").read_text() == TABLE


@pytest.mark.parametrize(
    "line",
    [
        "predict m.json data/**/*.csv -o data/a.csv",
        "predict m.json data/**/*.csv -o data/deep/er/b.csv --json",
        "predict m.json ~/data/*.csv -o data/a.csv",
        "predict m.json data/a.csv -o ~/data/deep/../a.csv",
        "predict ~/m.json other.csv -o m.json",
        "predict m.json data/*.csv -o soft.csv",
        "predict m.json hard.csv -o data/a.csv",
        "predict m.json - -o data/a.csv",
        "fit - y --save soft.csv",
        "fit other.csv y --test ~/data/**/b.csv --save data/deep/er/b.csv",
        "fit other.csv y --test - --report data/a.csv",
        "compare other.csv y~x --test data/**/*.csv --save data/a.csv",
    ],
)
def test_an_input_is_refused_as_an_output(line, monkeypatch, capsys):
    with open("data/a.csv") as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert run(line.split()) == 2
    assert "would overwrite an input" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["predict m.json data/*.csv", "inspect hard.csv", "fit soft.csv y"])
def test_standard_output_is_not_appended_to_an_input(line, monkeypatch):
    with open("data/a.csv", "a") as redirected, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", redirected)
        assert run(line.split()) == 2


@pytest.mark.parametrize(("one", "other"), [("new", "~/new"), ("hard.csv", "soft.csv")])
def test_two_outputs_are_not_one_file(one, other, capsys):
    assert run(["fit", "other.csv", "y", "--save", one, "--report", other]) == 2
    assert "Two outputs" in capsys.readouterr().err


def test_other_files_are_still_replaced():
    assert run(["predict", "~/m.json", "~/data/**/*.csv", "-o", "~/other.csv"]) == 0
    assert len(Path("other.csv").read_text().splitlines()) == 61


def test_a_dash_is_standard_output_for_json_too(capsys):
    assert run(["predict", "m.json", "other.csv", "-o", "-", "--json"]) == 0
    assert capsys.readouterr().out.count("prediction") == 30 and not os.path.exists("-")


def test_globs_are_not_expanded_for_us_on_windows(monkeypatch):
    settings = {}
    monkeypatch.setattr("typer.core.TyperGroup.main", lambda *_, **given: settings.update(given))
    run([])
    assert settings["windows_expand_args"] is False
