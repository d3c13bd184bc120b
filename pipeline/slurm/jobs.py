"""Workers in jobs of their own, which the driver submits, watches and replaces.

dask-jobqueue's cluster class would neither replace a lost job nor report a rejected one.
"""

import getpass
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from distributed import Client

from ...errors import RunError, check_count
from ..execution.cluster import Hub, log_tail
from ..execution.feeder import Feeder
from .commands import SlurmError, call
from .script import Script, check_directives
from .settings import read_settings

REPLACEMENTS_PER_JOB = 3
LONG_LIFE = 600  # seconds; a job that worked this long is replaced without counting
SECONDS_PER_CORE = 60  # An adaptive run asks only for cores that it can keep busy this long.
POLL_SECONDS = (1, 30)  # SLURM is asked less often the longer nothing changes.
PATIENCE = 1800  # seconds without a worker for which SLURM may keep failing
CANCEL_SECONDS = 20
FRUITLESS_SHARE = 0.8  # of a job's life; if one replication takes more, the walltime is too short
ENDED = (
    *("COMPLETING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"),
)
# SLURM accepts a job that waits for one of these reasons, but never starts it.
NEVER = (
    *("PartitionTimeLimit", "PartitionNodeLimit", "DependencyNeverSatisfied"),
    *("PerJobLimit", "MaxMemoryPerJob", "InvalidAccount", "InvalidQOS"),
)


class SlurmJobs:
    """Keep up to `jobs` worker jobs going; with `adapt`, only as many as the work left can use."""

    def __init__(
        self,
        settings: str | os.PathLike[str] | Mapping[str, Any],
        jobs: int = 1,
        *,
        adapt: bool = False,
    ) -> None:
        check_count("jobs", jobs, high=10_000)
        self.settings, self.jobs, self.adapt = read_settings(settings), jobs, adapt
        check_directives(self.settings)
        self.network: dict[str, str | None] = {"interface": self.settings.interface}
        self._fleet: Fleet | None = None

    def start(self, hub: Hub, say: Callable[[str], None]) -> None:
        hub.write_keys()
        # In a thread, so that the workers are fed and Ctrl-C is heard while SLURM is slow.
        self._thread = ThreadPoolExecutor(1)
        self._fleet = Fleet(self, hub, say)
        self._turn: Future[None] = self._thread.submit(self._fleet.launch)
        self._due = 0.0

    def check(self, client: Client, feeder: Feeder) -> None:
        if self._fleet and self._turn.done() and time.monotonic() > self._due:
            self._turn.result()
            self._turn = self._thread.submit(self._fleet.tend, client, feeder)
            self._due = time.monotonic() + POLL_SECONDS[0] / 2

    def stop(self) -> None:
        if fleet := self._fleet:
            fleet.ending.set()
            self._thread.shutdown()
            fleet.cancel_all()
        self._fleet = None


@dataclass
class Job:
    cluster: str
    adopted: bool = False  # It was found in the queue, as after an sbatch that timed out.
    life: float = 0.0  # seconds for which its workers were connected
    fruitless: float = 0.0  # those for which they were busy since any replication last finished
    saw_progress: bool = False


@dataclass(frozen=True)
class Entry:
    """A job as the queue has it."""

    cluster: str
    state: str
    reason: str


