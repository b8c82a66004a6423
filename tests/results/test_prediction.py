import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

FRAME = pd.DataFrame({"x": [1.0, 2, 3, 4, 6], "z": [2.0, 0, 1, 5, 3]}).assign(y=lambda t: t.x + 10 * t.z)


def test_one_row_knows_the_models_gap_marks():
    model = lw.fit(lw.Table({"x": [1, 2, 3, 4, -999], "y": [2, 4, 6, 8, 5]}, na=[-999]), "y ~ x", "ols")
    assert np.isnan(model.predict({"x": -999})).all()


def test_an_array_is_matched_in_the_tables_order():
    assert_allclose(lw.fit(FRAME, "y ~ z + x", "ols").predict(FRAME[["x", "z"]].to_numpy()), FRAME.y)


def test_a_series_in_another_order_is_refused():
    x, y = FRAME[["x", "z"]], FRAME.y
    for call in (
        lambda: lw.fit(x, y[::-1]),
        lambda: lw.fit(x, y, weights=y[::-1]),
        lambda: lw.fit(FRAME, "y ~ x").score(x, y[::-1]),
    ):
        with pytest.raises(lw.LeastwiseError, match="another order"):
            call()
    assert_allclose(lw.fit(x, y.set_axis(range(7, 12)), "ols").coef, [1, 10])


def test_one_odd_date_does_not_turn_the_others():
    table = lw.Table({"d": ["01/02/2020", "03/04/2020", "05/06/2020"], "y": [1, 2, 3]}, date_format="%d/%m/%Y")
    model = lw.fit(table, "y ~ I(d)", "ols")
    with pytest.raises(lw.LeastwiseError, match="date_format"):
        model.predict({"d": ["01/02/2020", "01/13/2020"]})
    assert_allclose(
        model.predict(lw.Table({"d": ["02/01/2020"]}, date_format="%m/%d/%Y")), model.predict({"d": ["2020-02-01"]})
    )


@pytest.mark.parametrize("text", ["c\n1.500\n2.250\n", "c;other\n1.500;a\n2.250;b\n", "c,other\n1500.0,a\n2250.0,b\n"])
def test_the_decimal_mark_is_remembered(tmp_path, text):
    (tmp_path / "old.csv").write_text("c;y\n1.500;3\n2.250;4,5\n3.000;6\n")
    (tmp_path / "new.csv").write_text(text)
    assert_allclose(lw.fit(tmp_path / "old.csv", "y ~ c", "ols").predict(tmp_path / "new.csv"), [3, 4.5])
