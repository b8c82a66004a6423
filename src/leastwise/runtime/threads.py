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


class _State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None
        self.threads = 1


_state = _State()
_worker = threading.local()


def _after_fork() -> None:
    global _state
    if _state.users:
        _state.limiter.restore_original_limits()
    _state = _State()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that it was allowed before.

    The setting is process-wide, so overlapping users are counted and the last one out restores it.
    """
    state = _state
    with state.lock:
        if not state.users:
            state.threads = min((lib.num_threads for lib in _blas().lib_controllers), default=os.cpu_count() or 1)
            state.limiter = _blas().limit(limits=1)
        state.users += 1
    try:
        yield state.threads
    finally:
        with state.lock:
            state.users -= 1
            if not state.users:
                state.limiter.restore_original_limits()


def in_parallel(task: Callable[[Item], Result], items: Sequence[Item], work: float = float("inf")) -> list[Result]:
    """`[task(item) for item in items]`, on threads when `work` operations repay them. A nested call runs in place.

    The caller only waits, so Ctrl-C reaches it even while compiled code runs.
    """
    if work < WORTH_THREADS or not len(items) or getattr(_worker, "busy", False):
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    failures: dict[int, BaseException] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        _worker.busy = len(items) > 1
        for index in waiting:
            if failures:
                return
            try:
                results[index] = task(items[index])
            except BaseException as failure:
                failures[index] = failure

    with serial_blas() as threads:
        workers = [threading.Thread(target=drain, daemon=True) for _ in range(min(threads, len(items)))]
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                while worker.is_alive():
                    worker.join(0.2)  # once Polars has hooked SIGINT, the signal no longer ends a wait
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
    if getattr(_worker, "busy", False):
        return 1
    with serial_blas() as threads:
        return threads
