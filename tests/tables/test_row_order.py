"""A sorted table gives what the shuffled table gives, however it is stored."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.api.inspection import inspect_table
from leastwise.designs.encoder import Encoder
from leastwise.errors import DataError, LimitError
from leastwise.tables import HEAD_ROWS, open_table
from leastwise.tables.formats.text import TextReader

RUN = HEAD_ROWS + 500


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 1 << 16)


@pytest.fixture(params=["frame", "long frame", "lazy", "file", "files", "workers", "dask"])
def fit(request, tmp_path, monkeypatch):
    """`lw.fit` of some columns, kept in one kind of table."""
    kind = request.param

    def run(columns, formula, method="ols", **options):
        frame, client = pl.DataFrame(columns), None
        if kind == "long frame":
            for module in ("typed", "sources.frames"):
                monkeypatch.setattr(f"leastwise.tables.{module}.BATCH_ROWS", 7000)
        data = frame.lazy() if kind == "lazy" else frame
        if kind == "dask":
            data = dd.from_pandas(frame.to_pandas(), npartitions=4)
        if kind in ("file", "files", "workers"):
            request.getfixturevalue("large")
            parts = [frame[:RUN], frame[RUN:]] if kind == "files" else [frame]
            data, client = [tmp_path / f"{place}.csv" for place in range(len(parts))], None
            for path, part in zip(data, parts, strict=True):
                part.write_csv(path)
        if kind == "workers":
            client = "sync"
        return lw.fit(lw.Table(data, **options), formula, method, cv=None, client=client)

    run.kind = kind
    return run


def noise(rows):
    return np.random.default_rng(0).normal(size=rows)


def types(model):
    return model.predictor.function.types


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        ([["AA"], ["Aa"], ["aa"]], {}),
        ([["1"], ["01"], ["2"]], {"categorical": "v"}),
        ([["A", "a"], ["Oslo"]], {}),
        ([["1"], ["red"], ["blue"]], {}),
        ([["true"], ["yes"], ["no"]], {}),
        ([["NA"], ["red"]], {}),
        ([["1", "1", "NA"], ["x"]], {"categorical": "v"}),
        ([["2024-01-02"], ["soon"], ["never"]], {}),
    ],
)
def test_levels(fit, groups, options):
    cells = np.concatenate([np.resize(group, RUN) for group in groups])
    places = np.repeat(np.arange(len(groups)), RUN)
    y = 5.0 * places + noise(len(cells))
    model = fit({"v": cells, "y": y}, "y ~ v", **options)
    levels = np.char.lower(cells) if "Oslo" in cells else cells
    means = pd.Series(y).groupby(levels).transform("mean")
    assert types(model)["v"].kind == "category" and not types(model)["v"].na
    np.testing.assert_allclose(model.predict({"v": cells}), means, atol=1e-9)


@pytest.mark.parametrize(
    ("head", "tail", "values"),
    [
        ("NA", ["2", "3"], [np.nan, 2, 3]),
        ("1.234", ["2,5", "7"], [1234, 2.5, 7]),
        ("1,234", ["2,5", "7"], [1.234, 2.5, 7]),
    ],
)
def test_numbers(fit, head, tail, values):
    if fit.kind == "files" and head != "NA":
        pytest.skip("each file has its own decimal mark")
    x = np.repeat(values, RUN)
    y = np.nan_to_num(x) / 100 + noise(len(x))
    model = fit({"v": np.repeat([head, *tail], RUN), "y": y}, "y ~ v")
    known = ~np.isnan(x)
    assert model.coef[0] == pytest.approx(np.polyfit(x[known], y[known], 1)[0], rel=1e-9)
    assert not any("thousands" in note for note in model.notes)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (["unknown"], [str(number) for number in range(50)], "'unknown' is not a number"),
        (["$5", "$6"], ["€5"], "mixes currencies"),
        (["1.5", "2.5"], ["1.5 p"], "flags or units, such as '1.5 p'"),
    ],
)
def test_errors(fit, first, second, message, flip):
    cells = np.concatenate([np.resize(group, RUN) for group in (first, second)])
    with pytest.raises(DataError, match=message):
        fit({"v": cells[::-1] if flip else cells, "y": noise(len(cells))}, "y ~ v")


def test_a_formula_may_need_the_later_kind(fit):
    cells = np.repeat(["1", "red", "blue"], RUN)
    y = noise(len(cells)) + 3 * (cells == "red")
    model = fit({"v": cells, "y": y}, 'y ~ I(v == "red")')
    assert model.predict({"v": ["red"]})[0] == pytest.approx(y[cells == "red"].mean())


@pytest.mark.parametrize("time", ["", " 06:30"])
def test_the_order_of_day_and_month(fit, time):
    days = np.repeat([1, 2, 13], RUN)
    y = 2.0 * days + noise(len(days))
    model = fit({"v": [f"03/{day:02}/2024{time}" for day in days], "y": y}, "y ~ v")
    expected = np.polyval(np.polyfit(days, y, 1), 5)
    assert model.predict({"v": [f"2024-03-05{time}"]})[0] == pytest.approx(expected)


@pytest.mark.parametrize("short_years", [(55, 70, 93), (5, 98, 75)])
def test_the_century(fit, short_years):
    cells = np.repeat([f"03/17/{year:02}" for year in short_years], RUN)
    years = [year + (2000 if year < 40 else 1900) for year in short_years]
    days = np.repeat(np.array([f"{year}-03-17" for year in years], "datetime64[D]").astype(float), RUN)
    y = days / 1000 + noise(len(days))
    model = fit({"v": cells, "y": y}, "y ~ v")
    assert model.predict({"v": ["1970-01-01"]})[0] == pytest.approx(np.polyfit(days, y, 1)[1])


def test_an_identifier_that_repeats_in_waves_is_used(fit):
    ids = np.tile(np.arange(RUN), 3)
    y = ids / 1000 + noise(len(ids))
    model = fit({"customer_id": ids, "row": np.arange(len(ids)), "y": y}, "y")
    assert list(types(model)) == ["customer_id"]
    assert model.predict({"customer_id": [7]}) == pytest.approx(y[ids == 7].mean())


def test_text_that_is_distinct_only_later_is_left_out(fit):
    text = ["none"] * RUN + [f"order {number}" for number in range(3 * RUN)]
    x = noise(len(text))
    model = fit({"text": text, "x": x, "y": 2 * x + x[::-1]}, "y")
    assert list(types(model)) == ["x"] and any("its own text" in note for note in model.notes)


def test_clusters_are_judged_by_all_their_rows(fit):
    cells = np.repeat(["AA", "B", "Aa", "aa"], RUN)
    x = noise(len(cells))
    columns = {"x": x, "y": x + x[::-1], "g": cells, "n": np.repeat(range(4), RUN)}
    by_text, by_number = (fit(columns, "y ~ x", lw.OLS(cluster=name)).coefficients() for name in "gn")
    np.testing.assert_allclose(by_text["std_error"], by_number["std_error"])


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
def test_stored_numbers_in_one_file_and_text_in_another(request, tmp_path, streamed, flip):
    if streamed:
        request.getfixturevalue("large")
    y = noise(2 * RUN)
    pl.DataFrame({"v": np.resize([1, 2], RUN), "y": y[:RUN]}).write_parquet(tmp_path / "a")
    pl.DataFrame({"v": np.resize(["2", "red", "blue"], RUN), "y": y[RUN:]}).write_csv(tmp_path / "b")
    model = lw.fit([tmp_path / name for name in ("ba" if flip else "ab")], "y ~ v", "ols")
    twos = np.append(y[1:RUN:2], y[RUN::3])
    assert model.predict({"v": ["2"]})[0] == pytest.approx(twos.mean())


@pytest.mark.parametrize("streamed", [False, True])
def test_a_late_comma_in_another_column_settles_the_mark(request, save, streamed):
    if streamed:
        request.getfixturevalue("large")
    path = save("a\tb\ty\n" + "1.234\t1\t1\n2.234\t1\t2\n" * RUN + "1.234\t2,5\t7\n")
    assert lw.fit(path, "y ~ a + b", "ols", cv=None).coef[0] == pytest.approx(0.001)


def test_every_entry_point_revises(large, save):
    cells = np.repeat(["AA", "Aa", "aa"], RUN)
    flags = np.repeat(["1", "red", "blue"], RUN)
    x = noise(len(cells))
    text = pl.DataFrame({"g": cells, "f": flags, "x": x, "y": x[::-1]}).write_csv()
    path = save(text)
    assert lw.design(path, "~ g")[0].shape[1] == 3
    assert lw.pca(path).columns == ["x", "y"]
    assert lw.scan(path, "y ~ g").types["g"].cased
    assert types(lw.compare(path, ["y ~ g", "y ~ g + x"], "ols").best)["g"].cased
    assert types(lw.fit(io.BytesIO(text.encode()), "y ~ g", "ols"))["g"].cased
    assert [column["levels"] for column in inspect_table(path)["columns"]] == [3, 3, None, None]


def test_a_models_types_are_never_revised(large, save):
    model = lw.fit({"g": ["aa", "b"] * 5, "y": [1, 2] * 5}, "y ~ g", "ols", cv=None)
    np.testing.assert_allclose(model.predict(save("g\n" + "AA\n" * RUN + "Aa\naa\n")), 1)


def test_a_clean_file_is_parsed_once(large, save, monkeypatch):
    rows = 4 * RUN
    x = noise(rows)
    columns = {"id": np.arange(rows), "x": x.round(2), "g": np.repeat(list("pqrs"), RUN), "b": x > 1, "y": x[::-1]}
    path, parsed, parse = save(pl.DataFrame(columns).write_csv()), [], TextReader._parse
    monkeypatch.setattr(TextReader, "_parse", lambda *args: parsed.append(len(args[1].lines)) or parse(*args))
    assert list(types(lw.fit(path, "y", "ridge"))) == ["x", "g", "b"]
    assert rows <= sum(parsed) < rows + 2 * RUN


def test_a_long_vector_is_judged_by_all_its_values(monkeypatch):
    for module in ("typed", "sources.frames"):
        monkeypatch.setattr(f"leastwise.tables.{module}.BATCH_ROWS", 7000)
    x = noise(4 * RUN)
    by_text, by_number = (
        lw.fit({"x": x}, x + x[::-1], lw.OLS(cluster=np.repeat(labels, RUN))).coefficients()["std_error"]
        for labels in (["AA", "B", "Aa", "aa"], [0, 1, 2, 3])
    )
    np.testing.assert_allclose(by_text, by_number)


def test_verdicts_survive_shuffling():
    rng = np.random.default_rng(1)
    pool = ["1", "01", "2.5", "1,234", "NA", "", "true", "T", "F", "a", "A", "Oslo", "$5", "<5", "3+", "01/02/2024"]
    for _ in range(60):
        cells = np.repeat(rng.choice(pool, 3), rng.choice([2, 300, RUN], 3))
        first, second = (open_table(pl.DataFrame({"v": own})) for own in (cells, rng.permutation(cells)))
        assert (first.types["v"], first.notes) == (second.types["v"], second.notes), set(cells)


@pytest.mark.parametrize("term", ["text", "C(number)", "a:b"])
def test_too_many_levels_are_refused_before_they_get_columns(monkeypatch, term):
    for module in ("designs.encoder", "data.checks.crowding"):
        monkeypatch.setattr(f"leastwise.{module}.MAX_LEVELS", 2000)
    number = np.arange(2100)
    table = {"number": number, "text": [f"n{each}" for each in number], "y": noise(2100), "w": 1.0 * (number >= 100)}
    table |= {"a": [f"a{each // 50}" for each in number], "b": [f"b{each % 50}" for each in number]}
    assert lw.design(pl.DataFrame(table)[:2000], f"~ 0 + {term}")[0].shape == (2000, 2000)
    lw.fit(table, f"y ~ {term}", lw.Ridge(1.0), weights="w", cv=None)  # rows of weight 0 bring no levels
    monkeypatch.delattr(Encoder, "level_columns")
    with pytest.raises(LimitError, match="over 2,000 levels"):
        lw.fit(table, f"y ~ {term}", "ridge")
