"""The page of interactive demos. Every position of every slider is computed here, and the page only draws."""

from leastwise.demos import components, descent, polynomials
from leastwise.report.markup import write_page
from leastwise.runtime.files import Path

DEMOS = (descent.wells, descent.bowls, polynomials.degrees, polynomials.wildness, polynomials.taming, components.noise)


def write_demos(path: Path) -> None:
    write_page(path, "demos", demos=[build() for build in DEMOS])
