"""The whole query: the rows that have a prediction, their sum, and the step to the target's own units."""

import re
from collections.abc import Iterator

from sqlglot import exp

from leastwise.designs.expressions import INVERSES
from leastwise.designs.linear import Linear
from leastwise.designs.selector import Selector
from leastwise.errors import OptionError, listing, warn
from leastwise.families.links import SqlOperations
from leastwise.formula.terms import Call
from leastwise.results.prediction import Predictor
from leastwise.results.record import DETERMINED, Function, Label
from leastwise.results.sql.arithmetic import SqlCalculator
from leastwise.results.sql.dialects import dialect_named
from leastwise.results.sql.factors import SqlFactors
from leastwise.results.sql.inputs import SqlInputs
from leastwise.results.sql.nodes import NULL, Sql, call, case, cast, is_null, op, table_named, text
from leastwise.results.sql.steps import SqlSteps, stored_column
from leastwise.results.sql.summands import summands
from leastwise.tables.source import ColumnType

ISO_FORMAT = re.compile(r"%\+|(%Y-%m-%d|%F)([ T](%H:%M(:%S)?|%T)(%\.[369]?f)?(Z| ?%[:#]?z)?)?")
"""The forms of text that the query reads as dates."""
SLOW_TO_COMPILE = 100_000
"""In characters. A query cannot turn off its own compilation."""


def write_query(predictor: Predictor, table: str, dialect_name: str, column: str, typed: bool) -> str:
    function = predictor.function
    dialect = dialect_named(dialect_name)
    source = table_named(table)
    _check(function, typed)
    steps = SqlSteps(dialect)
    inputs = SqlInputs(steps, function.types)
    factors = SqlFactors(inputs, predictor.evaluator)

    def finite(value: Sql) -> Sql:
        value = steps.let(cast(value, dialect.double))
        return case((dialect.is_finite(value), value))

    def score(linear: Linear) -> Sql:
        parts = [*summands(linear, factors), *_dropped(predictor.selector, inputs)]
        parts += [case((condition.copy(), 0)) for condition in inputs.readable]
        if function.undetermined is not None:
            distance = call("ABS", steps.total(list(summands(function.undetermined, factors))))
            parts.append(case((op(">", distance, dialect.number(DETERMINED)), NULL), otherwise=0))
        return finite(steps.total(parts))

    if function.classes:
        names = [f"score[{label}]" for label in function.classes]
        source = steps.as_table(steps.select(source, dict(zip(names, map(score, function.predictors), strict=True))))
        values = _of_classes(function.classes, [steps.let(stored_column(name)) for name in names], column, factors)
    else:
        fitted = score(function.linear)
        value = _prediction(function, fitted, factors)
        values = {column: value if value is fitted else finite(value)}
    query = _written(steps.select(source, values), dialect.name)
    if dialect.name == "postgres" and len(query) > SLOW_TO_COMPILE:
        warn("PostgreSQL can take far longer to compile a query of this size than to run it. Run SET jit = off first.")
    return query


def _check(function: Function, typed: bool) -> None:
    if function.functions:
        raise OptionError(
            f"This model uses your own function {function.functions[0]!r}, which cannot be written as SQL. "
            "Write it as arithmetic in I(), or make it a column of the table, and fit again."
        )
    needs = [f"{name!r} as {need}" for name, type in function.types.items() if (need := _type_to_store(type))]
    if needs and not typed:
        raise OptionError(
            f"The model was fitted on text that a database would misread. Store {listing(needs, 8, '; ')}. "
            "Once the table has those types, pass typed=True or --typed."
        )


def _type_to_store(type: ColumnType) -> str | None:
    """What the table must hold, if the query cannot read the text that this column was fitted on."""
    if type.kind == "date" and type.date_format and not ISO_FORMAT.fullmatch(type.date_format):
        return f"DATE or TIMESTAMP (ISO text in SQLite), not {type.date_format}"
    if type.kind == "number" and (type.decimal == "," or type.dressed):
        return f"DOUBLE PRECISION or another type of number, not text such as {'$1,200' if type.dressed else '1,5'}"
    return None


def _prediction(function: Function, value: Sql, calculator: SqlCalculator) -> Sql:
    """From the fitted scale, as `Function.predictions` does. `value` is finite or NULL; the result may be infinite."""
    steps = calculator.steps
    number = calculator.dialect.number
    sql = SqlOperations(calculator.function, steps.bounded, steps.let, number, op, case)
    if function.floor:
        value = steps.let(case((op("<", value, 0), number(0.0)), otherwise=value))
    value = function.family.link.mean_in_sql(value, sql)
    target = function.target
    while isinstance(target, Call) and target.function in INVERSES:
        x = steps.bounded(value)
        match target.function:
            case "log":
                value = calculator.function("exp", x)
            case "log1p":  # near 0, exp(x) - 1 would lose the digits of x
                small = (op("<", call("ABS", x), number(1e-5)), op("*", x, op("+", 1, op("/", x, 2))))
                value = case(small, otherwise=op("-", calculator.function("exp", x), 1))
            case "log2" | "log10":
                value = calculator.power(cast(int(target.function[3:]), calculator.dialect.double), x)
            case "sqrt":
                value = case((op("<", x, 0), 0), otherwise=op("*", x, x))
        target = target.arguments[0]
    return value


def _of_classes(classes: list[Label], scores: list[Sql], column: str, calculator: SqlCalculator) -> dict[str, Sql]:
    """The likeliest class, and each one's chance."""
    steps = calculator.steps
    top = steps.let(exp.Greatest(this=scores[0], expressions=scores[1:], ignore_nulls=True))
    odds = [steps.let(calculator.function("exp", steps.bounded(op("-", score, top)))) for score in scores]
    total = steps.let(op("+", *odds))
    labels = (text(label) if isinstance(label, str) else exp.convert(label) for label in classes)
    winners = [(op("==", score, top), label) for score, label in zip(scores, labels, strict=True)]
    chances = {f"chance[{label}]": op("/", steps.bounded(own), total) for label, own in zip(classes, odds, strict=True)}
    return {column: case((is_null(total), NULL), *(winners if len(classes) > 2 else winners[::-1])), **chances}


def _dropped(selector: Selector, inputs: SqlInputs) -> Iterator[Sql]:
    """Summands that are NULL at a gap which the policy does not fill. A plain column's own `gap` is NaN then."""
    numbers = () if selector.policy == "fill" else selector.numbers
    categories = selector.categories if selector.policy in ("drop", "error") else ()
    for name in (*numbers, *categories):
        yield case((inputs.gap(name), NULL), otherwise=0)


def _written(query: Sql, dialect: str) -> str:
    """With a line for each value, unless a name holds the word by which sqlglot marks a line break."""
    marked = any("__SQLGLOT__" in node.name for node in query.find_all(exp.Identifier, exp.Literal))
    return query.sql(dialect, copy=False, pretty=not marked, max_text_width=1 << 60)
