import random

import pytest

from leastwise.errors import FormulaError, LeastwiseError, LimitError, OptionError
from leastwise.formula import parse, spell_term
from leastwise.tables.source import NUMBER

# The formula, the part that is marked, and some of the advice.
MISTAKES = [
    ("", "", "y ~ a + b"),
    ("y ~", "", "'.'"),
    ("y ~ a + * b", "*", "must follow '+'"),
    ("y ~ (a + b", "(", "never closed"),
    ("y ~ a + b)", ")", "closes nothing"),
    ("y ~ a ~ b", "~", "one '~'"),
    ("y = a", "=", "'~'"),
    ("y ~ a, b", ",", "'+'"),
    ("y ~ log(a) b", "b", "operator is missing"),
    ("y ~ `floor area", "`", "never closed"),
    ("y ~ Gr Liv Area + a", "Gr Liv Area", "`Gr Liv Area`"),
    ("y ~ 1st Flr SF", "1st Flr SF", "`1st Flr SF`"),
    ("y ~ price-2020", "price", "`price-2020`"),
    ("y ~ 'floor area'", "'floor area'", "`floor area`"),
    ("y ~ (1 | g)", "|", "C(group)"),
    ("y ~ a$b", "$", "back-quote"),
    ("y ~ a + SalePrize", "SalePrize", "SalePrice"),
    ("y ~ sqr(a)", "sqr(a)", "sqrt"),
    ("y ~ bs(a, 4)", "bs(a, 4)", "spline(x, 5)"),
    ("y ~ __import__('os')", "__import__('os')", "functions="),
    ("y ~ 2*a", "2", "I(2 * x)"),
    ("y ~ a/b", "a/b", "I(a/b)"),
    ("y ~ a > 3", "a > 3", "I(a > 3)"),
    ("y ~ x*x", "x*x", "x^2"),
    ("y ~ x:g:x", "x:g:x", "x^2"),
    ("y ~ (x - 1)^2", "x - 1", "I(x - 1)"),
    ("y ~ (x + 1)^2", "(x + 1)^2", "I((x + 1)^2)"),
    ("y ~ (a - b)^2", "(a - b)^2", "I((a - b)^2)"),
    ("y ~ (a + b)^0.5", "0.5", "whole number"),
    ("y ~ g^2", "g", "category"),
    ("y ~ log(g)", "g", "category"),
    ("y ~ log(.)", ".", "one column"),
    ("y ~ log(a, 2)", "log(a, 2)", "log2"),
    ("y ~ log(2)", "log(2)", "no column"),
    ("y ~ log(poly(a, 2))", "poly(a, 2)", "one number"),
    ("y ~ I(a:b)", "a:b", "'*'"),
    ("y ~ I(a = 1)", "a = 1", "'=='"),
    ("y ~ I(0 < a < 1)", "0 < a < 1", "Multiply"),
    ("y ~ I(a == '1')", "a == '1'", "Remove the quotes"),
    ("y ~ I(g < 'b')", "g < 'b'", "'=='"),
    ("y ~ I(day > '31/1/24')", "'31/1/24'", "2024-01-31"),
    ("y ~ I(a * 1e999)", "1e999", "too large"),
    ("y ~ poly(a)", "poly(a)", "degree"),
    ("y ~ poly(a, b)", "b", "whole number"),
    ("y ~ poly(a, 0)", "0", "1 or more"),
    ("y ~ poly(a, order=2)", "order=2", "poly(x, 3)"),
    ("y ~ poly(a, 3) - a^2", "a^2", "whole"),
    ("y ~ poly(., 2) - a", "a", "poly(. - a, 2)"),
    ("y ~ spline(a)", "spline(a)", "df"),
    ("y ~ fourier(a, -7, 2)", "-7", "positive"),
    ("y ~ fourier(a, 1/0, 2)", "1/0", "positive"),
    ("y ~ C(g, Oslo)", "Oslo", "quotes"),
    ("y ~ C(g, 'a') + C(g, 'b'):x", "C(g, 'b')", "only one"),
    ("y ~ a + log(y)", "y", "target"),
    ("I(a - b) ~ a + b", "b", "target"),
    ("day ~ a", "day", "I(day)"),
    ("exp(y) ~ a", "exp(y)", "I(exp(y))"),
    ("log(log(y)) ~ a", "log(y)", "I(log(y))"),
    ("y + b ~ a", "y + b", "one target"),
]

