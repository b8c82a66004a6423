import json
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import messy_table

import leastwise as lw

TABLE = messy_table()[0]
SAVED = Path(__file__).with_name("saved")


@pytest.fixture
def saved(tmp_path):
    lw.fit(TABLE, "y ~ c + poly(a, 2) + spline(b, 2) + g:c", "ols").save(tmp_path / "m.json")
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"x,y\n1,2\n", "damaged"),
        (b"{}", "not a leastwise model"),
        (b"[" * 10**5, "damaged"),
        (b"\xff\x00", "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.load(tmp_path / "m.json")


def test_a_newer_file_asks_for_an_upgrade(saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"version": 99, "function": "changed"}))
    with pytest.raises(lw.LeastwiseError, match="Upgrade"):
        lw.load(saved)


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_gives_only_our_errors(saved):
    text, rng, refused = saved.read_text(), random.Random(0), 0
    for _ in range(400):
        record = json.loads(text)
        node, key = rng.choice(list(places(record)))
        if (value := rng.choice([None, "__import__", -1, 10**9, [], {}, "remove"])) == "remove":
            del node[key]
        else:
            node[key] = value
        saved.write_text(json.dumps(record))
        try:
            model = lw.load(saved)
            assert len(model.predict_interval(TABLE)) == len(TABLE)
            assert str(model)
        except lw.LeastwiseError:
            refused += 1
    assert refused > 200


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(lw.LeastwiseError, match="No space"):
        lw.fit(TABLE, "y ~ c").save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/**/*.model.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models_saved_by_each_release_still_work(path):
    """These files are never rewritten. A new format version adds a folder."""
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    model = lw.load(path, functions={"hypot": np.hypot})
    rows = next(folder / "rows.csv" for folder in path.parents if (folder / "rows.csv").exists())
    data = np.array(expected["array"]) if "array" in expected else rows
    assert_allclose(model.predict(data), np.array(expected["predictions"], float), rtol=1e-13)
    assert (model.terms, model.metrics, model.notes, len(model.path)) == tuple(
        expected[key] for key in ("terms", "metrics", "notes", "candidates")
    )
    estimates = model.coefficients().drop("term", "class", strict=False)
    assert_allclose(estimates, np.array(expected["coefficients"], float), rtol=1e-9)
    if "high" in expected:
        assert_allclose(model.predict_interval(data)["high"], np.array(expected["high"], float), rtol=1e-11)
    if "reasons" in expected:
        assert_allclose(model.explain(data), expected["reasons"], rtol=1e-11)
        assert_allclose(model.curve("x", by="g")["effect"], expected["curve"], rtol=1e-13)
    assert model.formula in str(model).replace("\n", " ")


@pytest.mark.parametrize("path", sorted(SAVED.glob("v*/**/*.scan")), ids=lambda path: path.parent.name)
def test_scans_saved_by_each_release_still_work(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    assert_allclose(lw.fit(lw.load(path), lw.Ridge(0.1)).coef, expected["coef"], rtol=1e-9)


@pytest.mark.parametrize("saved_again", [False, True])
def test_version_1_keeps_utc_its_levels_and_its_weights(tmp_path, saved_again):
    folder = SAVED / "v1" / "zoned"
    expected, rows = json.loads((folder / "expected.json").read_text()), folder / "rows.csv"
    model, scan = lw.load(folder / "ols-utc.model.json"), lw.load(folder / "weighted.scan")
    if saved_again:
        model.save(tmp_path / "m.json"), scan.save(tmp_path / "s.scan")
        assert json.loads((tmp_path / "m.json").read_text())["version"] == 3
        model, scan = lw.load(tmp_path / "m.json"), lw.load(tmp_path / "s.scan")
    assert_allclose(model.predict(rows), expected["ols-utc.model.json"]["predictions"], rtol=1e-13)
    twice = lw.fit(scan + lw.scan(rows, like=scan), lw.Ridge(0.1))  # the same rows twice give the same fit
    assert_allclose(twice.predict(rows), expected["weighted.scan"]["predictions"], rtol=1e-9)


SMOOTH = SAVED / "v2" / "smooth-surfaces.model.json"


@pytest.mark.parametrize(
    ("part", "field", "damage"),
    [
        ("number", "knots", lambda knots: knots[::-1]),
        ("number", "knots", lambda knots: knots[1:]),
        ("number", "knots", lambda knots: []),
        ("number", "knots", lambda knots: [knots]),
        ("number", "knots", lambda knots: [*knots[1:], None]),
        ("number", "levels", lambda levels: ["a"]),
        ("number", "effect", lambda effect: effect[1:]),
        ("number", "effect", lambda effect: [*effect[1:], None]),
        ("number", "features", lambda rows: [row[1:] for row in rows]),
        ("number", "features", lambda rows: [[] for _ in rows]),
        ("number", "features", lambda rows: rows[:1]),
        ("category", "levels", lambda levels: [*levels, "more"]),
        ("category", "labels", lambda labels: labels[1:]),
        ("category", "knots", lambda knots: [0.0]),
        ("category", "shares", lambda shares: []),
        ("surface", "margins", lambda margins: [margins[0], 99]),
        ("surface", "margins", lambda margins: [margins[0], -1]),
        ("surface", "margins", lambda margins: [margins[0]] * 2),
        ("surface", "margins", lambda margins: margins * 2),
        ("surface", "features", lambda rows: [rows[0], [10**6] * len(rows[1])]),
        ("surface", "features", lambda rows: [rows[0], [-1] * len(rows[1])]),
        ("surface", "coef", lambda coef: coef[1:]),
    ],
)
def test_damaged_smooth_parts_are_refused(tmp_path, part, field, damage):
    record = json.loads(SMOOTH.read_text("utf-8"))
    smooth = record["function"]["linear"]["smooth"]
    surface = smooth["surfaces"][0]
    number, category = (smooth["margins"][place] for place in surface["margins"])
    assert number["knots"] and category["levels"]
    node = {"number": number, "category": category, "surface": surface}[part]
    node[field] = damage(node[field])
    (tmp_path / "m.json").write_text(json.dumps(record))
    with pytest.raises(lw.LeastwiseError, match="damaged"):
        lw.load(tmp_path / "m.json")


@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_in_a_smooth_part_gives_only_our_errors(tmp_path):
    text, path, refused = SMOOTH.read_text("utf-8"), tmp_path / "m.json", 0
    rng = random.Random(0)
    for _ in range(300):
        record = json.loads(text)
        node, key = rng.choice(list(places(record["function"]["linear"]["smooth"])))
        node[key] = rng.choice([None, "__import__", "g", "x", "when", -1, 10**9, [], {}])
        path.write_text(json.dumps(record))
        try:
            model = lw.load(path)
            assert len(model.predict(SMOOTH.with_name("rows.csv"))) == 12
            assert str(model)
        except lw.LeastwiseError:
            refused += 1
    assert refused > 150
