"""Shorthand for sqlglot's trees. Its own operators copy their operands, which takes quadratic time in a long sum."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

from sqlglot import exp

from leastwise.errors import OptionError

Sql = Any
"""A node of sqlglot's. One may have several parents, so none is changed once it is built."""

RUN = 32
"""The most operands in one chain. Parsers limit the depth of a tree, and a chain is as deep as it is long."""
NULL = exp.Null()

_OPERATORS = {
    "+": exp.Add,
    "-": exp.Sub,
    "*": exp.Mul,
    "/": exp.Div,
    "==": exp.EQ,
    "!=": exp.NEQ,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
    "and": exp.And,
    "or": exp.Or,
    "||": exp.DPipe,
    "like": exp.Like,
    "glob": exp.Glob,
}
_NAME_PART = r'"((?:[^"]|"")+)"|([^."][^.]*)'


def _node(value: Sql | int | str) -> Sql:
    if isinstance(value, str):
        return text(value)
    return exp.Literal(this=str(value), is_string=False) if isinstance(value, int) else value


def _operand(value: Sql | int | str) -> Sql:
    """In brackets if it needs them. A tuple of one prints as a `Paren` does, but on one line."""
    node = _node(value)
    return exp.Tuple(expressions=[node]) if isinstance(node, exp.Binary | exp.Not | exp.In) else node


def text(value: str) -> Sql:
    """Backslashes and unprintable characters go by number, as settings and terminals may change what they mean."""
    pieces: list[Sql] = []
    for plain, run in groupby(value, lambda letter: letter.isprintable() and letter != "\\"):
        if plain:
            pieces.append(exp.Literal.string("".join(run)))
        else:
            pieces += [exp.Chr(expressions=[_node(ord(letter))]) for letter in run]
    return op("||", *pieces) if pieces else exp.Literal.string("")


def op(operator: str, *operands: Sql) -> Sql:
    """The operands joined by one operator. More than `RUN` are bracketed in runs, so it must then be associative."""
    if len(operands) > RUN:
        return op(operator, *(op(operator, *operands[at : at + RUN]) for at in range(0, len(operands), RUN)))
    if len(operands) == 1:
        return _node(operands[0])
    as_written = {"typed": True} if operator == "/" else {}
    return reduce(lambda a, b: _OPERATORS[operator](this=a, expression=b, **as_written), map(_operand, operands))


def call(function: str, *arguments: Sql) -> Sql:
    """A function by the database's own name, which sqlglot leaves as it is."""
    return exp.Anonymous(this=function, expressions=list(map(_node, arguments)))


def case(*branches: tuple[Sql, Sql], otherwise: Sql = None, of: Sql = None) -> Sql:
    """The result of the first branch that is true, or that equals `of`."""
    default = None if otherwise is None else _node(otherwise)
    ifs = [exp.If(this=_node(test), true=_node(result)) for test, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default) if ifs else default or NULL


def cast(value: Sql, type: str) -> Sql:
    """To a type by the database's own name."""
    return exp.Cast(this=_node(value), to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=type))


def is_null(value: Sql) -> Sql:
    return exp.Is(this=_operand(value), expression=NULL)


def known(value: Sql) -> Sql:
    return exp.Not(this=is_null(value))


def among(value: Sql, options: Iterable[Sql]) -> Sql:
    return exp.In(this=_operand(value), expressions=list(map(_node, options)))


def without_last(text: Sql, letters: Sql) -> Sql:
    return call("SUBSTR", text, 1, op("-", call("LENGTH", text), letters))


def search(value: Sql, edges: Sequence[Sql], results: Sequence[Sql]) -> Sql:
    """The result for the first edge above the value, or else the last, in about 8 comparisons for each tier."""
    if len(edges) < 12:
        tests = [op("<", value, edge) for edge in edges]
        return case(*zip(tests, results, strict=False), otherwise=results[-1])
    size = -(-len(results) // 8)
    tiers = [search(value, edges[at : at + size - 1], results[at : at + size]) for at in range(0, len(results), size)]
    return search(value, edges[size - 1 :: size], tiers)


def identifier(name: str) -> Sql:
    if not name or "\0" in name:
        raise OptionError(f"SQL cannot have the name {name!r}. Use one that is not empty and has no NUL character.")
    return exp.Identifier(this=name, quoted=True)


def table_named(name: str) -> Sql:
    """From `table`, `schema.table` or `database.schema.table`. A part in double quotes may hold dots."""
    if not isinstance(name, str) or not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}", name):
        raise OptionError(
            f"{name!r} is not the name of a table. Give one such as sales or shop.sales, "
            "with double quotes around any part that holds a dot."
        )
    parts = [identifier(bare or quoted.replace('""', '"')) for quoted, bare in re.findall(_NAME_PART, name)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))
