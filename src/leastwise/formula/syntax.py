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
from typing import Any

from leastwise.errors import LeastwiseError, LimitError
from leastwise.formula.limits import MAX_NESTING
from leastwise.formula.tokens import quote, tokenize
from leastwise.formula.tree import Syntax

_CHAINS = ("comparison", "sum", "product", "crossing")
_RANKS = dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 0) | {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3}
_WORDS = ("name", "number")
_MODULE = re.compile(r"^(?:np|numpy|math)\.")


class Parser:
    def __init__(self, formula: str) -> None:
        self.tokens = tokenize(formula)
        self.position = 0
        self.nesting = 0

    @property
    def next(self) -> Syntax:
        return self.tokens[self.position]

    def take(self) -> Syntax:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        self.position += found
        return found

    def tree(self, first: Syntax, *fields: Any) -> Syntax:
        """A node with these fields, from the kind on, which runs from `first` to the last token taken."""
        return Syntax(first.formula, first.start, self.tokens[self.position - 1].stop, *fields)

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
            parts = [node]
            operators = []
            while _RANKS.get(self.next.kind) == rank:
                operators.append(self.take().kind)
                parts.append(self.chain(rank + 1))
            node = self.tree(node, _CHAINS[rank], "", tuple(parts), tuple(operators))
        return node

    def signed(self) -> Syntax:
        if self.nesting > MAX_NESTING:
            message = f"The formula nests more than {MAX_NESTING} deep, which is the limit. Remove some brackets."
            raise self.next.error(message, LimitError)
        self.nesting += 1
        if self.next.kind in ("+", "-"):
            sign = self.take()
            node = self.tree(sign, "sign", sign.kind, (self.signed(),))
        else:
            node = self.atom()
            if self.accept("^"):
                node = self.tree(node, "power", "", (node, self.signed()))
        self.nesting -= 1
        return node

    def atom(self) -> Syntax:
        if self.next.kind not in ("name", "quoted", "number", "text", ".", "("):
            raise self.missing_operand()
        token = self.take()
        if token.kind == "(":
            inner = self.chain()
            self.close(token)
            return self.tree(token, "group", "", (inner,))
        if token.kind == "name" and self.next.kind == "(":
            return self.call(token)
        if token.kind == "number" and math.isinf(float(token.value)):
            raise token.error("This number is too large. Numbers go up to about 1e308.")
        return token

    def call(self, function: Syntax) -> Syntax:
        opening = self.take()
        arguments = []
        if self.next.kind != ")":
            arguments.append(self.argument())
            while self.accept(","):
                arguments.append(self.argument())
        self.close(opening)
        node = self.tree(function, "call", _MODULE.sub("", function.value), tuple(arguments))
        if function.value != "Q":
            return node
        if [argument.kind for argument in arguments] != ["text"]:
            raise node.error('Q takes the name of one column in quotes, as in Q("floor area").')
        return self.tree(function, "quoted", arguments[0].value)

    def argument(self) -> Syntax:
        if self.next.kind != "name" or self.tokens[self.position + 1].kind != "=":
            return self.chain()
        keyword = self.take()
        self.accept("=")
        return self.tree(keyword, "keyword", keyword.value, (self.chain(),))

    def close(self, opening: Syntax) -> None:
        if self.next.kind in ("end", "~"):
            raise opening.error("This bracket is never closed. Add ')'.")
        if not self.accept(")"):
            raise self.unexpected()

    def missing_operand(self) -> LeastwiseError:
        if not self.position:
            return self.next.error("A formula starts with the column to predict, as in y ~ a + b.")
        previous = self.tokens[self.position - 1]
        remedy = "Write '.' for all the other columns." if previous.kind == "~" else "Add one, or remove what is extra."
        return self.next.error(f"A column or term must follow '{previous.text}'. {remedy}")

    def unexpected(self) -> LeastwiseError:
        """The error for a token that follows a complete operand and is no operator."""
        previous = self.tokens[self.position - 1]
        token = self.next
        if previous.kind in _WORDS and token.kind in _WORDS:
            while self.next.kind in _WORDS:
                self.take()
            words = self.tree(previous, "name")
            return words.error(
                f"If this is one column's name, put it in back-quotes: {quote(words.text)}. "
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
        general = f"An operator is missing before '{token.text}'. Join terms with '+'."
        return token.error(advice.get(token.kind, general))
