"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import leastwise as lw
from leastwise.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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
            capfd.readouterr()
            assert run(shlex.split(command)) == 0
            assert not shown or capfd.readouterr().out == shown


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            ]
