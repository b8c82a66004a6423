"""Tokens to a tree. One grammar serves terms and arithmetic; what an operator means is decided later.

    formula    = [[comparison] "~"] comparison ["|" comparison]
    comparison = sum {("==" | "!=" | "<" | "<=" | ">" | ">=") sum}
    sum        = product {("+" | "-") product}
    product    = crossing {("*" | "/") crossing}
    crossing   = signed {":" signed}
    signed     = ("+" | "-") signed | atom ["^" signed]
    atom       = name | number | text | "." | "(" comparison ")" | name "(" [argument {"," argument}] ")"
    argument   = [name "="] comparison

A chain of operators of one rank is one flat node, so a sum of thousands of terms needs no recursion.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from leastwise.errors import LeastwiseError, LimitError
from leastwise.formula.limits import MAX_NESTING
from leastwise.formula.spans import TextSpan
from leastwise.formula.tokens import Token, quote, tokenize

_CHAINS = ("comparison", "sum", "product", "crossing")
_RANKS = dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 0) | {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3}
_WORDS = ("name", "number")
_MODULE = re.compile(r"^(?:np|numpy|math)\.")


class Syntax(NamedTuple):
    kind: str
    """One of `_CHAINS`; "sign", "power", "group", "call" or "keyword"; or the kind of a token."""
    span: TextSpan
    value: str = ""
    """A token's value, a sign, or the name of a function or keyword."""
    parts: tuple["Syntax", ...] = ()
    operators: tuple[str, ...] = ()
    """In a chain, what stands between the parts."""

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")

    def ungrouped(self) -> "Syntax":
        """Without any brackets around it."""
        return self.parts[0].ungrouped() if self.kind == "group" else self

    def walk(self) -> Iterator["Syntax"]:
        """This node and all below it, in the order written."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(node.parts))


class Parser:
    def __init__(self, formula: str) -> None:
        self.tokens = tokenize(formula)
        self.position = 0
        self.nesting = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        self.position += found
        return found

    def sides(self) -> tuple[Syntax | None, Syntax, Syntax | None]:
        """The trees before `~`, after it, and after `|`."""
        one_sided = self.accept("~")
        left = None
        right = self.chain()
        if not one_sided and self.accept("~"):
            left = right
            right = self.chain()
        absorbed = self.chain() if self.accept("|") else None
        if self.next.kind != "end":
            raise self.unexpected()
        return left, right, absorbed

    def chain(self, lowest: int = 0) -> Syntax:
        """Operands joined by operators of rank `lowest` or above."""
        node = self.signed()
        while (rank := _RANKS.get(self.next.kind, -1)) >= lowest:
            parts, operators = [node], []
            while _RANKS.get(self.next.kind) == rank:
                operators.append(self.take().kind)
                parts.append(self.chain(rank + 1))
            node = Syntax(_CHAINS[rank], node.span.through(parts[-1].span), "", tuple(parts), tuple(operators))
        return node

    def signed(self) -> Syntax:
        if self.nesting > MAX_NESTING:
            message = f"The formula nests more than {MAX_NESTING} deep, which is the limit. Remove some brackets."
            raise self.next.span.error(message, LimitError)
        self.nesting += 1
        if self.next.kind in ("+", "-"):
            sign, operand = self.take(), self.signed()
            node = Syntax("sign", sign.span.through(operand.span), sign.kind, (operand,))
        else:
            node = self.atom()
            if self.accept("^"):
                exponent = self.signed()
                node = Syntax("power", node.span.through(exponent.span), "", (node, exponent))
        self.nesting -= 1
        return node

    def atom(self) -> Syntax:
        if self.next.kind not in ("name", "quoted", "number", "text", ".", "("):
            raise self.missing_operand()
        token = self.take()
        if token.kind == "(":
            inner = self.chain()
            return Syntax("group", token.span.through(self.close(token)), "", (inner,))
        if token.kind == "name" and self.next.kind == "(":
            return self.call(token)
        if token.kind == "number" and math.isinf(float(token.value)):
            raise token.span.error("This number is too large. Numbers go up to about 1e308.")
        return Syntax(token.kind, token.span, token.value)

    def call(self, function: Token) -> Syntax:
        opening, arguments = self.take(), []
        if self.next.kind != ")":
            arguments.append(self.argument())
            while self.accept(","):
                arguments.append(self.argument())
        span = function.span.through(self.close(opening))
        if function.value != "Q":
            return Syntax("call", span, _MODULE.sub("", function.value), tuple(arguments))
        if [argument.kind for argument in arguments] != ["text"]:
            raise span.error('Q takes the name of one column in quotes, as in Q("floor area").')
        return Syntax("quoted", span, arguments[0].value)

    def argument(self) -> Syntax:
        if self.next.kind != "name" or self.tokens[self.position + 1].kind != "=":
            return self.chain()
        keyword = self.take()
        self.accept("=")
        value = self.chain()
        return Syntax("keyword", keyword.span.through(value.span), keyword.value, (value,))

    def close(self, opening: Token) -> TextSpan:
        if self.next.kind in ("end", "~"):
            raise opening.span.error("This bracket is never closed. Add ')'.")
        if self.next.kind != ")":
            raise self.unexpected()
        return self.take().span

    def missing_operand(self) -> LeastwiseError:
        if not self.position:
            return self.next.span.error("A formula starts with the column to predict, as in y ~ a + b.")
        previous = self.tokens[self.position - 1]
        remedy = "Write '.' for all the other columns." if previous.kind == "~" else "Add one, or remove what is extra."
        return self.next.span.error(f"A column or term must follow '{previous.span.text}'. {remedy}")

    def unexpected(self) -> LeastwiseError:
        """The error for a token that follows a complete operand and is no operator."""
        previous, token = self.tokens[self.position - 1], self.next
        if previous.kind in _WORDS and token.kind in _WORDS:
            last = self.position
            while self.tokens[last + 1].kind in _WORDS:
                last += 1
            span = previous.span.through(self.tokens[last].span)
            return span.error(
                f"If this is one column's name, put it in back-quotes: {quote(span.text)}. "
                "Otherwise join the parts with an operator such as '+'."
            )
        advice = {
            ")": "This bracket closes nothing. Remove it, or add '(' before it.",
            "~": "A formula has one '~', with the target on its left. Join terms with '+'.",
            "=": "'=' cannot stand here. Write '~' after the target, and '==' to compare.",
            "|": "One '|' may stand before the categories to absorb, as in y ~ x | a + b. "
            "For a random intercept, write C(group) and use ridge. Write 'or' as I((a > 0) + (b > 0) > 0).",
            ",": "A comma only separates the arguments of a function. Join terms with '+'.",
        }
        general = f"An operator is missing before '{token.span.text}'. Join terms with '+'."
        return token.span.error(advice.get(token.kind, general))
