"""Open a saved model or scan."""

import os
from typing import Any

from leastwise.features.expressions import Functions
from leastwise.model import storage
from leastwise.model.model import Model
from leastwise.runtime.files import Path


def load(path: Path, functions: Functions | None = None) -> Any:
    """Read what `save` wrote: a `Model`, or a `Scan`. `functions` supplies any of your own that its formula calls."""
    content, name = storage.read_file(path), os.fspath(path)
    if content.startswith(b"PK\x03\x04"):
        from leastwise.fitting.scan_file import read_scan

        return read_scan(content, name, functions or {})
    record = storage.read_record(content, name)
    return Model(record.function, record.choice, record.account, functions or {})
