"""The pieces of a formula's text, and errors that point at them."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len

from leastwise.errors import FormulaError, LeastwiseError

_CONTEXT = 36
"""Characters shown on each side of a marked piece."""


class Syntax(NamedTuple):
    """A token, or a tree of them, which spans `formula[start:stop]`."""

    formula: str
    start: int
    stop: int
    kind: str
    """A token is a "name", "quoted" (a back-quoted name), "number", "text" or "end", or else the symbol itself.

    A tree is a "comparison", "sum", "product" or "crossing", which are chains, or a "sign", "power", "group", "call"
    or "keyword".
    """
    value: str = ""
    """A token's value, a sign, or the name of a function or keyword."""
    parts: tuple["Syntax", ...] = ()
    operators: tuple[str, ...] = ()
    """In a chain, what stands between the parts."""

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")

    @property
    def text(self) -> str:
        """The characters, on one line and short enough for a message."""
        text = _printable(self.formula[self.start : self.stop])
        return text if len(text) <= 2 * _CONTEXT else f"{text[:_CONTEXT]}...{text[-_CONTEXT:]}"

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

    def error(self, message: str, kind: type[LeastwiseError] = FormulaError) -> LeastwiseError:
        """The message, followed by the formula with this piece underlined."""
        before = _printable(self.formula[: self.start])
        after = _printable(self.formula[self.stop :])
        if len(before) > _CONTEXT:
            before = f"...{before[-_CONTEXT:]}"
        if len(after) > _CONTEXT:
            after = f"{after[:_CONTEXT]}..."
        marks = " " * cell_len(before) + "^" * max(cell_len(self.text), 1)
        return kind(f"{message}\n    {before}{self.text}{after}\n    {marks}")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
