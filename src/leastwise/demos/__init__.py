"""The page of interactive demos. Every position of every slider is computed here, and the page only draws."""

import warnings

from leastwise.demos import components, descent, polynomials
from leastwise.errors import LeastwiseWarning
from leastwise.report.markup import write_page
from leastwise.runtime.files import Path

DEMOS = (descent.wells, descent.bowls, polynomials.degrees, polynomials.wildness, polynomials.taming, components.noise)


def write_demos(path: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):  # runs that go wrong are the point here
        write_page(path, "demos", demos=[build() for build in DEMOS])
