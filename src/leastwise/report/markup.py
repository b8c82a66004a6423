"""Fill the HTML templates. Every value is escaped, and a page may run only its own script and load nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from leastwise.errors import inert
from leastwise.report.wording import figure
from leastwise.runtime.files import Path, atomic_write
from leastwise.version import __version__


@cache
def _environment() -> Environment:
    loader = PackageLoader("leastwise.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": figure, "inert": inert, "commas": "{:,}".format}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def write_page(path: Path, name: str, **values: Any) -> None:
    """Write the template `name`.html with the script `name`.js inside it."""
    script = files("leastwise.report").joinpath("templates", f"{name}.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = render(f"{name}.html", script=script, digest=digest, version=__version__, **values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))
