"""The variables in order of their effects, and the pictures that show them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from leastwise.designs.linear import Linear
from leastwise.effects.records import Usual
from leastwise.effects.shapley import group_name
from leastwise.effects.terms import computed_variables, variables_by_term
from leastwise.formula import columns_of
from leastwise.inference.records import Effect, VariableEffect
from leastwise.tables import ColumnType

MOST_TERMS = 2_000
MOST_DRIVERS, MOST_PAIRS, MOST_MEMBERS = 10, 4, 4
NEGLIGIBLE = 0.02
SMALL = 0.05
"""As shares of the largest effect."""


class Driver(NamedTuple):
    """A column, or several that cancel."""

    term: str
    size: float
    slope: float | None
    columns: list[str]


class Importance:
    def __init__(
        self,
        linear: Linear,
        types: Mapping[str, ColumnType],
        terms: Sequence[Effect],
        sizes: Sequence[VariableEffect] | None,
        columns: Mapping[str, list[str]],
        groups: Sequence[Sequence[str]],
        usual: Usual | None,
    ) -> None:
        """`columns` has those of each variable in `usual`. With no `sizes`, the `terms` are ranked."""
        self.is_smooth = linear.smooth is not None
        uses = variables_by_term(linear, types)
        self.terms = [(uses.get(each.term, [each.term]), each.size) for each in terms[:MOST_TERMS]]
        """The variables and size of each, largest first."""
        self.sources = {name: columns_of(factor) for name, factor in computed_variables(linear).items()}
        self.blends = [name for name, own in self.sources.items() if len(own) > 1]
        """Variables of `s` terms that are made of several columns."""
        if sizes is None:
            drivers = [Driver(each.term, each.size, each.slope, uses.get(each.term, [each.term])) for each in terms]
        else:
            drivers = [Driver(each.term, each.size, each.slope, [each.term]) for each in sizes if each.size is not None]

        given = columns_of(linear.offset)  # such a column counts only by its largest term
        drivers = [driver for driver in drivers if driver.term not in given]
        for name in given if sizes else ():
            drivers += [Driver(name, size, None, [name]) for names, size in self.terms if name in names][:1]

        self.groups: list[list[str]] = []
        self.rare: list[Driver] = []
        """Those whose effect comes from a few rows. They are not ranked."""
        if usual is not None:
            spreads = dict(zip(columns, zip(usual.sd.tolist(), usual.bulk_sd.tolist(), strict=True), strict=True))
            for group in groups:
                own = columns[group_name(group)]
                drivers = [driver for driver in drivers if driver.term not in own]
                self.groups.append(own)
                drivers.append(Driver(group_name(group), spreads[group_name(group)][0], None, own))
            rare = {
                driver.term
                for driver in drivers
                if (spread := spreads.get(driver.term)) and spread[1] < max(spread[0] / 2, driver.size / 10)
            }
            if len(rare) < len(drivers):
                self.rare = [driver for driver in drivers if driver.term in rare]
                drivers = [driver for driver in drivers if driver.term not in rare]
        self.drivers = sorted(drivers, key=lambda driver: -driver.size)

    def leading(self, most: int = MOST_DRIVERS) -> list[Driver]:
        return [driver for driver in self.drivers[:most] if driver.size >= NEGLIGIBLE * self.drivers[0].size]

    def variables_of(self, column: str) -> list[tuple[str, float]]:
        """Those that a curve can run along, each with the size of its largest term. The largest comes first."""
        found: dict[str, float] = {}
        for names, size in self.terms:
            for name in names:
                if column in self.sources.get(name, ()) or name == column:
                    found.setdefault(name, size)
        return list(found.items())

    def curve_names(self, most: int) -> list[str]:
        columns = [column for driver in [*self.drivers[:most], *self.rare] for column in driver.columns][:most]
        return [name for column in columns for name, _ in self.variables_of(column)] + self.blends[:most]

    def partners(self, name: str) -> list[str]:
        """The variables that it interacts with, by the size of their terms."""
        return [other for names, _ in self.terms if name in names for other in names if other != name]

    def interactions(self) -> list[tuple[list[str], float]]:
        """The `s` terms of several variables, but for those within a group, or that come from a few rows."""
        rare = {driver.term for driver in self.rare}
        terms = [term for term in self.terms if self.is_smooth and len(term[0]) > 1]
        return [(names, size) for names, size in terms if rare.isdisjoint(names) and not self.cancel(names)]

    def cancelled_by(self, name: str) -> list[str]:
        """The other columns of its group."""
        return [other for group in self.groups if name in group for other in group if other != name]

    def cancel(self, names: Sequence[str]) -> bool:
        return set(names[1:]) <= set(self.cancelled_by(names[0]))

    def third(self, pair: Sequence[str]) -> str | None:
        """A variable whose term with these two is at least half as large as their own."""
        own = next((size for names, size in self.terms if set(names) == set(pair)), 0.0)
        strong = (names for names, size in self.terms if set(pair) < set(names) and size >= own / 2)
        return next((name for names in strong for name in names if name not in pair), None)

    def pictures(self) -> list[list[str]]:
        """The variables of each, largest first. Every leading driver has one.

        In a smooth model the strongest pairs have their own. In any other, a variable is drawn with its first partner.
        """
        if not (leading := self.leading()):
            return []
        pairs = [(names[:2], size) for names, size in self.interactions() if not any(map(self.cancelled_by, names[:2]))]
        found = [pair for pair in pairs[:MOST_PAIRS] if pair[1] >= SMALL * leading[0].size]
        paired = {name for names, _ in found for name in names}
        alone = {names[0]: size for names, size in reversed(self.terms) if len(names) == 1}
        for driver in leading:
            members = [own for column in driver.columns[:MOST_MEMBERS] if (own := self.variables_of(column))]
            if len(driver.columns) == len(members) == 2:
                found.append(([own[0][0] for own in members], driver.size))
                continue
            for own in members:
                for name, size in (each for each in own if each[1] >= SMALL * own[0][1]):
                    if not self.is_smooth:
                        found.append(([name, *self.partners(name)[:1]], driver.size * size / (own[0][1] or 1.0)))
                    elif name not in paired or alone.get(name, 0.0) >= driver.size / 3:
                        found.append(([name], min(alone.get(name, 0.0), driver.size)))
        found += [([name], alone.get(name, 0.0)) for name in self.blends[:MOST_PAIRS]]
        found.sort(key=lambda picture: -picture[1])
        return list({frozenset(names): names for names, _ in found}.values())