NAMES = [f"x{i}" for i in range(200)]
TOO_MUCH = {
    "length": "x0 + " * 50_000 + "x0",
    "brackets": "(" * 5000 + "x0" + ")" * 5000,
    "signs": "-" * 5000 + "x0",
    "powers": "x0" + "^2" * 5000,
    "arithmetic": "I(" + "+".join(NAMES) + ")",
    "degree": "poly(x0, 1e9)",
    "polynomial": "poly(., 30)",
    "order": ".^9",
    "stars": "*".join(NAMES),
    "colons": ":".join(NAMES),
    "dots": ".:.:.:.",
    "bases": "spline(x0, 1000):spline(x1, 1000)",
    "repeats": " + ".join([".^2"] * 1000),
}


@pytest.mark.parametrize(("text", "marked", "advice"), MISTAKES)
def test_a_mistake_is_marked_and_explained(expand, text, marked, advice):
    with pytest.raises(FormulaError) as caught:
        expand(text)
    message, shown, marks = str(caught.value).rsplit("\n", 2)
    assert advice in message
    assert shown[marks.index("^") : len(marks)] == marked


def test_a_long_formula_is_shown_around_the_mistake(expand):
    with pytest.raises(FormulaError) as caught:
        expand("y ~ " + "a + " * 500 + "oops" + " + b" * 500)
    _, shown, marks = str(caught.value).rsplit("\n", 2)
    assert len(shown) < 100
    assert shown[marks.index("^") : len(marks)] == "oops"


def test_bad_arguments():
    with pytest.raises(FormulaError, match="is text"):
        parse(None)
    with pytest.raises(OptionError, match="another name"):
        parse("y ~ x", functions={"log"})


@pytest.mark.parametrize("case", TOO_MUCH)
def test_limits(case):
    with pytest.raises(LimitError, match="limit"):
        parse(TOO_MUCH[case]).expand(dict.fromkeys(NAMES, NUMBER), NAMES)


def test_the_deepest_formulas_allowed_still_work(expand):
    assert spell_term(expand("log(" * 32 + "a" + ")" * 32).terms[0]).count("log") == 32
    assert spell_term(expand("I(" + " + ".join("a" * 90) + ")").terms[0]).count("a") == 90
    assert len(expand("(b + g*g:" * 31 + "a" + ")" * 31).terms) == 4


def test_only_our_errors_come_out(types):
    rng = random.Random(0)
    operands = "a b x y g day flag . 0 1 2 2.5 1e308 'b' `b` pi TRUE".split()  # noqa: SIM905
    calls = "I log poly spline fourier C Q Treatment hinge".split()  # noqa: SIM905
    symbols = "+ + - : * / ^ == < , ,".split()  # noqa: SIM905

    def grow(depth):
        if not depth:
            return rng.choice(operands)
        left, right = grow(depth - 1), grow(rng.randrange(depth))
        call, keyword = rng.choice(calls), rng.choice(["", "", "df=", "degree=", "x=", "baseline="])
        joined = f"{left} {rng.choice(symbols)} {right}"
        return rng.choice(
            [joined, joined, f"({joined})", f"-{left}", f"{call}({left})", f"{call}({left}, {keyword}{right})"]
        )

    understood = 0
    for _ in range(6000):
        text = rng.choice(["y ~ ", "y ~ ", "", grow(1) + " ~ "]) + grow(rng.randint(1, 4))
        if rng.random() < 0.3:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *"()`'\"\\~=.,é\0\ud800٣²"]) + text[at + 1 :]
        try:
            formula = parse(text, functions={"hinge"})
            expansion = formula.expand(types, list(types))
            formula.named_columns(types)
        except LeastwiseError:
            continue
        assert all(spell_term(term, types) for term in expansion.terms)
        understood += 1
    assert understood > 300
