"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

import leastwise as lw
from leastwise.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def write_bike_table():
    """False if the public table is not at hand."""
    if "LEASTWISE_DATA" not in os.environ:
        return False
    hours = pl.read_csv(Path(os.environ["LEASTWISE_DATA"]) / "hour.csv", infer_schema=False)
    hours.drop("casual", "registered").write_csv("bike.csv")
    return True


def comparable(output):
    """A found model's terms and digits move with the search's constants, so only its headings count."""
    if "\nsmooth: " not in output:
        return output
    return [re.sub(r"\d[\d,]*", "#", line) for line in output.splitlines()[1:] if not line.startswith(" ")]


@each_page
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_examples(page, tmp_path, monkeypatch, capfd):
    """A page's blocks run in order. Where a command's output is shown, it is the real one."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(lw.penguins(), "penguins.csv")
    names = {"__name__": "__main__"}
    for language, block in re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for command, shown in re.findall(r"^\$ leastwise (.*)\n((?:(?!\$).*\n)*)", block, re.M):
            if "bike.csv" in command and not write_bike_table():
                continue
            capfd.readouterr()
            assert run(shlex.split(command)) == 0
            assert not shown or comparable(capfd.readouterr().out) == comparable(shown)


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            ]
