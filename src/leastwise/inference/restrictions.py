"""Linear restrictions on coefficients, such as "a = b, 2 * c - d = 1". They are parsed, and never run.

    restrictions = sum {"=" sum} {"," sum {"=" sum}}
    sum          = product {("+" | "-") product}
    product      = signed {["*" | "/"] signed}
    signed       = ("+" | "-") signed | number | name | "(" sum ")"

A name is a coefficient's, as it is shown or in back-quotes. The longest one that fits is taken.
"""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.errors import LimitError, OptionError
from leastwise.formula.limits import MAX_LENGTH, MAX_NESTING
from leastwise.inference.records import Covariance, Inference, JointTest
from leastwise.inference.tests import quantile, wald_test
from leastwise.runtime.arrays import Floats

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_QUOTED = re.compile(r"`((?:[^`]|``)*+)`")
_SIGNS = {"+": 1, "-": -1}
_WORD = re.compile(r"[^\s=,+*/()-]+")


def read_restrictions(text: str, names: Sequence[str], every_name: Sequence[str]) -> tuple[Floats, Floats]:
    """The matrix R and vector q of the hypothesis R b = q, where b holds the coefficients of `names`.

    The rest of `every_name` are recognised, and refused as having no estimate.
    """
    if not isinstance(text, str):
        raise OptionError(f'Restrictions are text, such as "a = b, c = 0"; got {type(text).__name__}.')
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The restrictions have {len(text):,} characters; the limit is {MAX_LENGTH:,}. Give fewer.")
    with np.errstate(all="ignore"):
        rows = np.array(_RestrictionReader(text.replace("−", "-"), names, every_name).restrictions())
    if not np.isfinite(rows).all() or not rows[:, :-1].any(axis=1).all():
        raise OptionError(f"Each restriction in {text!r:.80} must involve a coefficient, and only finite numbers.")
    return rows[:, :-1], -rows[:, -1]


class _RestrictionReader:
    """A recursive-descent parser. Each rule gives a linear form: its weight on each coefficient, then its constant."""

    def __init__(self, text: str, names: Sequence[str], every_name: Sequence[str]) -> None:
        self.rest = text.strip()
        self.places = {name: at for at, name in enumerate(names)}
        self.known = set(every_name)
        self.lengths = sorted({len(name) for name in every_name}, reverse=True)

    def accept(self, *symbols: str) -> str:
        found = next((symbol for symbol in symbols if self.rest.startswith(symbol)), "")
        self.rest = self.rest[len(found) :].lstrip()
        return found

    def restrictions(self) -> list[Floats]:
        rows = []
        while True:
            sides = [self.sum(0)]
            while self.accept("==", "="):
                sides.append(self.sum(0))
            rows += [left - right for left, right in zip(sides, sides[1:] or [0.0 * sides[0]], strict=False)]
            if not self.rest:
                return rows
            if not self.accept(","):
                raise self.error("An operator, '=' or ','")

    def sum(self, depth: int) -> Floats:
        total = self.product(depth)
        while sign := self.accept("+", "-"):
            total = total + _SIGNS[sign] * self.product(depth)
        return total

    def product(self, depth: int) -> Floats:
        total = self.signed(depth)
        while (symbol := self.accept("*", "/")) or (not total[:-1].any() and self.name()[1]):
            other = self.signed(depth)
            if other[:-1].any() and (symbol == "/" or total[:-1].any()):
                raise OptionError(
                    "A restriction is linear: a coefficient may be multiplied or divided only by a number."
                )
            if other[:-1].any():
                total, other = other, total
            total = total / other[-1] if symbol == "/" else total * other[-1]
        return total

    def signed(self, depth: int) -> Floats:
        if depth > MAX_NESTING:
            raise LimitError(
                f"The restrictions nest more than {MAX_NESTING} deep, which is the limit. Use fewer brackets."
            )
        form = np.zeros(len(self.places) + 1)
        name, written = self.name()
        number = _NUMBER.match(self.rest)
        if number and number.end() >= len(written):
            form[-1] = float(self.accept(number[0]))
        elif self.accept(written):
            if name not in self.places:
                raise OptionError(f"{name!r} has no estimate or no covariance, so it cannot be tested. See the notes.")
            form[self.places[name]] = 1.0
        elif sign := self.accept("+", "-"):
            form = _SIGNS[sign] * self.signed(depth + 1)
        elif self.accept("("):
            form = self.sum(depth + 1)
            if not self.accept(")"):
                raise self.error("')'")
        else:
            raise self.error("A coefficient's name or a number")
        return form

    def name(self) -> tuple[str, str]:
        """The coefficient's name that comes next, and how it is written there. Both are empty if there is none."""
        if (quoted := _QUOTED.match(self.rest)) and (name := quoted[1].replace("``", "`")) in self.known:
            return name, quoted[0]
        for length in self.lengths:
            if (name := self.rest[:length]) in self.known and not _WORD.match(self.rest, length):
                return name, name
        return "", ""

    def error(self, wanted: str) -> OptionError:
        word = (_QUOTED.match(self.rest) or _WORD.match(self.rest) or [self.rest[:1]])[0].strip("`")
        near = difflib.get_close_matches(word, self.places, 3, 0.5) or list(self.places)[:5]
        where = f"at {self.rest[:40]!r}" if self.rest else "at the end"
        return OptionError(f"{wanted} is expected {where}. Coefficients have names such as {', '.join(near)}.")


def restriction_test(
    matrix: Floats, sides: Floats, estimates: Floats, covariance: Covariance, inference: Inference, level: float
) -> dict[str, Any]:
    """The Wald test of `matrix @ estimates = sides`. A single restriction also gets an estimate and an interval."""
    excess = matrix @ estimates - sides
    factor = matrix @ covariance.factor
    test = JointTest("", len(excess))
    if inference.testable:
        kept = _independent(matrix * np.linalg.norm(covariance.factor, axis=1), sides)
        excess = excess[kept]
        factor = factor[kept]
        test = wald_test("", excess, factor, covariance.signs, inference.dof)
    found: dict[str, Any] = {"statistic": test.statistic, "df": test.df, "p_value": test.p_value}
    if len(excess) == 1:
        estimate = excess.item()
        found |= {"estimate": estimate, "std_error": None, "conf_low": None, "conf_high": None}
        if (variance := float(np.square(factor[0]) @ covariance.signs)) > 0:
            margin = quantile((1 + level) / 2, inference.dof) * variance**0.5
            found |= {"std_error": variance**0.5, "conf_low": estimate - margin, "conf_high": estimate + margin}
    return found


def _independent(matrix: Floats, sides: Floats) -> list[int]:
    """The restrictions that do not follow from earlier ones, by Gram-Schmidt. A contradiction is an error."""
    sizes = np.maximum(np.linalg.norm(matrix, axis=1), np.finfo(float).tiny)
    kept = []
    basis = np.empty((0, matrix.shape[1] + 1))
    for place, row in enumerate(np.column_stack([matrix, sides]) / sizes[:, None]):
        left = row - basis[:, :-1] @ row[:-1] @ basis
        if (size := np.linalg.norm(left[:-1])) > 1e-10:
            kept.append(place)
            basis = np.vstack([basis, left / size])
        elif abs(left[-1]) > 1e-8 * (1 + abs(row[-1])):
            raise OptionError("These restrictions contradict one another. Remove one.")
    return kept
