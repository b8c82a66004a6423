import math
import random

import formulaic
import msgspec
import pytest

from leastwise.formula import Expansion, columns_of, parse, quote, spell, spell_term
from leastwise.formula.terms import (
    Call,
    Category,
    Column,
    Date,
    DatePart,
    Fourier,
    Negation,
    Number,
    Operation,
    Poly,
    Spline,
    Text,
    Value,
)
from leastwise.tables.source import NUMBER, ColumnType

A, B, X, Y, G = map(Column, "abxyg")

TERMS = {
    "y ~ a + b": "a; b",
    "y ~ 1": "",
    "y ~ .": "a; b; g",
    "y ~ . - a": "b; g",
    "y ~ . - y - c": "a; b; g",
    "y ~ . - (a + g) + a": "b; a",
    "log(a) ~ .": "y; b; g",
    "I(y / a) ~ . + a": "b; g; a",
    "y ~ a:b + c + b:a + c": "c; a:b",
    "y ~ a*b*c - a:b:c": "a; b; c; a:b; a:c; b:c",
    "y ~ (a + b):(c + d)": "a:c; a:d; b:c; b:d",
    "y ~ (a + b + c)^2": "a; b; c; a:b; a:c; b:c",
    "y ~ (a + b)**5": "a; b; a:b",
    "y ~ .^2": "a; b; g; a:b; a:g; b:g",
    "y ~ (. - a - c)^2": "b; g; b:g",
    "y ~ . * a": "a; b; g; b:a; g:a",
    "y ~ (1 + a):b": "b; a:b",
    "y ~ g:g": "g",
    "y ~ x + x^2 + x**2 + I(x**2) + (x)^2 + x^1 + I(x)": "x; x^2",
    "y ~ log(x)^2 + x^-1 + x^0.5": "log(x)^2; x^-1; x^0.5",
    "y ~ x^2:g": "x^2:g",
    "y ~ sin(a*b) + exp(a) + b^2 + a": "sin(a*b); exp(a); b^2; a",
    "y ~ I(a+b) + I(a * b) + I((a + b)^2) + I(-a)": "I(a + b); I(a*b); I((a + b)^2); I(-a)",
    "y ~ I(a - (b - c)) + I(a / (b * c)) + I((a^b)^c)": "I(a - (b - c)); I(a/(b*c)); I((a^b)^c)",
    "y ~ (x > 3) + I(x>3) + I(flag == TRUE)": "I(x > 3); I(flag == 1)",
    "y ~ np.log(x) + log(x) + sin(2*np.pi*x)": "log(x); sin(2*pi*x)",
    "y ~ `floor area` + Q('floor area') + log(`floor area`)": "floor area; log(floor area)",
    "y ~ `price-2020` + `price-2020`^2": "price-2020; `price-2020`^2",
    "saleprice ~ sepal.length + größe + मूल्य": "Sepal.Length; größe; मूल्य",
    "y ~ a × b − a:b": "a; b",
    "y ~\n  a +\n  b": "a; b",
    "y ~ hinge(x, 3) + hinge(a, b, c)": "hinge(x, 3); hinge(a, b, c)",
    "y ~ C(x) * flag + spline(a, 5) + day": "C(x); flag; spline(a, 5); day; C(x):flag",
    "y ~ g + C(g) + factor(g) + as.factor(x)": "g; C(x)",
    "y ~ poly(., 2) + g": "poly(a, b, 2); g",
    "y ~ poly(. - a, 2)": "poly(b, 2)",
    "y ~ . + poly(a, 3)": "b; g; poly(a, 3)",
    "y ~ . + poly(a, 3) - a": "b; g; poly(a, 3)",
    "y ~ x + x^2 + x^4 + x^1.5 + poly(x, 3)": "x^4; x^1.5; poly(x, 3)",
    "y ~ a*b + I(a*b) + a^2:b + a:c + poly(a, b, 2)": "poly(a, b, 2); a^2:b; a:c",
    "y ~ poly(x, 2) + poly(x, 3) + poly(a, 2) + poly(a, b, 2)": "poly(x, 3); poly(a, b, 2)",
    "y ~ poly(a, b, 2) + poly(b, a, 2)": "poly(a, b, 2)",
    "y ~ log(x) + x + poly(log(x), 2)": "x; poly(log(x), 2)",
    "y ~ g*x + g:poly(x, 2)": "g; x; g:poly(x, 2)",
}

FACTORS = {
    "flag": Value(Column("flag")),
    "g": Category(G),
    "day": Date("day"),
    "I(day)": Value(Column("day")),
    "x^2": Value(Operation("^", X, Number(2))),
    "I(-x^2)": Value(Negation(Operation("^", X, Number(2)))),
    "I(a - b - x)": Value(Operation("-", Operation("-", A, B), X)),
    "I(a + b * x)": Value(Operation("+", A, Operation("*", B, X))),
    "I(a ^ b ^ x)": Value(Operation("^", A, Operation("^", B, X))),
    "I(g == 'it\\'s')": Value(Operation("==", G, Text("it's"))),
    'I("2024-01-31" < day)': Value(Operation(">", Column("day"), Text("2024-01-31"))),
    "hinge(x, -1.5e2)": Value(Call("hinge", (X, Number(-150)))),
    'C(g, "b")': Category(G, "b"),
    'C(g, baseline="b")': Category(G, "b"),
    'C(g, Treatment(reference="b"))': Category(G, "b"),
    "C(g, Treatment('b'))": Category(G, "b"),
    "C(g, Treatment)": Category(G),
    'g + C(g, "b")': Category(G, "b"),
    "C(x, 3.0)": Category(X, "3"),
    "C(x > 0)": Category(Operation(">", X, Number(0))),
    "poly(x, degree=3, raw=TRUE)": Poly((X,), 3),
    "poly(x, 3, raw=T)": Poly((X,), 3),
    "poly(a, b, a, 2)": Poly((A, B), 2),
    "spline(x, df=5)": Spline(X, 5),
    "fourier(day, 365.25, 2)": Fourier(Column("day"), 365.25, 2),
    "fourier(x, k=3, period=2*pi)": Fourier(X, 2 * math.pi, 3),
}


