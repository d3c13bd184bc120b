"""Workers on a SLURM cluster: jobs of their own, or tasks inside the driver's allocation.

dask-jobqueue reads the settings and writes the job script. Submitting and watching the jobs is
done here, since its cluster class neither replaces a lost job nor reports a rejected one.
"""

import getpass
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import dask
import yaml
from distributed import Client

from ..conditions.seeds import digest
from ..conditions.tables import Table, validate
from ..errors import InputError, check_count
from .execution.cluster import Hub, launch, log_tail, worker_environment
from .execution.feeder import Feeder

REPLACEMENTS_PER_JOB = 3
LONG_LIFE = 600  # seconds; a job that worked this long is replaced without counting
SECONDS_PER_CORE = 60  # An adaptive run asks only for cores that it can keep busy this long.
POLL_SECONDS = (1, 30)  # `squeue` is asked less often the longer nothing changes.


class Settings(Table):
    """The keys of dask-jobqueue's SLURM configuration that a study can use."""

    cores: int
    memory: str
    queue: str | None = None
    account: str | int | None = None
    walltime: str = "01:00:00"
    interface: str | None = None
    python: str | None = None
    shebang: str = "#!/usr/bin/env bash"
    death_timeout: int = 60
    local_directory: str | None = None
    job_cpu: int | None = None
    job_mem: str | None = None
    job_script_prologue: list[str] = []  # noqa: RUF012
    job_extra_directives: list[str] = []  # noqa: RUF012
    job_directives_skip: list[str] = []  # noqa: RUF012
    worker_extra_args: list[str] = []  # noqa: RUF012
    processes: int | None = None  # by default, one a core


def read_settings(source: str | os.PathLike[str] | Mapping[str, Any]) -> Settings:
    """Read a dask-jobqueue YAML file, or the mapping under its `jobqueue: slurm:`."""
    if isinstance(source, Mapping):
        settings = validate(Settings, {k.replace("-", "_"): v for k, v in source.items()})
        check_count("cores", settings.cores)
        check_count("processes", settings.processes or 1, high=settings.cores)
        return settings
    try:
        content = yaml.safe_load(Path(source).expanduser().read_bytes())["jobqueue"]["slurm"]
        content = {str(key): value for key, value in content.items() if value is not None}
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{source}: The settings must stand under jobqueue: slurm:.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: It is not valid YAML: {error}") from None
    try:
        if isinstance(content.get("walltime"), int):  # YAML reads 1:00:00 as 3600.
            raise InputError('walltime must stand in quotes, as in "01:00:00".')
        return read_settings(content)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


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
        self.network: dict[str, str | None] = {"interface": self.settings.interface}
        self._name = ""

    def script(self, hub: Hub) -> str:
        settings = self.settings
        exports = [f"export {k}={shlex.quote(v)}" for k, v in worker_environment().items()]
        options: dict[str, Any] = settings.model_dump(exclude_none=True) | {
            "name": '"$SLURM_JOB_ID"',
            "job_name": _job_name(hub),
            "processes": settings.processes or settings.cores,
            "job_script_prologue": [*exports, *settings.job_script_prologue],
            "worker_extra_args": [*map(shlex.quote, hub.arguments()), *settings.worker_extra_args],
            "python": sys.executable,
        }
        # dask-jobqueue puts values into the script as they are. $TMPDIR and the like still work.
        for key in ("python", "interface", "local_directory"):
            if value := getattr(settings, key):
                options[key] = '"' + "".join(f"\\{c}" if c in '"\\`' else c for c in value) + '"'
            elif key in options:
                options[key] = shlex.quote(options[key])
        for key in {"queue", "account", "walltime", "job_mem"} & options.keys():
            options[key] = shlex.quote(" ".join(str(options[key]).split()))
        # Importing it would make Ctrl-C exit with status 0, and fails outside the main thread.
        with mock.patch("signal.signal"):
            from dask_jobqueue.slurm import SLURMJob
        with dask.config.set({"jobqueue.slurm.log-directory": None}):
            return str(SLURMJob(shlex.quote(hub.address), **options).job_script())

    def start(self, hub: Hub, say: Callable[[str], None]) -> None:
        self._script, self._logs, self._say = self.script(hub), hub.logs, say
        self._jobs: dict[str, float | None] = {}  # when each one's first worker connected
        self._connected: set[str] = set()
        self._spares = REPLACEMENTS_PER_JOB * self.jobs
        self._has_worked, self._waiting, self._last_loss = False, "", ""
        self._changed = self._polled = self._looked = time.monotonic()
        self._name = _job_name(hub)
        self.stop()  # A driver that was killed leaves its pending jobs in the queue.
        self._submit(1 if self.adapt else self.jobs)

    def check(self, client: Client, feeder: Feeder) -> None:
        now = time.monotonic()
        if now < self._looked + POLL_SECONDS[0] / 2:
            return
        self._looked = now
        workers = client.run_on_scheduler(_workers_by_job)
        if workers.keys() != self._connected:
            self._connected, self._changed = set(workers), now
            self._has_worked |= bool(workers)
        for job in workers.keys() & self._jobs.keys():
            self._jobs[job] = self._jobs[job] or now
        if now - self._polled < min(
            max(POLL_SECONDS[0], (now - self._changed) / 4), POLL_SECONDS[1]
        ):
            return
        self._polled = now
        try:
            queue = self._queue()
        except RuntimeError as error:  # A busy controller is no reason to end the run.
            self._say(str(error))
            return
        for job in self._jobs.keys() - queue.keys():
            self._lose(job, now)
        pending = {job: why for job, (state, why) in queue.items() if state == "PENDING"}
        self._report(pending)
        idle = [job for job, tasks in workers.items() if not tasks and feeder.all_handed_out]
        self._scale(feeder, spare=[job for job in [*pending, *idle] if job in self._jobs])

    def stop(self) -> None:
        if self._name:
            with suppress(RuntimeError):
                _slurm("scancel", f"--name={self._name}", f"--user={getpass.getuser()}")

    def _queue(self) -> dict[str, tuple[str, str]]:
        mine = f"--name={self._name}", f"--user={getpass.getuser()}"
        rows = _slurm("squeue", "--noheader", "--all", *mine, "--format=%i|%T|%r").splitlines()
        fields = (row.split("|", 2) for row in rows)
        return {job: (state, why) for job, state, why in fields if state != "COMPLETING"}

    def _lose(self, job: str, now: float) -> None:
        joined, log = self._jobs.pop(job), self._logs / f"{job}.log"
        self._last_loss = log_tail(log)
        if not self._has_worked and log.exists() and "CANCELLED" not in self._last_loss:
            raise RuntimeError(f"Job {job} ended before a worker connected. {self._last_loss}")
        if not joined or now - joined < LONG_LIFE:
            self._spares -= 1
        self._say(f"Worker job {job} has ended.")

    def _report(self, pending: dict[str, str]) -> None:
        reasons = ", ".join(sorted(set(pending.values()) - {"None"}))
        if reasons and reasons != self._waiting:
            self._say(f"{len(pending)} of our jobs are waiting in the queue ({reasons}).")
        self._waiting = reasons

    def _scale(self, feeder: Feeder, spare: list[str]) -> None:
        wanted = self.jobs
        if self.adapt:
            needed = min(feeder.work / SECONDS_PER_CORE, feeder.left) / self.settings.cores
            wanted = min(self.jobs, max(1, math.ceil(needed)))
        if surplus := spare[: max(0, len(self._jobs) - wanted)]:
            for job in surplus:
                del self._jobs[job]
            with suppress(RuntimeError):
                _slurm("scancel", *surplus)
        if self._spares >= 0:
            self._submit(wanted - len(self._jobs))
        elif not self._jobs:
            raise RuntimeError(f"Too many worker jobs were lost. {self._last_loss}")

    def _submit(self, count: int) -> None:
        log = str(self._logs).replace("%", "%%") + "/%j.log"
        for _ in range(count):
            answer = _slurm("sbatch", "--parsable", f"--output={log}", script=self._script)
            self._jobs[job := answer.split()[-1].split(";")[0]] = None
            self._changed = time.monotonic()
            self._say(f"Submitted worker job {job}.")


