"""Cut a formula into names, numbers, quoted text and symbols."""

import re

from leastwise.errors import LimitError
from leastwise.formula.limits import MAX_LENGTH
from leastwise.formula.tree import Syntax

# Nearly everything outside ASCII is a letter here: `\w` would cut names at combining accents and vowel signs.
_LETTER = r"(?:[A-Za-z_]|[^\x00-\x9f\s−×“”‘’])"
_NAME = re.compile(rf"\.?{_LETTER}(?:{_LETTER}|[0-9.])*+")
_TOKEN = re.compile(
    rf"""(?P<name>{_NAME.pattern})
    |(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    |(?P<symbol>\*\*|[=!<>]=|[-−+*×/:^~(),.=<>|])
    |(?P<quoted>`(?:[^`]|``)*+`)
    |(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"**": "^", "−": "-", "×": "*"}
_STRAY_ADVICE = {
    "`": "This back-quote is never closed. Add one at the end of the column's name.",
    "\"'": "This quote is never closed. Close it, or put back-quotes around a column's name that contains it.",
    "“”‘’": "This is a typographic quote. Use \" around a level, and back-quotes around a column's name.",
    "&": "'&' is not supported. Write 'and' as a product, I((a > 0) * (b > 0)), or back-quote a name that contains it.",
}


def tokenize(formula: str) -> list[Syntax]:
    """The tokens in order, then one of kind "end"."""
    if len(formula) > MAX_LENGTH:
        raise LimitError(
            f"The formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write '.' for all the other columns, and '- name' to leave one out."
        )
    tokens = []
    for match in _TOKEN.finditer(formula):
        kind = str(match.lastgroup)
        value = match.group()
        if kind == "symbol":
            kind = value = _SYNONYMS.get(value, value)
        elif kind == "quoted":
            value = value[1:-1].replace("``", "`")
        elif kind == "text":
            value = re.sub(r"""\\(["'\\])""", r"\1", value[1:-1])
        token = Syntax(formula, *match.span(), kind, value)
        if kind == "stray":
            general = f"{value!r} has no meaning in a formula. If it is part of a column's name, back-quote the name."
            raise token.error(next((advice for marks, advice in _STRAY_ADVICE.items() if value in marks), general))
        tokens.append(token)
    return [*tokens, Syntax(formula, len(formula), len(formula), "end")]


def quote(name: str) -> str:
    """A column's name as a formula must write it: back-quoted if needed, with any back-quote in it doubled."""
    return name if _NAME.fullmatch(name) else "`" + name.replace("`", "``") + "`"
