"""Time zones as they are written: offsets such as `+05:30`, and abbreviations such as `CET`."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastwise.errors import OptionError

if TYPE_CHECKING:
    import polars as pl

_ABBREVIATIONS = {
    "-10:00": "HST",
    "-09:00": "AKST",
    "-08:00": "AKDT PST",
    "-07:00": "PDT MST",
    "-06:00": "MDT",
    "-05:00": "EST",
    "-04:00": "EDT",
    "+00:00": "UTC UT GMT Z WET",
    "+01:00": "CET WEST WAT",
    "+02:00": "CEST EET SAST CAT",
    "+03:00": "EEST EAT",
    "+05:00": "PKT",
    "+07:00": "WIB",
    "+08:00": "HKT SGT AWST",
    "+09:00": "JST KST",
    "+09:30": "ACST",
    "+10:00": "AEST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
"""Those with one usual meaning. CST, CDT, IST, BST and AST each have several."""
_OFFSETS = {name: offset for offset, names in _ABBREVIATIONS.items() for name in names.split()}
_OFFSET_FIELD = re.compile(r"%[:#]*z")


def at_offset(instants: NDArray[Any], zone: str | None) -> NDArray[Any] | None:
    """The clock of a zone such as `+05:30`, which Arrow allows and Polars does not know. None for any other zone."""
    if not (offset := re.fullmatch(r"([+-])([0-9]{2}):?([0-9]{2})", zone or "")):
        return None
    sign, hours, minutes = offset.groups()
    return instants + np.timedelta64(int(f"{sign}1") * (60 * int(hours) + int(minutes)), "m")


def has_offset(format: str) -> bool:
    return "%+" in format or bool(_OFFSET_FIELD.search(format))


def names_zone(format: str) -> bool:
    """Whether only a name says which zone a time is in. Polars skips what stands for `%Z`."""
    return "%Z" in format and not has_offset(format)


def with_offsets(text: "pl.Series", format: str) -> "tuple[pl.Series, str]":
    """The cells with an offset for each known abbreviation, and their format. Any other name then fails to parse."""
    text = text.str.replace(r"(?:UTC|GMT)([+-][0-9])", "${1}").str.replace(r"(\s[+-][0-9]{2})(\s)", "${1}:00${2}")
    word = r"(^|[^A-Za-z/])({})([^A-Za-z]|$)"
    for name in text.str.extract(word.format("|".join(_OFFSETS)), 2).drop_nulls().unique():
        text = text.str.replace(word.format(name), f"${{1}}{_OFFSETS[name]}${{3}}")
    return text, format.replace("%Z", "%#z")


def skipping_offset(format: str) -> str:
    """The format that reads a time as its own clock shows it. `%Z` skips everything up to the next space."""
    skipping = re.sub(r"%[:#]*z[^\s%]*(?!\S)", " %Z", format.replace("%+", "%Y-%m-%dT%H:%M:%S%.f%z"))
    if has_offset(skipping):
        raise OptionError(
            f"In the date format {format!r}, another field follows the offset directly, so the local time "
            "cannot be read. Write the offset last, or put a space after it."
        )
    return skipping
