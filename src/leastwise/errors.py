"""One family of errors and warnings. A message gives the cause, then the remedy."""

import inspect
import os
import re
import warnings
from collections.abc import Sequence


class LeastwiseError(ValueError):
    """Base class of every error that leastwise raises for bad input."""


class DataError(LeastwiseError):
    """A table cannot be read, or holds values that cannot be used."""


class FormulaError(LeastwiseError):
    """A formula cannot be understood."""


class OptionError(LeastwiseError):
    """An argument has a value that cannot be used."""


class LimitError(LeastwiseError):
    """Input is past a stated limit of size or nesting."""


class ModelFileError(LeastwiseError):
    """A saved model or scan is damaged, or comes from a newer release."""


class DivergenceError(LeastwiseError):
    """Gradient descent is moving away from the minimum."""


class LeastwiseWarning(UserWarning):
    """Base class of every warning from leastwise."""


class ConvergenceWarning(LeastwiseWarning):
    """An iterative solver stopped short of its tolerance."""


def warn(message: str, category: type[LeastwiseWarning] = LeastwiseWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(inert(message), category, stacklevel=level)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def inert(text: str) -> str:
    """Text with control and direction codes spelt out, so that a terminal only prints it."""
    codes = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(codes, lambda found: found[0].encode("unicode_escape").decode(), text)