class Allocation:
    """A worker on each core of the SLURM allocation that this process runs in, through `srun`."""

    def __init__(self, interface: str | None = None) -> None:
        if "SLURM_JOB_ID" not in os.environ:
            raise InputError("There is no SLURM allocation here; start under sbatch or salloc.")
        self.network = {"interface": interface}
        self._srun: subprocess.Popen[bytes] | None = None

    def start(self, hub: Hub, say: Callable[[str], None]) -> None:
        cores = os.environ.get("SLURM_CPUS_PER_TASK", "1")
        # The loss of one node or task leaves the others running.
        srun = ["srun", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL"]
        command = [*srun, f"--cpus-per-task={cores}", *hub.command(self.network)]
        self._log = hub.logs / f"{os.environ['SLURM_JOB_ID']}.log"
        self._srun = launch([*command, f"--nworkers={cores}"], self._log)

    def check(self, client: Client, feeder: Feeder) -> None:
        if self._srun and self._srun.poll() is not None:
            raise RuntimeError(f"The workers have ended. {log_tail(self._log)}")

    def stop(self) -> None:
        if self._srun:
            self._srun.terminate()  # srun then ends its tasks.
            self._srun.wait()


def check_accepted(script: str) -> None:
    """Raise SLURM's own message if it is here and would reject the job."""
    if shutil.which("sbatch"):
        _slurm("sbatch", "--test-only", script=script)


def _job_name(hub: Hub) -> str:
    """One name for each cube, by which a later driver finds the jobs of an earlier one."""
    return f"latentcube-{digest(str(hub.logs)):016x}"


def _workers_by_job(dask_scheduler: Any) -> dict[str, int]:
    """Count the tasks of each job that has a worker; workers are named JOB or JOB-PROCESS."""
    tasks: dict[str, int] = {}
    for worker in dask_scheduler.workers.values():
        job = str(worker.name).partition("-")[0]
        tasks[job] = tasks.get(job, 0) + len(worker.processing)
    return tasks


def _slurm(*command: str, script: str = "") -> str:
    # What describes the driver's own job must not reach the workers' jobs, nor filter squeue.
    kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
    dropped = ("SLURM_", "SQUEUE_", "SCANCEL_", "SBATCH_JOB_NAME")
    env = {k: v for k, v in os.environ.items() if k in kept or not k.startswith(dropped)}
    try:
        done = subprocess.run(
            command, input=script, env=env, capture_output=True, text=True, start_new_session=True
        )
    except FileNotFoundError:
        raise RuntimeError(f"{command[0]} was not found. Is this a SLURM cluster?") from None
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
