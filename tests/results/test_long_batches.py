"""Long batches of a frame are predicted by kernels, and short ones by NumPy."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def test_both_give_the_same_bits_and_warnings(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(103, 5))
    frame = pl.DataFrame(X, [f"x{place}" for place in range(5)]).with_columns(x1=pl.lit(2.0))
    model = lw.fit(frame.with_columns(y=X.sum(axis=1)), "y ~ .", lw.Ridge(0.1))
    new = frame.with_columns(x3=frame["x3"].clone().scatter([4, 9], 1e3), x0=frame["x0"].clone().scatter(7, None))
    found = []
    for least in (0, 1 << 30):
        monkeypatch.setattr("leastwise.designs.linear.LONG_BATCH", least)
        monkeypatch.setattr("leastwise.designs.linear.LARGE_BATCH", least)
        for data in (new, new.to_numpy(order="c"), new.to_numpy(order="fortran")):
            with pytest.warns(lw.LeastwiseWarning, match=r"range: x3 in 2 rows \([^;]*$"):
                found.append(model.predict(data).tolist())
    assert all(each == found[0] for each in found)
    np.testing.assert_allclose(found[0][10:], frame.to_numpy()[10:] @ model.coef + model.intercept)