class Fleet:
    """The jobs of one run."""

    def __init__(self, request: SlurmJobs, hub: Hub, say: Callable[[str], None]) -> None:
        self._request, self._logs, self._say = request, hub.logs, say
        self._script = Script(request.settings, hub)
        self._clusters = set(self._script.clusters)
        self._mine = f"--name={self._script.name}", f"--user={getpass.getuser()}"
        self.ending = threading.Event()
        self._jobs: dict[str, Job] = {}
        self._former: set[str] = set()
        self._tasks: dict[str, int] = {}  # of each job whose workers are connected
        self._spares = REPLACEMENTS_PER_JOB * request.jobs
        self._finished = 0
        self._has_worked = self._was_accepted = False
        self._waiting = self._last_loss = self._complaint = ""
        self._changed = self._polled = self._looked = self._healthy = time.monotonic()

    def launch(self) -> None:
        for note in self._script.notes():
            self._say(note)
        self.cancel_all()  # A driver that was killed leaves its pending jobs in the queue.
        try:
            self._submit(1 if self._request.adapt else self._request.jobs)
        except SlurmError as error:
            self._bear(error)

    def tend(self, client: Client, feeder: Feeder) -> None:
        now = self._look(client, feeder)
        shortest, longest = POLL_SECONDS
        if now - self._polled < min(max(shortest, (now - self._changed) / 4), longest):
            return
        try:
            self._reconcile(queue := self._queue())
            pending = [job for job in self._jobs if queue[job].state == "PENDING"]
            self._report([queue[job].reason for job in pending])
            if self._jobs:  # A limit on further jobs is no reason to give up those that wait.
                self._healthy = now
            self._scale(feeder, pending)
            self._complaint = ""
        except SlurmError as error:
            self._bear(error)
        self._polled = time.monotonic()

    def cancel_all(self) -> None:
        for cluster in self._clusters:
            try:
                call("scancel", *_on(cluster), *self._mine, seconds=CANCEL_SECONDS)
            except SlurmError as error:
                if self.ending.is_set():
                    self._say(f"{error} To cancel any jobs left: scancel {self._mine[0]}")

    def _look(self, client: Client, feeder: Feeder) -> float:
        """Note which jobs have workers, and whether their work gets anywhere."""
        tasks, now = client.run_on_scheduler(_tasks_by_job), time.monotonic()
        if tasks.keys() != self._tasks.keys():
            self._changed = now
        for number, job in self._jobs.items():
            if number in tasks:
                job.life += now - self._looked
                job.fruitless += now - self._looked if tasks[number] else 0.0
            if feeder.finished > self._finished:
                job.fruitless, job.saw_progress = 0.0, job.life > 0
        if tasks:
            self._has_worked, self._healthy = True, now
        self._tasks, self._finished, self._looked = tasks, feeder.finished, now
        return now

    def _bear(self, error: SlurmError) -> None:
        """Try again later, unless SLURM rejects the job as such or has failed for too long."""
        if str(error).startswith("sbatch") and not (self._was_accepted or error.may_pass):
            raise error
        if time.monotonic() - self._healthy > PATIENCE:
            raise RunError(f"No worker has run for {PATIENCE / 60:.0f} minutes, and {error}")
        if str(error) != self._complaint and not self.ending.is_set():
            self._say(f"{error} The run goes on, and tries again later.")
        self._complaint = str(error)

    def _queue(self) -> dict[str, Entry]:
        queue = {}
        for cluster in self._clusters:
            options = "--noheader", "--all", "--states=all", "--format=%i|%T|%r"
            answer = call("squeue", *_on(cluster), *self._mine, *options, ending=self.ending)
            for line in answer.splitlines():
                if line.count("|") == 2:  # With --clusters there is a heading.
                    number, state, reason = line.strip().split("|")
                    queue[number] = Entry(cluster, state, reason)
        return queue

    def _reconcile(self, queue: dict[str, Entry]) -> None:
        alive = {number for number, entry in queue.items() if entry.state not in ENDED}
        for number in alive - self._jobs.keys() - self._former:
            self._jobs[number] = Job(queue[number].cluster, adopted=True)
            self._say(f"Found worker job {number} in the queue.")
        for number in sorted(self._jobs.keys() - alive):
            self._lose(number, queue.get(number, Entry("", "", "")))

    def _lose(self, number: str, entry: Entry) -> None:
        job, tail = self._jobs.pop(number), log_tail(self._logs / f"{number}.log")
        self._former.add(number)
        timed_out = entry.state == "TIMEOUT" or entry.reason == "TimeLimit"
        crashed = entry.state in ("FAILED", "COMPLETED", "OUT_OF_MEMORY")
        crashed |= entry.reason in ("NonZeroExitCode", "OutOfMemory")
        how = f"reached its walltime of {self._request.settings.walltime}" if timed_out else "ended"
        self._last_loss = f"Job {number} {how}. {tail}"
        if (crashed or timed_out) and not (self._has_worked or job.adopted):
            raise RunError(f"Job {number} {how} before a worker connected. {tail}")
        if timed_out and job.fruitless > FRUITLESS_SHARE * job.life:
            raise RunError(
                f"Job {number} {how} with no replication finished.",
                "Raise the walltime in the worker file, or stop long ones with $time_limit.",
                time_limit=...,
            )
        if job.saw_progress and (timed_out or job.life > LONG_LIFE):
            self._spares = REPLACEMENTS_PER_JOB * self._request.jobs
        else:
            self._spares -= 1
        self._say(f"Worker job {number} has {how}.")

    def _report(self, pending: list[str]) -> None:
        reasons = ", ".join(sorted(set(pending) - {"None"}))
        if reasons and reasons != self._waiting:
            self._say(f"{len(pending)} of our jobs are waiting in the queue ({reasons}).")
        elif reasons and sum(each.endswith(NEVER) for each in pending) == len(self._jobs):
            raise RunError(
                f"SLURM will never start the worker jobs ({reasons}).",
                f"Check the walltime ({self._request.settings.walltime}), the size and the "
                "account in the worker file against your site's limits.",
            )
        self._waiting = reasons

    def _scale(self, feeder: Feeder, pending: list[str]) -> None:
        wanted = self._request.jobs
        if self._request.adapt:
            cores = min(feeder.work / SECONDS_PER_CORE, feeder.left)
            wanted = min(wanted, max(1, math.ceil(cores / self._request.settings.cores)))
        idle = [job for job in self._jobs if self._tasks.get(job) == 0 and feeder.all_handed_out]
        for number in list(dict.fromkeys(pending + idle))[: max(0, len(self._jobs) - wanted)]:
            call("scancel", *_on(self._jobs[number].cluster), number, ending=self.ending)
            del self._jobs[number]
            self._former.add(number)
            self._say(f"Gave back worker job {number}.")
        if self._spares >= 0:
            self._submit(wanted - len(self._jobs))
        elif not self._jobs:
            raise RunError(f"Too many worker jobs were lost. {self._last_loss}")

    def _submit(self, count: int) -> None:
        for _ in range(count):
            if self.ending.is_set():
                return
            number, cluster = self._script.submit(self.ending)
            self._jobs[number], self._was_accepted = Job(cluster), True
            self._clusters.add(cluster)
            self._changed = time.monotonic()
            self._say(f"Submitted worker job {number}.")


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _tasks_by_job(dask_scheduler: Any) -> dict[str, int]:
    """Count the tasks of each job that has a worker; workers are named JOB or JOB-PROCESS."""
    tasks: dict[str, int] = {}
    for worker in dask_scheduler.workers.values():
        job = str(worker.name).partition("-")[0]
        tasks[job] = tasks.get(job, 0) + len(worker.processing)
    return tasks
