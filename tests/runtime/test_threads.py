import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from leastwise.runtime import threads
from leastwise.runtime.threads import in_parallel, serial_blas, thread_count


def test_results_keep_their_order_and_the_first_failure_is_raised():
    assert in_parallel(lambda item: in_parallel(abs, [item, -1]), range(5)) == [[item, 1] for item in range(5)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda item: 1 / item, [1, 0, 2])


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals go to the main thread")
def test_an_interrupt_does_not_wait_for_running_tasks(request):
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    signal.siginterrupt(signal.SIGINT, False)  # as Polars leaves it
    release, finished = threading.Event(), []

    def task(item):
        if item == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(30)
        finished.append(item)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(task, range(4))
    assert not finished
    release.set()


def limits(_item=None):
    return {library.num_threads for library in threads._libraries()}


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class Library:
    """A BLAS that starts with 4 threads, and keeps its limit in `scope`."""

    def __init__(self, scope):
        self.scope = scope

    @property
    def num_threads(self):
        return getattr(self.scope, "limit", 4)

    def set_num_threads(self, limit):
        self.scope.limit = limit


@pytest.fixture
def use(monkeypatch):
    def install(*scopes):
        libraries = [Library(scope) for scope in scopes]
        monkeypatch.setattr(threads, "_libraries", lambda: libraries)
        monkeypatch.setattr(threads, "_holds", threads._Holds())
        return libraries

    return install


@pytest.fixture(params=["installed", "process-wide", "thread-local", "both", "one runtime"])
def any_blas(request, use):
    local, shared = threading.local(), SimpleNamespace()
    scopes = {"process-wide": [shared], "thread-local": [local], "both": [shared, local], "one runtime": [local, local]}
    if request.param != "installed":
        use(*scopes[request.param])
    elif not threads._libraries():
        pytest.skip("threadpoolctl cannot control this BLAS")


@pytest.mark.usefixtures("any_blas")
def test_workers_are_limited_whichever_thread_starts_them():
    before = limits()

    def fit():
        with serial_blas():
            return limits(), in_parallel(limits, range(3)), thread_count()

    assert fit() == on_a_new_thread(fit) == fit() == ({1}, [{1}] * 3, min(before))
    assert limits() == on_a_new_thread(limits) == before


@pytest.mark.usefixtures("any_blas")
def test_overlapping_holds_restore_the_limits_on_both_threads():
    before, first, second = limits(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        assert first.__enter__() == other.submit(second.__enter__).result() == min(before)
        first.__exit__(None, None, None)
        assert other.submit(limits).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert limits() == other.submit(limits).result() == before


@pytest.mark.parametrize("limit", [1, 2])
def test_a_threads_own_limit_governs_its_workers(use, limit):
    (library,) = use(threading.local())
    library.set_num_threads(limit)
    assert in_parallel(lambda _: (limits(), thread_count()), [0]) == [({1}, limit)]
    assert limits() == {limit}


@pytest.mark.skipif(not threads._libraries(), reason="threadpoolctl cannot control this BLAS")
def test_threadpoolctl_and_fits_work_from_each_others_threads():
    def limited():
        with threadpool_limits(3):
            return limits()

    in_parallel(limits, range(2))
    assert on_a_new_thread(limited) == {3}
    with threadpool_limits(3):
        assert in_parallel(limits, range(2)) == [{1}, {1}]
        assert limits() == {3}


def test_a_limit_that_another_thread_has_claimed_stands(use):
    (library,) = use(SimpleNamespace())
    library.set_num_threads = lambda limit: None
    assert in_parallel(lambda _: (limits(), thread_count()), [0]) == [({4}, 1)]
    del library.set_num_threads
    assert in_parallel(lambda _: (limits(), thread_count()), [0]) == [({1}, 4)]
    assert limits() == {4}


@pytest.mark.skipif(not threads._libraries(), reason="threadpoolctl cannot control this BLAS")
def test_a_limit_that_ends_during_another_threads_fit_is_not_brought_back():
    hold = serial_blas()
    with ThreadPoolExecutor(1) as other, threadpool_limits(2):
        with threadpool_limits(3):
            other.submit(hold.__enter__).result()
        other.submit(hold.__exit__, None, None, None).result()
        assert limits() == {2}


def test_the_process_outlives_tasks_that_an_interrupt_left_running():
    code = """
import signal, threading, time
from leastwise.runtime.threads import in_parallel

def task(_):
    time.sleep(0.1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)
    print("finished")

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    in_parallel(task, [0])
except KeyboardInterrupt:
    pass
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "finished\n"
