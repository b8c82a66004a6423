"""The same answers from a real cluster of worker processes on loopback."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from oracle import figures, messy_table

import leastwise as lw
from leastwise.cli import run

pytestmark = pytest.mark.xdist_group("cluster")

TABLE, WEIGHTS, _ = messy_table(rows=3000)
TABLE = TABLE.assign(w=WEIGHTS, site=np.arange(3000) // 70, twice=2 * TABLE.c)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def files(tmp_path):
    for part, first in enumerate(range(0, 3000, 701)):
        TABLE[first : first + 701].to_csv(tmp_path / f"part{part}.csv", index=False)
    return str(tmp_path / "part*.csv")


def assert_same(model, expected):
    assert (model.terms, model.notes) == (expected.terms, expected.notes)
    assert_allclose(model.coefficients().drop("term"), expected.coefficients().drop("term"), rtol=1e-10, atol=1e-12)
    assert_allclose(model.path["cv_mse"], expected.path["cv_mse"], rtol=1e-10)
    assert figures(model) == pytest.approx(figures(expected), rel=1e-10)


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("y ~ . - twice", "lasso", {"weights": "w", "test": 0.1}),
        ("y ~ poly(a, 3) + spline(b, 3) + g:c", "ridge", {"cv": lw.ByGroup("site")}),
        ("y ~ a + c + twice + h", lw.OLS(cluster="site"), {"cv": lw.ByTime("site")}),
        ("y ~ a + g", "ridge", {"cv": "loo", "weights": WEIGHTS}),
    ],
)
def test_frames_and_files(client, files, formula, method, options):
    expected = lw.fit(TABLE, formula, method, **options)
    for data in (dd.from_pandas(TABLE, npartitions=7), files):
        assert_same(lw.fit(data, formula, method, client=client, **options), expected)


@pytest.mark.parametrize(("formula", "method"), [("y ~ s(a, g) + s(b) + c", "smooth"), ("y ~ a + b + g", "discover")])
def test_smooth_and_found_models(client, files, formula, method):
    options = {"weights": "w", "test": 0.1, "cv": lw.ByGroup("site", 3)}
    expected = lw.fit(TABLE, formula, method, **options)
    for data in (dd.from_pandas(TABLE, npartitions=7), files):
        model = lw.fit(data, formula, method, client=client, **options)
        assert (model.formula, model.metrics) == (expected.formula, pytest.approx(expected.metrics))
        assert_allclose(model.predict(TABLE), expected.predict(TABLE), atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "method", "family"),
    [
        ("I(y > 1) ~ a + g", lw.MLE(cluster="site"), "auto"),
        ("I(y^2) ~ a + b + g + offset(c / 9)", lw.Lasso([0.1, 0.01]), "poisson"),
        ("I(y > 1) ~ s(a) + g", "smooth", "auto"),
    ],
    ids=["mle", "lasso", "smooth"],
)
def test_families(client, files, formula, method, family):
    options = {"weights": "w", "test": 0.1, "cv": 2, "family": family}
    expected = lw.fit(TABLE, formula, method, **options)
    for data in (dd.from_pandas(TABLE, npartitions=2), files):
        model = lw.fit(data, formula, method, client=client, **options)
        assert model.family != "gaussian" and model.metrics == pytest.approx(expected.metrics)
        assert_allclose(model.predict(TABLE), expected.predict(TABLE), rtol=1e-5)


def test_arrays(client):
    x, y = TABLE[["a", "b", "c"]].to_numpy(), TABLE.y.to_numpy()
    expected = lw.fit(x, y, "lasso")
    for target in (y, da.from_array(y, chunks=500)):
        assert_same(lw.fit(da.from_array(x, chunks=(333, 2)), target, "lasso", client=client), expected)


def test_the_command_takes_a_scheduler(client, files, tmp_path):
    saved = tmp_path / "m.json"
    assert run(["fit", files, "y ~ a + g", "--scheduler", client.scheduler.address, "--save", str(saved)]) == 0
    assert_allclose(lw.load(saved).coef, lw.fit(TABLE, "y ~ a + g").coef, rtol=1e-9)


def test_a_workers_error_reaches_the_user(client, files):
    with pytest.raises(lw.LeastwiseError, match=r"log\(c\) is undefined"):
        lw.fit(files, "y ~ log(c)", client=client)


def test_losing_a_worker_changes_nothing(client, files, tmp_path):
    marker, parent = tmp_path / "died", os.getpid()

    def fatal_once(values):
        if os.getpid() != parent and len(values) < 701 and not marker.exists():
            marker.touch()
            os._exit(1)
        return values

    model = lw.fit(files, "y ~ f(c) + a + g", "ridge", functions={"f": fatal_once}, client=client)
    assert marker.exists()
    assert_same(model, lw.fit(TABLE, "y ~ f(c) + a + g", "ridge", functions={"f": fatal_once}))
