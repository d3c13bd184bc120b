"""How many threads start, and how they stop."""

import signal
import subprocess
import sys
import threading

import pytest

from latentcube.models.threads import count_threads, thread_map


def test_a_local_run_keeps_to_its_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    assert count_threads(None) == count_threads(8) == 1


def test_the_default_is_the_cores_that_the_process_may_use():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    code += "from latentcube.models.threads import count_threads; print(count_threads(None))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


def test_ctrl_c_waits_for_no_item_and_begins_no_more(request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    begun, ended = [], []
    both, release = threading.Barrier(2), threading.Event()

    def work(item):
        begun.append(threading.current_thread())
        if both.wait(30) == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(30)
        ended.append(item)

    with pytest.raises(KeyboardInterrupt):
        thread_map(work, range(20), 2)
    assert not ended
    release.set()
    for thread in begun:
        thread.join()
    assert sorted(ended) == [0, 1]
