"""Fill the HTML templates. Every value is escaped, and a page may run only its own script and load nothing."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from leastwise.errors import inert
from leastwise.report import wording
from leastwise.runtime.files import Path, atomic_write
from leastwise.version import __version__

LONG_NAME = 20


def _breakable(name: str) -> Markup:
    """A long name may wrap between its words."""
    name = inert(name)
    pieces = re.split(r"(?<=[_.:])|(?=\[)|(?<=[a-z])(?=[A-Z])", name) if len(name) > LONG_NAME else [name]
    return Markup("<wbr>").join(pieces)


_TEMPLATES = Environment(
    loader=PackageLoader("leastwise.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"figure": wording.figure, "inert": inert, "breakable": _breakable, "commas": "{:,}".format}
_TEMPLATES.globals["wording"] = wording


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, name: str, **values: Any) -> None:
    """Write the template `name`.html with the script `name`.js inside it."""
    script = files("leastwise.report").joinpath("templates", f"{name}.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = render(f"{name}.html", script=script, digest=digest, version=__version__, **values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))
