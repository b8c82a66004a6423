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
    return Model(record.function, record.choice, Description(record.account, record.variables), functions or {})
