"""Run tasks side by side, each on single-threaded BLAS, and leave the process as it was found."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_THREADS = 3e6
"""Arithmetic operations below which starting threads costs more than it saves."""


class _Holds:
    """The limits that we have lowered. OpenBLAS's own pool has one for the process; MKL and OpenMP, one a thread."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.process_wide: dict[Any, bool] = {}
        """For each library that has been seen with more than one thread."""
        self.lowered: dict[Any, int] = {}
        """The process-wide limits that the last user out restores."""

    def enter(self) -> dict[Any, int]:
        """Hold BLAS to one thread for the caller, and give each library's limit before any hold."""
        with self.lock:
            before = {library: self.lowered.get(library) or library.num_threads or 1 for library in _libraries()}
            threaded = [library for library in before if (library.num_threads or 1) > 1]
            unknown = [library for library in threaded if library not in self.process_wide]
            elsewhere = _seen_by_another_thread(unknown)
            _set_limits(dict.fromkeys(threaded, 1))
            # threadpoolctl refuses to change a process-wide limit while another thread has it under a limit of its own.
            refused = [library for library in threaded if library.num_threads != 1]
            for library, limit in _seen_by_another_thread(unknown).items():
                self.process_wide[library] = limit != elsewhere[library] or library in refused
            for library in threaded:
                if self.process_wide[library] and library not in refused:
                    self.lowered[library] = before[library]
            self.users += 1
            return before

    def leave(self, before: dict[Any, int]) -> None:
        with self.lock:
            _set_limits(
                {library: limit for library, limit in before.items() if self.process_wide.get(library) is False}
            )
            self.users -= 1
            if not self.users:
                _set_limits({library: limit for library, limit in self.lowered.items() if library.num_threads == 1})
                self.lowered = {}

    def limit_worker(self) -> None:
        """A new thread does not inherit its creator's own limits. It ends with its work, so nothing is restored."""
        own = [library for library in _libraries() if not self.process_wide.get(library)]
        _set_limits({library: 1 for library in own if library.num_threads != 1})


class _ThisThread(threading.local):
    allowed = 0
    """While BLAS is held for this thread, the number of threads that it may use."""
    busy = False
    """It is one of several workers."""


_holds, _this = _Holds(), _ThisThread()


def _after_fork() -> None:
    global _holds, _this
    _set_limits(_holds.lowered)
    _holds = _Holds()
    _this = _ThisThread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _libraries() -> list[Any]:
    return _controller().lib_controllers


def _seen_by_another_thread(libraries: list[Any]) -> dict[Any, int]:
    limits: dict[Any, int] = {}
    if libraries:
        other = threading.Thread(target=limits.update, args=(((each, each.num_threads) for each in libraries),))
        other.start()
        other.join()
    return limits


def _set_limits(limits: dict[Any, int]) -> None:
    for library, limit in limits.items():
        library.set_num_threads(limit)
    if limits:
        # Setting a limit claims OpenBLAS for this thread. This gives it up, unless the caller is inside a limit too.
        with _controller().limit():
            pass


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that it was allowed before.

    Where another thread's limit stands, that is 1: BLAS keeps its threads, and ours would only fight them.
    """
    holds = _holds
    this = _this
    if this.allowed:
        yield this.allowed
        return
    before = holds.enter()
    try:
        is_held = all((library.num_threads or 1) == 1 for library in before)
        this.allowed = min(before.values(), default=os.cpu_count() or 1) if is_held else 1
        yield this.allowed
    finally:
        this.allowed = 0
        holds.leave(before)


def in_parallel(task: Callable[[Item], Result], items: Sequence[Item], work: float = float("inf")) -> list[Result]:
    """`[task(item) for item in items]`, on threads when `work` operations repay them. A nested call runs in place.

    The caller only waits, so Ctrl-C reaches it even while compiled code runs.
    """
    if work < WORTH_THREADS or not len(items) or _this.busy:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    waiting = iter(range(len(items)))
    finished = threading.Semaphore(0)

    def drain(threads: int) -> None:
        _this.allowed = threads
        _this.busy = len(items) > 1
        try:
            _holds.limit_worker()
            for index in waiting:
                if failures:
                    return
                try:
                    results[index] = task(items[index])
                except BaseException as failure:
                    failures[index] = failure
        finally:
            finished.release()

    with serial_blas() as threads:
        # They are not daemons, since BLAS hangs or crashes if the process shuts it down under them.
        workers = [threading.Thread(target=drain, args=(threads,)) for _ in range(min(threads, len(items)))]
        try:
            for worker in workers:
                worker.start()
            for _ in workers:  # an interrupted `join` would make Python forget a running thread
                while not finished.acquire(timeout=0.2):  # once Polars has hooked SIGINT, the signal ends no wait
                    pass
        except BaseException as interruption:
            failures[-1] = interruption  # workers stop after their present task
    if failures:
        raise failures[min(failures)]
    return results


def quiet_blas(work: float) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread around steps of this size. Once woken, its threads spin for a while against ours."""
    return serial_blas() if work > WORTH_THREADS else nullcontext()


def thread_count() -> int:
    """As many threads as BLAS is allowed, so `threadpoolctl` and the usual environment variables govern both."""
    if _this.busy:
        return 1
    with serial_blas() as threads:
        return threads
