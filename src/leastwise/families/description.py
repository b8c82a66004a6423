"""A family as the command line's JSON gives it."""

from typing import Any

from leastwise.families import GAUSSIAN, Family


def description(family: Family, positive: Any) -> dict[str, Any]:
    """Its name, its modelled class, and the parameters that the name does not imply. The default family has none."""
    if family == GAUSSIAN:
        return {}
    is_implied = family.as_argument == family.name and not family.estimated_parameters
    return {"family": family.name, "power": None, "positive": positive} | ({} if is_implied else family.parameters)
