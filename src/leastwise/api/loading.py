"""Open a saved model or scan."""

import os
from typing import Any

from leastwise.api.model import model_of
from leastwise.designs.expressions import Functions
from leastwise.results import model_file
from leastwise.results.fitted import Description
from leastwise.runtime.files import Path


def load(path: Path, functions: Functions | None = None) -> Any:
    """Read what `save` wrote: a `Model`, or a `Scan`. `functions` supplies any of your own that its formula calls."""
    content = model_file.read_file(path)
    name = os.fspath(path)
    if content.startswith(b"PK\x03\x04"):
        from leastwise.api.scan import Scan
        from leastwise.results.scan_file import read_scan

        return Scan(**vars(read_scan(content, name, functions or {})))
    record = model_file.read_record(content, name)
    model = model_of(record.function)(record.function, record.choice, Description.of(record), functions or {})
    if not all(each.measured.fits_together() for each in model.by_class if record.portrait or record.classes):
        raise model_file.damaged(name, "its averages do not match its terms")
    return model
