import signal
import threading
from functools import partial

import pytest

from leastwise.runtime.threads import in_parallel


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
