"""A first row is names or data, or else the reading stops: no row is lost."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.errors import DataError, OptionError
from leastwise.tables import Table, open_table

RNG = np.random.default_rng(0)
BODIES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "rounded": lambda rng, shape: rng.uniform(0, 10, shape).round(1),
    "digits": lambda rng, shape: rng.integers(0, 10, shape),
    "bits": lambda rng, shape: rng.integers(0, 2, shape),
    "scales": lambda rng, shape: (rng.lognormal(size=shape) * 10.0 ** np.arange(shape[1])).round(),
    "counting": lambda rng, shape: np.arange(np.prod(shape)).reshape(shape),
    "halves": lambda rng, shape: np.arange(np.prod(shape)).reshape(shape) / 2,
}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("width", [1, 2, 3, 5, 9])
def test_a_saved_array_is_read_whole_or_refused(read, save, body, width):
    for seed in range(8):
        array = BODIES[body](np.random.default_rng(seed), (8 + 3 * seed, width))
        np.savetxt(text := io.StringIO(), array, "%.17g", ",")
        path = save(text.getvalue())
        expected = {f"x{place}": column.tolist() for place, column in enumerate(array.T)}
        assert read(path, header=False) == expected
        try:
            assert read(path) == expected
        except DataError as error:
            assert "header=False) or --no-header" in str(error)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_an_array_s_model_predicts_every_row(tmp_path, delimiter):
    X = RNG.normal(size=(8, 3))
    np.savetxt(path := tmp_path / "X.csv", X, delimiter=delimiter)
    assert_allclose(lw.fit(X, X @ [1, 2, 3], "ols", cv=None).predict(path), X @ [1, 2, 3])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Oslo,1.5\nRome,2.5\nOslo,4\n", {"x0": ["Oslo", "Rome", "Oslo"], "x1": [1.5, 2.5, 4]}),
        ("1970-01-02,a\n1970-01-03,b\n", {"x0": [1, 2], "x1": ["a", "b"]}),
        ("1.5,,\n2,1,3\n4,2,3\n5,1,3\n", {"x0": [1.5, 2, 4, 5], "x1": [None, 1, 2, 1], "x2": [None, 3, 3, 3]}),
        ("Readings\n\n2,1,3\n4,2,3\n", {"x0": [2, 4], "x1": [1, 2], "x2": [3, 3]}),
        ("\ufeff2;1,5;3\r\n4;2,5;3\r\n", {"x0": [2, 4], "x1": [1.5, 2.5], "x2": [3, 3]}),
        ("NA,1.5\n2,2.5\n", {"x0": [None, 2], "x1": [1.5, 2.5]}),
        ("2.5,1,3\n", {"x0": [2.5], "x1": [1], "x2": [3]}),
    ],
)
def test_plain_data_needs_no_option(read, save, content, expected):
    assert read(save(content)) == read(save(content), header=False) == expected
    assert "has no header" in open_table(save(content)).notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n4,1,7\n2,9,5\n",
        "0,1,2\n4,1,7\n2,9,5\n",
        "Ann,1990\nBob,1985\nCy,2001\n",
        "China,1400\nUSA,330\nPeru,33\n",
        "Oslo,red\nRome,blue\nOslo,blue\n",
        "true,false\nfalse,false\ntrue,true\n",
        "a,red,NA\nb,blue,3\nc,green,4\n",
        "2019,2020,\n4,1.5,3\n2,2.5,1\n",
        "10,20,30\n1.5,22.1,13.4\n7.2,8.1,40.3\n",
        "NA\n1\n2\n",
    ],
)
def test_a_row_that_may_be_either_needs_the_option(save, content):
    with pytest.raises(DataError, match=r"Line 1 of .*--no-header.*--header"):
        open_table(save(content))
    assert [open_table(Table(save(content), header=header)).rows for header in (True, False)] == [2, 3]


def test_a_stray_word_does_not_make_a_row_a_header(read, save):
    path = save("1.5,low,0.2,3\n2.5,1,0.4,2\n1,2,0.1,4\n")
    with pytest.raises(DataError, match="--no-header"):
        read(path)
    assert read(path, na="low")["x1"] == [None, 1, 2]


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (range(3), RNG.normal(size=(20, 3))),
        (range(3), RNG.normal(size=(1, 3))),
        (range(1), RNG.normal(size=(20, 1))),
        (range(6), RNG.integers(0, 9, (20, 6))),
        (range(1, 5), RNG.normal(size=(20, 4))),
        (range(900, 1700, 2), RNG.random((20, 400)).cumsum(axis=1)),
        (range(400, 420, 2), RNG.integers(100, 900, (20, 10))),
        ([450.5, 561.2, 654.6], RNG.random((20, 3))),
        ([4000, 3998, 3996], RNG.random((2, 3))),
        ([2019, 2020, 2021], RNG.integers(1000, 3000, (20, 3))),
        ([1043, 877, 2210], RNG.random((20, 3))),
        (["y", 0.5, 1.5], RNG.random((20, 3))),
        (["2024-01-01", "2024-02-01"], RNG.random((20, 2))),
        (["Na"], RNG.random((20, 1))),
    ],
)
@pytest.mark.parametrize("index", [False, True])
def test_names_that_are_numbers_need_no_option(read, save, names, values, index):
    found = read(save(pd.DataFrame(values, columns=names).to_csv(index=index)))
    assert [found[str(name)] for name in names] == values.T.tolist()


def test_one_column_of_decimal_commas(read, save):
    assert read(save("1,5\n2,25\n"), decimal=",") == {"x0": [1.5, 2.25]}


def test_header_is_not_a_row_number():
    with pytest.raises(OptionError, match="True or False"):
        Table("table.csv", header=0)
