"""Running replications in a child process, which may crash or be stopped at a time limit."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

import psutil

from ...errors import RunError
from .block import Block, join
from .parcel import Parcel, Setback, python_path, run_block

TICK = 0.05  # seconds between a child's looks at what it is doing
SILENCE = 5.0  # seconds of grace, since loading a library can keep a child from answering
LOADERS = ("importlib._bootstrap", "_frozen_importlib", "numba.core.dispatcher")
# SLURM ends a job with the first, a lost file system raises SIGBUS, and the last two are quotas.
OUTSIDE_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGBUS", "SIGXCPU", "SIGXFSZ")


class Note(Enum):
    READY = "Python has started"
    WORKING = "it is in the replication itself"
    LOADING = "it is importing or compiling, which no time limit counts"
    ENDED = "its process has ended"


@dataclass(frozen=True)
class Crash:
    cause: str


class Shield:
    """A child process that runs one replication at a time, and is replaced when it dies."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def run(self, parcel: Parcel, replication: int, limit: float | None) -> Block | Setback:
        began = time.monotonic()
        try:
            outcome = self._attempt(parcel, replication, limit)
            if isinstance(outcome, Crash):  # Only a crash that recurs is the replication's own.
                outcome = self._attempt(parcel, replication, limit)
            if not isinstance(outcome, Crash):
                return outcome
            reason = f"Its process died: {outcome.cause}"
        except queue.Empty:
            self.close()
            reason = f"It passed the time limit of {limit:g} s"
        except OSError as error:
            self.close()
            return Setback(f"No process could be started for it: {error}")
        return replace(parcel.open().failed(replication, reason), seconds=time.monotonic() - began)

    def close(self) -> None:
        if self._child:
            kill(self._child)
            assert self._child.stdin
            with suppress(OSError):
                self._child.stdin.close()
        self._child = None

    def _attempt(
        self, parcel: Parcel, replication: int, limit: float | None
    ) -> Block | Setback | Crash:
        child = self._child if self._child and self._child.poll() is None else self._start()
        assert child.stdin
        kills = _kills_for_memory()
        child.stdin.write(pickle.dumps((parcel, replication)))
        child.stdin.flush()
        message = self._answer(limit)
        if isinstance(message, str):
            raise RunError(message)
        if message is not Note.ENDED:
            return message
        code = child.wait()
        self.close()
        if _kills_for_memory() > kills:
            return Setback("Its process was killed for lack of memory")
        if any(each.name in OUTSIDE_SIGNALS for each in signal.Signals if each == -code):
            return Setback(f"Its process was ended ({signal.strsignal(-code)}), as by a walltime")
        return Crash(f"{signal.strsignal(-code)}" if code < 0 else f"exit status {code}")

    def _answer(self, limit: float | None) -> Any:
        """Wait for the child's answer, and raise `queue.Empty` once it has worked too long."""
        spent = 0.0
        while limit is None or spent <= limit:
            asked = time.monotonic()
            message = self._messages.get(timeout=limit and limit - spent + SILENCE)
            if message is Note.WORKING:
                spent += time.monotonic() - asked
            elif message is not Note.LOADING:
                return message
        raise queue.Empty

    def _start(self) -> subprocess.Popen[bytes]:
        self.close()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as shield; shield.serve()"],
            env=os.environ | {"PYTHONPATH": python_path()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_relay, args=(self._child, self._messages), daemon=True).start()
        if self._messages.get() is not Note.READY:
            raise ChildProcessError(f"Python ended with status {self._child.wait()}")
        return self._child


class Kept(threading.local):
    """Each worker thread keeps its child for the next block of the same run."""

    def __init__(self) -> None:
        self.run, self.shield = "", Shield()


KEPT = Kept()


def run_shielded(
    parcel: Parcel, start: int, stop: int, budget: float, limit: float | None = None, run: str = ""
) -> Block | Setback:
    """The Dask task for a block whose worker died, or whose replications have a time limit."""
    if KEPT.run != run:  # An earlier run's child may hold modules that have since been edited.
        KEPT.shield.close()
        KEPT.run = run
    blocks: list[Block] = []
    for replication in range(start, stop):
        outcome = KEPT.shield.run(parcel, replication, limit)
        if isinstance(outcome, Setback):
            break
        blocks.append(outcome)
        if (budget := budget - outcome.seconds) < 0:
            break
    if limit is None:
        KEPT.shield.close()
    return join(blocks) if blocks else outcome


def kill(process: subprocess.Popen[Any]) -> None:
    """End a process at once, with those that it started."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()


def serve() -> None:
    """Be the child: answer each request with its block, and say in between what takes the time."""
    answers, lock, parent = os.fdopen(os.dup(1), "wb"), threading.Lock(), os.getppid()
    os.dup2(2, 1)  # A user's function may print.
    working = threading.Event()

    def send(message: object) -> None:
        with lock:
            answers.write(pickle.dumps(message))
            answers.flush()

    def watch() -> None:
        with suppress(OSError):
            while working.wait() and os.getppid() == parent:
                time.sleep(TICK)
                send(Note.LOADING if _is_loading() else Note.WORKING)
        os._exit(1)  # The worker is gone, and nobody else would stop a replication that hangs.

    send(Note.READY)
    threading.Thread(target=watch, daemon=True).start()
    for parcel, replication in _unpickled(sys.stdin.buffer):
        working.set()
        try:
            send(run_block(parcel, replication, replication + 1, 0.0))
        except Exception:  # noqa: BLE001  The recipe did not load; the driver says why.
            send(traceback.format_exc(limit=-1))
        working.clear()


def _is_loading() -> bool:
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_globals.get("__name__") in LOADERS for each in stacks for frame, _ in each)


def _relay(child: Any, messages: queue.SimpleQueue[Any]) -> None:
    with child.stdout:
        for message in _unpickled(child.stdout):
            messages.put(message)
    messages.put(Note.ENDED)


def _unpickled(pipe: Any) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _kills_for_memory() -> int:
    """Count the processes that Linux has killed for memory; their own SIGKILL does not say so."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("oom_kill ")[2].split()[0])
    return 0
