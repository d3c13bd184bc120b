"""How many threads start, and how they stop."""

import subprocess
import sys

import pytest

from latentcube.models.threads import count_threads


def test_a_local_run_keeps_to_its_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    assert count_threads(None) == count_threads(8) == 1


def test_the_default_is_the_cores_that_the_process_may_use():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    code += "from latentcube.models.threads import count_threads; print(count_threads(None))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


INTERRUPTED = """
import signal, sys, threading, time
from latentcube.models.threads import thread_map

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
begun, ended = [], []
both, release = threading.Barrier(2), threading.Event()

def work(item):
    begun.append(threading.current_thread())
    both.wait(30)
    if item == 1:
        time.sleep(0.1)  # until the main thread waits
        target = threading.main_thread() if sys.argv[1] == "main" else threading.current_thread()
        signal.pthread_kill(target.ident, signal.SIGINT)
    release.wait(10)
    ended.append(item)

try:
    thread_map(work, range(4), 2)
except KeyboardInterrupt:
    print(ended)
release.set()
for thread in begun:
    thread.join()
print(sorted(ended))
"""


@pytest.mark.parametrize("receiver", ["main", "worker"])  # A worker's signal wakes no one.
def test_ctrl_c_waits_for_no_item_and_begins_no_more(receiver):
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED, receiver], text=True)
    assert printed.splitlines() == ["[]", "[0, 1]"]
