"""One family of errors and warnings. A message gives the cause, then the remedy."""

import os
import sys
import warnings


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
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
