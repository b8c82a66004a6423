"""Which variables matter most, in order and in words."""

from leastwise.errors import listing
from leastwise.formula import columns_of, spell
from leastwise.inference.records import Effect
from leastwise.report.effects.parts import margin_name, margins_of, other_parts, ranked_variables, smooth_terms
from leastwise.report.effects.phrases import curve_words
from leastwise.report.scales import scale_of
from leastwise.report.wording import joined, offset_columns, unbounded_columns
from leastwise.results.fitted import FittedModel

NAMED = 3
OFFSET_ONLY = "No term has any effect, so predictions differ only by the offset."


def _without_offset(model: FittedModel, effects: list[Effect]) -> list[Effect]:
    """A column of the offset is dropped, unless it is in terms as well: then it counts by the largest of them."""
    if not (given := offset_columns(model)):
        return effects
    sizes = {name: size for names, size in reversed(ranked_variables(model)) for name in names if name in given}
    kept = [effect for effect in effects if effect.term not in given]
    return sorted([*kept, *(Effect(name, size, None) for name, size in sizes.items())], key=lambda each: -each.size)


class Drivers:
    """The `most` variables that can be credited with an effect, and what is said of the others."""

    def __init__(self, model: FittedModel, most: int) -> None:
        self.model = model
        self.scale = scale_of(model)
        terms = smooth_terms(model)
        self._smooth = [(each.size, terms[each.term]) for each in model.account.term_effects if each.term in terms]
        self.noun = "term" if model.variables is None else "variable"
        effects = model.account.term_effects if model.variables is None else model.variables
        known = [Effect(effect.term, effect.size, effect.slope) for effect in effects if effect.size is not None]
        unknown = [effect.term for effect in effects if effect.size is None]
        unbounded = unbounded_columns(model)
        known = [effect for effect in _without_offset(model, known) if effect.term not in unbounded]
        self.none = not (known or unknown or unbounded)

        cancelling = set(model.account.cancelling)
        spread = model.metrics["baseline_rmse"]
        if len(known) > 1 and known[0].size > self.scale.implausible * spread and known[1].size > spread:
            cancelling.update(effect.term for effect in known if effect.size > spread)
        ranked = [effect for effect in known if effect.term not in cancelling]
        self.leading = ranked[:most]
        self.smaller = len(ranked[most:])

        self.remarks = []
        """On the variables that are not ranked."""
        if any(effect.term in cancelling for effect in known[:most]):
            order = {name: place for place, name in enumerate(model.function.types)}
            names = sorted((e.term for e in known if e.term in cancelling), key=lambda name: order.get(name, 0))
            self.remarks.append(
                "Some columns move together and their effects cancel, so no single one can be credited, "
                f"and they are not ranked: {listing(names, 4)}."
            )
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

    def words(self, driver: Effect) -> str:
        """What a leading variable does. One in `s` terms is described by its largest curve."""
        for size, (margin, *others) in self._smooth:
            if not others and driver.term in columns_of(margin.variable) and size > driver.size / 3:
                subject = margin_name(margin)
                return joined(" ", "" if subject == driver.term else subject, curve_words(self.model, margin))
        if any(driver.term in columns_of(margin.variable) for margin in margins_of(self.model)):
            return "mostly through interactions"
        if not driver.slope:
            return ""
        type = self.model.function.types.get(driver.term)
        words = f"{self.scale.slope(driver.slope)} per {'day' if type and type.kind == 'date' else 'unit'}"
        return words if self._is_straight(driver) else f"{words}, on average"

    def _is_straight(self, driver: Effect) -> bool:
        """Whether its slope is the same on every row."""
        factors = [
            factor for part in other_parts(self.model.function.linear) if part.coef.any() for factor in part.term
        ]
        factors += [margin.variable for margin in margins_of(self.model)]
        return not any(driver.term in columns_of(factor) for factor in factors)

    def interactions(self, order: int = 2) -> list[tuple[str, float]]:
        """The `s` terms of at least `order` variables, largest first, in words and with their sizes."""
        found = []
        for size, margins in self._smooth:
            if len(margins) >= order:
                first, *others = map(margin_name, margins)
                together = " together" if len(others) > 1 else ""
                found.append((f"the effect of {first} depends on {' and '.join(others)}{together}", size))
        return found

    def sentences(self, may_be_chance: bool) -> str:
        """For a page."""
        if self.none:
            if offset_columns(self.model):
                return OFFSET_ONLY
            return "No term has any effect, so every row gets the same prediction."
        sentences = list(self.remarks)
        if self.leading:
            first = self.leading[0]
            others = [driver.term for driver in self.leading[1:NAMED]]
            lead = (
                "Apart from those, the" if sentences else "Apart from the offset, the" if self.offset_remark else "The"
            )
            follow = f", followed by {' and '.join(others)}" if others else ""
            sentences.append(f"{lead} prediction depends {'most' if others else 'only'} on {first.term}{follow}.")
            if first.slope and self._is_straight(first):
                one = "All else equal, one" if others else "One"
                sentences.append(f"{one} more unit of {first.term} goes with {self.scale.change(first.slope)}.")
            for words, size in self.interactions()[:1]:
                if size > 0.1 * first.size:
                    sentences.append(f"{words[0].upper()}{words[1:]}.")
        return joined(" ", *sentences, self.offset_remark, self.caution(may_be_chance))
