"""Formula text to terms. This stage touches no data and never runs text as code."""

from leastwise.formula.formula import Formula, parse
from leastwise.formula.spelling import as_typed, columns_of, spell, spell_term
from leastwise.formula.terms import Expansion
from leastwise.formula.tokens import quote

__all__ = ["Expansion", "Formula", "as_typed", "columns_of", "parse", "quote", "spell", "spell_term"]
