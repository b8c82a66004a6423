"""A list that is written once and read many times, and keeps most of itself in a temporary file."""

import mmap
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from leastwise.errors import LimitError

Item = TypeVar("Item")

HELD_BYTES = 1 << 25
"""What the spools of one token may keep in memory."""
ALIGNMENT = 64


class _SpoolFile:
    """It has no name, so the system removes it however the process ends."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.held = 0
        self.size = 0
        self.file: Any = None

    def write(self, pieces: list[memoryview]) -> tuple[int, list[slice]]:
        """Gives where they start, and the place of each from there."""
        self.file = self.file or tempfile.TemporaryFile(prefix="leastwise-")  # noqa: SIM115
        start = self.size
        places = []
        end = 0
        for piece in pieces:
            places.append(slice(first := -(-end // ALIGNMENT) * ALIGNMENT, end := first + piece.nbytes))
            self.file.seek(start + first)
            self.file.write(piece)
        self.file.truncate(start + end)
        self.file.flush()
        self.size += -(-end // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
        return start, places

    def read(self, start: int, places: list[slice]) -> Any:
        """Its arrays are views of the file's pages, which are let go with them."""
        pages = memoryview(mmap.mmap(self.file.fileno(), places[-1].stop, access=mmap.ACCESS_COPY, offset=start))
        return pickle.loads(pages[places[0]], buffers=[pages[place] for place in places[1:]])

    def __del__(self) -> None:
        if self.file is not None:
            self.file.close()


_files: WeakValueDictionary[str, _SpoolFile] = WeakValueDictionary()
_files_lock = threading.Lock()


class Spool(Generic[Item]):
    """The spools with one `token` in a process share a file. With None, every item stays in memory."""

    def __init__(self, token: str | None, items: Iterable[Item] = ()) -> None:
        self.token = token
        with _files_lock:
            self._file = None if token is None else _files.setdefault(token, _SpoolFile())
        self._entries: list[tuple[bool, Any]] = []
        """Whether each item is in the file, and then its place there or itself."""
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        if (file := self._file) is None:
            self._entries.append((False, item))
            return
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(item, 5, buffer_callback=buffers.append)
        pieces = [memoryview(header), *(buffer.raw() for buffer in buffers)]
        with file.lock:
            file.held += sum(piece.nbytes for piece in pieces)
            try:
                self._entries.append((False, item) if file.held <= HELD_BYTES else (True, file.write(pieces)))
            except OSError as error:
                raise LimitError(
                    f"This fit keeps its rows in a temporary file, which could not be written: {error.strerror}. "
                    f"Free some space in {tempfile.gettempdir()}, or set TMPDIR to another folder."
                ) from None

    def __iter__(self) -> Iterator[Item]:
        for in_file, entry in self._entries:
            yield self._file.read(*entry) if in_file and self._file else entry

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.token, list(self))
