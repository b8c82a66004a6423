"""A GLM is the same from files, Dask and threads, and after saving."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, table_of
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import LimitError
from leastwise.runtime import spool

PLAIN, OFFSET = "y ~ a + b + g", "y ~ a + b + g + offset(log(e))"
SHORT = {"cv": 3, "weights": "w"}


def assert_same(model, expected, table, rtol=1e-6):
    assert (model.terms, model.family, model.positive) == (expected.terms, expected.family, expected.positive)
    found, wanted = ({name: value for name, value in m.metrics.items() if value is not None} for m in (model, expected))
    assert found == pytest.approx(wanted, rel=rtol)
    assert_allclose(model.predict(table), expected.predict(table), rtol=rtol)


def written(table, folder, kind, parts=1):
    for part, rows in enumerate(np.array_split(np.arange(len(table)), parts)):
        getattr(table.iloc[rows], f"to_{kind}")(folder / f"part{part}.{kind}", index=False)
    return str(folder / f"part{0 if parts == 1 else '*'}.{kind}")


@pytest.mark.parametrize(
    ("name", "formula", "method", "kind", "parts"),
    [
        ("binomial", "y ~ a + poly(b, 2) + g:c", "lasso", "csv", 1),
        ("poisson", OFFSET, lw.MLE(cluster="k"), "parquet", 3),
        ("gamma", "y ~ s(a) + g + offset(log(e))", "smooth", "csv", 3),
        ("tweedie", OFFSET, "discover", "parquet", 1),
    ],
)
def test_files_and_dask_spill_to_disk(name, formula, method, kind, parts, tmp_path, monkeypatch):
    table, options = table_of(name), {"family": FAMILIES[name], "test": 0.2, **SHORT}
    table.loc[::17, "a"], table.loc[::19, "g"], table.loc[::23, "y"] = np.nan, None, np.nan
    expected, writes, write = lw.fit(table, formula, method, **options), [], spool._SpoolFile.write
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    monkeypatch.setattr(spool, "HELD_BYTES", 1000)
    monkeypatch.setattr(spool._SpoolFile, "write", lambda *given: writes.append(1) or write(*given))
    for data in (written(table, tmp_path, kind, parts), dd.from_pandas(table, npartitions=2)):
        writes.clear()
        assert_same(lw.fit(data, formula, method, **options), expected, table.dropna(), 1e-5)
        assert writes


def test_a_temporary_file_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(LimitError, match="set TMPDIR"):
        spool.Spool("token", [np.ones(3)])


def test_a_spool_moves_between_workers(monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 1000)
    items = [np.arange(size, dtype=float) for size in (10, 1000, 0, 5)]
    moved = pickle.loads(pickle.dumps(spool.Spool("moved", items)))
    assert [item.tolist() for item in moved] == [item.tolist() for item in items]


@pytest.mark.parametrize("method", ["auto", "discover", lw.MLE(cluster="k")], ids=["auto", "discover", "cluster"])
def test_a_file_is_parsed_once(method, tmp_path, monkeypatch):
    path, passes = written(table_of("binomial", 11_000), tmp_path, "csv"), []
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    kind = type(lw.tables.open_table(path))
    batches = kind.batches
    monkeypatch.setattr(kind, "batches", lambda *given: passes.append(1) or batches(*given))
    model = lw.fit(path, PLAIN, method, **SHORT)
    assert (model.family, len(model.effects()), len(passes)) == ("binomial", 3, 1)


@pytest.mark.parametrize("classes", [("stay", "went"), ("No", "Yes"), (0, 1)], ids=str)
def test_a_file_sorted_by_its_class(classes, tmp_path, monkeypatch):
    table = table_of("binomial", 25_000).sort_values("y")[["a", "g", "y"]]
    table["y"] = np.array(classes)[table.y.astype(int)]
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    model = lw.fit(written(table, tmp_path, "csv"), "y ~ a + g", "mle", cv=None)
    assert model.positive == classes[1]
    assert_allclose(model.coef, lw.fit(table.assign(y=table.y == classes[1]), "y ~ a + g", "mle", cv=None).coef)


@pytest.mark.parametrize("gap", [None, "", "NA"], ids=repr)
def test_a_gap_in_a_text_target_is_no_class(gap, tmp_path):
    table = table_of("binomial")
    text = table.assign(y=np.where(table.y == 1, "went", "stay"))
    text.loc[::7, "y"] = gap
    expected = lw.fit(table[table.index % 7 > 0], PLAIN, "mle", cv=None)
    for data in (text, written(text, tmp_path, "csv")):
        model = lw.fit(data, PLAIN, "mle", cv=None)
        assert_allclose(model.coef, expected.coef)
        assert model.score(data)["deviance"] == pytest.approx(expected.metrics["deviance"])
        assert_array_equal(np.isnan(model.residuals(data)), table.index % 7 == 0)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("method", ["mle", "discover"])
def test_saving_pickling_and_the_recorded_call(name, method, tmp_path):
    table = table_of(name, 200)
    before, model = table.copy(), lw.fit(table, OFFSET, method, family=FAMILIES[name], **SHORT)
    model.save(tmp_path / "model.json")
    again = eval(model.account.call, {"lw": lw, "data": table})
    for other in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)), again):
        assert (other.family, other.positive, other.metrics) == (model.family, model.positive, model.metrics)
        assert_array_equal(other.predict(table), model.predict(table))
        assert other.coefficients().equals(model.coefficients()) and other.effects().equals(model.effects())
    assert model.predict(table.iloc[3].to_dict()) == pytest.approx(model.predict(table)[3])
    pd.testing.assert_frame_equal(table, before)


def test_threads_change_no_bit_and_arrays_stay_as_they_were(route):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 30))
    y, weights, fits = rng.poisson(np.exp(x[:, 0] / 2)) * 1.0, rng.random(len(x)), []
    for array in (x, y, weights):
        array.flags.writeable = False
    for threads in (1, 4):
        with threadpool_limits(threads):
            model = lw.fit(x, y, lw.Lasso([0.1, 0.01, 0.003]), family="poisson", weights=weights, cv=3)
            fits.append((model.coef.tolist(), model.metrics))
    assert fits[0] == fits[1]


@pytest.mark.parametrize(("flag", "name"), [("poisson", "poisson"), ("tweedie:1.5", "tweedie"), ("auto", "binomial")])
def test_the_command(flag, name, tmp_path, capsys):
    path = written(table_of(name), tmp_path, "csv")
    assert run(["fit", path, PLAIN, "--method", "mle", "--family", flag, "--json"]) == 0
    shown, model = json.loads(capsys.readouterr().out), lw.fit(path, PLAIN, "mle", family=FAMILIES[name])
    assert shown["metrics"] == model.metrics and shown["family"] == name
    assert list(shown["coefficients"].values()) == model.coef.tolist()
