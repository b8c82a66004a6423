"""Stretches of a formula's text, and errors that point at them."""

from typing import NamedTuple

from rich.cells import cell_len

from leastwise.errors import FormulaError, LeastwiseError

_CONTEXT = 36
"""Characters shown on each side of a marked span."""


class TextSpan(NamedTuple):
    formula: str
    start: int
    stop: int

    @property
    def text(self) -> str:
        """The characters, on one line and short enough for a message."""
        text = _printable(self.formula[self.start : self.stop])
        return text if len(text) <= 2 * _CONTEXT else f"{text[:_CONTEXT]}...{text[-_CONTEXT:]}"

    def through(self, last: "TextSpan") -> "TextSpan":
        return TextSpan(self.formula, self.start, last.stop)

    def error(self, message: str, kind: type[LeastwiseError] = FormulaError) -> LeastwiseError:
        """The message, followed by the formula with this span underlined."""
        first, last = max(self.start - _CONTEXT, 0), self.stop + _CONTEXT
        before, after = _printable(self.formula[first : self.start]), _printable(self.formula[self.stop : last])
        if first > 0:
            before = f"...{before}"
        if last < len(self.formula):
            after = f"{after}..."
        marks = " " * cell_len(before) + "^" * max(cell_len(self.text), 1)
        return kind(f"{message}\n    {before}{self.text}{after}\n    {marks}")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
