"""Open a saved model or scan."""

import os
from typing import Any

from leastwise.api.model import Model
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
    description = Description(record.account, record.variables, record.portrait)
    model = Model(record.function, record.choice, description, functions or {})
    if record.portrait and not model.measured.fits_together():
        raise model_file.damaged(name, "its averages do not match its terms")
    return model