@pytest.mark.parametrize(("text", "expected"), TERMS.items())
def test_terms(expand, types, text, expected):
    expansion = expand(text)
    assert "; ".join(spell_term(term, types) for term in expansion.terms) == expected
    assert msgspec.json.decode(msgspec.json.encode(expansion), type=Expansion) == expansion


@pytest.mark.parametrize(("text", "expected"), FACTORS.items())
def test_factors(expand, text, expected):
    assert expand(text) == Expansion(None, ((expected,),), True)


@pytest.mark.parametrize(
    ("side", "intercept"),
    [("a", True), ("a - 1", False), ("a + 0", False), ("-1 + a", False), ("(0 + a)", False), ("0 + a + 1", True)],
)
def test_intercept(expand, side, intercept):
    assert expand(f"y ~ {side}") == Expansion(Y, ((Value(A),),), intercept)


@pytest.mark.parametrize(
    ("side", "target"),
    [
        ("", None),
        ("Y", Y),
        ("flag", Column("flag")),
        ("np.log1p(y)", Call("log1p", (Y,))),
        ("I(y / a)", Operation("/", Y, A)),
        ("log(y / a)", Call("log", (Operation("/", Y, A),))),
        ("sqrt(I(y / a))", Call("sqrt", (Operation("/", Y, A),))),
        ("I(g == 'b')", Operation("==", G, Text("b"))),
    ],
)
def test_targets(expand, side, target):
    assert expand(f"{side} ~ x").target == target


def test_named_columns_and_dot(types):
    formula = parse("log(saleprice) ~ . - A + C(g, Treatment('x')) + poly(b, 2, raw=T) + sin(pi*Q('floor area'))")
    assert formula.named_columns(types) == ["SalePrice", "a", "g", "b", "floor area"]
    assert formula.uses_dot
    assert not parse("y ~ Sepal.Length + I(.5 * `.`)").uses_dot


def test_a_column_hides_a_constant_and_exact_case_wins():
    types = dict.fromkeys(["pi", "X", "x"], NUMBER)
    assert parse("I(pi * X)").expand(types, []).terms == ((Value(Operation("*", Column("pi"), Column("X"))),),)


def test_spelling_of_parts_that_only_the_data_makes():
    parts = [DatePart("day", part) for part in ("trend", "weekday", "month")]
    assert [spell(part) for part in parts] == ["day[trend]", "weekday(day)", "month(day)"]
    assert columns_of(parts[0]) == ["day"]
    assert columns_of(Poly((B, Operation("*", A, B)), 2)) == ["b", "a"]


def test_any_name_survives_quoting():
    rng = random.Random(0)
    names = ["", ".", "1", "pi", "TRUE", "log", "I", "`", "a`b"]
    names += ["".join(rng.choices("ab1._ `\"'\\~+(é\n−価\0", k=rng.randint(1, 5))) for _ in range(500)]
    for name in names:
        assert parse(f"{quote(name)} ~ 1").expand({name: NUMBER}, []).target == Column(name)
        assert parse(quote(name)).expand({name: NUMBER}, []).terms == ((Value(Column(name)),),)


def random_arithmetic(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "x", "2", "0.5"])
    left, right = random_arithmetic(rng, depth - 1), random_arithmetic(rng, rng.randrange(depth))
    symbol = rng.choice(["+", "-", "*", "/", "^", "<", "=="])
    return rng.choice([f"({left} {symbol} {right})"] * 4 + [f"(-{left})", f"exp({left})"])


def test_spelt_arithmetic_reads_back_the_same(expand):
    rng = random.Random(1)
    for _ in range(300):
        expansion = expand(f"I({random_arithmetic(rng, 4)} * c)")
        assert expand(spell_term(expansion.terms[0])) == expansion


def random_terms(rng, depth):
    if not depth:
        return rng.choice("abcdef")
    left, right = random_terms(rng, depth - 1), random_terms(rng, rng.randrange(depth))
    forms = [f"{left} + {right}", f"({left}):({right})", f"({left}) * ({right})", f"{left}:{right}"]
    return rng.choice([*forms, f"({left} + {right})^2", f"(f + {left} + {right})^3"])


def test_expansion_agrees_with_formulaic():
    rng = random.Random(2)
    types = dict.fromkeys("abcdef", ColumnType("category"))
    for _ in range(200):
        text = random_terms(rng, 2) + rng.choice(["", " - 1", " + 0", f" - ({random_terms(rng, 1)})"])
        ours = parse(text).expand(types, [])
        theirs = [frozenset(map(str, term.factors)) for term in formulaic.Formula(text)]
        mine = [frozenset("1")] * ours.intercept + [frozenset(map(spell, term)) for term in ours.terms]
        assert set(mine) == set(theirs), text
        assert list(map(len, mine)) == list(map(len, theirs)), text


def test_wide_tables_and_long_sums():
    types = {f"x{i}": NUMBER for i in range(60_000)}
    names = list(types)
    assert len(parse("x0 ~ .").expand(types, names).terms) == 59_999
    terms = parse("x0 ~ " + " + ".join(names[1:5000]).upper()).expand(types, names).terms
    assert [spell_term(term) for term in terms] == names[1:5000]
