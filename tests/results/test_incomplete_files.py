"""A saved file that lacks a field, or has a null where none belongs, is refused when it is loaded."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from oracle import messy_table

import leastwise as lw
from leastwise.errors import ModelFileError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

SAVED = Path(__file__).with_name("saved")
FILES = sorted([*SAVED.glob("v*/**/*.model.json"), *SAVED.glob("v*/**/*.scan")])
FUNCTIONS = {"hypot": np.hypot}
MAY_BE_NULL = re.compile(
    r"choice\.(alpha|l1_ratio|components|intercept)|variables|.*\.(baseline|first_year)"
    r"|function\.(ranges|gap_shares|target_range)"
    r"|account\.(validation|trail|trace|held_out_rows|error_quantiles|ridge|unseen|weights|absorbed\.0\.labels)"
    r"|account\.inference\.covariance(\.signs)?|account\.metrics\.(?!rows|train_rmse|deviance|baseline).*"
    r"|.*\.(repeated|series)|settings\.(weights|test)|ranges"
    r"|portrait(\.usual|\.curves\.\d\.(reach|own|observed|dots|(along|across)\.names))?"
)
"""Some valid file has a null in each of these."""
MAY_BE_ABSENT = re.compile(
    r"account\.metrics\.(within_r2|cv_auc|test_auc|dispersion|unseen_deviance|(plain|naive|unseen)_rmse)"
    r"|function\.target_types\.\w+|types\.w"
    r"|function\.bases\.knots\.0\.0\.is"
)
"""Entries that some valid file lacks, and a tag that its place implies."""
LEFT_OUT_BEFORE_VERSION_3 = re.compile(r".*types\.\w+\.(cased|date_format|first_year)")


def description(path):
    if path.suffix == ".json":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return archive.read("scan.json")


def rewritten(path, record, copy):
    if path.suffix == ".json":
        copy.write_text(json.dumps(record))
    else:
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
            new.writestr("scan.json", json.dumps(record))
            new.writestr("moments.npy", old.read("moments.npy"))
    return copy


def keys(node, above=()):
    """Each object with each of its keys, and the way to that key. The first items of a list stand for the rest."""
    for key, child in list(node.items()) if isinstance(node, dict) else enumerate(node[:2]):
        if isinstance(node, dict):
            yield node, (*above, key)
        if isinstance(child, dict | list):
            yield from keys(child, (*above, key))


def accepted(path, copy, delete):
    """The way to each key whose loss does not stop the file from loading, with what is then loaded."""
    record = json.loads(description(path))
    for node, way in keys(record):
        key = way[-1]
        value = node.pop(key)
        if not delete:
            node[key] = None
        if delete or value is not None:
            try:
                yield ".".join(map(str, way)), lw.load(rewritten(path, record, copy), FUNCTIONS)
            except ModelFileError as error:
                assert "copy" in str(error)
        node[key] = value


def check(path, copy):
    is_old = json.loads(description(path))["version"] < 3
    for way, _ in accepted(path, copy, delete=True):
        assert MAY_BE_ABSENT.fullmatch(way) or (is_old and LEFT_OUT_BEFORE_VERSION_3.fullmatch(way))
    for way, loaded in accepted(path, copy, delete=False):
        assert MAY_BE_NULL.fullmatch(re.sub(r"^classes\.\d\.", "", way)), way
        assert str(loaded)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_key_of_the_files_of_each_release(path, tmp_path):
    check(path, tmp_path / "copy")


@pytest.mark.parametrize(
    ("formula", "method", "family"),
    [
        ("y ~ a + g + offset(c)", "ols", "gaussian"),
        ("I(abs(y)) ~ a + g + offset(c)", "mle", lw.Tweedie(1.5)),
        ("y ~ s(a) + s(g)", "smooth", "gaussian"),
    ],
    ids=str,
)
def test_every_key_of_a_new_model(tmp_path, formula, method, family):
    table = lw.Table(messy_table()[0], na=[-999])
    lw.fit(table, formula, method, family=family).save(tmp_path / "m.json")
    check(tmp_path / "m.json", tmp_path / "copy")


def test_every_key_of_a_new_scan(tmp_path):
    lw.scan(lw.Table(messy_table()[0], na=[-999]), "y ~ a + g + offset(c)").save(tmp_path / "s.scan")
    check(tmp_path / "s.scan", tmp_path / "copy")


def test_the_error_names_the_field(tmp_path):
    path = SAVED / "v2" / "poisson-offset.model.json"
    record = json.loads(description(path))
    del record["function"]["family"], record["function"]["linear"]["offset"]
    with pytest.raises(ModelFileError, match="it lacks family"):
        lw.load(rewritten(path, record, tmp_path / "copy"))
