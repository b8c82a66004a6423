"""Which variables matter most, in order and in words."""

from leastwise.effects.ranking import MOST_MEMBERS, Driver
from leastwise.effects.terms import margins_of, other_parts
from leastwise.errors import listing
from leastwise.formula import columns_of, spell
from leastwise.report.effects.phrases import curve_words, is_reversed, map_words, spread
from leastwise.report.names import blend_words, nickname
from leastwise.report.scales import scale_of
from leastwise.report.wording import joined, offset_columns
from leastwise.results.fitted import FittedModel

NAMED = 3
REVERSED = "raw averages go the other way"
OFFSET_ONLY = "No term has any effect, so predictions differ only by the offset."


class Drivers:
    """The `most` variables that can be credited with an effect, and what is said of the others."""

    def __init__(self, model: FittedModel, most: int) -> None:
        self.model = model
        self.scale = scale_of(model)
        self.ranking = ranking = model.measured.ranking
        self.noun = "term" if model.variables is None else "variable"
        unknown = [effect.term for effect in model.variables or () if effect.size is None]
        unbounded = model.unbounded
        self.none = not (ranking.drivers or unknown or unbounded)
        set_aside = {*unbounded, *model.account.cancelling}
        self.leading = [driver for driver in ranking.leading(most) if driver.term not in set_aside]
        self.smaller = sum(driver.term not in set_aside for driver in ranking.drivers) - len(self.leading)

        if ranking.is_smooth and not model.function.classes:  # their words will need these
            model.measured.pictures([[name] for name in ranking.curve_names(len(self.leading))])

        self.remarks = []
        """On the variables that are not ranked one by one."""
        if any(driver.columns in ranking.groups for driver in self.leading):
            self.remarks.append('Columns joined by "and" move together and their effects cancel, so they count as one.')
        if cancelling := model.account.cancelling:
            self.remarks.append(
                "Some columns move together and their effects cancel, so no single one can be credited, "
                f"and they are not ranked: {listing(cancelling, 4)}."
            )
        least = min((driver.size for driver in self.leading), default=0.0)
        if rare := [driver.term for driver in ranking.rare if driver.size > least]:
            self.remarks.append(f"Not ranked, as under 1% of the rows give most of the effect: {listing(rare, 4)}.")
        if unknown:
            self.remarks.append(
                f"A scan holds no rows, so variables that interact have no effect figure: {listing(unknown, 4)}."
            )
        if unbounded:
            self.remarks.append(f"Separation leaves no finite effect to rank for {listing(unbounded, 4)}.")

    @property
    def offset_remark(self) -> str:
        if (offset := self.model.function.linear.offset) is None:
            return ""
        return (
            f"The offset {spell(offset)} was given and not learnt, so it is not ranked. {self.scale.link.offset_role}"
        )

    def caution(self, may_be_chance: bool) -> str:
        if may_be_chance and self.leading:
            return "The model does not clearly beat the average, so these effects may be chance."
        return ""

    def words(self, driver: Driver) -> str:
        """Which way a leading variable moves the prediction."""
        effects = self.model.measured
        if self.model.function.classes:
            return self._by_class(driver)
        names = [name for column in driver.columns[:MOST_MEMBERS] for name, _ in self.ranking.variables_of(column)[:1]]
        if len(driver.columns) > 1:
            if driver.columns not in self.ranking.groups:  # a term of a model that has no sizes by variable
                return ""
            if len(driver.columns) == len(names) == 2 and (curve := effects.picture(names)) and curve.is_map:
                return map_words(curve)
            curves = filter(None, map(effects.curve, names if len(driver.columns) <= MOST_MEMBERS else ()))
            return "; ".join(
                f"{own.along.name} {curve_words(own, self.scale).partition(', then')[0]}" for own in curves
            )
        if names and nickname(names[0]) != names[0]:
            return f"mostly through {nickname(names[0])}"
        curve = effects.curve(names[0]) if names else None
        reversal = REVERSED if curve and is_reversed(curve) else ""
        if driver.slope and self._is_straight(driver) and not (curve and curve.along.kind == "levels"):
            return joined("; ", f"{'rises' if driver.slope > 0 else 'falls'}: {self._slope(driver)}", reversal)
        if curve is None:
            return self.mean_slope(driver)
        words = joined(" ", "" if names[0] == driver.term else names[0], curve_words(curve, self.scale))
        if self.ranking.partners(names[0]) and (size := spread(curve, curve.effect[0])) < driver.size / 3:
            return joined("; ", "mostly through interactions", words if size > driver.size / 20 else "")
        return joined("; ", words, "" if self.ranking.is_smooth else self.mean_slope(driver), reversal)

    def _by_class(self, driver: Driver) -> str:
        """For the two classes whose scores it moves most."""
        found = []
        for label, view in zip(self.model.function.classes, self.model.by_class, strict=True):
            found += [(own, label, view) for own in view.measured.ranking.drivers if own.term == driver.term]
        found.sort(key=lambda each: -each[0].size)
        words = [(label, Drivers(view, 0).words(own._replace(slope=None))) for own, label, view in found[:2]]
        return "; ".join(f"{label}: {own.partition(';')[0]}" for label, own in words if own)

    def mean_slope(self, driver: Driver) -> str:
        """If its slope varies."""
        return f"{self._slope(driver)}, on average" if driver.slope and not self._is_straight(driver) else ""

    def _slope(self, driver: Driver) -> str:
        type = self.model.function.types.get(driver.term)
        return f"{self.scale.slope(driver.slope or 0.0)} per {'day' if type and type.kind == 'date' else 'unit'}"

    def _is_straight(self, driver: Driver) -> bool:
        """Whether its slope is the same on every row."""
        linear = self.model.function.linear
        factors = [factor for part in other_parts(linear) if part.coef.any() for factor in part.term]
        return driver.term not in columns_of([factors, [margin.variable for margin in margins_of(linear)]])

    def interactions(self, order: int = 2) -> list[tuple[str, float]]:
        """The `s` terms of at least `order` variables, largest first, in words and with their sizes."""
        pairs = {name: " and ".join(group) for group in self.ranking.groups if len(group) == 2 for name in group}
        found: dict[str, float] = {}
        for names, size in self.ranking.interactions():
            first, *others = dict.fromkeys(pairs.get(name, nickname(name)) for name in names)
            if len(others) >= order - 1:
                together = " together" if len(others) > 1 else ""
                found.setdefault(f"the effect of {first} depends on {' and '.join(others)}{together}", size)
        return list(found.items())

    def blends(self) -> list[str]:
        """Each in words, with the shape of its curve."""
        found = []
        for name in self.ranking.blends[:NAMED]:
            if words := blend_words(name):
                curve = None if self.model.function.classes else self.model.measured.curve(name)
                found.append(
                    f"{words} As it grows, the prediction {curve_words(curve, self.scale)}." if curve else words
                )
        return [*found, "A column's own curve shows only what it adds beyond these."] if found else []

    def sentences(self, may_be_chance: bool) -> str:
        """For a page."""
        if self.none:
            if offset_columns(self.model):
                return OFFSET_ONLY
            return "No term has any effect, so every row gets the same prediction."
        sentences = []
        if self.leading:
            first = self.leading[0]
            others = [driver.term for driver in self.leading[1:NAMED]]
            lead = "Apart from the offset, the" if self.offset_remark else "The"
            then = ", and then by " if self.ranking.groups else " and "
            follow = f", followed by {then.join(others)}" if others else ""
            is_alone = not (others or self.remarks or self.smaller)
            sentences.append(f"{lead} prediction depends {'only' if is_alone else 'most'} on {first.term}{follow}.")
            if first.slope and self._is_straight(first):
                one = "One" if is_alone else "All else equal, one"
                sentences.append(f"{one} more unit of {first.term} goes with {self.scale.change(first.slope)}.")
            for words, size in self.interactions()[:1]:
                if size > 0.1 * first.size:
                    sentences.append(f"{words[0].upper()}{words[1:]}.")
        return joined(" ", *sentences, *self.remarks, self.offset_remark, self.caution(may_be_chance))
