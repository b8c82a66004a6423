"""Produce the next item on another thread while the caller works on this one."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Generator[Item]) -> Generator[Item]:
    """The same items and errors, in order. The thread is idle between requests, so an abandoned reading just ends."""
    with closing(items), ThreadPoolExecutor(1, "leastwise-read") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
