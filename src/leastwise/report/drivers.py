"""Which variables matter most, in order and in words."""

from typing import NamedTuple

from leastwise.errors import listing
from leastwise.formula import columns_of
from leastwise.inference.records import Effect
from leastwise.report.effects.parts import ranked_variables, smooth_terms
from leastwise.report.effects.phrases import phrases
from leastwise.report.links import multiplied, offset_columns, offset_remark, unbounded_columns
from leastwise.report.wording import figure, fitted_target, has_link, ratio_figure, slope_words
from leastwise.results.fitted import FittedModel

IMPLAUSIBLE = 2.0
"""An effect this many times the target's spread can only be cancelled by others."""
NAMED = 3
OFFSET_ONLY = "No term has any effect, so predictions differ only by the offset."


class Driver(NamedTuple):
    term: str
    size: float
    slope: float | None


def _learnt(model: FittedModel, drivers: list[Driver]) -> list[Driver]:
    """Without what the offset adds. A column that is in terms as well counts by the largest of them."""
    if not (given := offset_columns(model)):
        return drivers
    sizes = {name: size for names, size in reversed(ranked_variables(model)) for name in names if name in given}
    kept = [driver for driver in drivers if driver.term not in given]
    return sorted([*kept, *(Driver(name, size, None) for name, size in sizes.items())], key=lambda each: -each.size)


class Drivers:
    """The `most` variables that can be credited with an effect, and what is said of the others."""

    def __init__(self, model: FittedModel, most: int) -> None:
        self.model, account, variables = model, model.account, model.variables
        effects = account.term_effects if variables is None else variables
        known = [Driver(effect.term, effect.size, effect.slope) for effect in effects if effect.size is not None]
        self.unbounded = unbounded_columns(model)
        known = [driver for driver in _learnt(model, known) if driver.term not in self.unbounded]
        self.unknown = [effect.term for effect in effects if effect.size is None]
        cancelling, spread = set(account.cancelling), model.metrics["baseline_rmse"]
        if not has_link(model) and len(known) > 1 and known[0].size > IMPLAUSIBLE * spread and known[1].size > spread:
            cancelling.update(effect.term for effect in known if effect.size > spread)
        self.cancelling = [effect.term for effect in known if effect.term in cancelling]
        ranked = [effect for effect in known if effect.term not in cancelling]
        self.leading, self.count = ranked[:most], len(ranked)
        self.noun = "term" if variables is None else "variable"
        self._prominent = any(effect.term in cancelling for effect in known[:most])

    @property
    def none(self) -> bool:
        return not (self.count or self.cancelling or self.unknown or self.unbounded)

    def remarks(self) -> list[str]:
        """On the variables that are not ranked."""
        remarks = []
        if self._prominent:
            order = {name: place for place, name in enumerate(self.model.predictor.function.types)}
            names = listing(sorted(self.cancelling, key=lambda name: order.get(name, 0)), 4)
            remarks.append(
                f"Some columns move together and their effects cancel, so no single one can be credited, "
                f"and they are not ranked: {names}."
            )
        if self.unknown:
            remarks.append(
                f"A scan holds no rows, so variables that interact have no effect figure: {listing(self.unknown, 4)}."
            )
        if self.unbounded:
            remarks.append(f"Separation leaves no finite effect to rank for {listing(self.unbounded, 4)}.")
        return remarks

    def words(self) -> list[str]:
        """For each leading variable. That of an `s` term is described by its largest curve."""
        terms, effects = smooth_terms(self.model), self.model.account.term_effects
        curves: dict[str, Effect] = {}
        for effect in reversed([effect for effect in effects if len(terms.get(effect.term, ())) == 1]):
            curves |= dict.fromkeys(columns_of(terms[effect.term][0].variable), effect)
        words = []
        for driver in self.leading:
            if driver.term in curves and curves[driver.term].size > driver.size / 3:
                ((subject, said),) = phrases(self.model, [curves[driver.term]])
                words.append(said if subject == driver.term else f"{subject} {said}")
            elif any(driver.term in columns_of(margin.variable) for own in terms.values() for margin in own):
                words.append("mostly through interactions")
            else:
                words.append(self._slope(driver))
        return words

    def _is_straight(self, driver: Driver) -> bool:
        """Whether its slope is the same on every row."""
        linear = self.model.predictor.function.linear
        factors = [factor for part in linear.derived for factor in part.term if part.coef.any()]
        factors += [factor for part in linear.coded for factor in part.term if part.coef.any()]
        factors += [margin.variable for margin in (linear.smooth.margins if linear.smooth else ())]
        return not any(driver.term in columns_of(factor) for factor in factors)

    def _unit(self, driver: Driver) -> str:
        types = self.model.predictor.function.types
        return "day" if driver.term in types and types[driver.term].kind == "date" else "unit"

    def _slope(self, driver: Driver) -> str:
        words = slope_words(self.model, driver.slope or None, self._unit(driver))
        return f"{words}, on average" if words and not self._is_straight(driver) else words

    def interactions(self, most: int) -> list[tuple[str, float]]:
        """A smooth model's largest, in words, with their sizes."""
        terms = smooth_terms(self.model)
        effects = [effect for effect in self.model.account.term_effects if len(terms.get(effect.term, ())) > 1][:most]
        return [(words, effect.size) for (_, words), effect in zip(phrases(self.model, effects), effects, strict=True)]

    def sentences(self) -> str:
        if self.none:
            if offset_columns(self.model):
                return OFFSET_ONLY
            return "No term has any effect, so every row gets the same prediction."
        sentences, offset = self.remarks(), offset_remark(self.model)
        if self.leading:
            first, others = self.leading[0], [driver.term for driver in self.leading[1:NAMED]]
            lead = "Apart from those, the" if sentences else "Apart from the offset, the" if offset else "The"
            follow = f", followed by {' and '.join(others)}" if others else ""
            sentences.append(f"{lead} prediction depends {'most' if others else 'only'} on {first.term}{follow}.")
            if first.slope and self._is_straight(first):
                one = "All else equal, one" if others else "One"
                sentences.append(f"{one} more unit of {first.term} goes with {self._change(first.slope)}.")
        for words, size in self.interactions(1):
            if self.leading and size > 0.1 * self.leading[0].size:
                sentences.append(f"{words[0].upper()}{words[1:]}.")
        return " ".join([*sentences, offset] if offset else sentences)

    def _change(self, slope: float) -> str:
        if has_link(self.model):
            return f"{ratio_figure(slope)} times {multiplied(self.model)}"
        return f"{figure(abs(slope))} {'more' if slope > 0 else 'less'} {fitted_target(self.model)}"
