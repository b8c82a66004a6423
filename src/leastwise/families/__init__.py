"""Kinds of target. A `Family` owns its link, range, likelihood, parameters and words."""

import difflib
from typing import Any

from leastwise.errors import OptionError
from leastwise.families.binomial import Binomial
from leastwise.families.family import KINDS, Family
from leastwise.families.gaussian import Gaussian
from leastwise.families.log_link import NAMED, Tweedie
from leastwise.families.multinomial import Multinomial

__all__ = ["BINOMIAL", "FAMILIES", "GAUSSIAN", "KINDS", "Family", "Multinomial", "Tweedie", "read_family"]

GAUSSIAN = Gaussian()
BINOMIAL = Binomial()
FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, Multinomial(), *NAMED)}


def read_family(family: Any) -> Family | None:
    """From itself, its name, or a name and a parameter as in "tweedie:1.5". None stands for "auto"."""
    if isinstance(family, Family):
        return family
    name, _, parameter = (family.strip().lower() if isinstance(family, str) else "").partition(":")
    if not parameter and (name == "auto" or name in FAMILIES):
        return FAMILIES.get(name)
    try:
        if (made := KINDS[name](float(parameter))).name == name or name not in FAMILIES:
            return made
    except OptionError:
        raise
    except (KeyError, TypeError, ValueError):
        pass
    near = {"logistic": "binomial", "logit": "binomial", "normal": "gaussian"}.get(name)
    near = near or next(iter(difflib.get_close_matches(name, FAMILIES, 1)), None)
    raise OptionError(
        f"There is no family {family!r:.40}. Use auto, {', '.join(FAMILIES)}, or a Tweedie with its power: "
        "lw.Tweedie(1.5), or on the command line tweedie:1.5." + (f" Did you mean {near!r}?" if near else "")
    )
