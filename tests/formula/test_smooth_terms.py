import pytest

from leastwise.errors import FormulaError
from leastwise.formula import as_typed, parse


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("s(x)", ["s(x)"]),
        ("s(x) + s(x)", ["s(x)"]),
        ("s(x, x)", ["s(x)"]),
        ("s(x) + s(a) - s(x)", ["s(a)"]),
        ("s(x, g, flag)", ["s(x, g, flag)"]),
        ("s(C(a), log(x))", ["s(C(a), log(x))"]),
        ("s(C(g, 'b'))", ["s(g)"]),
        ("s(day, hour(day), weekday(day))", ["s(day, hour(day), weekday(day))"]),
        ("s(`floor area`, log(`floor area`))", ["s(`floor area`, log(`floor area`))"]),
        ("s(I(`price-2020` / a))", ["s(I(`price-2020`/a))"]),
    ],
)
def test_s_terms_are_spelt_so_that_they_read_back(expand, types, text, typed):
    terms = expand(f"y ~ {text}").terms
    assert [as_typed(factor, types) for (factor,) in terms] == typed
    assert expand(f"y ~ {' + '.join(typed)}").terms == terms


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y ~ s()", "1 to 3 variables"),
        ("y ~ s(a, b, c, d)", "1 to 3 variables"),
        ("y ~ s(a, k=5)", "spline"),
        ("y ~ s(a, 5)", "spline"),
        ("y ~ s(a):g", r"s\(x, z\)"),
        ("y ~ s(a) * s(b)", r"s\(x, z\)"),
        ("y ~ s(s(a))", "column itself"),
        ("y ~ s(poly(a, 2))", "column itself"),
        ("y ~ log(s(a))", "makes a term"),
        ("y ~ te(a, b)", r"s\(x, z\)"),
        ("y ~ hour(a)", "needs a date column"),
        ("y ~ I(year(day) - 2000)", "makes a term"),
        ("s(y) ~ a", None),
    ],
)
def test_mistakes_name_a_remedy(expand, text, advice):
    with pytest.raises(FormulaError, match=advice):
        expand(text)


def test_a_supplied_function_hides_the_term_of_its_name(types):
    ((factor,),) = parse("y ~ s(a)", functions={"s"}).expand(types, ()).terms
    assert factor.expression.function == "s"
