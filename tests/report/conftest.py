import json
import re
import warnings

import numpy as np
import pytest

import leastwise as lw
from leastwise.demos import write_demos


@pytest.fixture(scope="session")
def table():
    random = np.random.default_rng(0)
    x, z, g = random.uniform(1, 5, 150), random.normal(size=150), random.choice(["Ash", "Elm", "Oak"], 150)
    return {"x": x, "z": z, "g": g, "y": 9 + 3 * x - z + 2 * (g == "Oak") + random.normal(0, 0.5, 150)}


@pytest.fixture(scope="session")
def ols(table):
    return lw.fit(table, "y ~ x + z + g", "ols")


@pytest.fixture(scope="session")
def loaded(ols, tmp_path_factory):
    ols.save(path := tmp_path_factory.mktemp("saved") / "model.json")
    return lw.load(path)


@pytest.fixture(scope="session")
def hostile(table):
    """Its names would run as a script, or fail as mathematical text, if they were not kept as plain text."""
    levels = np.where(table["g"] == "Oak", "$x^{$", "</td><img src=x onerror=alert(2)>")
    data = {"<script>alert(1)</script>": table["x"], "_$z\x07": table["z"], "g": levels, "$y^{$": table["y"]}
    return lw.fit(data, "$y^{$", "lasso")


@pytest.fixture(scope="session")
def demo_page(tmp_path_factory):
    with warnings.catch_warnings(action="error", category=lw.LeastwiseWarning):
        write_demos(path := tmp_path_factory.mktemp("demos") / "demos.html")
    return path


@pytest.fixture(scope="session")
def demo_frames(demo_page):
    found = re.findall(r'<script type="application/json">(.*?)</script>', demo_page.read_text("utf-8"))
    return [json.loads(text)["frames"] for text in found]
