"""How much memory one fit may plan to use."""

import os
from functools import cache


@cache
def _installed() -> int:
    if not hasattr(os, "sysconf"):
        return 16 << 30
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def budget() -> int:
    """Bytes: half of the machine's memory, or of the process's limit where that is lower."""
    available = _installed()
    if os.name == "posix":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit > 0:
            available = min(available, limit)
    return available // 2
