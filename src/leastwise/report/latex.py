"""Any text as LaTeX that compiles with no package."""

import re
import unicodedata

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_COMMANDS = "≥geq ≤leq ≠neq ≈approx ∼sim ∞infty →rightarrow ←leftarrow ∑sum √surd ∂partial ∈in ′prime ∆Delta"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.title() if letter.isupper() else name.lower()


_SPELLINGS = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$"}
    | {letter: f"$\\{_greek(letter)}$" for letter in _GREEK}
    | {entry[0]: f"$\\{entry[1:]}$" for entry in _COMMANDS.split()}
    | {raised: f"$^{usual}$" for raised, usual in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)}
    | {lowered: f"$_{digit}$" for digit, lowered in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_IN_PDFLATEX = re.compile("(?![«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ])[ -žȘ-ț‐-―‘’“”†‡•…‰€™]")
"""What its default fonts have."""


def _letter(letter: str) -> str:
    if letter in _SPELLINGS or _IN_PDFLATEX.match(letter):
        return _SPELLINGS.get(letter, letter)
    return rf"\ifdefined\Umathchar {letter}\else{{[U+{ord(letter):04X}]}}\fi{{}}"


def latex(text: str) -> str:
    """A letter that pdfLaTeX lacks shows there as its code point, and in XeLaTeX and LuaLaTeX as itself."""
    return "".join(map(_letter, unicodedata.normalize("NFC", text)))
