"""Values that go with a table's rows or columns by position."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [1.0, 2.0, 3.0] + np.cos(np.arange(40))


def test_a_vector_cannot_be_paired_with_an_unordered_query():
    query = pl.LazyFrame({"k": np.arange(40), "x": X[:, 0]}).group_by("k").agg(pl.col("x").sum())
    with pytest.raises(lw.LeastwiseError, match="no fixed order, so y cannot be paired"):
        lw.fit(query, Y)
    model = lw.fit(query.sort("k").drop("k"), Y, "ols")
    assert model.coef[0] == pytest.approx(np.polyfit(X[:, 0], Y, 1)[0])
    with pytest.warns(lw.LeastwiseWarning, match="no fixed order"):
        model.predict(query)


def test_a_file_with_no_header_must_be_as_wide_as_the_array(tmp_path):
    np.savetxt(tmp_path / "wide.csv", np.c_[X, Y], delimiter=",")
    with pytest.raises(lw.LeastwiseError, match="array of 3 columns"):
        lw.fit(X, Y, "ols").predict(tmp_path / "wide.csv")


def test_a_mapped_array_that_changes_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", X)
    model = lw.fit(tmp_path / "x.npy", Y, "ols")
    with open(tmp_path / "x.npy", "ab") as file:
        file.write(bytes(8))
    with pytest.raises(lw.LeastwiseError, match="changed"):
        model.plot("residuals")


def test_clusters_that_look_like_measurements():
    groups = np.arange(40) // 2
    labels = [f"{12 + group} {'AB'[group % 2]}" for group in groups]
    table = {"x": X[:, 0], "y": Y, "g": labels}

    def errors(data, cluster):
        return lw.fit(data, "y ~ x", lw.OLS(cluster=cluster)).coefficients()["std_error"]

    with pytest.raises(lw.LeastwiseError, match=r"categorical=\['g'\]"):
        errors(table, "g")
    np.testing.assert_allclose(errors(lw.Table(table, categorical="g"), "g"), errors(table, groups))
    np.testing.assert_allclose(errors(table, labels), errors(table, groups))
